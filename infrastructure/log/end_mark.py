"""A small file beside the log that records the last event known to be on disk, so that a lost tail is noticed.

It is written after the commit has been synced, and is never synced itself. A power cut can therefore leave it behind
the log, which is harmless, and never ahead of it. Each write goes to one of many slots, chosen by position, so a
process that is late with its mark doesn't cover a newer one, and a torn write spoils no other.
"""

import os
import struct
import weakref
import zlib
from contextlib import suppress
from pathlib import Path

from mnemolog.domain.events import START, Mark
from mnemolog.infrastructure import logs, private_files
from mnemolog.infrastructure.disk_errors import disk_errors
from mnemolog.infrastructure.store_folder import END_FILE

_SLOTS = 61
_MARK = struct.Struct(">Q32s20x")
_SLOT_BYTES = _MARK.size + 4


class EndMark:
    def __init__(self, folder: Path) -> None:
        self.path = folder / END_FILE
        self._file: _OpenFile | None = None

    def read(self) -> Mark:
        """Return the furthest mark that is intact, or the start of the log if there is none."""
        data = b""
        with disk_errors(f"{self.path} can't be read"), suppress(FileNotFoundError), self.path.open("rb") as file:
            data = file.read(2 * _SLOTS * _SLOT_BYTES)
        slots = (data[start : start + _SLOT_BYTES] for start in range(0, len(data) - _SLOT_BYTES + 1, _SLOT_BYTES))
        marks = (mark for slot in slots if _slot(mark := Mark._make(_MARK.unpack_from(slot))) == slot)
        return max(marks, default=START)

    def record(self, mark: Mark) -> None:
        """Record an event that is on disk. A failure is logged and not raised, since the commit did succeed."""
        try:
            file = self._file = self._file or _OpenFile(self.path)
            os.lseek(file.descriptor, mark.position % _SLOTS * _SLOT_BYTES, os.SEEK_SET)
            os.write(file.descriptor, _slot(mark))
        except OSError as error:
            logs.warning("end_mark_not_written", error=type(error).__name__)

    def move_back(self, mark: Mark) -> None:
        """Forget every other mark, durably. This is for a loss that has been accepted."""
        self.close()
        with disk_errors(f"{self.path} can't be written"), private_files.replacing(self.path) as file:
            file.write(_slot(mark))

    def close(self) -> None:
        self._file = None


class _OpenFile:
    """The descriptor closes with the last reference to this, so it can't be closed and reused under a writer."""

    def __init__(self, path: Path) -> None:
        private_files.touch(path)
        self.descriptor = os.open(path, os.O_WRONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self.descriptor).atexit = False


def _slot(mark: Mark) -> bytes:
    packed = _MARK.pack(*mark)
    return packed + zlib.crc32(packed).to_bytes(4)
