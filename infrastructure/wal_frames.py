"""Checks of a database's write-ahead log (WAL), whose layout is given at https://sqlite.org/fileformat2.html#walformat.

A WAL's frames have checksums, but SQLite looks at them only when it recovers from a crash. Until then it reads a
damaged frame as it is, and a checkpoint gives the damaged page a valid checksum in the main file.

All reading goes through SQLite's own descriptors, because closing another would drop this process's locks. Call these
functions outside a transaction, on a connection that has page checksums.
"""

import struct
import time
from collections.abc import Iterator
from typing import NamedTuple

import apsw

_MAIN_FILE, _WAL_FILE = 0, 1
_HEADER_BYTES = 32
_FRAME_HEADER = struct.Struct(">I4x8sII")  # the page's number, the WAL's salt, and the checksum up to this frame
_LITTLE_ENDIAN_MAGIC = b"\x37\x7f\x06\x82"
_FRAMES_PER_READ = 30
_SUM_BYTES = 2**16
_LOOKS = 3
_INSPECTION_SECONDS = 1.0
_REST_PER_INSPECTION = 200  # so that inspecting even a very long WAL takes a small share of the time

_Sum = tuple[int, int]


class _Frame(NamedTuple):
    page: int
    salt: bytes
    seed: _Sum  # the checksum of the frame before
    total: _Sum
    stored: memoryview


class Inspector:
    """Paces the inspections of one database's WAL, since reading it all before every query would cost too much."""

    def __init__(self) -> None:
        self.due_at = 0.0
        """When the next inspection is due, by `time.monotonic`. It stays in the past once damage has been found."""

    def finds_damage(self, db: apsw.Connection) -> bool:
        began = time.thread_time()
        self.due_at = time.monotonic() + _INSPECTION_SECONDS  # other threads need not inspect it meanwhile
        try:
            is_sound = not is_damaged(db)
        except BaseException:
            self.due_at = 0.0
            raise
        rest = max(_INSPECTION_SECONDS, (time.thread_time() - began) * _REST_PER_INSPECTION)
        self.due_at = time.monotonic() + rest if is_sound else 0.0
        return not is_sound


def is_damaged(db: apsw.Connection) -> bool:
    """Return whether a page that SQLite would take from the WAL has changed, or a page is in neither file.

    Another process can checkpoint and restart the WAL during one look, so a fault counts only if the WAL's header, and
    the number of its frames that are in the main file, were the same before and after.
    """
    db.pragma("schema_version")  # a read, which opens the WAL
    for _ in range(_LOOKS):
        header = _header(db)
        frames, copied = _counts(db)
        if _is_whole(db, header, frames, copied):
            return False
        if _counts(db)[1] == copied and _header(db) == header:
            return True
    return False


def has_frames(db: apsw.Connection) -> bool:
    """Return whether the WAL holds any committed frame."""
    return _counts(db)[0] > 0


def hides_newer_pages(db: apsw.Connection) -> bool:
    """Return whether recovery stopped at a damaged frame, though a checkpoint had copied the frames after it.

    The earlier frames then hide newer pages of the main file, and the database is a mixture of two moments. A writer at
    work can look the same, so this is a reason to check the database, and no proof of damage.
    """
    header = _header(db)
    frames, copied = _counts(db)
    if frames == copied:
        return False
    size = db.pragma("page_size")
    for frame in _frames(db, header, frames, None):
        if frame.salt == header[16:24] and frame.page:
            page = db.read("main", _MAIN_FILE, (frame.page - 1) * size, size - 8)[1]
            if page == frame.stored[_FRAME_HEADER.size : -8]:
                return True
    return False


def _is_whole(db: apsw.Connection, header: bytes, frames: int, copied: int) -> bool:
    """Check the sums of the frames that SQLite would read, and that the database's last page is in some file."""
    newest, count = {}, copied
    size = db.pragma("page_size")
    for frame in _frames(db, header, copied, frames):
        newest[frame.page], count = frame, count + 1
        if len(newest) == 4096:  # which bounds the memory that a long WAL takes
            if not _have_their_sums(db, header, list(newest.values())):
                return False
            newest.clear()
    if count < frames or not _have_their_sums(db, header, list(newest.values())):
        return False
    # SQLite fills a page that is cut short with zeros, and doesn't look at its checksum.
    last = db.pragma("page_count")
    if _is_in_main_file(db, last, size):
        return True
    in_wal = {frame.page for frame in _frames(db, header, 0, _counts(db)[0])}
    while last in in_wal or last == 2**30 // size + 1:  # SQLite never writes the page that holds its lock bytes
        last -= 1
    return last == 0 or _is_in_main_file(db, last, size)


def _is_in_main_file(db: apsw.Connection, page: int, size: int) -> bool:
    return db.read("main", _MAIN_FILE, page * size - 1, 1)[0]


def _have_their_sums(db: apsw.Connection, header: bytes, frames: list[_Frame]) -> bool:
    """Sum the frames with `verify_checksum`, which computes the same function for pages, far faster than Python can.

    That function starts from zero, so each frame is preceded by eight bytes that bring the sum to the frame's seed.
    Leading zeros leave the sum as it is, and an error in one frame carries through all that follow.
    """
    if not frames or not header.startswith(_LITTLE_ENDIAN_MAGIC):  # the function reads only little-endian words
        return True
    per_call = (_SUM_BYTES - 8) // len(frames[0].stored)
    for start in range(0, len(frames), per_call):
        data, (first, second) = bytearray(), (0, 0)
        for frame in frames[start : start + per_call]:
            bridge = (frame.seed[0] - first - second) % 2**32, (frame.seed[1] - frame.seed[0] - second) % 2**32
            data += struct.pack("<II", *bridge) + frame.stored[:8] + frame.stored[_FRAME_HEADER.size :]
            first, second = frame.total
        data += struct.pack("<II", first, second)
        if not db.execute("SELECT verify_checksum(?)", (data.rjust(_SUM_BYTES, b"\0"),)).get:
            return False
    return True


def _frames(db: apsw.Connection, header: bytes, after: int, upto: int | None) -> Iterator[_Frame]:
    """Yield the frames in a range, or as many of them as the file holds whole."""
    size = _FRAME_HEADER.size + db.pragma("page_size")
    seed = struct.unpack(">II", _read(db, _HEADER_BYTES + (after - 1) * size + 16, 8) if after else header[24:])
    count = _FRAMES_PER_READ
    while count and (upto is None or after < upto):
        count = count if upto is None else min(count, upto - after)
        is_whole, data = db.read("main", _WAL_FILE, _HEADER_BYTES + after * size, count * size)
        if not is_whole:
            count //= 2
            continue
        for start in range(0, len(data), size):
            page, salt, first, second = _FRAME_HEADER.unpack_from(data, start)
            yield _Frame(page, salt, seed, (first, second), memoryview(data[start : start + size]))
            seed = (first, second)
        after += count


def _counts(db: apsw.Connection) -> tuple[int, int]:
    """Return how many frames are committed, and how many of those a checkpoint has copied to the main file."""
    is_busy, frames, copied = db.execute("PRAGMA wal_checkpoint(NOOP)").get
    if is_busy:  # another process is recovering the WAL, and a read waits for that
        db.pragma("schema_version")
        return _counts(db)
    return max(frames, 0), max(copied, 0)


def _header(db: apsw.Connection) -> bytes:
    return _read(db, 0, _HEADER_BYTES)


def _read(db: apsw.Connection, offset: int, size: int) -> bytes:
    return db.read("main", _WAL_FILE, offset, size)[1]
