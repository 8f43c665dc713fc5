"""A whole log as a stream of stored events and blobs, out of one store and into another."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from mnemolog.domain.artifacts import ArtifactRegistered, blob_name
from mnemolog.domain.bodies import body_of
from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import Event
from mnemolog.domain.ports import BlobName
from mnemolog.engine.engine import Engine
from mnemolog.operations.artifacts.blobs import open_blob

_CHUNK_BYTES = 3 * 2**18


class Blob(NamedTuple):
    name: BlobName
    size: int
    chunks: Iterator[bytes]
    """To be used up before the next piece is asked for."""


Piece = RawEvent | Blob


def pieces_of(engine: Engine) -> Generator[Piece, None, None]:
    """One snapshot. Each blob follows the first event that names it; `Erased` if it has gone since the snapshot."""
    engine.log.require_sound("No export was made")
    given: set[BlobName] = set()
    with closing(engine.log.raw_events()) as rows:
        for row, event in rows:
            yield row
            if (name := blob_of(event)) and name not in given:
                given.add(name)
                yield Blob(name, event.envelope.facts.size, chunks_of(engine, event))


def append(engine: Engine, pieces: Iterable[Piece]) -> None:
    """Continue a log with another copy's pieces. Blobs are published under the write lock, before their events."""

    def events() -> Iterator[RawEvent]:
        for piece in pieces:
            if isinstance(piece, RawEvent):
                yield piece
            else:
                with engine.blobs.stage(piece.chunks) as staged:
                    engine.blobs.publish(staged, piece.name)

    engine.log.append_raw(events())


def blob_of(event: Event) -> BlobName | None:
    body = body_of(event) if isinstance(event.envelope.facts, ArtifactRegistered) else None
    return blob_name(event.envelope.partition, body.sha256) if body else None


def chunks_of(engine: Engine, event: Event) -> Iterator[bytes]:
    """An artifact's content, checked against its hash."""
    with open_blob(engine, event.envelope.stream, event.envelope.version) as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
