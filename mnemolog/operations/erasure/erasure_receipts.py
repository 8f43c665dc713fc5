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
    first, *rest = read_stream(streams, erasure)
    started, body = first.envelope, body_of(first)
    counts: Counter[str] = Counter()
    items: dict[str, None] = {}
    receipt = Erasure(
        erasure,
        streams.id,
        started.tenant,
        body and body.reason,
        started.facts.selector,
        started.facts.targets,
        to_datetime(started.recorded_at),
        {},
        (),
        {},
        project_id=started.facts.project or None,
        actor_id=started.actor or None,
        resumes=started.facts.resumes or None,
    )
    for envelope in (event.envelope for event in rest):
        facts = envelope.facts
        if isinstance(facts, BodiesPurged):
            counts.update(facts.counts)
            items.update(dict.fromkeys(facts.items))
        elif isinstance(facts, ErasureSwept):
            receipt = replace(receipt, kept={kept.hold: kept.items for kept in facts.kept})
            receipt = replace(receipt, to_review=tuple(entry.item for entry in facts.to_review))
        elif isinstance(facts, ErasureFinished):
            ended = to_datetime(envelope.recorded_at)
            receipt = replace(receipt, finished_at=ended, key=facts.key, signature=facts.signature)
            receipt = receipt if facts.signs_actor else replace(receipt, actor_id=None)
    return replace(receipt, counts=dict(sorted(counts.items())), items=tuple(items))
