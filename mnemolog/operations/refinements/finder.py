"""Finding the refinements that a handle can see, and counting their new outcomes."""

from functools import partial
from typing import NamedTuple

from mnemolog.domain.access import Access
from mnemolog.domain.actions import Action
from mnemolog.domain.errors import Conflict
from mnemolog.domain.learning import assignments, refinements
from mnemolog.domain.learning.refinements import Status, TrialEnvelope
from mnemolog.domain.values import check_name
from mnemolog.engine.handle import Handle
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate, Selection
from mnemolog.projections.items.rows import Item

READ_REFINEMENTS = Action("refinements")


class Tasks(NamedTuple):
    """A task type and a domain. In a refinement, None matches any task. In a task, None means that it wasn't said."""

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


class Trial(NamedTuple):
    """A refinement's record, with the event of its trial that gives its standing."""

    item: Item
    entry: TrialEnvelope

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


def visible(handle: Handle, access: Access, selection: Selection | None = None) -> list[Trial]:
    """List the refinements that the gate admits, oldest first."""
    gate, known_at = Gate(access, selection), selection.known_at if selection else None
    items = handle.derived.items.query(lambda db: queries.records(db, gate, 0, None, "instruction"))
    entries = ((item, refinements.latest(handle.log, item.stream, known_at)) for item in items)
    return [Trial(item, entry) for item, entry in entries if entry and _is_as_proposed(handle, item)]


def require(handle: Handle, access: Access, refinement: str) -> Trial:
    stream = access.require(handle.log, refinement, "refinement").envelope.stream
    item = handle.derived.items.query(lambda db: queries.record(db, Gate(access), stream))
    entry = refinements.latest(handle.log, refinement)
    if item is None or entry is None:
        raise access.not_found(refinement, "refinement")
    if not _is_as_proposed(handle, item):
        raise Conflict(f"The record of refinement {refinement} has been revised. Restore it, or propose the new words.")
    return Trial(item, entry)


def matching(handle: Handle, access: Access, task: Tasks, selection: Selection | None = None) -> list[Trial]:
    """List those that fit a task. Even with `all_users`, one user's instructions never go into another's prompt."""
    own = (found for found in visible(handle, access, selection) if found.item.partition in access.own_partitions)
    return [found for found in own if found.tasks.include(task)]


def adopted(handle: Handle, access: Access, task: Tasks, selection: Selection | None = None) -> list[Item]:
    """List the records of the adopted refinements that fit a task, without those that the run's assignment withheld."""
    found = [f for f in matching(handle, access, task, selection) if f.status == "adopted"]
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
    """Evidence is about one wording, so a refinement whose record was revised is out of use."""
    first = None if item.version == 1 else handle.log.event(item.stream, 1)
    return first is None or first.payload == item.body
