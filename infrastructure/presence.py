"""Whether a lease's holder is still alive, so that a run whose worker was killed can be resumed at once.

The operating system drops a process's file locks when it dies. A lease's expiry covers whatever this can't tell.
"""

from collections.abc import Callable
from pathlib import Path

from mnemolog.infrastructure import locks, private_files
from mnemolog.infrastructure.disk_errors import disk_errors


class FilePresence:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def hold(self, holder: str) -> Callable[[], None]:
        path = self._folder / holder
        with disk_errors(f"The lease {path} can't be taken"):
            private_files.make_folder(self._folder)
            leave = locks.acquire(path, wait=True)
        assert leave is not None  # it waited for the lock
        return leave

    def is_gone(self, holder: str) -> bool:
        private_files.make_folder(self._folder)
        with locks.holding(self._folder / holder) as was_free:
            return was_free

    def close(self) -> None:
        """There is nothing to close, because each holder releases its own lock."""
