"""An idempotency key is a name for a batch. It is bound by the batch's last event, and goes with an erasure."""

from hashlib import sha256

import msgspec
from msgspec import Struct

from mnemolog.domain import inheritance
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict
from mnemolog.domain.events import Event, Facts, Name
from mnemolog.domain.ids import Span, new_id, spans_of
from mnemolog.domain.labels import Labelled
from mnemolog.domain.ports import Streams
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.secrets import Screen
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


def without_secrets(claim: Claim, inputs: object) -> Claim:
    """Hash the inputs as redacted, since anyone who has the rest of a text could work a card number out of its hash."""
    screen = Screen("redact")
    clean = screen.value(msgspec.json.decode(msgspec.json.encode(inputs)))
    return claim_for(claim.key, clean) if screen.changed else claim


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
    _require_same_reader(batch.streams, access, claim, used, written)
    return written


def _require_same_reader(streams: Streams, access: Access, claim: Claim, used: Event, written: list[Event]) -> None:
    """A result can hold more than its inputs did, so the first caller's grant must not serve the second."""
    if used.envelope.grant == access.origin.grant:
        return
    for facts in (event.envelope.facts for event in written):
        handed = [facts] if isinstance(facts, Labelled) else []
        handed += inheritance.labelled_in(streams, facts.spans) if isinstance(facts, ItemsRead) else []
        if not all(access.clears(one.classification) and access.serves(one.purposes) for one in handed):
            raise Conflict(f"idempotency_key {claim.key!r} was already used under another grant. Use a new key.")


def record_claim(batch: Batch, access: Access, claim: Claim) -> None:
    content = ((d.stream, d.version) for d in batch.drafts if d.payload and d.facts.TYPE not in _NOT_CONTENT)
    facts = KeyUsed(batch.first_position, spans_of(content))
    batch.add(access.origin, access.own_partitions[0], batch.start(new_id()), facts, encode(claim, "idempotency_key"))
