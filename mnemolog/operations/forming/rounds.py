"""The loop of all forming: read, ask the model with no lock held, and commit if what was read still stands."""

from collections.abc import Callable
from hashlib import sha256
from itertools import count
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict
from mnemolog.domain.events import Event, Name
from mnemolog.domain.forming.progress import Advanced, Overtaken
from mnemolog.domain.governance.proposals import ProposalMade
from mnemolog.domain.operations import Operation
from mnemolog.domain.results import Proposal, Record
from mnemolog.domain.values import check_name
from mnemolog.engine.handle import Handle, Reading
from mnemolog.projections.items.rows import items_of
from mnemolog.replay.loop import Progress

Command = Callable[[Batch, Access], object]
W = TypeVar("W")
_ATTEMPTS = 5


class Formed(Struct, frozen=True):
    """What one call did."""

    records: tuple[Record, ...] = ()
    """Each one's `change` is "written", "revised" or "forgotten"."""
    proposals: tuple[Proposal, ...] = ()
    skipped: int = 0
    """How many facts changed nothing: they were known already, or only repeated what was recalled."""


class Task(Protocol[W]):
    operation: Operation
    inputs: object

    def next(self, access: Access) -> Reading[W | None]:
        """The next piece of work; None once there is no more."""

    def decide(self, work: W) -> Command: ...


def run(handle: Handle, task: Task[Any], key: str | None, progress: Progress) -> Formed:
    """Each round has a key of its own, and an empty one marks the end, so a retry gives what the first call did."""
    key = None if key is None else check_name(key, "idempotency_key")
    records: list[Record] = []
    proposals: list[Proposal] = []
    skipped = 0
    for number in count():
        progress(task.operation, number, number + 1)
        own = f"{sha256(key.encode()).hexdigest()}/{number}" if key and number else key
        events = _round(handle, task, own)
        if not (items := items_of(events)) and not any(isinstance(e.envelope.facts, _WORK) for e in events):
            break
        present = handle.present(handle.under(task.operation).admitted())
        records += map(present.record, items)
        proposals += (present.proposal(e) for e in events if isinstance(e.envelope.facts, ProposalMade))
        skipped += sum(e.envelope.facts.skipped for e in events if isinstance(e.envelope.facts, Advanced))
    return Formed(tuple(records), tuple(proposals), skipped)


_WORK = (Advanced, ProposalMade)


def _round(handle: Handle, task: Task[Any], key: str | None) -> list[Event]:
    for _ in range(_ATTEMPTS):
        access = handle.under(task.operation).admitted()  # before the model is paid for an answer that can't be written
        if not access.place.tenant:
            return []
        is_done = key and handle.log.lookup(Name(access.own_partitions[0], "idempotency", key))
        work = None if is_done else handle.under(task.operation).read(task.next)[0]
        if work is None and key is None:
            return []
        command = _nothing if work is None else task.decide(work)
        try:
            return handle.under(task.operation).write(command, key, task.inputs)[0]
        except Overtaken:
            continue
    raise Conflict("The memory kept changing while the model answered. Nothing is lost: try again.")


def _nothing(batch: Batch, access: Access) -> None:
    pass
