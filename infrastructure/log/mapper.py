"""Converts between events and stored rows. Old schemas are upcast as they are read, and stored bytes never change."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import msgspec
from eventsourcing.persistence import Mapper, StoredEvent
from msgspec.structs import replace

from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Corrupt
from mnemolog.domain.events import SALT_BYTES, Envelope, Event, Facts


class EventMapper(Mapper[str]):
    def __init__(self, event_types: Iterable[type[Facts]]) -> None:
        self._types = {facts.TOPIC: facts for facts in event_types}
        self._retired = {topic for topic, facts in self._types.items() if facts.upcast is not Facts.upcast}
        self._decoders: dict[str, msgspec.msgpack.Decoder[Envelope[Any]]] = {}

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        envelope = domain_event.envelope
        return StoredEvent(envelope.stream, envelope.version, envelope.topic, domain_event.stored)

    def to_domain_event(self, stored_event: Any) -> Any:
        row = stored_event
        return self.decode(row.topic, row.state, row.id, row.body, row.purged_by)

    def decode(self, topic: str, stored: bytes, position: int, body: bytes | None, purged_by: int | None) -> Event:
        """Decode an event with its body. The body is checked against its envelope every time that it is read."""
        envelope = self._envelope(topic, stored, position)
        if body is not None:
            if sha256(body).digest() != envelope.body_hash:
                raise damaged(position, "its body does not match its envelope")
            event = Event(envelope, stored, body[:SALT_BYTES], body[SALT_BYTES:])
        elif envelope.body_hash and purged_by is None:
            raise damaged(position, "its body is missing, and no erasure removed it")
        else:
            event = Event(envelope, stored, b"", None)
        return _upcast(event) if topic in self._retired else event

    def decode_envelope(self, topic: str, stored: bytes, position: int) -> Event:
        event = Event(self._envelope(topic, stored, position), stored, b"", None)
        return _upcast(event) if topic in self._retired else event

    def _envelope(self, topic: str, stored: bytes, position: int) -> Envelope[Any]:
        try:
            envelope = (self._decoders.get(topic) or self._decoder(topic, position)).decode(stored)
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
            raise damaged(position, "its envelope can't be read") from None
        if envelope.position != position or envelope.topic != topic:
            raise damaged(position, "its envelope belongs to another event")
        return envelope

    def _decoder(self, topic: str, position: int) -> msgspec.msgpack.Decoder[Envelope[Any]]:
        if topic not in self._types:
            raise Corrupt(
                f"Event {position} has the type {topic[:60]!r}, which this release of Mnemolog doesn't know. "
                "Upgrade Mnemolog."
            )
        typed: Any = Envelope
        decoder = self._decoders[topic] = msgspec.msgpack.Decoder(typed[self._types[topic]])
        return decoder


def damaged(position: int, problem: str) -> Corrupt:
    return Corrupt(f"Event {position} is damaged: {problem}. Run `mnemolog verify`, and restore from a backup.")


def _upcast(event: Event) -> Event:
    while newer := event.envelope.facts.upcast(body_of(event)):
        facts, body = newer
        payload = None if body is None else msgspec.json.encode(body)
        event = replace(event, envelope=replace(event.envelope, facts=facts), payload=payload)
    return event
