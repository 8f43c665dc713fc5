"""A store's blobs in a place that other copies of its log may use too.

Each copy writes and deletes only in its own area of the place. `infrastructure/blob_places.py` gives the layout.
"""

import io
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from mnemolog.domain.artifacts import ArtifactRegistered, blob_name
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.errors import Corrupt, Unavailable
from mnemolog.domain.event_log import EventLog
from mnemolog.domain.ids import new_id
from mnemolog.domain.ports import BlobName, Blobs
from mnemolog.infrastructure import disk_sync, logs, private_files
from mnemolog.infrastructure.blob_places import FIRST_AREA, BlobPlace
from mnemolog.infrastructure.blobs import FileBlobs
from mnemolog.infrastructure.byte_streams import CHUNK_BYTES, CheckedReader
from mnemolog.infrastructure.disk_errors import disk_errors
from mnemolog.infrastructure.places import Location, place_at

if TYPE_CHECKING:
    from mnemolog.infrastructure.postgres.blobs import PostgresBlobs

# The marks of a copy: it has claimed the first area, it has an area of its own, and that area has been filled.
_FIRST, _OWN, _FILLED = "first", "own", "filled"
_NOT_ARTIFACTS = topics_other_than([ArtifactRegistered])
# A file beside a store's own blobs/, once it has had a blob in another place. It holds a random id, which that place
# has as a mark. The mark moves with the place, and no other place has it.
_NOTE, _NOTED = "blobs.elsewhere", "noted"
_GIVE_THE_PLACE = "Open the store with that place, in blobs= or MNEMOLOG_BLOBS."


def blobs_at(
    location: Location | None,
    own_folder: Path,
    log: EventLog,
    identity: Callable[[], str],
    earlier: Blobs | None = None,
) -> Blobs:
    """Return a store's blobs. `identity` tells this copy of the log from others, and is called only for a shared place.

    `earlier` is where the store keeps blobs when it has no shared place, if that is not just `own_folder`.
    """
    place = own_folder if location is None else place_at(location, "The place for blobs")
    if isinstance(place, Path) and place.resolve() == own_folder.resolve():
        return FileBlobs(own_folder)
    return PlacedBlobs(BlobPlace(place, log.id), earlier or FileBlobs(own_folder), log, identity, own_folder)


def forgotten_place(blobs: Blobs, *, is_only_node: bool = True) -> str | None:
    """Return why some of a store's blobs must be in a place that it was not opened with, or None.

    Call it only for a store that has had artifacts.
    """
    if isinstance(blobs, PlacedBlobs):
        return blobs.wrong_place()
    own = cast("FileBlobs | PostgresBlobs", blobs)
    if (note := own.folder.with_name(_NOTE)).exists():
        return (
            f"This store keeps blobs in another place, and was opened without it. {_GIVE_THE_PLACE} "
            f"If that place no longer exists, delete {note}."
        )
    # The first release left no note. It also kept blobs in the folder of the node that put them, which erases them.
    if is_only_node and own.is_unused():
        return (
            f"This store has no blobs of its own, so it seems to keep them in another place. {_GIVE_THE_PLACE} "
            f"If it never had such a place, put {own.folder} back from a backup, or make that folder anew."
        )
    return None


class PlacedBlobs:
    """New blobs go to the area. Those in the store's own folder, where a restore puts them, are read and erased too."""

    def __init__(
        self, place: BlobPlace, local: Blobs, log: EventLog, identity: Callable[[], str], own_folder: Path
    ) -> None:
        self._note = own_folder.with_name(_NOTE)
        self._place, self._local, self._log, self._identity = place, local, log, identity
        self._lock = threading.Lock()
        self._settled: tuple[str, Blobs] | None = None

    def settle(self) -> tuple[str, Blobs]:
        """Find this copy's area, and fill it if it is new. The first call must not be under the log's write lock."""
        if self._settled is None:
            with self._lock:
                if self._settled is None:
                    found = self._find_area()
                    if not self._note.exists() and any(found[1].names()):
                        self._leave_note()
                    self._settled = found
        return self._settled

    def of_other_copies(self) -> list[Blobs]:
        """Return the areas that are not this copy's."""
        return self._areas_besides(self.settle()[0])

    def wrong_place(self) -> str | None:
        """Return why this is not the place in which the store has been keeping its blobs, or None if it is."""
        if not self._note.exists() or (self._note.read_text("ascii", "replace"), _NOTED) in self._place.marks():
            return None
        return (
            f"This store has kept blobs in another place than the one that it was opened with. {_GIVE_THE_PLACE} "
            f"If that place no longer exists, delete {self._note}."
        )

    def stage(self, chunks: Iterable[bytes]) -> AbstractContextManager[str]:
        self._leave_note()
        return self.settle()[1].stage(chunks)

    def publish(self, staged: str, name: BlobName) -> bool:
        return self.settle()[1].publish(staged, name)

    def open(self, name: BlobName) -> BinaryIO | None:
        return self.settle()[1].open(name) or self._local.open(name)

    def names(self, partition: str | None = None) -> Iterator[BlobName]:
        return iter({*self.settle()[1].names(partition), *self._local.names(partition)})

    def delete(self, name: BlobName) -> None:
        self.settle()[1].delete(name)
        self._local.delete(name)

    def delete_partition(self, partition: str) -> None:
        self.settle()[1].delete_partition(partition)
        self._local.delete_partition(partition)

    def drop_abandoned(self) -> int:
        return self.settle()[1].drop_abandoned() + self._local.drop_abandoned()

    def _leave_note(self) -> None:
        with disk_errors(f"{self._note} can't be written"):
            if not self._note.exists():
                self._place.mark(noted := new_id(), _NOTED)
                private_files.write_once(self._note, noted.encode())
                disk_sync.sync(self._note.parent)

    def _find_area(self) -> tuple[str, Blobs]:
        identity, marks = self._identity(), self._place.marks()
        if (identity, _OWN) not in marks and self._has_first_area(identity, marks):
            return FIRST_AREA, self._place.area(FIRST_AREA)
        area = self._place.area(identity)
        if (identity, _FILLED) not in marks:
            self._place.mark(identity, _OWN)
            self._fill(area, self._areas_besides(identity))
            self._place.mark(identity, _FILLED)
        return identity, area

    def _has_first_area(self, identity: str, marks: set[tuple[str, str]]) -> bool:
        """Return whether the first area is this copy's, and claim it if no copy has.

        The first release left no marks, so a blob there that this log doesn't name may be another copy's.
        """
        if not _first_claims(marks):
            if any(self._local.names()) or not self._names_all_in(self._place.area(FIRST_AREA)):
                # Another process of this same store may have claimed the area, and put a blob there, meanwhile.
                return _first_claims(self._place.marks()) == {identity}
            self._place.mark(identity, _FIRST)
            marks = self._place.marks()
            if _first_claims(marks) != {identity}:  # two copies claimed it at once
                return False
        return (identity, _FIRST) in marks

    def _names_all_in(self, area: Blobs) -> bool:
        stored = set(area.names())
        return not stored or stored <= _named(self._log).keys()

    def _areas_besides(self, own: str) -> list[Blobs]:
        identities = {FIRST_AREA, *(identity for identity, word in self._place.marks() if word == _OWN)}
        return [self._place.area(identity) for identity in sorted(identities - {own})]

    def _fill(self, area: Blobs, others: list[Blobs]) -> None:
        """Copy what the log names from the other areas. A blob that none has stays missing, as `verify` will say."""
        present = {*area.names(), *self._local.names()}
        missing = {name: versions for name, versions in _named(self._log).items() if name not in present}
        if missing:
            logs.warning("copying_blobs_to_own_area", count=len(missing))
        for name, versions in missing.items():
            for other in others:
                with suppress(Corrupt):  # damaged there, or erased while it was read
                    if _copy(self._log, other, area, name, versions):
                        break


def move_blobs(log: EventLog, local: Blobs, shared: Blobs) -> None:
    """Move the blobs that the log names from a node's own folder, where the first release put them, to all nodes.

    A failure must not keep the store from opening. What is left is still read on this node, and is tried next time.
    """
    stored = set(local.names())
    for name, versions in _named(log).items() if stored else ():
        try:
            if name in stored and _copy(log, local, shared, name, versions):
                local.delete(name)
        except Corrupt:
            logs.warning("blob_not_moved", reason="damaged")
        except Unavailable:
            logs.warning("blob_not_moved", reason="unavailable")
            return


def _named(log: EventLog) -> dict[BlobName, list[tuple[str, int]]]:
    """Return, for each blob, the stream and version of every unerased artifact that names it."""
    named: dict[BlobName, list[tuple[str, int]]] = {}
    for events in log.between(0, log.end().position, _NOT_ARTIFACTS):
        for event in events:
            if body := body_of(event):
                versions = named.setdefault(blob_name(event.envelope.partition, body.sha256), [])
                versions.append((event.envelope.stream, event.envelope.version))
    return named


def _copy(log: EventLog, source: Blobs, area: Blobs, name: BlobName, versions: list[tuple[str, int]]) -> bool:
    """Copy one blob, checking its hash. Return False if the source lacks it, or if it has been erased."""

    def publish(batch: Batch, staged: str) -> None:
        """This runs under the write lock, so that it can't bring back what another process has just erased."""
        if any((event := batch.streams.event(*version)) and event.payload for version in versions):
            area.publish(staged, name)

    event = next((e for version in versions if (e := log.event(*version)) and e.payload), None)
    if event is None or (file := source.open(name)) is None:
        return False
    checked = CheckedReader(file, event.envelope.facts.size, body_of(event).sha256, "A blob")
    with io.BufferedReader(checked) as reader, area.stage(iter(partial(reader.read, CHUNK_BYTES), b"")) as staged:
        log.write(partial(publish, staged=staged), durable=False)
    return True


def _first_claims(marks: set[tuple[str, str]]) -> set[str]:
    return {identity for identity, word in marks if word == _FIRST}
