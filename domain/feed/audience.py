"""Which events one reader of the feed is shown. Scope, clearance and purposes are the gate's to decide."""

from typing import Any

from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.feed.events import ERASED, PUBLIC_TYPES, Publisher, family_of
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.labels import Classification
from mnemolog.domain.ports import Streams

# Any other family, a future one too, needs the audit right.
_CONTENT = frozenset(
    {"session", "message", "record", "link", "proposal", "episode", "artifact"}
    | {"run", "step", "checkpoint", "board", "task"}
)
_NEVER = frozenset(facts.TOPIC for facts in EVENT_TYPES if facts.TYPE not in PUBLIC_TYPES)
_FOR_AUDITORS = frozenset(
    facts.TOPIC for facts in EVENT_TYPES if facts.TYPE.partition(".")[0] not in _CONTENT and facts.TYPE != ERASED
)


class Audience:
    def __init__(self, streams: Streams, access: Access) -> None:
        self._streams, self._access = streams, access
        self._partitions = frozenset(access.partitions)
        self.audits = "audit" in access.terms.rights
        self.publisher = Publisher(streams)
        self.skips = _NEVER if self.audits else _NEVER | _FOR_AUDITORS

    def is_shown(self, envelope: Envelope[Any]) -> bool:
        if envelope.tenant != self._access.place.tenant or envelope.topic in self.skips:
            return False
        if family_of(envelope) not in _CONTENT and self._access.is_tenant_wide:
            return True
        return envelope.partition in self._partitions and self._passes(envelope)

    def may_read(self, event: Event) -> bool:
        """Whether an event that is shown comes with its body."""
        envelope, access = event.envelope, self._access
        if event.payload is None or envelope.partition not in self._partitions:
            return False
        # A task's expiry is that of its lease.
        expires_at = None if family_of(envelope) == "task" else getattr(envelope.facts, "expires_at", None)
        expired = family_of(envelope) in _CONTENT and expires_at is not None and expires_at <= access.clock
        return not expired and access.clears(classification_of(envelope))

    def was_shown(self, envelope: Envelope[Any]) -> bool:
        """An erased user's partition is in nobody's scope any more, but whoever could follow it has to be told."""
        if self.is_shown(envelope):
            return True
        bound, name = self.publisher.binding(envelope.partition)
        gone = bound is not None and bound.kind == "member" and name is None
        ours = bound is not None and bound.parent == self._access.place.project
        across = "all_users" in self._access.terms.rights and envelope.topic not in self.skips
        return gone and ours and across and self._passes(envelope)

    def _passes(self, envelope: Envelope[Any]) -> bool:
        """Whether an event is shown, given that its partition is in scope."""
        access, family = self._access, family_of(envelope)
        if replace(access, partitions=(envelope.partition,)).objection(envelope) or self._is_after_fork(envelope):
            return False
        if family == "proposal":
            made = self._streams.event(envelope.stream, 1)
            return "approve" in access.terms.rights or bool(made and made.envelope.grant == access.origin.grant)
        if family == "link":
            return self._sees_both_ends(envelope)
        shared = envelope.partition == access.place.tenant or access.is_above_its_grant(envelope.partition)
        return family in _CONTENT or not shared

    def _is_after_fork(self, envelope: Envelope[Any]) -> bool:
        layers = self._access.layers
        return bool(layers) and envelope.position > dict(layers).get(envelope.partition, layers[0].upto)

    def _sees_both_ends(self, link: Envelope[Any]) -> bool:
        made = self._streams.event(link.stream, 1)
        ends = [self._end(end) for end in (made.envelope.facts.source, made.envelope.facts.target)] if made else []
        access = replace(self._access, partitions=(link.partition, *self._access.partitions))
        return all(end is not None and access.objection(end.envelope) is None for end in ends)

    def _end(self, reference: str) -> Event | None:
        stream, version = parse_reference(reference)
        return self._streams.event(stream, version or 1)


def classification_of(envelope: Envelope[Any]) -> Classification:
    return getattr(envelope.facts, "classification", None) or "public"
