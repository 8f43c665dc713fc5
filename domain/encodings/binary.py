"""Finds the text in some bytes, whether it is in another character set, compressed, or inside a pickle."""

import codecs
import re
from collections.abc import Callable
from typing import Any

from mnemolog.domain.encodings import pickles
from mnemolog.domain.encodings.archives import CONTAINERS, Archive, is_archive
from mnemolog.domain.encodings.encoding import Decoded, Parts

_MEDIA = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"%PDF", b"ID3\x03", b"ID3\x04", b"OggS", b"fLaC")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape", "undefined")
_CHARSET = re.compile(r"""charset=["']?([\w-]{1,40})""", re.IGNORECASE | re.ASCII)
_CONTROL = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f]")
_PRINTABLE = bytes([9, 10, 13, *range(32, 127)])
_SHORTEST_GUESS = 16
_NOT_UTF8 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}


def decode_bytes(data: bytes, charset: str | None = None) -> Decoded | None:
    """Decode the text in some bytes, or return None for a picture, a sound or a PDF. `encode` then returns bytes."""
    if data.startswith(_MEDIA):
        return None

    def read(plain: bytes, kind: Callable[[str], str]) -> Decoded:
        return _pickled(plain, kind) or _text(plain, charset, kind)

    return Decoded(Archive(data, read), lambda archive: archive.data) if is_archive(data) else read(data, str)


def holds_text(data: bytes) -> bool:
    """Whether bytes of unknown origin are worth reading. Reading random bytes would only give false matches."""
    if data.startswith(pickles.MAGIC) or data[:2] in CONTAINERS or _wide_charset(data):
        return len(data) >= _SHORTEST_GUESS
    return is_plain_text(data) or (len(data) >= _SHORTEST_GUESS and printable_share(data) > 0.8)


def is_plain_text(data: bytes) -> bool:
    try:
        return not _CONTROL.search(data.decode())
    except UnicodeDecodeError:
        return False


def printable_share(data: bytes) -> float:
    return 1 - len(data.translate(None, _PRINTABLE)) / max(len(data), 1)


def charset_of(media_type: str) -> str | None:
    """Find the character set that a media type names, unless it is UTF-8 or one that Python doesn't know."""
    if not (named := _CHARSET.search(media_type)):
        return None
    try:
        name = codecs.lookup(named[1]).name
        "a".encode(name)  # raises for a codec, such as zlib, that is not for text
    except (LookupError, UnicodeError):
        return None
    return None if name in ("utf-8", "ascii", *_NOT_CHARSETS) else name


def displayable(text: str) -> str:
    """Show any bytes that were not UTF-8 as Windows-1252, the commonest of the older character sets."""
    return text if text.isascii() else text.translate(_NOT_UTF8).encode(errors="replace").decode()


def _wide_charset(data: bytes) -> str | None:
    if marked := next((name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), None):
        return marked
    head = data[:_SHORTEST_GUESS]
    for name, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if len(head) > 3 and not any(high) and all(low):
            return name
    return None


def _text(data: bytes, charset: str | None, kind: Callable[[str], str] = str) -> Decoded:
    if name := _wide_charset(data) or charset:
        try:
            return Decoded(kind(data.decode(name)), lambda text: text.encode(name, "replace"))
        except UnicodeError:
            if name == charset and not data.isascii():
                return Decoded(kind(data.decode(name, "replace")), lambda text: text.encode(name, "replace"))
    # Bytes that are not UTF-8 become surrogates, so an edit leaves them as they were.
    return Decoded(kind(data.decode(errors="surrogateescape")), lambda text: text.encode(errors="surrogateescape"))


def _pickled(data: bytes, kind: Callable[[str], str]) -> Decoded | None:
    if (parsed := pickles.parse(data)) is None:
        return None
    parts = [_literal(value, kind) for _, value in parsed.literals]

    def encode(edited: list[Any]) -> bytes:
        literals = [
            old if new == part.value else old._replace(value=type(old.value)(_encoded(part, new)))
            for old, part, new in zip(parsed.literals, parts, edited, strict=True)
        ]
        return parsed._replace(literals=literals).to_bytes()

    return Decoded(Parts(part.value for part in parts), encode)


def _literal(value: str | bytes | bytearray, kind: Callable[[str], str]) -> Decoded:
    if isinstance(value, str):
        return Decoded(kind(value), str)
    data = bytes(value)
    return (decode_bytes(data) if kind is str and is_archive(data) else None) or _text(data, None, kind)


def _encoded(decoded: Decoded, value: Any) -> Any:
    assert decoded.encode is not None
    return decoded.encode(value)
