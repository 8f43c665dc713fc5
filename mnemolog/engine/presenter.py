"""Turns rows, which hold ids, into results, which hold names."""

from functools import lru_cache
from typing import Any

from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Event
from mnemolog.domain.governance.proposals import status_of
from mnemolog.domain.labels import CLASSIFICATIONS, TRUSTS
from mnemolog.domain.names import name_of
from mnemolog.domain.ports import Streams
from mnemolog.domain.results import Artifact, Message, Proposal, Record
from mnemolog.domain.times import optional_datetime, to_datetime
from mnemolog.projections.items.rows import ARTIFACT, MESSAGE, RECORD, RETRACTION, SUPERSESSION, Item

_CACHED_NAMES = 100_000


class NameCache:
    """A name changes only by erasure, which moves the tenant's control stream, whose version is in the key."""

    def __init__(self, streams: Streams) -> None:
        self.streams = streams
        self.name = lru_cache(_CACHED_NAMES)(lambda stream, control_version: name_of(streams, stream))
        self.clear = self.name.cache_clear


class Presenter:
    def __init__(self, names: NameCache, access: Access) -> None:
        self._names = names
        self._access = access

    def name(self, stream: str) -> str | None:
        return self._names.name(stream, self._access.control_version) if stream else None

    def user(self, partition: str) -> str | None:
        place = self._access.place
        if partition in self._access.forks:
            return self._access.address.user
        return None if partition in (place.tenant, place.project, place.agent) else self.name(partition)

    def purposes(self, ids: str) -> tuple[str, ...]:
        return tuple(sorted(filter(None, map(self.name, ids.split())))) if ids else ()

    def item(self, item: Item) -> Message | Record | Artifact:
        if item.kind == ARTIFACT:
            return self.artifact(item)
        return self.message(item) if item.kind == MESSAGE else self.record(item)

    def message(self, item: Item) -> Message:
        body = item.decoded()
        fields, recorded_at = body.message, to_datetime(item.recorded_at)
        return Message(
            id=f"{item.stream}.{item.version}",
            role=fields.get("role"),
            content=fields.get("content"),
            name=fields.get("name"),
            at=recorded_at if item.at == item.recorded_at else to_datetime(item.at),
            metadata=body.metadata,
            text=body.text,
            fields=fields,
            session=self.name(item.stream),
            user=self.user(item.partition),
            classification=CLASSIFICATIONS[item.level],
            purposes=self.purposes(item.purposes),
            trust=TRUSTS[item.trust],
            subjects=self._subjects(item),
            actor=self.name(item.actor),
            recorded_at=recorded_at,
            receipt=item.receipt or None,
        )

    def record(self, item: Item) -> Record:
        # A repeated write hands back its first result, which may have expired since.
        body = None if self._has_expired(item.expires_at) else item.decoded()
        scope: Any = item.scope
        return Record(
            id=item.stream,
            version=item.version,
            text=body.text if body else None,
            key=body.key if body else None,
            metadata=body.metadata if body else {},
            change=_change(item),
            scope=scope,
            session=self.name(item.session),
            user=self.user(item.partition),
            classification=CLASSIFICATIONS[item.level],
            purposes=self.purposes(item.purposes),
            trust=TRUSTS[item.trust],
            subjects=self._subjects(item),
            sources=tuple(item.sources.split()),
            actor=self.name(item.actor),
            run=self.name(item.cause),
            recorded_at=to_datetime(item.recorded_at),
            valid_from=to_datetime(item.at),
            valid_until=optional_datetime(item.valid_until),
            expires_at=optional_datetime(item.expires_at),
            importance=item.importance,
            kind=item.form or RECORD,
            triple=body.triple if body else None,
            entities=body.entities if body else (),
            supersedes=tuple(item.supersedes.split()),
            restores=item.restores or None,
            because=tuple(item.because.split()),
            reason=item.reason,
            similar=(),
        )

    def proposal(self, last: Event) -> Proposal:
        """A proposal as it stood after one of its events."""
        made, review = self._names.streams.event(last.envelope.stream, 1), last.envelope.version > 1
        if made is None or made.payload is None or self._has_expired(made.envelope.facts.expires_at):
            raise Erased(f"Proposal {last.envelope.stream} has expired or been erased.")
        e, facts, body, note = made.envelope, made.envelope.facts, body_of(made), body_of(last) if review else None
        return Proposal(
            id=e.stream,
            version=last.envelope.version,
            text=body.text,
            key=body.key,
            metadata=body.metadata,
            change="proposed",
            scope=facts.scope,
            session=self.name(facts.session),
            user=self.user(e.partition),
            classification=facts.classification,
            purposes=self.purposes(" ".join(facts.purposes)),
            trust=facts.trust,
            subjects=tuple(filter(None, map(self.name, e.subjects))),
            sources=e.sources,
            actor=self.name(e.actor),
            run=self.name(e.cause),
            recorded_at=to_datetime(e.recorded_at),
            valid_from=to_datetime(e.recorded_at if facts.valid_from is None else facts.valid_from),
            valid_until=optional_datetime(facts.valid_until),
            expires_at=optional_datetime(facts.expires_at),
            importance=facts.importance,
            kind=facts.form or RECORD,
            action=facts.action,
            triple=body.triple,
            entities=body.entities,
            supersedes=facts.supersedes,
            restores=facts.restores or None,
            because=facts.because,
            reason=body.reason,
            similar=(),
            status=status_of(last.envelope),
            record=last.envelope.facts.record or facts.record or None,
            reviewer=self.name(last.envelope.actor) if review else None,
            note=note.text if note else None,
            reviewed_at=to_datetime(last.envelope.recorded_at) if review else None,
        )

    def artifact(self, item: Item) -> Artifact:
        body = item.decoded()
        return Artifact(
            id=item.stream,
            version=item.version,
            name=body.name,
            media_type=body.media_type,
            size=item.size,
            sha256=body.sha256,
            metadata=body.metadata,
            session=self.name(item.session),
            user=self.user(item.partition),
            classification=CLASSIFICATIONS[item.level],
            purposes=self.purposes(item.purposes),
            trust=TRUSTS[item.trust],
            subjects=self._subjects(item),
            sources=tuple(item.sources.split()),
            actor=self.name(item.actor),
            run=self.name(item.cause),
            recorded_at=to_datetime(item.recorded_at),
        )

    def _has_expired(self, expires_at: int | None) -> bool:
        return expires_at is not None and expires_at <= self._access.clock

    def _subjects(self, item: Item) -> tuple[str, ...]:
        return tuple(filter(None, map(self.name, item.subjects.split()))) if item.subjects else ()


def _change(item: Item) -> Any:
    if item.kind == RETRACTION:
        return "forgotten"
    if item.kind == SUPERSESSION:
        return "superseded"
    if item.restores:
        return "restored"
    return "promoted" if item.promoted else "written" if item.version == 1 else "revised"
