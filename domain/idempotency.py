"""An idempotency key is a name for a batch. It is bound by the batch's last event, and goes with an erasure."""

from hashlib import sha256

import msgspec
from msgspec import Struct

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict
from mnemolog.domain.events import Event, Facts, Name
from mnemolog.domain.ids import Span, new_id, spans_of
from mnemolog.domain.labels import Labelled, strictest
from mnemolog.domain.values import check_name, encode

# These bodies hold only a name, which outlasts the items around it. A key that was tied to one would never be erased.
_NOT_CONTENT = ("name.bound", "forming.consolidated")


class Claim(Struct, frozen=True):
    key: str
    fingerprint: bytes


class KeyUsed(Facts, frozen=True):
    TYPE = "key.used"
    BODY = Claim
    first_position: int
    spans: tuple[Span, ...] = ()  # the events whose content the fingerprint covers

    def binds(self, partition: str, body: Claim) -> Name:
        return Name(partition, "idempotency", body.key)


def claim_for(key: object, inputs: object) -> Claim:
    encoded = msgspec.json.encode(inputs, order="sorted")
    return Claim(check_name(key, "idempotency_key"), sha256(encoded).digest())


def earlier_outcome(batch: Batch, access: Access, claim: Claim) -> list[Event] | None:
    """The events written by the first call that used this key, if there was one."""
    stream = batch.lookup(Name(access.own_partitions[0], "idempotency", claim.key))
    used = batch.streams.event(stream, 1) if stream else None
    if used is None:
        return None
    if body_of(used).fingerprint != claim.fingerprint:
        raise Conflict(f"idempotency_key {claim.key!r} was already used with other input. Use a new key.")
    lists = batch.streams.between(used.envelope.facts.first_position - 1, used.envelope.position)
    written = [event for events in lists for event in events]
    # A result can hold more than its inputs did, so the first caller's clearance must not serve the second.
    levels = (e.envelope.facts.classification for e in written if isinstance(e.envelope.facts, Labelled))
    if used.envelope.grant != access.origin.grant and strictest(access.clearance, *levels) != access.clearance:
        raise Conflict(f"idempotency_key {claim.key!r} was already used under another grant. Use a new key.")
    return written


def record_claim(batch: Batch, access: Access, claim: Claim) -> None:
    content = ((d.stream, d.version) for d in batch.drafts if d.payload and d.facts.TYPE not in _NOT_CONTENT)
    facts = KeyUsed(batch.first_position, spans_of(content))
    batch.add(access.origin, access.own_partitions[0], batch.start(new_id()), facts, encode(claim, "idempotency_key"))
