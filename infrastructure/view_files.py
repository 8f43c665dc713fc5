"""The SQLite files under `derived/`. Any of them may be deleted or damaged at any time."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from mnemolog.domain.ids import new_id
from mnemolog.infrastructure import page_checksums, private_files, wal_frames
from mnemolog.infrastructure.database import BUSY_SECONDS, Database, Setup, connect

# What a damaged, truncated or foreign file makes SQLite raise.
DAMAGE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.ConstraintError, apsw.MismatchError)
_CACHE_KIB = 32_000
_PAGE_BYTES = 4096
_WAL_HEADER_BYTES, _FRAME_BYTES = 32, 24 + _PAGE_BYTES
_LOOKS = 3  # a checkpoint can empty a WAL between counting its frames and measuring it, but not each time

Identity = tuple[int, int] | None


class ViewFile(Database):
    """The database of one view. It notices when its file is deleted, replaced or cut short, and starts afresh."""

    def __init__(self, path: Path, prepare: Setup) -> None:
        super().__init__(path, self._configure)
        self._prepare = prepare
        self._name = str(path)
        self._companions = (f"{path}-wal", f"{path}-shm")
        self._identity: Identity = None
        self._companions_seen: list[Identity] = []
        self._inspector = wal_frames.Inspector()

    def follow_path(self) -> None:
        """Let go of a file that has been deleted, so that every process uses the one that the path names now."""
        with self._guard:
            (wal, wal_bytes), shm = _stat(self._companions[0]), _identify(self._companions[1])
            companions = [wal, shm]
            identity, size = _stat(self._name)
            # An open connection keeps both in place. Without either, new connections would not see what it commits.
            parted = bool(self._idle) and identity == self._identity and companions != self._companions_seen
            # SQLite doesn't check a page that is cut short, and can't start an emptied file that others have open.
            cut = size % _PAGE_BYTES or (not size and any(companions))
            if parted or cut:
                self._discard()
                identity = None
            if identity is None or identity != self._identity:
                self.disconnect()
                private_files.make_folder(self.path.parent)
                self._identity = identity
        # A write would fill the gap in a WAL that was cut short with zeros, and then no read would notice.
        is_ragged = (wal_bytes - _WAL_HEADER_BYTES) % _FRAME_BYTES  # or empty
        is_due = time.monotonic() >= self._inspector.due_at
        if (
            identity
            and wal
            and self.held is None
            and ((is_ragged and self._has_lost_frames()) or (is_due and self._has_changed_frames()))
        ):
            with self._guard:
                self._discard()

    def close(self) -> None:
        """Discard a damaged file first.

        Closing moves the WAL into the file, where a damaged page would be given a valid checksum.
        """
        if self._idle and self.held is None:
            with suppress(apsw.Error, OSError):  # a failing disk must not keep the file open
                if _identify(self._name) == self._identity and self._has_changed_frames():
                    self._discard()
        super().close()

    def _has_changed_frames(self) -> bool:
        with suppress(*DAMAGE), bad_bytes_as_damage(), self.connection() as db:  # the next read meets other damage
            return self._inspector.finds_damage(db)
        return False

    def _has_lost_frames(self) -> bool:
        """Return whether the WAL is shorter than its committed frames.

        A writer at work, or a killed one, leaves a ragged end too, but only after the last of those.
        """

        def is_short(db: apsw.Connection) -> bool:
            frames: int = db.execute("PRAGMA wal_checkpoint(NOOP)").get[1]
            return frames > 0 and _stat(self._companions[0])[1] < _WAL_HEADER_BYTES + frames * _FRAME_BYTES

        with suppress(*DAMAGE), bad_bytes_as_damage(), self.connection() as db:  # the next read meets other damage
            return all(is_short(db) for _ in range(_LOOKS))
        return False

    def require_checked(self, db: apsw.Connection) -> None:
        """Raise unless pages are being checked. Call it after a transaction's first read, which loads the header."""
        if page_checksums.state(db) is False:
            raise apsw.CorruptError("the header does not ask for page checksums")

    def is_sound(self) -> bool:
        """Read the whole file from the disk, and return whether it is undamaged."""
        self.disconnect()
        with suppress(*DAMAGE), bad_bytes_as_damage(), self.connection() as db:
            return db.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
        return False

    @contextmanager
    def scratch(self) -> Iterator[apsw.Connection]:
        """Open a private database to build in. It has no name, so a crash leaves no copy for an erasure to miss."""
        private_files.make_folder(self.path.parent)
        path = self.path.with_name(f"{new_id()}.scratch")
        db = connect(path)
        try:
            page_checksums.make_room(db)  # they are computed as its pages reach the view's file
            for pragma, value in [("journal_mode", "off"), ("synchronous", "off"), ("locking_mode", "exclusive")]:
                db.pragma(pragma, value)
            db.pragma("secure_delete", "on")  # its pages, free ones too, become the view's
            db.pragma("cache_size", -_CACHE_KIB)
            db.pragma("user_version", 0)
            with suppress(PermissionError):  # Windows keeps the name until the file is closed
                path.unlink()
            self._prepare(db)
            yield db
        finally:
            db.close()
            path.unlink(missing_ok=True)

    def empty_wal(self, wait_seconds: float) -> bool:
        """Also remove the scratch databases that crashes left on Windows, so that erased text stays in none."""
        for path in self.path.parent.glob("*.scratch"):
            # One that is in use either can't be deleted, or gives up its name before it has a second page.
            if _stat(str(path))[1] > _PAGE_BYTES:
                with suppress(PermissionError):
                    path.unlink(missing_ok=True)
        return super().empty_wal(wait_seconds)

    def replace_with(self, scratch: apsw.Connection, still_good: Callable[[], bool]) -> bool:
        """Swap in a scratch database in one transaction, if `still_good` holds once we have the write lock."""
        with self.connection() as db:
            _match_page_size(scratch, db.pragma("page_size"))
            with db.backup("main", scratch, "main") as backup:
                backup.step(0)
                if not still_good():
                    return False
                backup.step()
        return True

    def wipe(self) -> None:
        """Empty the file in place, however damaged. Other processes may have it open, so it is never renamed."""
        self.disconnect()
        try:
            with bad_bytes_as_damage(), closing(self._open()) as db:
                if page_checksums.state(db) is not None:
                    db.pragma("checksum_verification", "off")
                reset(db, page_checksums.make_room)
            # The header that connections go by is the one in the file, not the one in its WAL.
            with bad_bytes_as_damage(), self.connection() as db:
                self.require_checked(db)
        except DAMAGE:
            self._discard()

    def _discard(self) -> None:
        """Delete a file that can't be emptied in place. Other processes notice at their next query."""
        for name in (self._name, *self._companions):
            try:
                Path(name).unlink(missing_ok=True)
            except PermissionError:  # Windows deletes a file only once it is closed
                self.disconnect()
                Path(name).unlink(missing_ok=True)
        self.disconnect()

    def _open(self) -> apsw.Connection:
        db = connect(self.path, page_checksums.vfs())
        page_checksums.make_room(db)
        return db

    def _connect(self) -> apsw.Connection:
        db = super()._connect()
        if page_checksums.state(db) is False:
            # It was opened before another connection had written the header, which it would never read.
            with closing(db):
                return super()._connect()
        return db

    def _configure(self, db: apsw.Connection) -> None:
        db.pragma("synchronous", "normal")  # a power cut can lose the last commits, which the log gives again
        db.pragma("cache_size", -_CACHE_KIB)
        db.pragma("schema_version")  # a read, which opens the WAL
        self._prepare(db)
        self._identity = self._identity or _identify(self._name)
        self._companions_seen = list(map(_identify, self._companions))


@contextmanager
def bad_bytes_as_damage() -> Iterator[None]:
    try:
        yield
    except apsw.IOError as error:
        if page_checksums.is_bad_bytes(error):
            raise apsw.CorruptError("a page is not as it was written") from error
        raise


def reset(db: apsw.Connection, lay_out: Setup = lambda db: None) -> None:
    """Empty a database, whatever its file holds."""
    db.set_busy_timeout(int(BUSY_SECONDS * 1000))
    with suppress(*DAMAGE):
        db.execute("SELECT count(*) FROM sqlite_schema").fetchall()  # so that a sound file stays in WAL mode
    db.config(apsw.SQLITE_DBCONFIG_RESET_DATABASE, 1)
    lay_out(db)
    db.execute("VACUUM")


def _identify(name: str) -> Identity:
    return _stat(name)[0]


def _stat(name: str) -> tuple[Identity, int]:
    try:
        status = os.stat(name)  # noqa: PTH116 - before every query, and a Path takes twice as long
    except FileNotFoundError:
        return None, 0
    return (status.st_dev, status.st_ino), status.st_size


def _match_page_size(scratch: apsw.Connection, size_bytes: int) -> None:
    """Give a scratch database the view's page size.

    A file in WAL mode keeps its page size through a wipe, and refuses a backup with any other.
    """
    if scratch.pragma("page_size") != size_bytes:
        scratch.pragma("temp_store", "memory")  # no content outside the store's folder
        scratch.pragma("page_size", size_bytes)
        scratch.execute("VACUUM")
