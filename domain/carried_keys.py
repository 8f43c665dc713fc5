"""A record's key is bound by its first version. When that version alone expires, another event carries the key on."""

from collections.abc import Container, Sequence
from typing import Protocol

from msgspec import Struct

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.bodies import binding_of
from mnemolog.domain.events import Event, Facts, Name
from mnemolog.domain.ids import new_id
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import RecordWritten
from mnemolog.domain.values import encode


class CarriedKey(Struct, frozen=True):
    key: str


class KeyCarried(Facts, frozen=True):
    """It is a part of its record, so it is held and erased with it."""

    TYPE = "key.carried"
    BODY = CarriedKey
    record: str
    parent: str
    kind: str

    def binds(self, partition: str, body: CarriedKey) -> Name:
        return Name(self.parent, _carried(self.kind), body.key)


class _Index(Protocol):
    def lookup(self, name: Name) -> str: ...

    def named(self, parent: str, kind: str) -> dict[str, str]: ...

    def head(self, stream: str) -> Event | None: ...


def carry(batch: Batch, origin: Origin, purged: Sequence[Event], alone: frozenset[str]) -> None:
    """Keep the key of each record that outlives its first version. `alone` names the versions purged by themselves."""
    going = {event.envelope.position for event in purged}
    for event in purged:
        envelope = event.envelope
        name = binding_of(event) if envelope.reference in alone and isinstance(envelope.facts, RecordWritten) else None
        if name and has_a_version(batch.streams, envelope.stream, going):
            facts, payload = KeyCarried(envelope.stream, name.parent, name.kind), encode(CarriedKey(name.text), "A key")
            batch.add(origin, envelope.partition, batch.start(new_id()), facts, payload)


def has_a_version(streams: Streams, record: str, going: Container[int] = ()) -> bool:
    """Whether a stream is a record that still has the body of some version, apart from those at these positions."""
    first = streams.event(record, 1)
    if first is None or not isinstance(first.envelope.facts, RecordWritten):
        return False
    # Newest first, since that is nearly always the one that lives longest.
    events = filter(None, (streams.event(record, number) for number in range(streams.version(record), 0, -1)))
    present = (event.envelope for event in events if event.payload is not None)
    return any(isinstance(envelope.facts, RecordWritten) and envelope.position not in going for envelope in present)


def record_with(streams: _Index, name: Name) -> str:
    """The record that a carried key leads to, or the empty string. For a name that nothing binds directly."""
    carrier = streams.lookup(name._replace(kind=_carried(name.kind))) if _is_key(name.kind) else ""
    return _record_of(streams, carrier) if carrier else ""


def records_under(streams: _Index, parent: str, kind: str) -> dict[str, str]:
    """Every carried key of one kind under a parent, with its record."""
    carriers = streams.named(parent, _carried(kind)) if _is_key(kind) else {}
    return {key: _record_of(streams, carrier) for key, carrier in carriers.items()}


def _record_of(streams: _Index, carrier: str) -> str:
    event = streams.head(carrier)
    return str(event.envelope.facts.record) if event else ""


def _is_key(kind: str) -> bool:
    return kind.endswith("key")


def _carried(kind: str) -> str:
    return f"{kind}, carried"
