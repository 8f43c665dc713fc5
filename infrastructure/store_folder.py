"""Making the files of an existing store private: the first release, and a copy made by hand, leave them readable."""

from collections.abc import Iterator
from pathlib import Path

from mnemolog.infrastructure import logs, private_files

_PARTS = ("derived", "blobs", "blobs.elsewhere", "keys", "leases", "node-id", "log.end", "log.damaged", "log.failed")


def make_private(folder: Path, log: Path) -> None:
    """Tighten the store's own files. The folder itself may be the user's, so it keeps its mode."""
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
