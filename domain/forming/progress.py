"""How far memories have been formed, and what a model's verdict may do to a record.

Progress is an event in the same batch as the results, so a failure between two rounds loses and repeats nothing.
"""

from typing import ClassVar, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import records
from mnemolog.domain.access import Access, Layer
from mnemolog.domain.batch import Batch
from mnemolog.domain.events import Facts, Name
from mnemolog.domain.governance import proposals
from mnemolog.domain.ids import new_id, split_reference
from mnemolog.domain.labels import LEVEL, TRUST_LEVEL, Classification, Purposes, Trust
from mnemolog.domain.names import bind_people
from mnemolog.domain.ports import Streams
from mnemolog.domain.records import Change, Write
from mnemolog.domain.times import LATEST
from mnemolog.domain.values import encode

Action = Literal["add", "revise", "retract", "skip"]


class Cursor(Struct, frozen=True, array_like=True):
    """All up to here that a handle with these limits can see is done. What it can't see waits for one that can."""

    upto: int
    clearance: Classification
    purposes: Purposes | None

    def sees(self, level: int, purposes: Purposes) -> bool:
        serves = not purposes or self.purposes is None or not set(purposes).isdisjoint(self.purposes)
        return serves and level <= LEVEL[self.clearance]

    def spans(self, access: Access) -> bool:
        """Whether it sees all that this handle does."""
        own = access.purposes
        serves = self.purposes is None or (own is not None and set(own) <= set(self.purposes))
        return serves and LEVEL[access.clearance] <= LEVEL[self.clearance]


class Round(Struct, frozen=True):
    model: str


class Advanced(Facts, frozen=True):
    BODY: ClassVar[type | None] = Round
    cursors: tuple[Cursor, ...] = ()
    session: str = ""
    skipped: int = 0

    def binds(self, partition: str, body: Round) -> Name:
        return _name(self.session, partition)


class SessionExtracted(Advanced, frozen=True):
    """Its cursors are versions of the session."""

    TYPE = "forming.extracted"


class RecordsConsolidated(Advanced, frozen=True):
    """Its cursors are positions in the log."""

    TYPE = "forming.consolidated"


EVENT_TYPES: tuple[type[Facts], ...] = (SessionExtracted, RecordsConsolidated)


class Overtaken(Exception):
    """What the model was shown changed while it answered, so the round must be made again."""


class Reached(NamedTuple):
    """The progress through a session or, if that is empty, through a partition's records."""

    session: str
    partition: str
    version: int
    cursors: tuple[Cursor, ...]

    def start(self, access: Access) -> int:
        return max((cursor.upto for cursor in self.cursors if cursor.spans(access)), default=0)

    def covers(self, place: int, level: int, purposes: Purposes) -> bool:
        return any(place <= cursor.upto and cursor.sees(level, purposes) for cursor in self.cursors)


class Known(NamedTuple):
    """A record as the model was shown it."""

    id: str
    head: int
    trust: Trust
    at: int


class Verdict(NamedTuple):
    """For a retraction, the change gives only its causes, its time and its model."""

    action: Action
    change: Change
    record: Known | None = None


def reached(streams: Streams, access: Access, session: str, partition: str) -> Reached:
    """A fork goes on from where its original was at the fork point."""
    own = streams.lookup(_name(session, partition))
    version = streams.version(own) if own else 0
    layers = access.layers if session and access.layers else (Layer(partition, LATEST),)
    for layer in reversed(layers):
        stream = streams.lookup(_name(session, layer.partition))
        event = streams.head(stream) if stream else None
        while event and event.envelope.position > layer.upto:
            event = streams.event(stream, event.envelope.version - 1)
        if event:
            return Reached(session, partition, version, event.envelope.facts.cursors)
    return Reached(session, partition, version, ())


def advance(batch: Batch, access: Access, before: Reached, upto: int, model: str, skipped: int) -> None:
    name = _name(before.session, before.partition)
    stream = batch.lookup(name)
    if (batch.version(stream) if stream else 0) != before.version:
        raise Overtaken
    others = (c for c in before.cursors if (c.clearance, c.purposes) != (access.clearance, access.purposes))
    cursors = (*others, Cursor(upto, access.clearance, access.purposes))
    facts = (SessionExtracted if before.session else RecordsConsolidated)(cursors, before.session, skipped)
    payload = encode(Round(model), "The model's name")
    batch.add(access.origin, before.partition, stream or batch.start(new_id(), name), facts, payload)


def require_unchanged(batch: Batch, shown: list[str], heads: dict[str, int]) -> None:
    """The model may have drawn on anything that it was shown, cited or not."""
    events = (batch.streams.event(*split_reference(item)) for item in shown)
    if any(event is None or event.payload is None for event in events):
        raise Overtaken
    if any(batch.version(stream) != version for stream, version in heads.items()):
        raise Overtaken


def carry_out(batch: Batch, access: Access, verdict: Verdict, review: bool) -> None:
    write = _planned(batch, access, verdict)
    if review or _needs_a_person(verdict, batch.now):
        proposals.propose(batch, access, write)
    else:
        proposals.submit(batch, access, write)


def _needs_a_person(verdict: Verdict, now: int) -> bool:
    """A model's word never displaces what someone stated or what is better trusted, nor ends what is newer."""
    record, change = verdict.record, verdict.change
    if record is None:
        return False
    is_newer = verdict.action == "retract" and record.at > (now if change.valid_from is None else change.valid_from)
    return is_newer or TRUST_LEVEL[record.trust] > min(TRUST_LEVEL["inferred"], TRUST_LEVEL[change.trust or "inferred"])


def _planned(batch: Batch, access: Access, verdict: Verdict) -> Write:
    if verdict.record is None:
        return records.plan_remember(batch, access, verdict.change)
    if verdict.action == "revise":
        # The subjects are those of the cited messages. No caller asked for the record's own to be dropped.
        write = records.plan_revise(batch, access, verdict.record.id, replace(verdict.change, subjects=None))
        added = bind_people(batch, access.origin.tenant, verdict.change.subjects or ())
        return replace(write, subjects=tuple(dict.fromkeys((*write.subjects, *added))))
    # A retraction has no metadata, so its reason names the model.
    model = (verdict.change.metadata or {})["model"]
    reason = f"Judged repeated or no longer true by the model {model}"
    write = records.plan_forget(batch, access, verdict.record.id, None, verdict.change.sources, reason)
    return replace(write, body=replace(write.body, metadata={**write.body.metadata, "model": model}))


def _name(session: str, partition: str) -> Name:
    return Name(session or partition, "forming", partition)
