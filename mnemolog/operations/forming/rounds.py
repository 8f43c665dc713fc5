"""The loop of all forming: read, ask the model with no lock held, and commit if what was read still stands."""

from collections.abc import Callable
from contextlib import suppress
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
from mnemolog.domain.results import Proposal, Record
from mnemolog.domain.values import check_name
from mnemolog.engine.handle import Handle, Reading
from mnemolog.projections.items.rows import items_of
from mnemolog.replay.loop import Progress

Command = Callable[[Batch, Access], object]
W = TypeVar("W")
_ATTEMPTS = 5


class Formed(Struct, frozen=True):
    """What one call of `extract` or `consolidate` did."""

    records: tuple[Record, ...] = ()
    """Each one's `change` is "written", "revised" or "forgotten"."""
    proposals: tuple[Proposal, ...] = ()
    skipped: int = 0
    """How many facts changed nothing: they were known already, or only repeated what was recalled."""


class Task(Protocol[W]):
    """One kind of forming: extraction, consolidation or a summary."""

    inputs: object
    """What an idempotency key must have been used with before."""

    def next(self, access: Access) -> Reading[W | None]:
        """Read the next piece of work. It is None once there is no more."""

    def decide(self, work: W) -> Command:
        """Ask the model, and return the command that writes what follows from its answer."""


def run(handle: Handle, task: Task[Any], key: str | None, progress: Progress) -> Formed:
    """Do rounds until the task has no more work.

    Each round has an idempotency key of its own, and an empty round marks the end, so a retry returns what the first
    call did.
    """
    key = None if key is None else check_name(key, "idempotency_key")
    records: list[Record] = []
    proposals: list[Proposal] = []
    skipped = 0
    for number in count():
        progress(handle.action.name, number, number + 1)
        own = f"{sha256(key.encode()).hexdigest()}/{number}" if key and number else key
        events = _round(handle, task, own)
        items = items_of(events)
        if not items and not any(isinstance(e.envelope.facts, Advanced | ProposalMade) for e in events):
            break
        present = handle.present(handle.admitted())
        records += map(present.record, items)
        proposals += (present.proposal(e) for e in events if isinstance(e.envelope.facts, ProposalMade))
        skipped += sum(e.envelope.facts.skipped for e in events if isinstance(e.envelope.facts, Advanced))
    return Formed(tuple(records), tuple(proposals), skipped)


def _round(handle: Handle, task: Task[Any], key: str | None) -> list[Event]:
    for _ in range(_ATTEMPTS):
        access = handle.admitted()  # a caller who may not write is refused before the model is paid
        if not access.place.tenant:
            return []
        is_done = key and handle.log.lookup(Name(access.own_partitions[0], "idempotency", key))
        work = None if is_done else handle.read(task.next)[0]
        if work is None and key is None:
            return []
        command = task.decide(work) if work is not None else lambda batch, access: None
        with suppress(Overtaken):
            return handle.write(command, key, task.inputs)[0]
    raise Conflict("The memory kept changing while the model answered. Nothing is lost: try again.")
