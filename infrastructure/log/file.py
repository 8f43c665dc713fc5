"""The log's SQLite file. No connection to it reads or writes without page checksums."""

import time
from contextlib import suppress
from pathlib import Path

import apsw

from mnemolog.domain.errors import Invalid
from mnemolog.domain.events import FORMAT_VERSION
from mnemolog.infrastructure import page_checksums, private_files, wal_frames
from mnemolog.infrastructure.database import Database, Setup, connect

APPLICATION_ID = int.from_bytes(b"MNLG")


class OlderFormat(Exception):
    """The file must be rewritten in the present format before it is used."""


class LogFile(Database):
    def __init__(self, path: Path, setup: Setup) -> None:
        super().__init__(path, setup, self._check_header)
        self._inspector = wal_frames.Inspector()

    def inspect(self) -> None:
        """Raise `apsw.CorruptError` if the WAL is damaged or the file is cut short. This also happens every second."""
        if self.held is None:
            with self.connection() as db:
                self._inspect(db)

    def abandon(self) -> None:
        """Close without a checkpoint, so that the files of a log that was refused stay as they were found."""
        with self._guard:
            for db in self._idle:
                _checkpoint_on_close(db, False)
            super().disconnect()
            self.close()

    def disconnect(self) -> None:
        """Close the connections without copying a damaged WAL into the main file.

        The next opening drops that WAL, and then reports the lost events.
        """
        with self._guard:
            try:
                is_sound = not self._idle or not wal_frames.is_damaged(self._idle[-1])
            except apsw.Error:
                is_sound = False
            for db in self._idle:
                _checkpoint_on_close(db, is_sound)
            super().disconnect()

    def empty_wal(self, wait_seconds: float) -> bool:
        self.inspect()
        return super().empty_wal(wait_seconds)

    def take(self) -> tuple[apsw.Connection, int]:
        """Take a connection from the pool, and inspect the file first if that is due."""
        taken = super().take()
        if time.monotonic() >= self._inspector.due_at:
            try:
                self._inspect(taken[0])
            except BaseException:
                self.give_back(*taken)
                raise
        return taken

    def _inspect(self, db: apsw.Connection) -> None:
        if self._inspector.finds_damage(db):
            _checkpoint_on_close(db, False)
            raise apsw.CorruptError("its write-ahead log has changed, or one of its files is cut short")

    def _open(self) -> apsw.Connection:
        db = connect(self.path, page_checksums.vfs())
        try:
            page_checksums.require(db)
            page_checksums.make_room(db)
            _checkpoint_on_close(db, False)  # until the file has been admitted
        except BaseException:
            db.close()
            raise
        return db

    def _connect(self) -> apsw.Connection:
        # A connection that was opened before another had written a new file's header never reads that header.
        for _ in range(2):
            db = super()._connect()
            if page_checksums.state(db):
                _checkpoint_on_close(db, True)
                return db
            db.close()
        raise apsw.CorruptError("its header does not ask for page checksums")

    def _check_header(self, db: apsw.Connection) -> None:
        # One statement, so one snapshot: another process may be creating the log.
        sql = "SELECT *, EXISTS (SELECT 1 FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
        application, version, has_tables = db.execute(sql).get
        if has_tables and application != APPLICATION_ID:
            if all(db.table_exists("main", table) for table in ("events", "bodies", "names")):
                raise apsw.CorruptError("its header does not say that it is a log")
            raise Invalid(f"{self.path} is a database of some other program. Choose another folder.")
        # The header gives the format too, and is read before the first event: a later format may differ in anything.
        require_format(self.path, version)
        if has_tables and version < FORMAT_VERSION:
            raise OlderFormat
        if not has_tables and db.pragma("page_count") and not page_checksums.has_room(db):
            raise OlderFormat  # the first release was killed while it created the file


def require_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise Invalid(
            f"{path} has format version {version}, and this release of Mnemolog reads up to {FORMAT_VERSION}. "
            "Upgrade Mnemolog; the store has not been changed."
        )


def damage_note(log: Path) -> Path:
    """Return the path of an empty file that tells every process, and the next opening, that damage has been met."""
    return log.with_suffix(".damaged")


def note_damage(log: Path) -> None:
    with suppress(OSError):  # the damage itself is being reported
        private_files.touch(damage_note(log))


def _checkpoint_on_close(db: apsw.Connection, wanted: bool) -> None:
    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(not wanted))
