"""Signed receipts for revocations, holds and policy, from which a restore can apply them again.

A receipt is made from its event and signed whenever it is asked for, so events of any age have one.
"""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.errors import Conflict, Corrupt, Invalid, Unavailable
from mnemolog.domain.events import Event, Facts
from mnemolog.domain.governance import targets
from mnemolog.domain.governance.control import PolicySet, Rules
from mnemolog.domain.governance.grants import GrantRevoked
from mnemolog.domain.governance.holds import HoldPlaced, HoldReleased
from mnemolog.domain.ports import Log
from mnemolog.domain.times import to_datetime
from mnemolog.engine.arguments import OMITTED
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.keys import Signature, is_signed
from mnemolog.operations.governance.arguments import Name, acting
from mnemolog.operations.seals import signers

Change = Literal["revocation", "hold", "release", "policy"]
CHANGES: dict[type[Facts], Change] = {
    GrantRevoked: "revocation",
    HoldPlaced: "hold",
    HoldReleased: "release",
    PolicySet: "policy",
}
_DOMAIN = b"mnemolog governance receipt 1\n"  # so that no other signature of the store's can pass for one


class GovernanceReceipt(Struct, frozen=True, omit_defaults=True):
    """Proof that a grant was revoked, a hold was placed or released, or a policy was set.

    Keep it outside the store: restoring an older backup applies it again.
    """

    change: Change
    id: str
    """The id of the grant or of the hold. For a policy, the id of the tenant."""
    version: int
    """The event's place in the stream that `id` names."""
    log_id: str
    tenant_id: str
    actor_id: str
    at: datetime
    reason: str | None
    hold: HoldPlaced | None = None
    """What a hold was placed on, in ids."""
    policy: Rules | None = None
    """The whole policy after the change, as the log records it."""
    key: str | None = None
    signature: str | None = None
    """None if this process could not use the signing key. `governance_receipts()` gives it where the key is."""

    def signed_bytes(self) -> bytes:
        """The bytes that the signature covers."""
        unsigned = replace(self, key=None, signature=None)
        return _DOMAIN + sha256(msgspec.json.encode(unsigned, order="sorted")).digest()

    def verify(self, key: str | None = None) -> bool:
        """Whether the receipt is as it was signed. Give the store's public key as `key` to also know by whom."""
        return is_signed(self.signed_bytes(), Signature(key or self.key or "", self.signature or ""))

    def to_json(self) -> str:
        """The receipt as one line of JSON, which `from_json` and `mnemolog.restore` read."""
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> "GovernanceReceipt":
        """Read what `to_json` wrote. Raises `Invalid` for anything else."""
        try:
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Invalid(f"This is not the receipt of a revocation, a hold or a policy: {error}.") from None


@operation("memory.governance_receipts", "inspect", rights=("audit",), also="store")
def governance_receipts(handle: Handle, /, *, tenant: Name = OMITTED) -> list[GovernanceReceipt]:
    """The signed receipt of every revocation, hold, release and change of policy, oldest first.

    A store looks in every tenant unless `tenant` names one. A token needs the `audit` right for the whole tenant.
    """
    log = handle.engine.log

    def query(access: Access) -> Reading[list[GovernanceReceipt]]:
        targets.require_whole_tenant(access)
        return Reading([receipt for receipt in receipts_in(log) if receipt.tenant_id == access.place.tenant])

    if handle.is_store and tenant is OMITTED:
        return signed(handle.engine, receipts_in(log))
    return signed(handle.engine, acting(handle, tenant).read(query)[0])


def receipts_in(log: Log) -> list[GovernanceReceipt]:
    """The unsigned receipts of all that a log records, oldest first."""
    pages = log.between(0, log.end().position, topics_other_than(CHANGES))
    return [unsigned_receipt(log.id, event) for page in pages for event in page]


def unsigned_receipt(log_id: str, event: Event) -> GovernanceReceipt:
    envelope, facts = event.envelope, event.envelope.facts
    return GovernanceReceipt(
        change=CHANGES[type(facts)],
        id=envelope.stream,
        version=envelope.version,
        log_id=log_id,
        tenant_id=envelope.tenant,
        actor_id=envelope.actor,
        at=to_datetime(envelope.recorded_at),
        reason=getattr(body_of(event), "reason", None),
        hold=facts if isinstance(facts, HoldPlaced) else None,
        policy=facts.rules if isinstance(facts, PolicySet) else None,
    )


def receipt_for_last_event(engine: Engine, stream: str) -> GovernanceReceipt:
    """The signed receipt of a revoked grant or a released hold. Nothing follows either event in its stream."""
    event = engine.log.read(stream, after=engine.log.version(stream) - 1)[0]
    return signed(engine, [unsigned_receipt(engine.log.id, event)])[0]


def signed(engine: Engine, receipts: Iterable[GovernanceReceipt]) -> list[GovernanceReceipt]:
    """Sign the receipts. Without a usable key they stay unsigned: that must never stop a revocation or a hold."""
    if not (unsigned := list(receipts)):
        return []
    try:
        key = signers.key_for_receipts(engine)
        signatures = [engine.keys.sign(receipt.signed_bytes(), key).value for receipt in unsigned]
    except (Conflict, Corrupt, Unavailable) as error:
        logs.warning("receipt_unsigned", error=type(error).__name__)
        return unsigned
    return [replace(receipt, key=key, signature=value) for receipt, value in zip(unsigned, signatures, strict=True)]
