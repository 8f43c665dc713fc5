"""The events that one command decides on. They reach the log together or not at all."""

import os
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from mnemolog.domain.events import SALT_BYTES, Envelope, Event, Facts, Name
from mnemolog.domain.ports import Streams

_encode_envelope = msgspec.msgpack.Encoder().encode


class Origin(Struct, frozen=True, gc=False):
    """Who is writing, under which grant, and as part of what (a run, an import). Empty means none."""

    tenant: str
    actor: str = ""
    grant: str = ""
    cause: str = ""


class Draft(Struct, frozen=True, gc=False):
    origin: Origin
    partition: str
    stream: str
    version: int
    facts: Facts
    payload: bytes | None
    subjects: tuple[str, ...]
    sources: tuple[str, ...]


class Batch:
    """Lives under the log's write lock, so nothing that a command reads through it can change before the commit."""

    def __init__(self, streams: Streams, position: int, now: int, clock: int | None = None) -> None:
        self.streams = streams
        self.now = now  # never before something that has been recorded
        self.clock = now if clock is None else clock  # what the clock itself says, by which content expires
        self.first_position = position + 1
        self.drafts: list[Draft] = []
        self.purges: list[tuple[int, list[Event]]] = []
        self._heads: dict[str, Event | None] = {}
        self._versions: dict[str, int] = {}
        self._names: dict[Name, str] = {}

    def head(self, stream: str) -> Event | None:
        """The stream's last event before this batch."""
        if stream not in self._heads:
            self._heads[stream] = self.streams.head(stream)
        return self._heads[stream]

    def version(self, stream: str) -> int:
        """The stream's version, counting this batch."""
        if stream in self._versions:
            return self._versions[stream]
        head = self.head(stream)
        return head.envelope.version if head else 0

    def lookup(self, name: Name) -> str:
        """The stream bound to a name, counting this batch; empty if there is none."""
        if name not in self._names:
            self._names[name] = self.streams.lookup(name)
        return self._names[name]

    def start(self, stream: str, name: Name | None = None) -> str:
        """Declare a freshly made id to be a new stream, whose first event will bind `name`."""
        self._heads[stream] = None
        if name is not None:
            self._names[name] = stream
        return stream

    def add(
        self,
        origin: Origin,
        partition: str,
        stream: str,
        facts: Facts,
        payload: bytes | None = None,
        subjects: tuple[str, ...] = (),
        sources: tuple[str, ...] = (),
    ) -> int:
        version = self._versions[stream] = self.version(stream) + 1
        self.drafts.append(Draft(origin, partition, stream, version, facts, payload, subjects, sources))
        return version

    def purge(self, events: list[Event]) -> None:
        """Remove these events' bodies, and the names that they bind, by order of the event that was added last."""
        self.purges.append((self.first_position + len(self.drafts) - 1, events))

    def seal(self) -> list[Event]:
        """Give each event its position, its salt and its link in its stream's hash chain."""
        chain = {stream: head.hash if (head := self._heads[stream]) else b"" for stream in self._versions}
        salts = os.urandom(SALT_BYTES * len(self.drafts))
        last = len(self.drafts) - 1
        events = []
        for index, draft in enumerate(self.drafts):
            origin, payload = draft.origin, draft.payload
            salt = b"" if payload is None else salts[index * SALT_BYTES : (index + 1) * SALT_BYTES]
            envelope: Envelope[Any] = Envelope(
                draft.facts.TOPIC,
                self.first_position + index,
                self.now,
                draft.stream,
                draft.version,
                index == last,
                chain[draft.stream],
                b"" if payload is None else sha256(salt + payload).digest(),
                origin.tenant,
                draft.partition,
                origin.actor,
                origin.grant,
                origin.cause,
                draft.subjects,
                draft.sources,
                draft.facts,
            )
            stored = _encode_envelope(envelope)
            chain[draft.stream] = sha256(stored).digest()
            events.append(Event(envelope, stored, salt, payload))
        return events
