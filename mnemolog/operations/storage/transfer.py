"""A whole log as a stream of stored events and blobs, out of one store and into another."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from msgspec import Struct

from mnemolog.domain.artifacts import ArtifactRegistered, blob_name
from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import Event
from mnemolog.domain.ports import BlobName, Log
from mnemolog.engine.engine import Engine
from mnemolog.operations.artifacts.blobs import open_blob
from mnemolog.operations.erasure.erasure_receipts import Erasure

_CHUNK_BYTES = 3 * 2**18


class Blob(NamedTuple):
    name: BlobName
    size: int
    chunks: Iterator[bytes]
    """These must all be read before the next piece is asked for."""


Piece = RawEvent | Blob
REPORT_EVENTS = 2000
"""Progress is reported once for this many events."""


class Provenance(NamedTuple):
    """What an export says about the store that it came from. An export of the first release says neither."""

    key: str | None
    """The store's public key, by which an import knows whose receipts to believe."""
    folder: str | None
    """The store's folder, or empty for a store on PostgreSQL."""


class Transferred(Struct, frozen=True):
    """What an export or an import of a log made."""

    path: str
    """The file or folder that was made. Empty for a store on PostgreSQL."""
    log_id: str
    events: int
    blobs: int
    erasures: tuple[Erasure, ...] = ()
    """For an import, new receipts for what was erased again."""
    suspended: tuple[str, ...] = ()
    """For an import, the ids of the grants that were suspended, because they may have been revoked."""
    warnings: tuple[str, ...] = ()
    """What an import could not know, and what is left for the operator to do."""


def pieces_of(engine: Engine) -> Generator[Piece, None, None]:
    """Yield one snapshot of the log, with each blob after the first event that names it.

    Reading a blob raises `Erased` if it has been erased since the snapshot.
    """
    engine.log.require_sound("No export was made")
    given: set[BlobName] = set()
    with closing(engine.log.raw_events()) as rows:
        for row, event in rows:
            yield row
            if (name := blob_of(event)) and name not in given:
                given.add(name)
                yield Blob(name, event.envelope.facts.size, chunks_of(engine, event))


def append(engine: Engine, pieces: Iterable[Piece]) -> int:
    """Continue a log with the pieces of another copy of it, and return how many were blobs.

    The blobs are published under the write lock, before their events are committed.
    """
    published: list[BlobName] = []

    def events() -> Iterator[RawEvent]:
        for piece in pieces:
            if isinstance(piece, RawEvent):
                yield piece
            else:
                put_blob(engine, piece.name, piece.chunks)
                published.append(piece.name)

    engine.log.append_raw(events())
    return len(published)


def put_blob(engine: Engine, name: BlobName, chunks: Iterator[bytes]) -> None:
    with engine.blobs.stage(chunks) as staged:
        engine.blobs.publish(staged, name)


def named_blobs(log: Log) -> Iterator[tuple[BlobName, Event]]:
    """Yield each blob that an unerased artifact names, once, with the first event that names it."""
    given: set[BlobName] = set()
    for events in log.between(0, log.end().position, topics_other_than([ArtifactRegistered])):
        for event in events:
            if (name := blob_of(event)) and name not in given:
                given.add(name)
                yield name, event


def blob_of(event: Event) -> BlobName | None:
    body = body_of(event) if isinstance(event.envelope.facts, ArtifactRegistered) else None
    return blob_name(event.envelope.partition, body.sha256) if body else None


def chunks_of(engine: Engine, event: Event) -> Iterator[bytes]:
    """Yield an artifact's content, which is checked against its hash."""
    with open_blob(engine, event.envelope.stream, event.envelope.version) as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
