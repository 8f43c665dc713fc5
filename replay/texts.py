"""The text that an event holds. `find` and erasure both read through here, so they see the same."""

import codecs
from collections.abc import Iterator
from itertools import chain

import msgspec

from mnemolog.domain.bodies import body_of
from mnemolog.domain.encodings.readings import decoded_parts, may_be_encoded
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Event
from mnemolog.replay.runs.recording import Recording

_CONTEXT_BYTES = 600
_OURS = ("sha256", "media_type")
_NEVER_TEXT = ("audio/", "video/", "application/pdf")
_NOT_UTF8 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}
_ESCAPED_CHARACTERS = 16  # how long one character can become in nested JSON
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def body_texts(payload: bytes) -> list[str]:
    """A body's values without our own field names, or "ada" would match the "metadata" of every item."""
    stored = " ".join(bytes(raw).decode() for field, raw in _fields(payload).items() if field not in _OURS)
    return [stored, *_decoded_texts(payload)]


def file_texts(chunks: Iterator[bytes], media_type: str, longest: int) -> Iterator[str]:
    """A text file in overlapping pieces, so that no term is lost between two. Nothing for a binary one."""
    head = b"" if media_type.startswith(_NEVER_TEXT) else next(chunks, b"")
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not head or (0 in head[:8192] and not wide and not media_type.startswith("text/")):
        return
    decoder = codecs.getincrementaldecoder("utf-16" if wide else "utf-8")("replace" if wide else "surrogateescape")
    tail = ""
    for chunk in chain([head], chunks, [b""]):
        text = tail + decoder.decode(chunk, final=not chunk).replace("\0", "")
        yield text if text.isascii() else text.translate(_NOT_UTF8)
        tail = text[-longest * _ESCAPED_CHARACTERS :]


def new_text(recording: Recording, event: Event) -> Iterator[str]:
    """What a step's event stores itself, with enough around it to see a copy that began in a shared range."""
    body = body_of(event)
    yield f"{getattr(body, 'name', '')} {getattr(body, 'error', None) or ''}"
    try:
        whole = recording.text(event)
    except Erased:
        yield from (piece for piece in body.value if isinstance(piece, str))
        return
    offset = 0
    for piece in body.value:
        size = len(piece.encode()) if isinstance(piece, str) else piece[2] - piece[1]
        if isinstance(piece, str):
            yield whole[max(0, offset - _CONTEXT_BYTES) : offset + size + _CONTEXT_BYTES].decode(errors="ignore")
        offset += size
    yield from _decoded_texts(whole)


def _decoded_texts(json: bytes) -> Iterator[str]:
    if may_be_encoded(json):
        yield from (msgspec.json.encode(part).decode() for part in decoded_parts(msgspec.json.decode(json)))
