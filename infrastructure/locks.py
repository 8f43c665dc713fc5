"""Locks between processes. The operating system releases one however its holder dies.

Each lock is an empty file of its own. Windows can't lock a folder, and can't rename a file while it is open.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mnemolog.infrastructure.private_files import FILE_MODE


def acquire(path: Path, *, wait: bool = False) -> Callable[[], None] | None:
    """Take a lock, and return the function that releases it and removes its file. None if someone else holds it."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, mode=FILE_MODE, thread_local=False)
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        return None

    def release() -> None:
        # Removed while it is still held, or it might be the next holder's file that goes. Windows refuses that, and
        # there filelock removes it. A file that stays does no harm.
        if lock.is_locked:
            with suppress(OSError):
                path.unlink()
            lock.release()

    return release


@contextmanager
def holding(path: Path, *, wait: bool = False) -> Iterator[bool]:
    """Hold a lock for the block. Gives False if someone else holds it."""
    release = acquire(path, wait=wait)
    try:
        yield release is not None
    finally:
        if release:
            release()
