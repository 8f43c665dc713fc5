"""An erasure is a stream: a fence around its targets, lists of what was purged, and its completion.

A list and its purge are one transaction. The log's own stream says which erasures are open, so that a command finds the
fences with one read, and whoever opens the store can finish what a crash left.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import scrypt
from typing import Any, Literal

from msgspec import Struct

from mnemolog.domain import carried_keys
from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.events import Envelope, Event, Facts
from mnemolog.domain.governance import control
from mnemolog.domain.governance.control import Reason
from mnemolog.domain.ids import new_id, parse_reference
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.record_events import RecordWritten
from mnemolog.domain.values import encode

Selector = Literal["user", "session", "run", "items", "tenant", "retention", "pruning"]
Doubt = Literal["read", "run", "wrote", "named", "outside", "missed", "unreadable", "unattributed"]
"""Why an item is left to review.

- `read`: its writer had read erased text.
- `run`: an erased run wrote it.
- `wrote`: the person wrote it, but for or with someone else.
- `named`: it names the person.
- `outside`: it would have gone, but lies outside the erasure's project.
- `missed`: it would go today, but an erasure of format 1 missed it.
- `unreadable`: it is encrypted or compressed, and lies where a copy was looked for.
- `unattributed`: an agent wrote it in format 1, which doesn't say for which user.
"""
_KINDS = {"items.read": "query", "record.forgotten": "reason", "episode.evaluated": "evaluation"}
# Any other event that counts takes its kind from its family, which is the part of its type before the dot.
_COUNTED = ("message.appended", "session.started", "name.bound", "key.used")
_COUNTED_IN_RUNS = ("run.started", "step.started", "artifact.registered")  # no other event of their families counts
_ALWAYS_COUNTED = {*_KINDS, *_COUNTED, *_COUNTED_IN_RUNS}
_UNLISTED = ("query", "name", "key", "reason")  # an erasure receipt counts these kinds, but doesn't list their ids


class ErasureRequest(Struct, frozen=True, omit_defaults=True):
    """The part of a request that its erasure keeps for good."""

    reason: str | None = None
    name_check: str = ""  # shows whether a name is that of the erased user, without holding the name


class ErasureStarted(Facts, frozen=True):
    TYPE = "erasure.started"
    BODY = ErasureRequest
    selector: Selector
    targets: tuple[str, ...]  # the ids of streams, and the references of single events
    holds: tuple[str, ...] = ()  # the legal holds in force now. One that is placed later doesn't stop this erasure.
    project: str = ""  # if set, nothing outside this project is destroyed but the targets themselves
    resumes: str = ""  # the erasure that a hold blocked, and that this one completes

    @property
    def follows_lineage(self) -> bool:
        return self.selector not in ("retention", "pruning")

    @property
    def taken_alone(self) -> frozenset[str]:
        """The targets that go without the rest of their streams. Only retention targets single versions of a record."""
        return frozenset(target for target in self.targets if "." in target and self.selector == "retention")


class BodiesPurged(Facts, frozen=True):
    TYPE = "erasure.purged"
    ranges: tuple[tuple[int, int], ...]  # first and last positions
    counts: dict[str, int]
    items: tuple[str, ...] = ()

    def positions(self) -> Iterator[int]:
        for first, last in self.ranges:
            yield from range(first, last + 1)


class Kept(Struct, frozen=True, array_like=True):
    hold: str
    items: tuple[str, ...]


class ToReview(Struct, frozen=True, array_like=True):
    item: str
    doubt: Doubt


class ErasureSwept(Facts, frozen=True):
    """Nothing more is reachable from the targets. What is left to do is to clear the files."""

    TYPE = "erasure.swept"
    kept: tuple[Kept, ...] = ()
    to_review: tuple[ToReview, ...] = ()


class ErasureFinished(Facts, frozen=True):
    TYPE = "erasure.finished"
    key: str
    signature: str
    signs_actor: bool = False  # format 1's signatures don't cover the actor


class ItemsKept(Facts, frozen=True):
    """A decision that some items, which these erasures listed to review, may stay. It is a stream of its own."""

    TYPE = "erasure.items_kept"
    BODY = Reason
    erasures: tuple[str, ...]
    items: tuple[str, ...]


class ErasuresOpen(Facts, frozen=True):
    """The erasures that have started and not finished. It is in the log's own stream."""

    TYPE = "log.erasures"
    open: tuple[str, ...] = ()


def open_erasures(streams: Streams) -> tuple[str, ...]:
    head = streams.head(streams.id)
    return head.envelope.facts.open if head and isinstance(head.envelope.facts, ErasuresOpen) else ()


def fenced(streams: Streams, tenant: str) -> frozenset[str]:
    """Return the ids that no write may touch or cite, because an open erasure of the tenant has them as targets."""
    started = (event.envelope for erasure in open_erasures(streams) if (event := streams.event(erasure, 1)))
    requests = (envelope.facts for envelope in started if envelope.tenant == tenant and envelope.facts.follows_lineage)
    # A person who is erased from one project can still be written about in the others.
    return frozenset(t for facts in requests for t in facts.targets[facts.selector == "user" and bool(facts.project) :])


def fence(
    batch: Batch, origin: Origin, erasure: str, facts: ErasureStarted, reason: str | None, name_check: str = ""
) -> None:
    """Start an erasure, and add it to the open ones."""
    payload = encode(ErasureRequest(reason, name_check), "The reason") if reason is not None or name_check else None
    batch.add(origin, origin.tenant, batch.start(erasure), facts, payload)
    started = (draft.stream for draft in batch.drafts if isinstance(draft.facts, ErasureStarted))
    batch.add(Origin(""), "", batch.streams.id, ErasuresOpen((*open_erasures(batch.streams), *started)))
    control.move(batch, origin)


def keep(batch: Batch, origin: Origin, facts: ItemsKept, reason: str) -> None:
    batch.add(origin, origin.tenant, batch.start(new_id()), facts, control.reason_payload(reason))


def name_check(tenant: str, name: str) -> str:
    """Make a slow hash of a name, salted with its tenant's id. Only someone who has the name can confirm it."""
    return scrypt(name.encode(), salt=tenant.encode(), n=2**12, r=8, p=1, dklen=8).hex()


def purge(
    batch: Batch, started: Envelope[ErasureStarted], events: Iterable[Event], alone: frozenset[str] = frozenset()
) -> None:
    """Record which of these events lose their bodies, and remove the bodies in the same transaction.

    `alone` names the versions that go without the rest of their records, besides the erasure's own targets.
    """
    _purge(batch, origin_of(started), started.stream, events, alone | started.facts.taken_alone)


def is_swept(streams: Streams, erasure: str) -> bool:
    """Whether an erasure has purged all that it can reach."""
    head = streams.head(erasure)
    return head is not None and isinstance(head.envelope.facts, ErasureSwept | ErasureFinished)


def purges_of(streams: Streams, erasure: str) -> list[Envelope[BodiesPurged]]:
    return [e.envelope for e in read_stream(streams, erasure) if isinstance(e.envelope.facts, BodiesPurged)]


def end_sweep(
    batch: Batch, started: Envelope[ErasureStarted], kept: tuple[Kept, ...], to_review: tuple[ToReview, ...]
) -> None:
    """Record that an erasure has purged all that it can reach, and what it leaves stored."""
    batch.add(origin_of(started), started.partition, started.stream, ErasureSwept(kept, to_review))


def purge_at_once(
    batch: Batch, origin: Origin, erasure: str, facts: ErasureStarted, events: Iterable[Event], kept: tuple[Kept, ...]
) -> None:
    """Start an erasure, purge its events and end its sweep, all in one transaction. It must still be finished.

    Retention and pruning erase in this way. Their fence refuses no write, so only a single transaction keeps a new
    version from coming between the start and the purge.
    """
    fence(batch, origin, erasure, facts, None)
    _purge(batch, Origin(origin.tenant, origin.actor, origin.grant), erasure, events, facts.taken_alone)
    batch.add(origin, origin.tenant, erasure, ErasureSwept(kept))


def _purge(batch: Batch, origin: Origin, erasure: str, events: Iterable[Event], alone: frozenset[str]) -> None:
    present = sorted((event for event in events if event.payload is not None), key=lambda e: e.envelope.position)
    if present:
        counts, items = tally(_not_yet_counted(batch.streams, erasure, present), alone)
        ranges = ranges_of(event.envelope.position for event in present)
        batch.add(origin, origin.tenant, erasure, BodiesPurged(ranges, counts, items))
        batch.purge(present)
        control.move(batch, origin)  # so that a read in flight checks itself again, and every cached name is dropped
        carried_keys.carry(batch, origin, present, alone)


def _not_yet_counted(streams: Streams, erasure: str, purged: list[Event]) -> list[Envelope[Any]]:
    """A large erasure can take a record's versions in several lists. The record counts in the first of them."""
    envelopes = [event.envelope for event in purged]
    records = {e.stream for e in envelopes if isinstance(e.facts, RecordWritten)}
    begun = records - {e.stream for e in envelopes if e.version == 1}
    counted = begun and begun.intersection(item for purge in purges_of(streams, erasure) for item in purge.facts.items)
    return [e for e in envelopes if not (e.stream in counted and isinstance(e.facts, RecordWritten))]


def finish(batch: Batch, started: Envelope[Any], facts: ErasureFinished) -> None:
    """Record an erasure's signed completion, unless another process has already done so."""
    if started.stream in (still_open := open_erasures(batch.streams)):
        batch.add(origin_of(started), started.partition, started.stream, facts)
        batch.add(Origin(""), "", batch.streams.id, ErasuresOpen(tuple(e for e in still_open if e != started.stream)))
        control.move(batch, origin_of(started))


def origin_of(started: Envelope[Any]) -> Origin:
    """Act as whoever asked, by id. Looking their name up would bind it again if they are the one being erased."""
    return Origin(started.tenant, started.actor, started.grant)


def kind_of(envelope: Envelope[Any]) -> str | None:
    """Return what an event counts as in an erasure receipt, or None if it is only a part of something that counts."""
    family = envelope.facts.TYPE.partition(".")[0]
    if envelope.facts.TYPE in _ALWAYS_COUNTED:
        return _KINDS.get(envelope.facts.TYPE, family)
    # Any version stands for its record, since the first may have expired and gone already.
    starts_an_item = envelope.version == 1 or envelope.facts.ALONE or isinstance(envelope.facts, RecordWritten)
    return family if starts_an_item and family not in ("run", "step", "artifact") else None


def item_of(envelope: Envelope[Any]) -> str:
    """Return the id of the item that an event is, or is a version of."""
    return envelope.reference if envelope.facts.ALONE else envelope.stream


def events_of(streams: Streams, item: str) -> Iterator[Event]:
    """Yield the one event that an item's id names, or every version if it names a stream."""
    stream, version = parse_reference(item)
    return read_stream(streams, stream) if version is None else filter(None, [streams.event(stream, version)])


def tally(
    envelopes: Iterable[Envelope[Any]], alone: frozenset[str] = frozenset()
) -> tuple[dict[str, int], tuple[str, ...]]:
    """Count the events by kind and list their items, for an erasure receipt.

    A record's version that is in `alone` is listed by its own reference, because the record itself stays.
    """
    counted: list[tuple[str, str]] = []
    records: set[str] = set()
    for envelope in envelopes:
        if not envelope.facts.ALONE and envelope.reference in alone:
            counted.append(("version", envelope.reference))
        elif (kind := kind_of(envelope)) and item_of(envelope) not in records:
            counted.append((kind, item_of(envelope)))
            records.update([envelope.stream] if kind == "record" else [])
    items = dict.fromkeys(item for kind, item in counted if kind not in _UNLISTED)
    return dict(sorted(Counter(kind for kind, _ in counted).items())), tuple(items)


def ranges_of(positions: Iterable[int]) -> tuple[tuple[int, int], ...]:
    """Return the first and last of each run of consecutive positions. `positions` must be in order."""
    ranges: list[tuple[int, int]] = []
    for position in positions:
        if ranges and ranges[-1][1] == position - 1:
            ranges[-1] = (ranges[-1][0], position)
        else:
            ranges.append((position, position))
    return tuple(ranges)


def events_at(streams: Streams, positions: Iterable[int], skip: frozenset[str] = frozenset()) -> Iterator[Event]:
    """Read the events at these positions, oldest first, leaving out the topics in `skip`."""
    for first, last in ranges_of(sorted(positions)):
        for events in streams.between(first - 1, last, skip):
            yield from events
