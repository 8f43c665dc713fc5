"""A seal's text: a checkpoint (c2sp.org/tlog-checkpoint) in a signed note (c2sp.org/signed-note)."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256

from mnemolog.domain.errors import Invalid
from mnemolog.domain.events import Event
from mnemolog.domain.merkle import Frontier
from mnemolog.domain.times import to_datetime
from mnemolog.infrastructure.keys import Signature, is_signed

NOTE_CHARACTERS = 200_000  # room for 16 cosignatures of any kind
_HASH = "[A-Za-z0-9+/]{43}="
_NUMBER = "0|[1-9][0-9]{0,17}"
_BASE64 = "(?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_NOTE = re.compile(rf"mnemolog/([0-9a-f]{{24}})/({_NUMBER})\n(?!0)({_NUMBER})\n({_HASH})\n\n(?:— [^\s+]+ {_BASE64}\n)+")
_ED25519 = b"\x01"


@dataclass(frozen=True)
class Seal:
    """The signed root of a tree over the first `size` events. Keep its `text` where the store's owner can't reach."""

    log_id: str
    epoch: int
    size: int
    root: str
    text: str = field(repr=False)
    sealed_at: datetime | None = field(default=None, compare=False)
    """When it was made, by the store's clock. That is not signed, so a seal that was read from its text has none."""

    def __str__(self) -> str:
        return self.text

    @classmethod
    def from_text(cls, text: str | bytes) -> "Seal":
        """Read a seal, checking only its form. `verify` checks its signature.

        Args:
            text: The seal's text. Line ends and blanks that a mail program or an editor has changed are put right.
        """
        if not isinstance(text, str | bytes):
            raise Invalid(f"A seal is a Seal or its text, not {type(text).__name__}. Read a file's text first.")
        whole = text.decode(errors="replace") if isinstance(text, bytes) else text
        lines = whole.lstrip("\ufeff").strip().splitlines() if len(whole) <= NOTE_CHARACTERS else []
        if not (found := _NOTE.fullmatch("".join(f"{line.strip()}\n" for line in lines))):
            raise Invalid(
                "This is not a seal, which has three lines (mnemolog/..., a size, a hash), a blank one and a "
                "signature. Give the whole of its text."
            )
        return cls(found[1], int(found[2]), int(found[3]), found[4], found[0])

    def verify(self, key: str) -> bool:
        """Return whether a key signed this seal. `store.verify(against=...)` compares the seal with a log.

        Args:
            key: The public key, as `store.public_key()` gives it.
        """
        key, origin = check_key(key), _origin(self.log_id, self.epoch)
        signed = checkpoint(self.log_id, self.epoch, self.size, self.root)
        lines = (line.split(" ") for line in as_seal(self.text).text.splitlines()[4:])
        found = (b64decode(value) for _, name, value in lines if name == origin)
        own = [Signature(key, to_base64(data[4:])) for data in found if data[:4] == _key_id(origin, key)]
        return bool(own) and all(is_signed(signed, signature) for signature in own)


def as_seal(given: Seal | str | bytes) -> Seal:
    seal = Seal.from_text(given.text if isinstance(given, Seal) else given)
    if isinstance(given, Seal) and given != seal:
        raise Invalid("This seal's fields are not those of its text. Use it as it was given, or Seal.from_text().")
    return seal


def seal_of(log_id: str, event: Event) -> Seal:
    facts = event.envelope.facts
    root, origin = to_base64(Frontier(facts.size, facts.peaks).root()), _origin(log_id, facts.epoch)
    try:
        signature = to_base64(_key_id(origin, facts.key) + b64decode(facts.signature))
    except ValueError:
        signature = ""
    text = f"{checkpoint(log_id, facts.epoch, facts.size, root).decode()}\n— {origin} {signature}\n"
    return Seal(log_id, facts.epoch, facts.size, root, text, to_datetime(event.envelope.recorded_at))


def is_sound(log_id: str, event: Event) -> bool:
    """Return whether a seal's event is signed by the key that it names, and covers all that precedes it."""
    facts = event.envelope.facts
    signed = checkpoint(log_id, facts.epoch, facts.size, to_base64(Frontier(facts.size, facts.peaks).root()))
    fits = facts.size == event.envelope.position - 1 and len(facts.peaks) == facts.size.bit_count()
    return fits and is_signed(signed, Signature(facts.key, facts.signature))


def checkpoint(log_id: str, epoch: int, size: int, root: str) -> bytes:
    return f"{_origin(log_id, epoch)}\n{size}\n{root}\n".encode()


def is_key(text: str) -> bool:
    return re.fullmatch(_HASH, text) is not None


def check_key(key: object) -> str:
    if not isinstance(key, str) or not is_key(key.strip()):
        raise Invalid("key must be a public key as store.public_key() gives it: 44 characters of base64.")
    return key.strip()


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def _origin(log_id: str, epoch: int) -> str:
    return f"mnemolog/{log_id}/{epoch}"


def _key_id(name: str, key: str) -> bytes:
    return sha256(f"{name}\n".encode() + _ED25519 + b64decode(key)).digest()[:4]
