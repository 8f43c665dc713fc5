"""The text that an event holds. `find` and erasure both read through here, so they see the same."""

import codecs
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from mnemolog.domain.bodies import body_of
from mnemolog.domain.checkpoints.words import content_only
from mnemolog.domain.encodings.archives import Allowance
from mnemolog.domain.encodings.binary import charset_of, displayable
from mnemolog.domain.encodings.decoder import decoded_parts, joined_lists, may_be_encoded
from mnemolog.domain.erasure.new_values import new_values
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.runs.journal_values import JournalValues

_CONTEXT_BYTES = 600
_NOT_THE_CALLERS = ("sha256", "media_type")
_NEVER_TEXT = ("audio/", "video/", "application/pdf")
_ESCAPED_CHARACTERS = 16  # how long one character can become in nested JSON
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class TextReader:
    """Reads events, and keeps a list of those that it could not read whole, which no search can vouch for."""

    def __init__(self) -> None:
        self.unreadable: dict[int, Envelope[Any]] = {}

    def body(self, event: Event) -> list[str]:
        """Return a body's values without its field names, or "ada" would match the "metadata" of every item."""
        payload = content_only(event.payload or b"{}")
        texts = [b" ".join([raw for field, raw in _fields(payload).items() if field not in _NOT_THE_CALLERS]).decode()]
        if may_be_encoded(payload):
            texts += self._decoded(event, payload, Allowance(), in_step=False)
        return texts

    def step(self, journal: JournalValues, event: Event) -> Iterator[str]:
        """Yield what a step's event stores itself, with enough around it to see a copy that began in a shared range."""
        body = body_of(event)
        yield f"{getattr(body, 'name', '')} {getattr(body, 'error', None) or ''}"
        try:
            whole = journal.text(event)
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
        allowance = Allowance()
        for json in new_values(whole, spans) if spans else ():
            if may_be_encoded(json):
                yield from self._decoded(event, json, allowance, in_step=True)
            elif b"[" in json:
                yield from map(_as_text, joined_lists(msgspec.json.decode(json)))

    def _decoded(self, event: Event, json: bytes, allowance: Allowance, *, in_step: bool) -> list[str]:
        texts = list(map(_as_text, decoded_parts(msgspec.json.decode(json), allowance, in_step=in_step)))
        if allowance.is_unreadable:
            self.unreadable[event.envelope.position] = event.envelope
        return texts


def is_plain(payload: bytes) -> bool:
    """Whether all the text of a body is there in its bytes, as ASCII with no escapes."""
    return (
        payload.isascii() and b"\\" not in payload and not may_be_encoded(payload) and content_only(payload) is payload
    )


def file_texts(chunks: Iterator[bytes], media_type: str, longest: int) -> Iterator[str]:
    """Yield a text file in overlapping pieces, so that no term is lost between two. A binary file yields nothing."""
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


def _as_text(value: object) -> str:
    return msgspec.json.encode(value).decode()
