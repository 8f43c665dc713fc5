"""Blobs in a bucket, where nothing can be renamed or locked.

    parts/<upload>/<number>                      the bytes, which never move
    names/<partition>/<digest>/<upload>-<parts>  empty: says that an upload is a copy of a blob
    uploads/<upload>.beat                        rewritten for as long as its writer lives
    uploads/<upload>.open                        written once; a sweep deletes it to forbid publishing

Parts are written after, and deleted before, the keys that lead to them, so a crash leaves none that can't be found.
"""

import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from mnemolog.domain.errors import Unavailable
from mnemolog.domain.ids import new_id
from mnemolog.domain.ports import BlobName
from mnemolog.infrastructure import blob_parts, logs
from mnemolog.infrastructure.blobs import checked
from mnemolog.infrastructure.bucket import Bucket

PART_BYTES = 8 * 2**20
BEAT_SECONDS = 1.0
SILENCE_SECONDS = 15.0
_COPY = re.compile(r"names/([0-9a-f]+)/([0-9a-f]+)/([0-9a-f]+)-(\d{1,7})")
_MARKER = re.compile(r"uploads/([0-9a-f]+)\.(?:beat|open)")


class _Copy(NamedTuple):
    """An upload that has been given a blob's name."""

    name: BlobName
    upload: str
    parts: int

    @property
    def key(self) -> str:
        return f"names/{self.name.partition}/{self.name.digest}/{self.upload}-{self.parts}"


@dataclass
class _Upload:
    parts: int = 0
    copy: _Copy | None = None
    """This is set before its key is written, since a request that fails may still have taken effect."""
    replaced: list[_Copy] | None = None
    """The earlier copies of the blob. This is None until the upload is published."""


class BucketBlobs:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._staged: dict[str, _Upload] = {}

    @contextmanager
    def stage(self, chunks: Iterable[bytes]) -> Iterator[str]:
        staged, upload = new_id(), _Upload()
        self._beat(staged)
        self._staged[staged] = upload
        try:
            with self._beating(staged):
                self._bucket.put(f"uploads/{staged}.open", b"")
                for part in filter(None, blob_parts.split(chunks, PART_BYTES)):
                    upload.parts += 1
                    self._bucket.put(_part_key(staged, upload.parts - 1), part)
                yield staged
        finally:
            self._clear(staged, self._staged.pop(staged))

    def publish(self, staged: str, name: BlobName) -> bool:
        """This takes three small requests. The copies that it replaces are deleted later, outside the write lock."""
        upload, earlier = self._staged[staged], self._copies(*name)
        if upload.copy:  # under two names, deleting either would take the other's bytes
            raise Unavailable("The write was interrupted after its upload. Put the artifact again.")
        upload.copy = _Copy(name, staged, upload.parts)
        self._bucket.put(upload.copy.key, b"")
        # A sweep forbids and then looks for a name; this names and then looks. So one of the two sees the other.
        if not self._bucket.has(f"uploads/{staged}.open"):
            raise Unavailable(f"An upload to {self._bucket.address} stalled and was swept. Put the artifact again.")
        upload.replaced = earlier
        return not earlier

    def open(self, name: BlobName) -> BinaryIO | None:
        copies = self._copies(*name)
        return blob_parts.joined(self._read(copies[0])) if copies else None

    def names(self, partition: str | None = None) -> Iterator[BlobName]:
        copies = self._copies() if partition is None else self._copies(partition)
        return iter({copy.name for copy in copies})

    def delete(self, name: BlobName) -> None:
        self._remove(self._copies(*name))

    def delete_partition(self, partition: str) -> None:
        self._remove(self._copies(partition))

    def drop_abandoned(self) -> int:
        """This waits until each upload has shown life or been silent too long, so that no two clocks need agree."""
        silent = self._silent()
        if not silent:
            return 0
        self._bucket.delete(f"uploads/{upload}.open" for upload in silent)
        unnamed = silent - {copy.upload for copy in self._copies()}
        for upload in unnamed:
            self._bucket.delete(self._bucket.sizes(f"parts/{upload}"))
        self._bucket.delete(f"uploads/{upload}.beat" for upload in silent)
        return len(unnamed)

    def _silent(self) -> set[str]:
        """Return the uploads of other writers whose heartbeat has not changed for `SILENCE_SECONDS`."""
        first = self._pulses()
        silent, deadline = first.keys() - self._staged.copy().keys(), time.monotonic() + SILENCE_SECONDS
        while silent and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 4)
            now = self._pulses()
            silent = {upload for upload in silent if now.get(upload) == first[upload]}
        return silent

    def _pulses(self) -> dict[str, set[object]]:
        """Return, for each upload, a value that changes with every heartbeat."""
        pulses: dict[str, set[object]] = {}
        for found in self._bucket.list("uploads"):
            if match := _MARKER.fullmatch(found["path"]):
                pulse = pulses.setdefault(match[1], set())
                if found["path"].endswith(".beat"):
                    pulse.add((found["e_tag"], found["last_modified"]))
        return pulses

    def _beat(self, staged: str) -> None:
        self._bucket.put(f"uploads/{staged}.beat", new_id().encode())

    @contextmanager
    def _beating(self, staged: str) -> Iterator[None]:
        """Show that an upload is alive. A thread does it, as the chunks and the write lock may be slow to come."""
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(BEAT_SECONDS):
                with suppress(Unavailable):  # if the silence lasts and the upload is swept, `publish` says so
                    self._beat(staged)

        thread = threading.Thread(target=beat, name="mnemolog-upload", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _clear(self, staged: str, upload: _Upload) -> None:
        try:
            if upload.replaced is None:
                self._bucket.delete(_part_key(staged, number) for number in range(upload.parts))
                self._bucket.delete([upload.copy.key] if upload.copy else [])
            else:
                self._remove(upload.replaced)
            self._bucket.delete([f"uploads/{staged}.open", f"uploads/{staged}.beat"])
        except Unavailable:  # the put's outcome stands, and an erasure still finds what is left
            logs.warning("upload_not_cleared", upload=staged)

    def _copies(self, *within: str) -> list[_Copy]:
        """List the stored copies of all blobs, of one partition's, or of one blob. The newest comes first."""
        found = sorted(self._bucket.list("/".join(("names", *checked(within)))), key=lambda f: f["last_modified"])
        matches = filter(None, (_COPY.fullmatch(each["path"]) for each in reversed(found)))
        return [_Copy(BlobName(match[1], match[2]), match[3], int(match[4])) for match in matches]

    def _remove(self, copies: list[_Copy]) -> None:
        self._bucket.delete(_part_key(copy.upload, number) for copy in copies for number in range(copy.parts))
        self._bucket.delete(copy.key for copy in copies)

    def _read(self, copy: _Copy) -> Iterator[bytes]:
        """Yield a blob's parts, and end early if one is missing.

        A put may replace a copy while it is read. All copies have the same parts, so the read goes on from another.
        """
        for number in range(copy.parts):
            tried = {copy}
            while (part := self._bucket.get(_part_key(copy.upload, number))) is None:
                if not (others := [other for other in self._copies(*copy.name) if other not in tried]):
                    return
                tried.add(copy := others[0])
            yield part


def _part_key(upload: str, number: int) -> str:
    return f"parts/{upload}/{number:07}"
