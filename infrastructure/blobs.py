"""Blobs in a folder: `<partition>/<digest>`, and `incoming/` for those still being written."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from mnemolog.domain.errors import Invalid
from mnemolog.domain.ids import new_id
from mnemolog.domain.ports import BlobName
from mnemolog.infrastructure import disk_sync, locks, private_files
from mnemolog.infrastructure.disk_errors import disk_errors

_HEX = re.compile("[0-9a-f]+")
_LOCK = ".lock"


class FileBlobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._incoming = folder / "incoming"
        self._translated = partial(disk_errors, f"{folder} can't be used")

    def is_unused(self) -> bool:
        """Return whether no blob has ever been put here."""
        return not self.folder.exists()

    @contextmanager
    def stage(self, chunks: Iterable[bytes]) -> Iterator[str]:
        self.drop_abandoned()
        path = self._incoming / new_id()
        with ExitStack() as stack:
            with self._translated():
                private_files.make_folder(self._incoming, durable=True)
                stack.enter_context(locks.holding(path.with_suffix(_LOCK), wait=True))
                file = private_files.create(path)
            stack.callback(_abandon, file, path)
            for chunk in chunks:  # an error here is the caller's own, and is not translated
                with self._translated():
                    file.write(chunk)
            with self._translated():
                private_files.flush(file)
                file.close()  # Windows can't rename an open file
            yield path.name

    def publish(self, staged: str, name: BlobName) -> bool:
        path = self._path(*name)
        with self._translated():
            is_new = not path.exists()
            private_files.make_folder(path.parent)
            try:
                # Replacing what is there repairs a damaged copy, and its readers keep the file that they opened.
                (self._incoming / staged).replace(path)
            except PermissionError:  # Windows can't replace a file that is being read, and a sound one may stay
                if is_new or not filecmp.cmp(self._incoming / staged, path, shallow=False):
                    raise
            for folder in (path.parent, self.folder, self.folder.parent):
                disk_sync.sync(folder)
        return is_new

    def open(self, name: BlobName) -> BinaryIO | None:
        with self._translated(), suppress(FileNotFoundError):
            return self._path(*name).open("rb")
        return None

    def names(self, partition: str | None = None) -> Iterator[BlobName]:
        with self._translated():
            for path in self.folder.glob("*/*") if partition is None else self._path(partition).glob("*"):
                if _HEX.fullmatch(path.parent.name) and _HEX.fullmatch(path.name):
                    yield BlobName(path.parent.name, path.name)

    def delete(self, name: BlobName) -> None:
        path = self._path(*name)
        with self._translated(), suppress(FileNotFoundError):
            _destroy(path)
            disk_sync.sync(path.parent)

    def delete_partition(self, partition: str) -> None:
        path = self._path(partition)
        with self._translated():
            if path.exists():
                try:
                    shutil.rmtree(path)
                except PermissionError:
                    for blob in path.iterdir():
                        _destroy(blob)
                    disk_sync.sync(path)
                disk_sync.sync(self.folder)

    def drop_abandoned(self) -> int:
        """Remove the incoming files of writers that have died. A live writer holds the lock beside its file."""
        dropped = 0
        with self._translated():
            # Other names are not ours, such as NFS's stand-in for a deleted file that is still open.
            for name in filter(_HEX.fullmatch, {path.name.removesuffix(_LOCK) for path in self._incoming.glob("*")}):
                with locks.holding(self._incoming / f"{name}{_LOCK}") as is_abandoned, suppress(FileNotFoundError):
                    if is_abandoned:
                        (self._incoming / name).unlink()
                        dropped += 1
        return dropped

    def _path(self, *parts: str) -> Path:
        return self.folder.joinpath(*checked(parts))


def checked(parts: tuple[str, ...]) -> tuple[str, ...]:
    """Return the parts of a blob's name, once they are known to be safe in a path or a key."""
    if not all(map(_HEX.fullmatch, parts)):
        raise Invalid("A blob is named by a partition's id and a digest, both in hex.")
    return parts


def _abandon(file: BinaryIO, path: Path) -> None:
    """Remove a staged file, and ignore any error, which would hide the one that ended the write.

    A file that stays is unlocked, so the next put removes it.
    """
    with suppress(OSError):
        file.close()
    with suppress(OSError):
        path.unlink()


def _destroy(path: Path) -> None:
    """Delete a blob. Windows refuses while it is being read: then it is emptied, and `tidy` removes it later."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        os.truncate(path, 0)
        disk_sync.sync(path)
