"""The operations that assign refinements to tasks, show how their trials stand, and decide them by hand."""

import builtins
import random
from typing import get_args

from mnemolog.domain.access import Access
from mnemolog.domain.learning import assignments, refinement_decisions, refinements
from mnemolog.domain.learning.refinements import CHANCES, AssignmentDrawn, RefinementDecided, Status
from mnemolog.domain.values import check_choice, check_count, check_name
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.refinements.finder import (
    Found,
    Tasks,
    matching,
    require,
    tally,
    visible,
)
from mnemolog.operations.refinements.results import Assignment, Refinement, refinement_of


@operation("refinements.assign", "write")
def assign(
    handle: Handle,
    /,
    *,
    task_type: str | None = None,
    domain: str | None = None,
    seed: int | None = None,
    idempotency_key: str | None = None,
) -> Assignment:
    """Draw and record the instructions for one task, before it starts.

    Pass the assignment's `id` on to `episodes.record`. In a run, the run's own episode counts for it by itself.

    Args:
        task_type: The task's type. A refinement that names a type is given only to tasks of that type.
        domain: The task's domain. A refinement that names a domain is given only to tasks in that domain.
        seed: A number that makes the draw repeatable, for simulations. It must differ for each task.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    task = Tasks.checked(task_type, domain)
    rng = random.SystemRandom() if seed is None else random.Random(f"assignment {check_count(seed, 'seed')}")
    access = handle.under("assign").admitted()
    tally(handle, handle.under("instructions").admitted())
    candidates = [(f.item.stream, rng.random()) for f in matching(handle, access, task) if f.status in CHANCES]
    events, _ = handle.under("assign").write(
        lambda batch, access: assignments.draw(batch, access, candidates), idempotency_key, (task, seed)
    )
    drawn = next(event.envelope for event in events if isinstance(event.envelope.facts, AssignmentDrawn))
    given = tuple(arm.refinement for arm in drawn.facts.arms if arm.given)
    withheld = tuple(arm.refinement for arm in drawn.facts.arms if not arm.given)

    def query(access: Access) -> Reading[Assignment]:
        found = [f for f in visible(handle, access) if f.item.stream in given]
        texts = list(dict.fromkeys(f.text for f in found))
        return Reading(Assignment(drawn.stream, texts, given, withheld), [f.item for f in found])

    return handle.under("instructions").read(query)[0] if given else Assignment(drawn.stream, [], given, withheld)


@operation("refinements.list", "read", action="refinements")
def list_refinements(
    handle: Handle, /, *, status: Status | None = None, task_type: str | None = None, domain: str | None = None
) -> builtins.list[Refinement]:
    """List refinements with their status and evidence, oldest first.

    Args:
        status: Only refinements that have this status.
        task_type: Only refinements that name this task type.
        domain: Only refinements that name this domain.
    """
    wanted = None if status is None else check_choice(status, "status", get_args(Status))
    tasks = Tasks.checked(task_type, domain)

    def query(access: Access) -> Reading[builtins.list[Refinement]]:
        tally(handle, access)
        chosen = (f for f in visible(handle, access) if wanted in (None, f.status) and tasks.include(f.tasks))
        return _reading(handle, access, list(chosen))

    return handle.read(query)[0]


@operation("refinements.get", "read", action="refinements")
def get(handle: Handle, /, id: str) -> Refinement:
    """Get a refinement, with its status and evidence.

    Args:
        id: The refinement's id.

    Raises:
        NotFound: This handle can see no refinement with this id.
        Conflict: The record that holds its wording has been revised.
    """

    def query(access: Access) -> Reading[builtins.list[Refinement]]:
        tally(handle, access)
        return _reading(handle, access, [require(handle, access, check_name(id, "id"))])

    return handle.read(query)[0][0]


@operation("refinements.review", "read", action="refinements")
def review(handle: Handle, /) -> builtins.list[Refinement]:
    """Count every new outcome, however long the backlog, and list the refinements that are on trial, waiting or
    adopted.
    """

    def query(access: Access) -> Reading[builtins.list[Refinement]]:
        tally(handle, access, to_the_end=True)
        return _reading(handle, access, [f for f in visible(handle, access) if f.status in refinements.LIVE])

    return handle.read(query)[0]


@operation("refinements.history", "read", action="refinements")
def history(handle: Handle, /, id: str | None = None) -> builtins.list[Refinement]:
    """List each change of a refinement's status, oldest first, with the evidence at that moment.

    Args:
        id: The refinement's id. By default the history is that of all refinements.
    """
    wanted = None if id is None else check_name(id, "id")

    def query(access: Access) -> Reading[builtins.list[Refinement]]:
        tally(handle, access)
        found = [require(handle, access, wanted)] if wanted else visible(handle, access)
        past = [Found(f.item, entry) for f in found for entry in refinements.changes(handle.log, f.item.stream)]
        return _reading(handle, access, sorted(past, key=lambda f: f.entry.position))

    return handle.read(query)[0]


@operation("refinements.adopt", "write")
def adopt(handle: Handle, /, id: str, *, idempotency_key: str | None = None) -> Refinement:
    """Adopt a refinement by hand, which takes the `approve` right.

    It is watched like any other, and is marked as untested unless it has just passed its trial.

    Args:
        id: The refinement's id.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: It is adopted already.
    """
    return _decide(handle, id, "adopt", idempotency_key)


@operation("refinements.approve", "write")
def approve(handle: Handle, /, id: str, *, idempotency_key: str | None = None) -> Refinement:
    """Adopt a refinement that is waiting for approval. The approver must be named, and must not be its proposer.

    Args:
        id: The refinement's id.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: It is not waiting for approval.
    """
    return _decide(handle, id, "approve", idempotency_key)


@operation("refinements.withdraw", "write")
def withdraw(handle: Handle, /, id: str, *, idempotency_key: str | None = None) -> Refinement:
    """End a trial, refuse an approval, or take an adopted refinement out of the instructions.

    It takes the `approve` right.

    Args:
        id: The refinement's id.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: It is not on trial, waiting or adopted.
    """
    return _decide(handle, id, "withdraw", idempotency_key)


def _decide(handle: Handle, id: str, action: refinement_decisions.Action, key: str | None) -> Refinement:
    inputs = (check_name(id, "id"), action)
    item = handle.under("refinements").read(lambda access: _tallied(handle, access, id))[0].item
    events, present = handle.under("adopt").write(
        lambda batch, access: refinement_decisions.decide(batch, access, *inputs), key, inputs
    )
    entry = next(event.envelope for event in events if isinstance(event.envelope.facts, RefinementDecided))
    return refinement_of(handle.log, present, Found(item, entry))


def _tallied(handle: Handle, access: Access, id: str) -> Reading[Found]:
    tally(handle, access, to_the_end=True)
    found = require(handle, access, id)
    return Reading(found, [found.item])


def _reading(handle: Handle, access: Access, found: builtins.list[Found]) -> Reading[builtins.list[Refinement]]:
    present, items = handle.present(access), {f.item.stream: f.item for f in found}
    return Reading([refinement_of(handle.log, present, f) for f in found], list(items.values()))
