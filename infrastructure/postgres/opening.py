"""Finding or creating the shared log, and this node's copy of it."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from hashlib import sha256
from pathlib import Path

import apsw

from mnemolog.domain.errors import Corrupt, Invalid, NotFound, Unavailable
from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import START, Mark
from mnemolog.domain.times import Clock
from mnemolog.infrastructure import logs, page_checksums
from mnemolog.infrastructure.database import connect
from mnemolog.infrastructure.log.end_mark import EndMark
from mnemolog.infrastructure.log.file import damage_note, note_damage
from mnemolog.infrastructure.log.opening import open_current
from mnemolog.infrastructure.log.sqlite import first_event, stream_of
from mnemolog.infrastructure.postgres.log import PostgresLog
from mnemolog.infrastructure.postgres.recorder import Appended, Recorder
from mnemolog.infrastructure.postgres.server import Server
from mnemolog.infrastructure.view_files import reset


def open_log(
    url: str,
    folder_for: Callable[[str], Path],
    clock: Clock,
    create: bool,
    first: RawEvent | None = None,
    *,
    after_loss: bool = False,
) -> PostgresLog:
    """`folder_for` is given the log's id, and makes the node's folder. A new log begins with `first`, if given.

    With `after_loss`, the log opens even if PostgreSQL lacks events that this node has seen, and its copy drops them.
    """
    server = Server(url)
    try:
        recorder = Recorder(server)
        first = _first(server, recorder, (first or first_event(clock)) if create else None)
        path = folder_for(stream_of(first)) / "copy.sqlite"
        open_copy = partial(_opened, server, recorder, first, path, clock, after_loss)
        try:
            return _healed(server, path, open_copy)
        except Corrupt:
            if not after_loss or _has(server, recorder, EndMark(path.parent.parent).read()):
                raise
        note_damage(path)
        return _healed(server, path, open_copy)
    except BaseException:
        server.close()
        raise


def _has(server: Server, recorder: Recorder, mark: Mark) -> bool:
    rows = server.retrying(lambda db: recorder.rows_from(db, mark.position))
    return mark == START or (bool(rows) and sha256(rows[0].envelope).digest() == mark.hash)


def _healed(server: Server, path: Path, open_copy: Callable[[], PostgresLog]) -> PostgresLog:
    """A sound copy that disagrees with PostgreSQL is never emptied: it may be all that is left of what was lost."""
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


def _opened(
    server: Server, recorder: Recorder, first: RawEvent, path: Path, clock: Clock, after_loss: bool
) -> PostgresLog:
    log = open_current(path, partial(PostgresLog, server, recorder, first, path, clock))
    try:
        if log.id != stream_of(first):
            raise Invalid(f"{path.parent} belongs to a node of another log. Choose another folder.")
        log.refresh()
        if not after_loss:
            log.resume()
    except BaseException:
        log.database.close()
        raise
    return log


def _first(server: Server, recorder: Recorder, new: RawEvent | None) -> RawEvent:
    with server.connection() as db:
        if not recorder.exists(db):
            if new is None:
                raise NotFound(f"There is no store in {server.description}. Check the URL, or write to create one.")
            recorder.create(db, Appended(new, stream_of(new), 1, None))
        rows = recorder.rows_from(db, 1)
    if not rows or rows[0].position != 1:
        raise Corrupt(f"The log in {server.description} has lost its first event. Restore it from a backup.")
    return rows[0]
