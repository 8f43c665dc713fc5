"""Whether a lease's holder is still alive, so that a run whose worker was killed can be resumed at once.

The operating system drops a process's file locks when it dies. A lease's expiry covers whatever this can't tell.
"""

from collections.abc import Callable
from pathlib import Path

from mnemolog.domain.errors import Unavailable
from mnemolog.infrastructure import locks, private_files


class FilePresence:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def hold(self, holder: str) -> Callable[[], None]:
        """Be present until the returned function is called or dropped."""
        path = self._folder / holder
        try:
            private_files.make_folder(self._folder)
            leave = locks.acquire(path, wait=True)
        except OSError as error:
            raise Unavailable(f"The lease {path} can't be taken ({error}). Check the disk.") from error
        assert leave is not None  # it waited for the lock
        return leave

    def is_gone(self, holder: str) -> bool:
        private_files.make_folder(self._folder)
        with locks.holding(self._folder / holder) as was_free:
            return was_free

    def close(self) -> None:
        """Each lock belongs to its holder."""
