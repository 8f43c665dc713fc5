"""The one way to make a file or a folder: only its owner can use it, from the moment that it exists.

Windows has no modes. There, a file takes the access list of its folder.
"""

import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mnemolog.domain.errors import Conflict, Invalid, Unavailable
from mnemolog.domain.ids import new_id
from mnemolog.infrastructure.disk_sync import sync, sync_descriptor

FILE_MODE = 0o600
_FOLDER_MODE = 0o700
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def make_folder(folder: Path, *, durable: bool = False) -> None:
    """Make a folder and its missing parents. A folder that exists already keeps its mode.

    If `durable`, the new names are put on disk: a power cut that loses a folder's name loses everything inside it.
    """
    if folder.is_dir():
        return
    if not folder.parent.exists() and folder.parent != folder:
        make_folder(folder.parent, durable=durable)
    folder.mkdir(mode=_FOLDER_MODE, exist_ok=True)
    if durable:
        sync(folder.parent)


def create(path: Path) -> BinaryIO:
    """Open a new file for writing. Raises `FileExistsError` if the name is taken, even by a link."""
    return open(path, "xb", opener=_open_privately)


def touch(path: Path) -> None:
    """Make an empty file, unless the name is taken. An existing file is not even opened."""
    with suppress(FileExistsError):
        create(path).close()


def write(path: Path, data: bytes) -> None:
    """Write a new file, without syncing it."""
    with create(path) as file:
        file.write(data)


def copy(source: Path, target: Path) -> None:
    """Copy to a new file, without syncing it. The source's mode is not copied."""
    with source.open("rb") as original, create(target) as file:
        shutil.copyfileobj(original, file)


@contextmanager
def replacing(target: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Give a file to fill, which takes the target's name when the block ends. A failure leaves the target as it was.

    The file is always a new one, so neither an earlier file's mode nor its open readers reach the new content.
    """
    with _partial_beside(target) as partial:
        with create(partial) as file:
            yield file
            if durable:
                flush(file)
        partial.replace(target)
    if durable:
        sync(target.parent)


def write_once(target: Path, data: bytes) -> None:
    """Write a whole file and sync it, unless it exists. Of several processes that try at once, the first wins."""
    with _partial_beside(target) as partial:
        with create(partial) as file:
            file.write(data)
            flush(file)
        with suppress(FileExistsError):
            os.link(partial, target)
    sync(target.parent)


def flush(file: BinaryIO) -> None:
    """Put what has been written to an open file on disk."""
    file.flush()
    sync_descriptor(file.fileno())


def is_exposed(path: Path) -> bool:
    """Return whether the mode of a file or a folder gives any right to someone other than its owner."""
    try:
        return sys.platform != "win32" and bool(path.stat().st_mode & _OTHERS)
    except FileNotFoundError:
        return False


def tighten(paths: Iterable[Path]) -> None:
    """Take away everyone's rights but the owner's. A folder that is a link or a mount is not ours, and is left."""
    for path in filter(is_exposed, paths):
        if not (path.is_dir() and (path.is_symlink() or os.path.ismount(path))):
            with suppress(FileNotFoundError):
                path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_OTHERS)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, FILE_MODE)


@contextmanager
def _partial_beside(target: Path) -> Iterator[Path]:
    """Give a temporary name beside a file.

    Close the file before the block ends: Windows can't rename or delete an open one.
    """
    partial = target.with_name(f".{new_id()}.partial")  # Spark and Trino pass over a name that starts with a dot
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def file_at(path: object, what: str, example: str) -> Path:
    """Check the path of a file that a caller has named."""
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text or "://" in text:
        raise Invalid(f"{what} is a file. Give its path, such as {example!r}.")
    return Path(text).expanduser()


@contextmanager
def new_bundle(path: object) -> Iterator[BinaryIO]:
    """Write an evidence bundle at a path that a caller gave. It appears whole or not at all, and replaces nothing."""
    if os.path.lexists(target := file_at(path, "A bundle", "evidence.jsonl")):
        raise Conflict(f"{target} exists, and evidence is never overwritten. Choose another path.")
    try:
        with replacing(target) as file:
            yield file
    except OSError as error:
        raise Unavailable(f"{target} can't be written ({error.strerror}). Choose another path.") from error
