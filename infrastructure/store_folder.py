"""Looking at the files that a store's folder already holds, before its log is opened."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mnemolog.infrastructure import logs, private_files

END_FILE = "log.end"
_BLOB = f"blobs/{'[0-9a-f]' * 24}/{'[0-9a-f]' * 64}"
_PARTS = ("derived", "blobs", "blobs.elsewhere", "keys", "leases", "node-id", END_FILE, "log.damaged", "log.failed")


def has_had_events(log: Path) -> bool:
    """Tell a folder that has lost its log from one that never had any. A fresh log in the first would hide the loss."""
    folder = log.parent
    if (folder / END_FILE).exists() or any(folder.glob("derived/*.sqlite")) or any(folder.glob(_BLOB)):
        return True
    # The WAL is looked at first: a process that is creating the log writes the main file's header before it.
    return not is_empty(Path(f"{log}-wal")) and is_empty(log)


def is_empty(file: Path) -> bool:
    try:
        return file.stat().st_size == 0
    except FileNotFoundError:
        return True


def make_private(folder: Path, log: Path) -> None:
    """Make the store's own files private, since the first release and a copy made by hand leave them readable.

    The folder itself may be the user's, so it keeps its mode.
    """
    try:
        private_files.tighten(_own_files(folder, log))
    except OSError as error:  # they belong to another user, or the file system has no modes
        logs.warning("files_not_private", error=type(error).__name__)


def _own_files(folder: Path, log: Path) -> Iterator[Path]:
    yield from (path for path in (folder / "derived").glob("*.sqlite*") if path != log)
    yield from (Path(f"{log}{suffix}") for suffix in ("-wal", "-shm"))
    # Only an exposed log sets off the walk over every blob. The log comes last, so an interrupted walk is made again.
    if private_files.is_exposed(log):
        for part in (folder / name for name in _PARTS):
            yield from (path for path in part.rglob("*") if path != log and not path.is_symlink())
            yield part
        yield log


def size_of_files(folder: Path, pattern: str) -> int:
    size = 0
    for file in folder.glob(pattern):
        with suppress(FileNotFoundError):  # a WAL file goes when its last connection closes
            size += file.stat().st_size
    return size
