"""The refinements that a handle can see, and those of them that belong in its prompts."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Conflict
from mnemolog.domain.learning import assignments, refinements
from mnemolog.domain.learning.refinements import Entry, Status
from mnemolog.domain.values import check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate, Selection
from mnemolog.projections.items.rows import Item


class Tasks(NamedTuple):
    """Which tasks a refinement is for, where None is any; or what one task is, where None is unsaid."""

    task_type: str | None = None
    domain: str | None = None

    @classmethod
    def checked(cls, task_type: object, domain: object) -> "Tasks":
        given = {"task_type": task_type, "domain": domain}
        return cls(*(None if name is None else check_name(name, what) for what, name in given.items()))

    def metadata(self) -> dict[str, str]:
        return {key: name for key, name in self._asdict().items() if name is not None}

    def include(self, task: "Tasks") -> bool:
        return all(own in (None, other) for own, other in zip(self, task, strict=True))


class Found(NamedTuple):
    item: Item
    entry: Entry

    @property
    def status(self) -> Status:
        return self.entry.facts.standing.status

    @property
    def text(self) -> str:
        return str(self.item.decoded().text)

    @property
    def tasks(self) -> Tasks:
        metadata = self.item.decoded().metadata
        return Tasks(metadata.get("task_type"), metadata.get("domain"))


def visible(handle: Handle, access: Access, selection: Selection | None = None) -> list[Found]:
    """Oldest first."""
    gate, known_at = Gate(access, selection), selection.known_at if selection else None
    items = handle.derived.items.query(lambda db: queries.records(db, gate, 0, None, "instruction"))
    entries = ((item, refinements.latest(handle.log, item.stream, known_at)) for item in items)
    return [Found(item, entry) for item, entry in entries if entry and _is_as_proposed(handle, item)]


def require(handle: Handle, access: Access, refinement: str) -> Found:
    stream = access.require(handle.log, refinement, "refinement").envelope.stream
    item = handle.derived.items.query(lambda db: queries.record(db, Gate(access), stream))
    entry = refinements.latest(handle.log, refinement)
    if item is None or entry is None:
        raise access.not_found(refinement, "refinement")
    if not _is_as_proposed(handle, item):
        raise Conflict(f"The record of refinement {refinement} has been revised. Restore it, or propose the new words.")
    return Found(item, entry)


def matching(handle: Handle, access: Access, task: Tasks, selection: Selection | None = None) -> list[Found]:
    """Looking across users must not put one user's instructions in another's prompt."""
    own = (found for found in visible(handle, access, selection) if found.item.partition in access.own_partitions)
    return [found for found in own if found.tasks.include(task)]


def adopted(
    handle: Handle,
    access: Access,
    domain: str | None = None,
    task_type: str | None = None,
    selection: Selection | None = None,
) -> list[Item]:
    """For use inside `Handle.read`. In a run, it leaves out what that run's assignment withheld."""
    found = [f for f in matching(handle, access, Tasks(task_type, domain), selection) if f.status == "adopted"]
    withheld = assignments.withheld_from(handle.log, access.origin.cause) if found and not selection else set()
    return list({f.text: f.item for f in found if f.item.stream not in withheld}.values())


def tally(handle: Handle, access: Access, *, to_the_end: bool = False) -> None:
    """Count new outcomes. It is the store's own bookkeeping, like a receipt, so it needs no right to write."""
    log, end = handle.log, handle.log.end().position
    while True:
        counting = [found.entry for found in visible(handle, access) if found.status in refinements.CHANCES]
        news, is_all = assignments.gather(log, counting, end)
        if news:
            # A tally that is lost in a crash is made again from the episodes.
            log.write(partial(assignments.count, news=news), durable=False)
        if is_all or not to_the_end:
            return


def _is_as_proposed(handle: Handle, item: Item) -> bool:
    """Evidence is about one wording. Revising the record must not put other words under it."""
    first = None if item.version == 1 else handle.log.event(item.stream, 1)
    return first is None or first.payload == item.body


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
        items = adopted(handle, access, task.domain, task.task_type, selection)
        return Reading([item.decoded().text for item in items], items)

    return handle.read(query)[0]
