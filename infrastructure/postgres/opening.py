"""Finding or creating the shared log, and this node's copy of it."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import apsw

from mnemolog.domain.errors import Corrupt, Invalid, NotFound, Unavailable
from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import START
from mnemolog.domain.times import Clock
from mnemolog.infrastructure import logs, page_checksums
from mnemolog.infrastructure.database import connect
from mnemolog.infrastructure.log.end_mark import EndMark
from mnemolog.infrastructure.log.file import damage_note, note_damage
from mnemolog.infrastructure.log.opening import open_current
from mnemolog.infrastructure.log.reader import stamp_of
from mnemolog.infrastructure.log.sqlite import SqliteLog, first_event
from mnemolog.infrastructure.postgres.log import PostgresLog, role_of_a_copy
from mnemolog.infrastructure.postgres.recorder import Appended, Recorder
from mnemolog.infrastructure.postgres.server import Server
from mnemolog.infrastructure.view_files import reset


def open_log(
    url: str, folder_for: Callable[[str], Path], clock: Clock, create: bool, first: RawEvent | None, after_loss: bool
) -> PostgresLog:
    """Open the shared log, and this node's copy of it. If `create` allows a new log, it begins with any `first` given.

    `folder_for` is given the log's id, and returns the folder for the copy. With `after_loss`, the log opens even if
    PostgreSQL lacks events that this node has seen, and its copy drops them.
    """
    server = Server(url)
    try:
        first = _first(server, (first or first_event(clock)) if create else None)
        path = folder_for(_log_id(first)) / "copy.sqlite"
        open_copy = partial(_opened, server, first, path, clock, after_loss)
        try:
            return _healed(server, path, open_copy)
        except Corrupt:
            if not after_loss or _has_all_seen(server, path):
                raise
        note_damage(path)
        return _healed(server, path, open_copy)
    except BaseException:
        server.close()
        raise


def _has_all_seen(server: Server, path: Path) -> bool:
    mark = EndMark(path.parent.parent).read()
    return mark == START or server.retrying(lambda db: Recorder(server).has(db, mark))


def _healed(server: Server, path: Path, open_copy: Callable[[], PostgresLog]) -> PostgresLog:
    """Open the copy, emptying it first if it is damaged.

    A sound copy that disagrees with PostgreSQL is never emptied, because it may be all that is left of what was lost.
    """
    note = damage_note(path)
    if not note.exists():
        try:
            return open_copy()
        except Corrupt:
            if not note.exists():
                raise
    with server.connection() as db, db.transaction():
        # Of the node's processes that start together, only the first empties it.
        db.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", (str(path),))
        if note.exists():
            _empty(path)
            note.unlink()
    return open_copy()


def _empty(path: Path) -> None:
    logs.warning("copy_refetching")
    try:
        with closing(connect(path, page_checksums.vfs())) as db:
            db.pragma("checksum_verification", "off")
            reset(db, page_checksums.make_room)
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()  # connections go by the main file's header
    except apsw.Error as error:
        raise Unavailable(f"{path} is damaged, and can't be emptied ({error}). Stop the node and delete it.") from error


def _opened(server: Server, first: RawEvent, path: Path, clock: Clock, after_loss: bool) -> PostgresLog:
    log = PostgresLog(server, open_current(path, partial(_open_copy, server, first, path, clock)))
    try:
        if log.id != _log_id(first):
            raise Invalid(f"{path.parent} belongs to a node of another log. Choose another folder.")
        log.refresh()
        if not after_loss:
            log.resume()
    except BaseException:
        log.copy.database.close()
        raise
    return log


def _open_copy(server: Server, first: RawEvent, path: Path, clock: Clock) -> SqliteLog:
    """Open the copy's file. Any damage is noted, so that the copy is fetched again."""
    with ExitStack() as on_failure:
        try:
            copy = SqliteLog(path, clock, create=True, first=first, role=role_of_a_copy(server, path))
            on_failure.callback(copy.database.abandon)
            end = copy.end().position
            next(copy.between(end - 1, end))  # else a damaged end would pass for a database that was restored
        except Corrupt:
            note_damage(path)
            raise
        on_failure.pop_all()
    return copy


def _log_id(first: RawEvent) -> str:
    return stamp_of(first.envelope, first.position).stream


def _first(server: Server, new: RawEvent | None) -> RawEvent:
    """Return the shared log's first event. If there is no log yet, make one that begins with `new`."""
    recorder = Recorder(server)
    with server.connection() as db:
        if not recorder.exists(db):
            if new is None:
                raise NotFound(f"There is no store in {server.description}. Check the URL, or write to create one.")
            recorder.create(db, Appended(new, _log_id(new), 1, None))
        rows = recorder.rows_from(db, 1)
    if not rows or rows[0].position != 1:
        raise Corrupt(f"The log in {server.description} has lost its first event. Restore it from a backup.")
    return rows[0]
