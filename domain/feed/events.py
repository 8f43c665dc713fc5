"""The public form of an event, for the feed and for a host's projector."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.errors import Corrupt
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.erasures import BodiesPurged, item_of
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Streams
from mnemolog.domain.times import to_datetime

ERASED = BodiesPurged.TYPE
_INTERNAL = ("log.", "name.", "key.", "control.")
PUBLIC_TYPES = frozenset(facts.TYPE for facts in EVENT_TYPES if not facts.TYPE.startswith(_INTERNAL))
# A token's hash is a secret. A run's values are stored as differences, and a file's text is there only for search.
_LEFT_OUT = {"grant": ("hash",), "step": ("value", "fingerprint"), "run": ("result",), "artifact": ("text",)}


class FeedEvent(Struct, frozen=True):
    position: int
    type: str
    recorded_at: datetime
    id: str
    """The id of the item, as other calls take it. The versions of a record share one."""
    stream: str
    version: int
    tenant: str | None
    project: str | None
    user: str | None
    agent: str | None
    actor: str | None
    people: dict[str, str]
    """By id, the names in this event that belong to people. An erasure names people by id."""
    subjects: tuple[str, ...]
    purposes: tuple[str, ...]
    sources: tuple[str, ...]
    grant: str | None
    cause: str | None
    facts: dict[str, Any]
    body: dict[str, Any] | None
    """None if there is none, or it is erased, expired or not for this reader."""
    erased: bool


class FeedPage(Struct, frozen=True):
    events: list[FeedEvent]
    cursor: int
    """The next call's `after`. It passes what the reader may not see, so it can move though `events` is empty."""
    end: int
    """The log's last position."""
    tenant_id: str | None
    """If it changes from one page to the next, the whole tenant was erased."""

    @property
    def more(self) -> bool:
        return self.cursor < self.end


class Publisher:
    """Turns events into their public form. It caches names, which erasure can remove, so use one for a single page."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._names: dict[str, tuple[NameBound | None, str | None]] = {"": (None, None)}

    def event(self, event: Event, *, with_body: bool = True, facts: dict[str, Any] | None = None) -> FeedEvent:
        envelope = event.envelope
        project, person, agent = self._whose(envelope.partition)
        return FeedEvent(
            position=envelope.position,
            type=envelope.facts.TYPE,
            recorded_at=to_datetime(envelope.recorded_at),
            id=item_of(envelope),
            stream=envelope.stream,
            version=envelope.version,
            tenant=self._name(envelope.tenant),
            project=self._name(project),
            user=self._name(person),
            agent=self._name(agent),
            actor=self._name(envelope.actor),
            people={one: name for one in (person, envelope.actor, *envelope.subjects) if (name := self._person(one))},
            subjects=self._all(envelope.subjects),
            purposes=self._all(getattr(envelope.facts, "purposes", ())),
            sources=envelope.sources,
            grant=envelope.grant or None,
            cause=envelope.cause or None,
            facts=_facts(envelope) if facts is None else facts,
            body=_body(event) if with_body else None,
            erased=bool(envelope.body_hash) and event.payload is None,
        )

    def erasure(self, event: Event, concerns: Callable[[Envelope[Any]], bool]) -> dict[str, Any]:
        """The public facts of a purge, which tell a reader what to delete from all that it was given."""
        purged = list(self._purged(event.envelope.facts))
        own = [e for e in purged if e.facts.TYPE in PUBLIC_TYPES and concerns(e)]
        return {
            "positions": [e.position for e in own],
            "ids": list(dict.fromkeys(map(item_of, own))),
            "people": [e.stream for e in purged if isinstance(e.facts, NameBound) and e.facts.kind == "person"],
        }

    def binding(self, stream: str) -> tuple[NameBound | None, str | None]:
        """What kind of name an id stands for, and the name unless it has been erased."""
        if stream not in self._names:
            first = self._streams.event(stream, 1)
            bound = first and isinstance(first.envelope.facts, NameBound)
            body = _body(first) if first and bound else None
            self._names[stream] = (first.envelope.facts if first and bound else None, body["name"] if body else None)
        return self._names[stream]

    def _purged(self, facts: BodiesPurged) -> Iterator[Envelope[Any]]:
        for first, last in facts.ranges:
            for events in self._streams.between(first - 1, last):
                yield from (event.envelope for event in events)

    def _name(self, stream: str) -> str | None:
        return self.binding(stream)[1]

    def _all(self, streams: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(None, map(self._name, streams)))

    def _person(self, stream: str) -> str | None:
        facts, name = self.binding(stream)
        return name if facts and facts.kind == "person" else None

    def _whose(self, partition: str) -> tuple[str, str, str]:
        """The ids of a partition's project, person and agent. A member's name is its person's id."""
        facts, name = self.binding(partition)
        if facts is None:  # a fork's private writes
            fork = self._streams.head(partition)
            return self._whose(fork.envelope.partition) if fork else ("", "", "")
        if facts.kind == "member":
            return facts.parent, name or "", ""
        if facts.kind == "agent":
            return facts.parent, "", partition
        return partition if facts.kind == "project" else "", "", ""


def family_of(envelope: Envelope[Any]) -> str:
    return str(envelope.facts.TYPE.partition(".")[0])


def _facts(envelope: Envelope[Any]) -> dict[str, Any]:
    """Defaults are spelled out, and it goes through JSON so that it is the same over HTTP."""
    return msgspec.json.decode(msgspec.json.encode(msgspec.structs.asdict(envelope.facts)), type=dict[str, Any])


def _body(event: Event) -> dict[str, Any] | None:
    if event.payload is None:
        return None
    try:
        body = msgspec.json.decode(event.payload, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        position = event.envelope.position
        raise Corrupt(f"The body of event {position} can't be read. Restore the log from a backup.") from None
    left_out = _LEFT_OUT.get(family_of(event.envelope), ())
    return {key: value for key, value in body.items() if key not in left_out}
