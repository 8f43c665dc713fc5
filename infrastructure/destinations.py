"""Where exported files go: a folder or a bucket, in which each file appears whole or not at all."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.bucket import Address, Bucket
from mnemolog.infrastructure.disk_errors import disk_errors


class Destination(Protocol):
    def put(self, key: str, data: bytes) -> None: ...

    def get(self, key: str) -> bytes | None: ...

    def sizes(self, folder: str) -> dict[str, int]:
        """Return the size in bytes of every file below a folder, by its key."""


def destination_at(place: Path | Address) -> Destination:
    return _Folder(place) if isinstance(place, Path) else Bucket(place)


class _Folder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._translated = partial(disk_errors, f"{root} can't be used")

    def put(self, key: str, data: bytes) -> None:
        path = self._root / key
        with self._translated():
            private_files.make_folder(path.parent, durable=True)
            with private_files.replacing(path) as file:
                file.write(data)

    def get(self, key: str) -> bytes | None:
        with self._translated(), suppress(FileNotFoundError):
            return (self._root / key).read_bytes()
        return None

    def sizes(self, folder: str) -> dict[str, int]:
        with self._translated():
            files = (self._root / folder).rglob("[!.]*")
            return {file.relative_to(self._root).as_posix(): file.stat().st_size for file in files if file.is_file()}
