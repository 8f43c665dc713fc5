"""A whole log as JSON Lines. Envelopes and bodies are the stored bytes, so every hash and seal still holds."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

import msgspec
from msgspec import Struct

from mnemolog.domain import limits
from mnemolog.domain.errors import Corrupt, Invalid
from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import SALT_BYTES
from mnemolog.domain.ports import BlobName
from mnemolog.formats.source import BLANKS, Source
from mnemolog.operations.seals.notes import is_key
from mnemolog.operations.storage.transfer import Blob, Piece, Provenance

VERSION = 1
_PART_CHARACTERS = 2**20
_BODY_CHARACTERS = 8 * limits.STEP_BYTES


class _Line(Struct, tag_field="kind", omit_defaults=True):
    pass


class _Header(_Line, tag="mnemolog-log"):
    version: int
    key: str | None = None
    source: str | None = None  # the store's folder


class _Part(_Line, tag="part"):
    """The start of the next event's body, when that is too long for one line."""

    text: str


class _Event(_Line, tag="event"):
    position: int
    topic: str
    envelope: bytes
    salt: bytes = b""
    body: str | None = None  # JSON as a string, which no tool that rewrites the line will reformat
    purged_by: int | None = None


class _Blob(_Line, tag="blob"):
    partition: str
    name: str
    size: int


class _Bytes(_Line, tag="bytes"):
    data: bytes


class _End(_Line, tag="end"):
    events: int
    blobs: int
    sha256: str


_AnyLine = _Header | _Part | _Event | _Blob | _Bytes | _End
_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(_AnyLine).decode


class _Tally:
    """Works out the file's last line, which has a hash over every envelope.

    The log's own hash chains would not do, because nothing in them covers the last event of a stream.
    """

    def __init__(self) -> None:
        self.events = self.blobs = 0
        self._hash = sha256()

    def add(self, piece: Piece) -> None:
        if isinstance(piece, Blob):
            self.blobs += 1
        else:
            self.events += 1
            self._hash.update(sha256(piece.envelope).digest())

    def end(self) -> _End:
        return _End(self.events, self.blobs, self._hash.hexdigest())


def lines(provenance: Provenance, pieces: Iterable[Piece]) -> Iterator[bytes]:
    tally = _Tally()
    yield _encode(_Header(VERSION, *provenance)) + b"\n"
    for piece in pieces:
        tally.add(piece)
        for line in _of_event(piece) if isinstance(piece, RawEvent) else _of_blob(piece):
            yield _encode(line) + b"\n"
    yield _encode(tally.end()) + b"\n"


def read(source: Source) -> tuple[Provenance, Iterator[Piece]]:
    """Read the first line of an export. Return what it says, and the pieces, which are read as they are asked for."""
    rest = _lines_of(source)
    header = next(rest, None)
    if not isinstance(header, _Header):
        raise Invalid("this is not an exported log. Give a file that `mnemolog log export` wrote.")
    if header.version > VERSION:
        raise Invalid(f"the file has version {header.version}, and this release reads {VERSION}. Upgrade Mnemolog.")
    if header.key is not None and not is_key(header.key):
        raise Corrupt("the public key has been changed since the export. Export the log again.")
    return Provenance(header.key, header.source), _pieces(rest)


def _pieces(rest: Iterator[_AnyLine]) -> Iterator[Piece]:
    tally = _Tally()
    while not isinstance(line := _next(rest), _End):
        if isinstance(line, _Blob):
            piece: Piece = Blob(BlobName(line.partition, line.name), line.size, _chunks(rest, line.size))
        else:
            piece = _event(line, rest)
        tally.add(piece)
        yield piece
    if line != tally.end():
        raise Corrupt("an event or a blob has been changed or removed since the export. Export the log again.")
    if next(rest, None) is not None:
        raise Invalid("more follows the end of the export. Keep one export in a file.")


def _of_event(row: RawEvent) -> Iterator[_Line]:
    if row.body is None:
        yield _Event(row.position, row.topic, row.envelope, purged_by=row.purged_by)
        return
    text = row.body[SALT_BYTES:].decode()
    *starts, last = range(0, len(text) or 1, _PART_CHARACTERS)
    yield from (_Part(text[start : start + _PART_CHARACTERS]) for start in starts)
    yield _Event(row.position, row.topic, row.envelope, row.body[:SALT_BYTES], text[last:])


def _of_blob(blob: Blob) -> Iterator[_Line]:
    yield _Blob(*blob.name, blob.size)
    yield from map(_Bytes, blob.chunks)


def _event(line: _AnyLine, rest: Iterator[_AnyLine]) -> RawEvent:
    parts, size = [], 0
    while isinstance(line, _Part):
        parts.append(line.text)
        size += len(line.text)
        limits.enforce("the body", size, _BODY_CHARACTERS, "characters", "Export the log again.")
        line = _next(rest)
    if not isinstance(line, _Event):
        raise Corrupt("an event should come here. Export the log again.")
    body = None if line.body is None else line.salt + "".join([*parts, line.body]).encode()
    return RawEvent(line.topic, line.envelope, line.position, body, line.purged_by)


def _chunks(rest: Iterator[_AnyLine], size: int) -> Iterator[bytes]:
    while size > 0:
        if not isinstance(line := _next(rest), _Bytes):
            raise Corrupt("part of a blob is missing before this line. Export the log again.")
        size -= len(line.data)
        yield line.data


def _next(rest: Iterator[_AnyLine]) -> _AnyLine:
    if (line := next(rest, None)) is None:
        raise Corrupt("the file has been cut off here. Copy it again, or export the log again.")
    return line


def _lines_of(source: Source) -> Iterator[_AnyLine]:
    for number, text in source.lines():
        if text := text.strip(BLANKS):
            source.line = number
            try:
                yield _decode(text)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise Invalid(
                    f"this is not a line of an exported log ({error}). Give a file as `mnemolog log export` wrote it."
                ) from None
