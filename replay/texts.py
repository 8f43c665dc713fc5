"""The text that an event holds. `find` and erasure both read through here, so they see the same."""

import codecs
from collections.abc import Iterator
from itertools import chain

import msgspec

from mnemolog.domain.bodies import body_of
from mnemolog.domain.checkpoints.words import content_only
from mnemolog.domain.encodings.binary import charset_of, displayable
from mnemolog.domain.encodings.readings import decoded_parts, may_be_encoded
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Event
from mnemolog.replay.new_values import new_values
from mnemolog.replay.runs.recording import Recording

_CONTEXT_BYTES = 600
_OURS = ("sha256", "media_type")
_NEVER_TEXT = ("audio/", "video/", "application/pdf")
_ESCAPED_CHARACTERS = 16  # how long one character can become in nested JSON
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def body_texts(payload: bytes) -> list[str]:
    """A body's values without our own field names, or "ada" would match the "metadata" of every item."""
    payload = content_only(payload)
    stored = " ".join(bytes(raw).decode() for field, raw in _fields(payload).items() if field not in _OURS)
    parts = decoded_parts(msgspec.json.decode(payload)) if may_be_encoded(payload) else ()
    return [stored, *map(_as_text, parts)]


def file_texts(chunks: Iterator[bytes], media_type: str, longest: int) -> Iterator[str]:
    """A text file in overlapping pieces, so that no term is lost between two. Nothing for a binary one."""
    head = b"" if media_type.startswith(_NEVER_TEXT) else next(chunks, b"")
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not head or (0 in head[:8192] and not wide and not media_type.startswith("text/")):
        return
    charset = "utf-16" if wide else charset_of(media_type)
    if charset in ("utf-16", "utf-32") and not wide:
        charset = None  # these need a byte order mark; without one, dropping the zeros shows Latin text
    decoder = codecs.getincrementaldecoder(charset or "utf-8")("replace" if charset else "surrogateescape")
    tail = ""
    for chunk in chain([head], chunks, [b""]):
        text = tail + decoder.decode(chunk, final=not chunk).replace("\0", "")
        yield displayable(text)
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
    offset, spans = 0, []
    for piece in body.value:
        size = len(piece.encode()) if isinstance(piece, str) else piece[2] - piece[1]
        if isinstance(piece, str):
            spans.append((offset, offset + size))
            yield whole[max(0, offset - _CONTEXT_BYTES) : offset + size + _CONTEXT_BYTES].decode(errors="ignore")
        offset += size
    for value in new_values(whole, spans) if spans else ():
        yield from map(_as_text, decoded_parts(value, in_step=True))


def _as_text(value: object) -> str:
    return msgspec.json.encode(value).decode()
