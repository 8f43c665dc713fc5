"""Rewriting a log's file in place, once its content has been verified.

This upgrades a file of format 1, which has no checksums. It also repairs one whose content is whole though its page
checksums are wrong. Any other SQLite program leaves a crashed store like that, merely by opening and closing it: it
moves the WAL into the main file without computing them.

The new pages replace the old in one transaction, so a kill at any point leaves the old file or the new one.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.errors import Corrupt
from mnemolog.domain.events import FORMAT_VERSION, START, Event, Mark
from mnemolog.domain.governance.seals import LogSealed
from mnemolog.domain.merkle import Frontier
from mnemolog.infrastructure import logs, page_checksums
from mnemolog.infrastructure.database import Database, connect
from mnemolog.infrastructure.disk_sync import sync
from mnemolog.infrastructure.log.checks import check_log
from mnemolog.infrastructure.log.file import damage_note
from mnemolog.infrastructure.log.mapper import EventMapper
from mnemolog.infrastructure.log.reader import LogReader
from mnemolog.infrastructure.log.row_copy import copy_rows, new_file


def rewrite(path: Path, *, only_if_older: bool) -> Mark:
    """Rewrite the file, and return the last event that this has put on disk.

    Raises `apsw.BusyError` at once if anyone has the file open, and `Corrupt` if its content is not whole.
    """
    with closing(connect(path, page_checksums.vfs())) as db:
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        db.pragma("checksum_verification", "off")
        # An open connection would go on writing as the file's old header told it to, so there must be none.
        db.pragma("locking_mode", "exclusive")
        db.execute("BEGIN EXCLUSIVE; COMMIT")
        version = db.pragma("user_version")
        if version > FORMAT_VERSION:
            raise Corrupt("Its header gives a later format.")
        if only_if_older and version == FORMAT_VERSION:
            return START  # another process was first
        with _scratch(path.with_suffix(".scratch"), db.pragma("page_size")) as scratch:
            end = _copy_verified(db, scratch) if db.execute("SELECT 1 FROM sqlite_schema").fetchall() else START
            db.pragma("journal_mode", "wal")
            db.pragma("synchronous", "full")
            with db.backup("main", scratch, "main") as backup:
                backup.step()
        # The checkpoint writes the header first, and from then on computes the checksums.
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        damage_note(path).unlink(missing_ok=True)
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
    logs.warning("log_rewritten", old_format=version, format=FORMAT_VERSION)
    return end


@contextmanager
def _scratch(path: Path, page_bytes: int) -> Iterator[apsw.Connection]:
    """Open a new file, and unlink it while it is empty, so that a kill leaves no copy for an erasure to miss."""
    path.unlink(missing_ok=True)
    try:
        with closing(new_file(path, page_bytes)) as db:
            with suppress(PermissionError):  # Windows keeps the name until the file is closed, or the next attempt
                path.unlink()
            sync(path.parent)
            yield db
    finally:
        path.unlink(missing_ok=True)


def _copy_verified(db: apsw.Connection, scratch: apsw.Connection) -> Mark:
    if (verdict := db.execute("PRAGMA integrity_check(1)").fetchall()[0][0]) != "ok":
        raise Corrupt(f"SQLite says: {verdict}.")
    copy_rows(db, scratch)
    with closing(_OneConnection(scratch)) as database:
        seals = _RecordedSeals()
        end, problems = check_log(LogReader(database, EventMapper(EVENT_TYPES)), seals.see)
    if problems:
        raise Corrupt(problems[0].text)
    if seals.broken:
        raise Corrupt(f"An event is not what the seal in event {seals.broken} covered.")
    return end


class _RecordedSeals:
    """Compares a log with its seals. In format 1, only a seal shows that the last event of a stream has changed."""

    def __init__(self) -> None:
        self.broken = 0
        self._tree = Frontier()

    def see(self, events: list[Event]) -> None:
        for event in events:
            facts = event.envelope.facts
            if isinstance(facts, LogSealed) and (facts.size, [*facts.peaks]) != (self._tree.size, self._tree.peaks):
                self.broken = self.broken or event.envelope.position
            self._tree.append(event.stored)


class _OneConnection(Database):
    """A pool of one connection, for a file that has been unlinked and so cannot be opened again."""

    def __init__(self, db: apsw.Connection) -> None:
        super().__init__(Path(db.filename), lambda db: None)
        self.this_thread.connection = db
