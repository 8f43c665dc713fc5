"""The operations that read refinements. Each first counts the outcomes that are new."""

from collections.abc import Callable
from datetime import datetime
from typing import get_args

from mnemolog.domain.access import Access
from mnemolog.domain.learning import refinements
from mnemolog.domain.learning.refinements import LIVE, Status
from mnemolog.domain.values import check_choice, check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.refinements.finder import READ_REFINEMENTS, Tasks, Trial, adopted, require, tally, visible
from mnemolog.operations.refinements.results import Refinement, refinement_of


@operation("refinements.list", "read", action=READ_REFINEMENTS)
def list_refinements(
    handle: Handle, /, *, status: Status | None = None, task_type: str | None = None, domain: str | None = None
) -> list[Refinement]:
    """List refinements with their status and evidence, oldest first.

    Args:
        status: Only refinements that have this status.
        task_type: Only refinements that name this task type.
        domain: Only refinements that name this domain.
    """
    wanted = None if status is None else check_choice(status, "status", get_args(Status))
    tasks = Tasks.checked(task_type, domain)
    return _read(
        handle,
        lambda access: [t for t in visible(handle, access) if wanted in (None, t.status) and tasks.include(t.tasks)],
    )


@operation("refinements.get", "read", action=READ_REFINEMENTS)
def get(handle: Handle, /, id: str) -> Refinement:
    """Get a refinement, with its status and evidence.

    Args:
        id: The refinement's id.

    Raises:
        NotFound: This handle can see no refinement with this id.
        Conflict: The record that holds its wording has been revised.
    """
    return _read(handle, lambda access: [require(handle, access, check_name(id, "id"))])[0]


@operation("refinements.review", "read", action=READ_REFINEMENTS)
def review(handle: Handle, /) -> list[Refinement]:
    """Count every new outcome, however long the backlog, and list the refinements that are on trial, waiting or
    adopted.
    """
    return _read(handle, lambda access: [t for t in visible(handle, access) if t.status in LIVE], to_the_end=True)


@operation("refinements.history", "read", action=READ_REFINEMENTS)
def history(handle: Handle, /, id: str | None = None) -> list[Refinement]:
    """List each change of a refinement's status, oldest first, with the evidence at that moment.

    Args:
        id: The refinement's id. By default the history is that of all refinements.
    """
    wanted = None if id is None else check_name(id, "id")

    def changes(access: Access) -> list[Trial]:
        found = [require(handle, access, wanted)] if wanted else visible(handle, access)
        past = (Trial(t.item, entry) for t in found for entry in refinements.changes(handle.log, t.item.stream))
        return sorted(past, key=lambda trial: trial.entry.position)

    return _read(handle, changes)


@operation("memory.instructions", "read")
def instructions(
    handle: Handle, /, *, domain: str | None = None, task_type: str | None = None, known_at: datetime | None = None
) -> list[str]:
    """List the adopted instructions that belong in a task's prompt, oldest first.

    In a run, it leaves out those that the run's assignment withheld.

    Args:
        domain: The task's domain. A refinement that names a domain is given only to tasks in that domain.
        task_type: The task's type. A refinement that names a type is given only to tasks of that type.
        known_at: List those that stood adopted at this time.
    """
    task = Tasks.checked(task_type, domain)
    selection = None if known_at is None else arguments.selection(known_at=known_at)

    def query(access: Access) -> Reading[list[str]]:
        tally(handle, access)
        items = adopted(handle, access, task, selection)
        return Reading([item.decoded().text for item in items], items)

    return handle.read(query)[0]


def _read(handle: Handle, choose: Callable[[Access], list[Trial]], *, to_the_end: bool = False) -> list[Refinement]:
    def query(access: Access) -> Reading[list[Refinement]]:
        tally(handle, access, to_the_end=to_the_end)
        trials, present = choose(access), handle.present(access)
        items = {trial.item.stream: trial.item for trial in trials}
        return Reading([refinement_of(handle.log, present, trial) for trial in trials], list(items.values()))

    return handle.read(query)[0]
