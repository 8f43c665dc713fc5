"""Opening a log whose file may first need an upgrade or a repair."""

import random
import time
from collections.abc import Callable
from pathlib import Path

import apsw

from mnemolog.domain.errors import Corrupt, Unavailable
from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import START, Mark
from mnemolog.domain.times import Clock
from mnemolog.infrastructure.log.file import OlderFormat, damage_note, note_damage
from mnemolog.infrastructure.log.rewrite import rewrite
from mnemolog.infrastructure.log.sqlite import SqliteLog
from mnemolog.infrastructure.store_folder import is_empty

UPGRADE_WAIT_SECONDS = 10.0
_REPAIR_WAIT_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 0.05
_DISK_ERRORS = (apsw.FullError, apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.PermissionsError, OSError)


def open_file(path: Path, clock: Clock, *, create: bool, first: RawEvent | None, after_loss: bool) -> SqliteLog:
    """Open the log of a store in a folder. Unless `after_loss`, raise `Corrupt` if it lacks an acknowledged event."""
    if not create and is_empty(path):  # SQLite would delete the WAL of an empty file
        raise Corrupt(f"{path} is empty or missing. Restore it, or remove its folder to start a new store.")
    log = open_current(path, lambda: SqliteLog(path, clock, create=create, first=first))
    try:
        if not after_loss:
            log.require_tail()
    except BaseException:
        log.database.abandon()
        raise
    return log


def open_current(path: Path, open_log: Callable[[], SqliteLog]) -> SqliteLog:
    """Call `open_log`, rewriting the file first if it has an older format or damage has been noted in it.

    Of several processes that come together, one gets the file to itself. The others wait for its lock in `open_log`.
    """
    began, upgraded = time.monotonic(), None
    while True:
        try:
            log = _open_repaired(path, open_log)
        except OlderFormat:
            if upgraded := _upgrade(path):
                continue
        else:
            if upgraded and upgraded.position and log.end_mark.read() == START:
                log.end_mark.record(upgraded)
            return log
        if time.monotonic() - began > UPGRADE_WAIT_SECONDS:
            raise Unavailable(
                f"{path} has an older format, and can't be upgraded while another process has it open. "
                "Stop every program that uses the store with an earlier release of Mnemolog, and try again."
            )
        _pause()


def _open_repaired(path: Path, open_log: Callable[[], SqliteLog]) -> SqliteLog:
    deadline = time.monotonic() + _REPAIR_WAIT_SECONDS
    while True:
        try:
            log = open_log()
        except Corrupt:
            if not damage_note(path).exists() or time.monotonic() > deadline:
                raise
            if _repair(path) is False:
                raise
            _pause()
        else:
            if not damage_note(path).exists():
                return log
            # If the damage is real, the log still opens. Reads that meet it are refused, and `verify` describes it.
            log.database.disconnect()
            _repair(path)
            return log


def _upgrade(path: Path) -> Mark | None:
    """Rewrite the file in the present format. Return the log's end, or None if someone else has the file open."""
    try:
        return rewrite(path, only_if_older=True)
    except apsw.BusyError:
        return None
    except _DISK_ERRORS as error:
        raise Unavailable(
            f"{path} can't be upgraded to the present format ({error}). Nothing is lost. "
            "The upgrade needs free space of twice the file's size."
        ) from error
    except (Corrupt, apsw.Error, UnicodeDecodeError) as error:
        note_damage(path)
        cause = str(error).partition(" Run `mnemolog verify`")[0].rstrip(".")
        raise Corrupt(
            f"The log {path} is damaged, so it was left as it is, in its older format ({cause}). "
            "Restore it from a backup."
        ) from error


def _repair(path: Path) -> bool | None:
    """Return whether the file could be rewritten, or None if someone else has it open."""
    try:
        rewrite(path, only_if_older=False)
    except apsw.BusyError:
        return None
    except (Corrupt, apsw.Error, UnicodeDecodeError, OSError):
        return False  # the caller reports the damage that it met
    return True


def _pause() -> None:
    """Sleep for a random time, so that processes which are in each other's way don't meet again."""
    time.sleep(random.uniform(0, _LONGEST_PAUSE_SECONDS))
