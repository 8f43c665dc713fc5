"""What happened to a log after its backup, as far as receipts and surviving stores can tell."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from mnemolog.domain.errors import Corrupt, Invalid
from mnemolog.domain.governance import grants
from mnemolog.domain.governance.epochs import Told
from mnemolog.domain.governance.seals import key_chain
from mnemolog.domain.ports import Log
from mnemolog.engine.engine import Engine
from mnemolog.operations.erasure.erasure_receipts import Erasure, receipt_of
from mnemolog.operations.governance.governance_receipts import GovernanceReceipt, receipts_in
from mnemolog.operations.restore.survivors import Survivor, read_survivor

Witness = Erasure | GovernanceReceipt | Engine | Path
"""A receipt, or a surviving store, open or as its folder."""

UNTOLD = (
    "Whatever was erased, revoked or put on hold since would be undone. Give the surviving store, or the receipts that "
    "you kept, in receipts= (--receipts). If you have neither, say without_receipts=True (--without-receipts)."
)
_NOT_ENOUGH = (
    "So it can't show all that was erased, revoked or put on hold after this copy of the log was made. Add the "
    "receipts that you kept to receipts= (--receipts). If you have none, add without_receipts=True "
    "(--without-receipts): what can be read from that store is still applied."
)


class Testimony(NamedTuple):
    """What the caller of a restore or an import has said about the time since the copy was made."""

    witnesses: Sequence[Witness]
    trust: Sequence[str]
    without_receipts: bool
    source: Path | None = None
    """Where the store was when the copy was made. If it is still there, it is a witness."""


class LaterHistory:
    """The erasures and other changes of governance that the witnesses show, and that the backup lacks."""

    def __init__(self, log: Log, key: str | None, testimony: Testimony) -> None:
        """Read the testimony. `log` is the backup's log, and `key` was the public key when the backup was taken.

        It raises `Invalid` for a false witness, and if the testimony says too little to restore on.
        """
        self._log = log
        self._believed = {*filter(None, [key]), *testimony.trust}
        self._retired = {link.key for link in key_chain(log)}
        self._policy_times = {r.tenant_id: _order(r) for r in receipts_in(log) if r.change == "policy"}
        self._erasures: dict[str, Erasure] = {}
        self._changes: dict[tuple[object, ...], GovernanceReceipt] = {}
        self.holds: dict[str, tuple[str, ...]] = {}
        """For each erasure, the holds that it must respect."""
        self.signers: dict[str, None] = {}
        """The keys that signed the receipts which the backup lacks."""
        self.survivors = [read_survivor(w, log) for w in testimony.witnesses if isinstance(w, Engine | Path)]
        if testimony.source:
            with suppress(Invalid):  # another log has taken its place
                self.survivors.append(read_survivor(testimony.source, log))
        # The stores are read before the receipts, because they vouch for the keys that came after the backup.
        for survivor in self.survivors:
            self._add_survivor(survivor)
        receipts = [w for w in testimony.witnesses if isinstance(w, Erasure | GovernanceReceipt)]
        for receipt in receipts:
            self._add_receipt(receipt)
        has_store = any(survivor.gap is None for survivor in self.survivors)
        self.told: Told = "store" if has_store else "receipts" if receipts else "nothing"
        if self.told == "nothing" and not testimony.without_receipts:
            gaps = "".join(f"{survivor.where} {survivor.gap}. " for survivor in self.survivors)
            if gaps:
                raise Invalid(f"{gaps}{_NOT_ENOUGH}")
            raise Invalid(f"Nothing says what happened after this copy of the log was made. {UNTOLD}")

    def erasures(self) -> list[Erasure]:
        """Return the erasures in the tenants that the backup has, oldest first."""
        due = (receipt for receipt in self._erasures.values() if self._log.version(receipt.tenant_id))
        return sorted(due, key=lambda receipt: receipt.requested_at)

    def changes(self) -> list[GovernanceReceipt]:
        """Return the revocations, holds, releases and changes of policy to apply again, oldest first.

        A tenant that the backup lacks has no grant to revoke, and if it has since been erased it needs nothing at all.
        """
        erased = {
            receipt.tenant_id
            for receipt in self._erasures.values()
            if receipt.selector == "tenant" and not receipt.kept
        }

        def matters(receipt: GovernanceReceipt) -> bool:
            is_known = self._log.version(receipt.tenant_id) > 0
            return is_known or (receipt.change != "revocation" and receipt.tenant_id not in erased)

        return sorted(filter(matters, self._changes.values()), key=_order)

    def doubts(self) -> list[str]:
        """Return the reasons why a revocation may be missing, or none if some store shows that all are known."""
        reasons = [(survivor, survivor.gap or survivor.doubt or self._behind(survivor)) for survivor in self.survivors]
        if any(reason is None for _, reason in reasons):
            return []
        return [f"{survivor.where} {reason}." for survivor, reason in reasons] or ["No surviving store was given."]

    def _behind(self, survivor: Survivor) -> str | None:
        erasures, changes = {receipt.id for receipt, _ in survivor.erasures}, set(map(_identity, survivor.changes))
        if erasures >= self._erasures.keys() and changes >= self._changes.keys():
            return None
        return "lacks something that another store or a receipt shows"

    def _add_survivor(self, survivor: Survivor) -> None:
        self._believed.update(link.key for link in survivor.key_changes if link.key not in self._retired)
        with suppress(Corrupt):  # a damaged key vouches for nothing, and the log is still of use
            if survivor.gap is None and (key := survivor.keys.existing()):
                self._believed.add(key)
        for receipt, holds in survivor.erasures:
            self._believed.update({receipt.key} - self._retired if receipt.key else ())
            if receipt.id and (receipt.signature or receipt.id not in self._erasures):
                self._add_erasure(receipt, receipt.kept if receipt.signature else holds)
        for change in survivor.changes:
            self._add_change(change)

    def _add_receipt(self, receipt: Erasure | GovernanceReceipt) -> None:
        if receipt.id is None or receipt.key is None or receipt.signature is None:
            raise Invalid(
                "A receipt is unsigned: it is of a dry run or an unfinished erasure, or comes from a node without the "
                "signing key. Fetch it again, or leave it out."
            )
        what = f"The receipt of {'erasure' if isinstance(receipt, Erasure) else receipt.change} {receipt.id[:24]!r}"
        if receipt.log_id != self._log.id:
            raise Invalid(f"{what} is of another log than the backup's, {self._log.id}. Leave it out.")
        if not receipt.verify():
            raise Invalid(f"{what} has a bad signature: it was changed after it was signed. Find the original.")
        if receipt.key not in self._believed and not self._is_harmless(receipt):
            raise Invalid(
                f"{what} is signed by a key that the backup doesn't know, {receipt.key}. If your own records show "
                "that the store changed to that key later, give it in trust= (--trust)."
            )
        if not self._is_in_backup(receipt):
            self.signers[receipt.key] = None
        if isinstance(receipt, Erasure):
            self._add_erasure(receipt, receipt.kept)
        else:
            self._add_change(receipt)

    def _add_erasure(self, receipt: Erasure, holds: Iterable[str]) -> None:
        if receipt.id and not self._is_in_backup(receipt):
            self._erasures[receipt.id], self.holds[receipt.id] = receipt, tuple(holds)

    def _add_change(self, receipt: GovernanceReceipt) -> None:
        if not self._is_in_backup(receipt):
            self._changes.setdefault(_identity(receipt), receipt)

    def _is_harmless(self, receipt: Erasure | GovernanceReceipt) -> bool:
        """A retired key may have been stolen, so its receipts pass only if they would change nothing."""
        if not self._is_in_backup(receipt):
            return False
        is_erasure = isinstance(receipt, Erasure)
        return receipt.key in self._retired or (
            is_erasure and receipt.key == receipt_of(self._log, receipt.id or "").key
        )

    def _is_in_backup(self, receipt: Erasure | GovernanceReceipt) -> bool:
        if isinstance(receipt, Erasure) or receipt.change == "hold":
            return self._log.version(receipt.id or "") > 0
        if receipt.change == "release":
            return self._log.version(receipt.id) > 1
        if receipt.change == "revocation":
            return grants.standing_of(self._log, receipt.id) == "revoked"
        latest = self._policy_times.get(receipt.tenant_id)
        return latest is not None and _order(receipt) <= latest


def _order(receipt: GovernanceReceipt) -> tuple[datetime, int]:
    return receipt.at, receipt.version


def _identity(receipt: GovernanceReceipt) -> tuple[object, ...]:
    """A grant is revoked once, and a hold is placed and released once. A tenant's policy can change often."""
    return receipt.change, receipt.id, _order(receipt) if receipt.change == "policy" else None
