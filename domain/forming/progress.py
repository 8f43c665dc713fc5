"""How far extraction has got through a session, and consolidation through a partition's records.

Progress is an event in the same batch as the results, so a failure between two rounds loses and repeats nothing.
"""

from typing import ClassVar, NamedTuple

from msgspec import Struct

from mnemolog.domain.access import Access, Layer
from mnemolog.domain.batch import Batch
from mnemolog.domain.events import Facts, Name
from mnemolog.domain.ids import new_id, split_reference
from mnemolog.domain.labels import LEVEL, Classification, Purposes
from mnemolog.domain.ports import Streams
from mnemolog.domain.times import LATEST
from mnemolog.domain.values import encode


class Cursor(Struct, frozen=True, array_like=True):
    """Everything up to `upto` that a handle with this clearance and these purposes can see has been dealt with.

    What such a handle can't see waits for one that can.
    """

    upto: int
    clearance: Classification
    purposes: Purposes | None

    def sees(self, level: int, purposes: Purposes) -> bool:
        serves = not purposes or self.purposes is None or not set(purposes).isdisjoint(self.purposes)
        return serves and level <= LEVEL[self.clearance]

    def sees_all_of(self, access: Access) -> bool:
        """Whether the handle that left this cursor could see all that this one can."""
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
    """The progress through a session or, if `session` is empty, through a partition's records."""

    session: str
    partition: str
    version: int
    cursors: tuple[Cursor, ...]

    def start(self, access: Access) -> int:
        """Where this handle must go on from."""
        return max((cursor.upto for cursor in self.cursors if cursor.sees_all_of(access)), default=0)

    def covers(self, place: int, level: int, purposes: Purposes) -> bool:
        """Whether some handle has already dealt with an item at this place that has these labels."""
        return any(place <= cursor.upto and cursor.sees(level, purposes) for cursor in self.cursors)


def reached(streams: Streams, access: Access, session: str, partition: str) -> Reached:
    """Read the progress so far. A fork goes on from where its original was at the fork point."""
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
    """Record that a round has got as far as `upto`. It raises `Overtaken` if another round finished first."""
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
    """Raise `Overtaken` if an item that was shown has been erased, or if a stream has moved past its head.

    The model may have drawn on anything that it was shown, whether it cited it or not.
    """
    events = (batch.streams.event(*split_reference(item)) for item in shown)
    if any(event is None or event.payload is None for event in events):
        raise Overtaken
    if any(batch.version(stream) != version for stream, version in heads.items()):
        raise Overtaken


def _name(session: str, partition: str) -> Name:
    return Name(session or partition, "forming", partition)
