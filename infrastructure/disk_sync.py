"""Putting files and folders on disk, outside SQLite."""

import errno
import os
from pathlib import Path

_NO_FULL_SYNC = (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY)


def sync(path: Path) -> None:
    """Put a file's bytes, or a folder's entries, on disk."""
    if not path.is_dir():
        descriptor = os.open(path, os.O_RDWR)  # Windows syncs only a file that is open for writing
    else:
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except PermissionError:  # a folder that can't be opened can't be synced, and on Windows none can
            return
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def sync_descriptor(descriptor: int) -> None:
    if not _sync_fully(descriptor):
        os.fsync(descriptor)


def _sync_fully(descriptor: int) -> bool:
    """On macOS, `fsync` stops at the drive's cache. Return False where there is no stronger call."""
    try:
        import fcntl
    except ImportError:  # Windows
        return False
    if not hasattr(fcntl, "F_FULLFSYNC"):
        return False
    try:
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # type: ignore[attr-defined, unused-ignore]
    except OSError as error:
        if error.errno in _NO_FULL_SYNC:  # some network file systems lack it
            return False
        raise
    return True
