"""The erasure receipt. It names nobody: it holds ids, counts and the caller's own reference."""

from collections import Counter
from datetime import datetime
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance.erasures import BodiesPurged, ErasureFinished, ErasureSwept, Selector
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.times import to_datetime
from mnemolog.infrastructure.keys import Signature, is_signed

_DOMAIN = b"mnemolog erasure receipt 1\n"  # so that no other signature of the store's can pass for one
_SIGNED_IF_SET = ("to_review", "project_id", "actor_id", "resumes")  # format 1's receipts were signed without these


class Erasure(Struct, frozen=True):
    """An erasure receipt: the signed proof of what one erasure destroyed, and of what it left.

    Keep it outside the store, since restoring an older backup applies it again.
    """

    id: str | None
    """None for a dry run."""
    log_id: str
    tenant_id: str
    reason: str | None
    selector: Selector
    targets: tuple[str, ...]
    requested_at: datetime
    counts: dict[str, int]
    items: tuple[str, ...]
    """The messages, records, steps and so on that went, those that were derived from others included."""
    kept: dict[str, tuple[str, ...]]
    """For each legal hold that stood in the way, the items that it kept."""
    finished_at: datetime | None = None
    key: str | None = None
    signature: str | None = None
    unconfirmed: tuple[str, ...] = ()
    """The nodes whose files may still hold what was erased, when this was fetched. It is not signed."""
    to_review: tuple[str, ...] = ()
    """The items that it left because they are linked to what went, but are not plainly part of it."""
    project_id: str | None = None
    """The project that it was limited to, if it was."""
    actor_id: str | None = None
    """Who asked for it. The `erased` report gives their name."""
    resumes: str | None = None
    """The id of the erasure that a legal hold blocked, if this one ran when that hold was released."""

    def signed_bytes(self) -> bytes:
        """Return the bytes that the signature covers."""
        unsigned = asdict(replace(self, finished_at=None, key=None, signature=None))
        del unsigned["unconfirmed"]
        unsigned = {name: value for name, value in unsigned.items() if value or name not in _SIGNED_IF_SET}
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
    def from_json(cls, text: str | bytes) -> "Erasure":
        """Read a receipt back.

        Args:
            text: What `to_json` returned.

        Raises:
            Invalid: The text is not an erasure receipt.
        """
        try:
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Invalid(f"This is not an erasure's receipt: {error}.") from None


def receipt_of(streams: Streams, erasure: str) -> Erasure:
    """Build an erasure's receipt from its stream. It has no signature until the erasure has finished."""
    events = list(read_stream(streams, erasure))
    started, request, last = events[0].envelope, body_of(events[0]), events[-1].envelope
    stages = [event.envelope.facts for event in events]
    purges = [stage for stage in stages if isinstance(stage, BodiesPurged)]
    swept = next((stage for stage in reversed(stages) if isinstance(stage, ErasureSwept)), ErasureSwept())
    finished = last.facts if isinstance(last.facts, ErasureFinished) else None
    return Erasure(
        erasure,
        streams.id,
        started.tenant,
        reason=request and request.reason,
        selector=started.facts.selector,
        targets=started.facts.targets,
        requested_at=to_datetime(started.recorded_at),
        counts=dict(sorted(sum((Counter(purge.counts) for purge in purges), Counter[str]()).items())),
        items=tuple(dict.fromkeys(item for purge in purges for item in purge.items)),
        kept={kept.hold: kept.items for kept in swept.kept},
        finished_at=to_datetime(last.recorded_at) if finished else None,
        key=finished.key if finished else None,
        signature=finished.signature if finished else None,
        to_review=tuple(entry.item for entry in swept.to_review),
        project_id=started.facts.project or None,
        actor_id=None if finished and not finished.signs_actor else started.actor or None,
        resumes=started.facts.resumes or None,
    )
