"""A pattern is a record. The episodes behind it are listed in its ledger, a separate stream of events without bodies.

The record cites no episode. Erasing an episode therefore changes only the ledger, until too few episodes are left.
"""

from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.events import Facts
from mnemolog.domain.ids import split_reference
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.record_events import Change, RecordWritten, Write

Kind = Literal["error", "blind_spot", "strategy", "risky_step"]
FEWEST_USERS = 3  # how many must be behind a pattern that is published across users
_EVENT_ENTRIES = 1000


class Traits(Struct, frozen=True, omit_defaults=True):
    """A pattern record's metadata."""

    kind: Kind = "error"
    signature: str = ""  # the masked error, or the masked name of the step
    strategy: str = ""
    task_type: str | None = None
    domain: str | None = None
    step: str | None = None  # where an error happens
    worded_by: str | None = None


class LedgerEntry(Struct, frozen=True, array_like=True, gc=False):
    episode: str
    owner: str  # the episode's partition
    count: int  # how many times it shows the pattern; 0 for one that is only a witness
    failed: bool | None  # None if it neither failed nor succeeded
    witness: bool  # whether it holds, or held until it was pruned, all the callers' words in the pattern's versions


class Totals(Struct, frozen=True, array_like=True):
    support: int = 0
    episodes: int = 0
    owners: int = 0
    failures: int = 0
    decided: int = 0


class SupportCounted(Facts, frozen=True):
    """A change to a ledger. It lists only the entries that changed, but repeats the totals, so most readers need only
    the last event.
    """

    TYPE = "pattern.counted"
    pattern: str
    totals: Totals = Totals()
    base_rate: float | None = None
    shared: bool = False
    stands: bool = True  # False once later episodes have stopped bearing it out
    entries: tuple[LedgerEntry, ...] = ()  # each replaces the earlier entry of its episode
    withdrawn: tuple[str, ...] = ()

    @property
    def floor(self) -> int:
        return FEWEST_USERS if self.shared else 1

    @property
    def is_shown(self) -> bool:
        return self.stands and self.totals.owners >= self.floor


class EpisodesPruned(Facts, frozen=True):
    """Each partition has one stream of these. Its counts are running totals, which keep base rates unchanged."""

    TYPE = "pattern.pruned"
    erasure: str = ""
    upto: int = 0  # the position of the newest episode pruned so far
    failures: int = 0
    decided: int = 0
    representatives: tuple[str, ...] = ()  # the episodes that stay in place of those that this erasure took


EVENT_TYPES: tuple[type[Facts], ...] = (SupportCounted, EpisodesPruned)


class Ledger:
    """The episodes behind one pattern, folded from its ledger's events."""

    def __init__(self, streams: Streams, pattern: str) -> None:
        self.head = SupportCounted(pattern)
        self.version = 0
        self.entries: dict[str, LedgerEntry] = {}
        for event in read_stream(streams, ledger_id(pattern)) if pattern else ():
            self.head, self.version = event.envelope.facts, event.envelope.version
            self.entries.update((entry.episode, entry) for entry in self.head.entries)
            for episode in self.head.withdrawn:
                del self.entries[episode]

    def survives(self, erased: Collection[str]) -> bool:
        """Whether enough owners would be left, both to support the pattern and to account for its words."""
        left = [entry for entry in self.entries.values() if entry.episode not in erased]
        witnesses = {entry.owner for entry in left if entry.witness}
        return min(totals_of(left).owners, len(witnesses)) >= self.head.floor

    def counting(self, head: SupportCounted, entries: Sequence[LedgerEntry]) -> list[SupportCounted]:
        """The events that bring the ledger up to date. There are none if it already is."""
        changed = tuple(entry for entry in entries if self.entries.get(entry.episode) != entry)
        totals = totals_of((self.entries | {entry.episode: entry for entry in changed}).values())
        head = replace(head, totals=totals)
        if not changed:
            return [] if head == replace(self.head, entries=(), withdrawn=()) else [head]
        return [replace(head, entries=changed[at : at + _EVENT_ENTRIES]) for at in _starts(changed)]

    def withdrawing(self, erased: Collection[str]) -> list[SupportCounted]:
        """The events that take erased episodes out of the ledger."""
        gone = tuple(episode for episode in self.entries if episode in erased)
        head = replace(
            self.head, entries=(), totals=totals_of(e for e in self.entries.values() if e.episode not in erased)
        )
        return [replace(head, withdrawn=gone[at : at + _EVENT_ENTRIES]) for at in _starts(gone)]


def totals_of(entries: Iterable[LedgerEntry]) -> Totals:
    counted = [entry for entry in entries if entry.count]
    decided = [entry.failed for entry in counted if entry.failed is not None]
    owners = {entry.owner for entry in counted}
    return Totals(sum(entry.count for entry in counted), len(counted), len(owners), sum(decided), len(decided))


def traits_of(metadata: dict[str, Any]) -> Traits:
    """Read a pattern's metadata, or return the defaults, since `mem.revise` can put anything there."""
    try:
        return msgspec.convert(metadata, Traits)
    except msgspec.ValidationError:
        return Traits()


def support_of(streams: Streams, pattern: str) -> SupportCounted | None:
    """The last event of a pattern's ledger. A promoted copy has no ledger, and shows that of its original."""
    while (head := streams.head(ledger_id(pattern))) is None:
        first = streams.event(pattern, 1)
        cited = (streams.event(*split_reference(source)) for source in (first.envelope.sources if first else ()))
        records = [event.envelope for event in cited if event and isinstance(event.envelope.facts, RecordWritten)]
        if not (pattern := next((e.stream for e in records if e.facts.form == "pattern"), "")):
            return None
    counted: SupportCounted = head.envelope.facts
    return counted


def plan_promote(batch: Batch, access: Access, id: str, change: Change) -> Write:
    if getattr(access.require(batch.streams, id, "pattern").envelope.facts, "form", None) != "pattern":
        raise access.not_found(id, "pattern")
    return records.plan_promote(batch, access, id, change)


def record(batch: Batch, origin: Origin, partition: str, events: Iterable[SupportCounted]) -> None:
    for facts in events:
        batch.add(origin, partition, ledger_id(facts.pattern), facts)


def ledger_id(pattern: str) -> str:
    return _beside(pattern, "support")


def pruning_id(partition: str) -> str:
    return _beside(partition, "pruning")


def pruned_in(streams: Streams, partition: str) -> EpisodesPruned:
    head = streams.head(pruning_id(partition))
    return head.envelope.facts if head else EpisodesPruned()


def _beside(stream: str, role: str) -> str:
    """A stream with no body can bind no name, so its id is derived from the random id of another stream."""
    return sha256(f"{role} {stream}".encode()).hexdigest()[:24]


def _starts(listed: Sequence[object]) -> range:
    return range(0, len(listed), _EVENT_ENTRIES)
