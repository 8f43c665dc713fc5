"""Backups and exports that a killed process left half made. They hold content, so the store keeps track of them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mnemolog.domain.errors import Unavailable
from mnemolog.domain.ids import new_id
from mnemolog.engine.engine import Engine
from mnemolog.infrastructure import locks, logs, private_files, staging


@contextmanager
def noted(engine: Engine, target: Path) -> Iterator[None]:
    """For the block, keep a note in the store's folder that a copy of its content is being made at `target`."""
    note = _notes(engine) / f"{new_id()}.path"
    try:
        private_files.make_folder(note.parent, durable=True)
        release = locks.acquire(note.with_suffix(".lock"))
        private_files.write_once(note, os.fsencode(target))
    except OSError as error:
        raise Unavailable(f"{note} can't be written ({error.strerror}). Check the disk.") from error
    try:
        yield
    finally:
        if release:
            release()
        try_to_drop_abandoned(engine)


def try_to_drop_abandoned(engine: Engine) -> None:
    """Do the same as `drop_abandoned`, but only log a failure. The note stays, so `tidy` tries again and reports it."""
    try:
        drop_abandoned(engine)
    except Unavailable:
        logs.warning("unfinished_copy_not_deleted")


def drop_abandoned(engine: Engine) -> int:
    """Delete the unfinished copies whose makers have died, and return how many there were."""
    dropped = 0
    try:
        for note in _notes(engine).glob("*.path"):
            with locks.holding(note.with_suffix(".lock")) as is_abandoned:
                if is_abandoned and note.exists():
                    dropped += staging.drop_if_abandoned(Path(os.fsdecode(note.read_bytes())))
                    note.unlink()
    except OSError as error:
        raise Unavailable(f"An unfinished backup or export can't be deleted ({error}). Delete it by hand.") from error
    return dropped


def _notes(engine: Engine) -> Path:
    return engine.folder / "unfinished-copies"
