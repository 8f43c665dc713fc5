"""Signed receipts for revocations, legal holds and changes of policy, from which a restore can apply them again.

A governance receipt is made from its event and signed whenever it is asked for, so events of any age have one.
"""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.errors import Conflict, Corrupt, Invalid, Unavailable
from mnemolog.domain.events import Event, Facts
from mnemolog.domain.governance.control import PolicySet, Rules
from mnemolog.domain.governance.grants import GrantRevoked
from mnemolog.domain.governance.holds import HoldPlaced, HoldReleased
from mnemolog.domain.ports import Log
from mnemolog.domain.times import to_datetime
from mnemolog.engine.arguments import OMITTED
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.keys import Signature, is_signed
from mnemolog.operations.governance.arguments import Name, acting, read_whole_tenant, spans_tenants
from mnemolog.operations.seals import signers

ChangeKind = Literal["revocation", "hold", "release", "policy"]
CHANGES: dict[type[Facts], ChangeKind] = {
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

    change: ChangeKind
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
        """Return the bytes that the signature covers."""
        unsigned = replace(self, key=None, signature=None)
        return _DOMAIN + sha256(msgspec.json.encode(unsigned, order="sorted")).digest()

    def verify(self, key: str | None = None) -> bool:
        """Check that the receipt is as it was signed.

        Args:
            key: The store's public key. With it, the check also shows who signed. By default the receipt's own is used.
        """
        return is_signed(self.signed_bytes(), Signature(key or self.key or "", self.signature or ""))

    def to_json(self) -> str:
        """Return the receipt as one line of JSON, which `from_json` and `mnemolog.restore` read."""
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> "GovernanceReceipt":
        """Read a receipt back.

        Args:
            text: What `to_json` returned.

        Raises:
            Invalid: The text is not a governance receipt.
        """
        try:
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Invalid(f"This is not the receipt of a revocation, a hold or a policy: {error}.") from None


@operation("memory.governance_receipts", "inspect", rights=("audit",), sweep="none", also="store")
def governance_receipts(handle: Handle, /, *, tenant: Name = OMITTED) -> list[GovernanceReceipt]:
    """List the signed receipt of every revocation, legal hold, release and change of policy, oldest first.

    A token needs the `audit` right for the whole tenant.

    Args:
        tenant: The one tenant to look in. Without it, a store looks in every tenant, and a `Memory` in its own.
    """
    if spans_tenants(handle, tenant):
        return signed(handle.engine, receipts_in(handle.log))
    handle = acting(handle, tenant)
    own = read_whole_tenant(handle, lambda a: [r for r in receipts_in(handle.log) if r.tenant_id == a.place.tenant])
    return signed(handle.engine, own)


def receipts_in(log: Log) -> list[GovernanceReceipt]:
    """Return the unsigned governance receipts of all the tenants of a log, oldest first."""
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
    """Return the signed receipt of a revocation or a release. Either is the last event of its stream."""
    event = engine.log.read(stream, after=engine.log.version(stream) - 1)[0]
    return signed(engine, [unsigned_receipt(engine.log.id, event)])[0]


def signed(engine: Engine, receipts: Iterable[GovernanceReceipt]) -> list[GovernanceReceipt]:
    """Sign the receipts. Without a usable key they stay unsigned, since that must never stop a revocation or a hold."""
    if not (unsigned := list(receipts)):
        return []
    try:
        key = signers.key_for_receipts(engine)
        signatures = [engine.keys.sign(receipt.signed_bytes(), key).value for receipt in unsigned]
    except (Conflict, Corrupt, Unavailable) as error:
        logs.warning("receipt_unsigned", error=type(error).__name__)
        return unsigned
    return [replace(receipt, key=key, signature=value) for receipt, value in zip(unsigned, signatures, strict=True)]
