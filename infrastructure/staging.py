"""Making a folder that appears under its name whole, or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mnemolog.domain.errors import Conflict, Invalid
from mnemolog.infrastructure import locks, private_files
from mnemolog.infrastructure.disk_errors import disk_errors
from mnemolog.infrastructure.disk_sync import sync

UNFINISHED = "UNFINISHED"
"""A folder that holds this file is neither a store nor a backup, wherever it is moved."""
_LOCK = "lock"
_SCRATCH = "new"


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """A folder to fill, beside the target. It takes the target's name when the block ends."""
    with disk_errors(f"{target} can't be made"):
        _require_vacant(target)
        private_files.make_folder(target.parent, durable=True)
        with scratch_folder(target) as staging:
            yield staging
            _publish(staging, target)


@contextmanager
def scratch_folder(target: Path) -> Iterator[Path]:
    """A folder beside the target, which is deleted when the block ends.

    Those that killed processes left in the same parent are deleted first, whatever their targets were.
    """
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(target.parent))
    for other in target.parent.glob(".?*.partial"):
        with suppress(OSError):  # in a shared folder, it may be another user's
            _drop(other)
    # The lock is beside the folder to fill and not in it, because Windows can't rename a folder with an open file.
    outer = _outer_for(target)
    private_files.make_folder(outer, durable=True)
    try:
        with exclusively(outer / _LOCK, target):
            try:
                _begin(outer)
                _begin(outer / _SCRATCH)
                yield outer / _SCRATCH
            finally:
                _clear(outer)
    finally:
        with suppress(OSError):  # another process is at work in it
            outer.rmdir()


def drop_if_abandoned(target: Path) -> bool:
    """Delete what a killed process left beside a target. Return whether there was anything."""
    outer = _outer_for(target)
    # A process that is killed just before it marks the folder, or just after it removes the mark, leaves only its lock.
    is_bare = outer.is_dir() and {path.name for path in outer.iterdir()} <= {_LOCK}
    return _drop(outer, is_bare)


def _outer_for(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial")


def _drop(outer: Path, is_bare: bool = False) -> bool:
    if outer.is_symlink() or not (is_bare or (outer / UNFINISHED).is_file()):
        return False
    with locks.holding(outer / _LOCK) as is_abandoned:
        if is_abandoned:
            _clear(outer)
    with suppress(OSError):  # another process is at work in it
        outer.rmdir()
    return is_abandoned


def _clear(outer: Path) -> None:
    if (outer / _SCRATCH).exists():
        _begin(outer / _SCRATCH)
    _begin(outer)
    (outer / UNFINISHED).unlink()


def _begin(folder: Path) -> None:
    """Empty a folder and mark it as unfinished. The marker comes before anything else, and so outlasts it."""
    private_files.make_folder(folder)
    private_files.touch(folder / UNFINISHED)
    sync(folder)
    for path in set(folder.iterdir()) - {folder / UNFINISHED, folder / _LOCK}:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _publish(staging: Path, target: Path) -> None:
    for path in staging.rglob("*"):
        sync(path)
    _require_vacant(target)
    (staging / UNFINISHED).unlink()
    sync(staging)
    if target.exists():
        target.rmdir()  # Windows renames nothing onto a folder, even an empty one
    staging.rename(target)
    sync(target.parent)


def _require_vacant(target: Path) -> None:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise Conflict(f"{target} already exists, and is never overwritten. Name a new or empty folder.")
    if os.path.ismount(target):
        raise Invalid(f"{target} is a mount point, which can't be put in place in one step. Name a folder inside it.")


@contextmanager
def exclusively(lock_file: Path, target: Path) -> Iterator[None]:
    """Hold the lock for the block, or raise `Conflict` if another process is making the target."""
    with locks.holding(lock_file) as is_ours:
        if not is_ours:
            raise Conflict(f"Another process is writing {target}. Wait for it, or name another folder.")
        yield
