"""Writes output files, and removes a store that the command line itself has made."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import mnemolog
from mnemolog.infrastructure import private_files

LOG = "log.sqlite"
DERIVED = "derived"
_PARTS = ("log.end", "log.damaged", "log.failed", LOG, DERIVED, "blobs", "keys")


def in_use(folder: Path) -> bool:
    """SQLite removes the write-ahead file when the last connection closes."""
    return (folder / f"{LOG}-wal").exists()


def remove_store(folder: Path) -> None:
    """Remove the store's own files, and nothing else that is in its folder."""
    for part in (folder / name for name in _PARTS):
        if part.is_dir():
            shutil.rmtree(part)
        else:
            part.unlink(missing_ok=True)


@contextmanager
def unless_it_fails(folder: Path, creating: bool) -> Iterator[None]:
    """Wrap a store's first write. If that is refused, the store is still empty, and is removed again."""
    new = creating and not any((folder / name).exists() for name in _PARTS)
    new_folders = [path for path in (folder, *folder.parents) if new and not path.exists()]
    try:
        yield
    except (mnemolog.Error, KeyboardInterrupt):
        with suppress(mnemolog.Error, OSError):  # the first error is the one to report
            # Another process may have come to the same new store: it may have written, or be about to.
            if new and _is_empty(folder) and not in_use(folder):
                remove_store(folder)
                for path in new_folders:
                    path.rmdir()
        raise


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """Give the file for --output. It appears whole or not at all, and only its owner can read it."""
    try:
        with private_files.replacing(path) as file:
            yield file
    except OSError as error:
        raise mnemolog.Unavailable(f"{path} can't be written ({error.strerror}). Choose another --output.") from error


def _is_empty(folder: Path) -> bool:
    with mnemolog.open(folder, embedder=None, create=False) as store:
        return store.status().position == 1
