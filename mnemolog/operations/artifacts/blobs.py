"""Opens, checks and deletes blobs, so that they stay in step with the log.

A blob is published, and deleted, only under the log's write lock. So a delete either sees the event of a put that
needs the blob and spares it, or comes first, and the put then publishes its own copy.
"""

import io
import time
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from mnemolog.domain.artifacts import ArtifactRegistered, blob_name
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.errors import Corrupt, Erased, Unavailable
from mnemolog.domain.event_log import Problem
from mnemolog.domain.events import Event
from mnemolog.domain.ports import BlobName, Streams, read_stream
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.placed_blobs import PlacedBlobs, forgotten_place
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.byte_streams import CHUNK_BYTES, CheckedReader, damaged
from mnemolog.replay.loop import Progress

_OTHER_TOPICS = topics_other_than([ArtifactRegistered])
_TURN_SECONDS = 0.5  # a long series of deletes gives up the write lock this often, so that writers can go on


def open_blob(parts: Engine | Handle, stream: str, version: int) -> BinaryIO:
    """Open the content of a version that the caller has already been allowed to see."""
    what = f"The content of artifact {stream}.{version}"

    def require_unerased() -> None:
        """An erasure may have happened since the event was read. In a bucket, it also cuts an open reader short."""
        if not (again := parts.log.event(stream, version)) or again.payload is None:
            raise Erased(f"{what} has been erased.")

    event = parts.log.event(stream, version)
    if not (event and (body := body_of(event))):
        raise Erased(f"{what} has been erased.")
    if source := parts.blobs.open(blob_name(event.envelope.partition, body.sha256)):
        return io.BufferedReader(CheckedReader(source, event.envelope.facts.size, body.sha256, what, require_unerased))
    require_unerased()
    if cause := forgotten_place(parts.blobs):
        raise Corrupt(f"{what} is missing. {cause}")
    raise damaged(what, "is missing")


def check(engine: Engine, upto: int, progress: Progress) -> tuple[list[Problem], int]:
    """Return a problem for each version that can't be read back, and the number of blobs that no version names."""
    stored, problems = set(engine.blobs.names()), []
    sound: set[BlobName] = set()
    for name, event in _registered(engine.log, 0, engine.log.end().position):
        stored.discard(name)
        envelope = event.envelope
        if name in sound or envelope.position > upto:
            continue
        try:
            with open_blob(engine, envelope.stream, envelope.version) as file:
                while file.read(CHUNK_BYTES):
                    progress("Verifying artifacts", envelope.position - 1, upto)
            sound.add(name)
        except (Corrupt, Unavailable) as error:
            problems.append(Problem(envelope.position, str(error)))
        except Erased:
            continue
    return problems, len(stored)


def sweep(engine: Engine) -> int:
    """Delete the files that no unerased version names, and return how many there were."""
    unused, end = set(engine.blobs.names()), engine.log.end().position
    unused.difference_update(name for name, _ in _registered(engine.log, 0, end))
    return engine.blobs.drop_abandoned() + (discard(engine, unused, end) if unused else 0)


def settle(engine: Engine) -> None:
    """Claim this store's area in a shared place when it opens, before another copy of it can erase its blobs.

    A place that can't be reached must not keep the store from opening. The first use of a blob tries again.
    """
    if isinstance(engine.blobs, PlacedBlobs):
        try:
            engine.blobs.settle()
        except Unavailable:
            logs.warning("blob_place_unavailable")


def of_other_copies(engine: Engine) -> set[BlobName]:
    """List the blobs that other copies of this log keep in the same place. This store's erasures don't reach them."""
    areas = engine.blobs.of_other_copies() if isinstance(engine.blobs, PlacedBlobs) else []
    return {name for area in areas for name in area.names()}


def drop_other_copies(engine: Engine) -> int:
    """Delete the blobs of every other copy of this log in the same place, and return how many there were."""
    dropped = 0
    for area in engine.blobs.of_other_copies() if isinstance(engine.blobs, PlacedBlobs) else []:
        names = list(area.names())
        for partition in {name.partition for name in names}:
            area.delete_partition(partition)
        dropped += len(names) + area.drop_abandoned()
    return dropped


def discard(parts: Engine | Handle, unused: Iterable[BlobName], position: int) -> int:
    """Delete blobs that nothing named at a position, unless something has named them since."""
    doomed, deleted = set(unused), 0

    def command(batch: Batch) -> None:
        nonlocal deleted
        doomed.difference_update(name for name, _ in _registered(batch.streams, position, batch.first_position - 1))
        deadline = time.monotonic() + _TURN_SECONDS
        while doomed:
            parts.blobs.delete(name := next(iter(doomed)))
            doomed.remove(name)
            deleted += 1
            if time.monotonic() >= deadline:
                return

    while doomed:
        before, position = position, parts.log.end().position
        doomed.difference_update(name for name, _ in _registered(parts.log, before, position))
        parts.log.write(command, durable=False)
    return deleted


def _registered(streams: Streams, after: int, upto: int) -> Iterator[tuple[BlobName, Event]]:
    for events in streams.between(after, upto, _OTHER_TOPICS):
        for event in events:
            if isinstance(event.envelope.facts, ArtifactRegistered) and (body := body_of(event)):
                yield blob_name(event.envelope.partition, body.sha256), event


def discard_erased(engine: Engine, partition: str) -> None:
    """Delete a partition's blobs that only erased versions named, without reading the rest of the log."""
    end, unused = engine.log.end().position, set(engine.blobs.names(partition))
    for stream in engine.log.named(partition, "artifact").values():
        bodies = filter(None, map(body_of, read_stream(engine.log, stream)))
        unused.difference_update(blob_name(partition, body.sha256) for body in bodies)
    if unused:
        discard(engine, unused, end)
