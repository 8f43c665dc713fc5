"""The log in one SQLite file."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

import apsw
import msgspec
from eventsourcing.persistence import EventStore, IntegrityError

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.bodies import binding_of
from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.errors import Corrupt, Error, Invalid, Unavailable
from mnemolog.domain.events import FORMAT_VERSION, START, Event, LogCreated, Mark, Name
from mnemolog.domain.ids import new_id
from mnemolog.domain.ports import Streams
from mnemolog.domain.times import EARLIEST, Clock, to_micros
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.database import Database
from mnemolog.infrastructure.log.checks import Problem, check_log
from mnemolog.infrastructure.log.commits import CommitQueue, Write
from mnemolog.infrastructure.log.mapper import EventMapper, damaged
from mnemolog.infrastructure.log.recorder import Recorder
from mnemolog.infrastructure.log.sealed import Sealed, checked
from mnemolog.infrastructure.log.tip import Tip

_APPLICATION_ID = int.from_bytes(b"MNLG")
_ALWAYS = nullcontext()
_LIST_EVENTS = 5000
_LIST_BYTES = 16 * 2**20
_ENVELOPES = "SELECT topic, envelope, position FROM events"
_LAST = "SELECT envelope, position FROM events ORDER BY position DESC LIMIT 1"
_WHOLE = "SELECT topic, envelope, position, body, purged_by FROM events LEFT JOIN bodies USING (position)"


class _Stamp(msgspec.Struct, array_like=True):
    """The start of any envelope, whatever its type."""

    topic: str
    position: int
    recorded_at: int
    stream: str
    version: int
    ends_batch: bool


_stamp_decoder = msgspec.msgpack.Decoder(_Stamp)


class SqliteLog:
    _SYNCHRONOUS = "full"

    def __init__(self, path: Path, clock: Clock, *, create: bool, first: Sealed | None = None) -> None:
        """A new log that is given another's `first` event has that log's id, and can take the rest of its events."""
        self.database = Database(path, self._configure, lambda db: _admit(path, db))
        self._clock = clock
        self._recorder = Recorder(self.database)
        self._mapper = EventMapper(EVENT_TYPES)
        self._events: EventStore[str] = EventStore(self._mapper, self._recorder)
        self._commits = CommitQueue(self._lead)
        self._tip = Tip(self)
        try:
            with self.translated():
                self.id = self._open(create, first)
        except BaseException:
            self.database.close()
            raise

    def write(self, decide: Callable[[Batch], object], *, durable: bool = True) -> list[Event]:
        """Run a command under the write lock and commit its events. If durable, they are on disk on return."""
        return self._commits.submit(Write(decide, durable))

    def append_sealed(self, rows: Iterable[Sealed]) -> None:
        """Append whole batches of another copy of this log, byte for byte: all of them, or none."""
        with self.translated(), self.database.transaction():
            for pairs in checked(rows, self, self._mapper, *self._last()):
                self._insert_sealed(pairs)

    def sealed(self, after: int = 0) -> Generator[tuple[Sealed, Event], None, None]:
        """One snapshot of the events after a position, as stored and as read. Close it: it keeps erasures waiting."""
        sql = f"{_WHOLE} WHERE position > ? ORDER BY position"
        # A connection of its own, so that the caller's other reads see the present.
        database = Database(self.database.path, self._configure)
        try:
            with self.translated(), database.connection() as db, _closing(db.execute(sql, (after,))) as rows:
                for position, row in enumerate(map(Sealed._make, rows), after + 1):
                    if row.position != position:
                        raise damaged(position, "it is missing")
                    yield row, self._mapper.decode(*row)
        finally:
            database.close()

    def copy_to(self, path: Path) -> None:
        """Write one snapshot to a new file, without stopping writers. Only live rows are copied, never old pages."""
        private_files.create(path).close()
        self.rows("VACUUM INTO ?", str(path))

    def current(self) -> AbstractContextManager[None]:
        """Inside this block, the log has at least what had been acknowledged when it began. One file always has."""
        return _ALWAYS

    def check(self, see: Callable[[list[Event], int], None]) -> tuple[Mark, list[Problem]]:
        """Read the whole log, showing `see` all that can be read, and how many events there were at the start."""
        total = self.end().position
        return check_log(self, lambda events: see(events, total))

    def now(self) -> int:
        """The time by which to judge validity and expiry: never before something that has been recorded."""
        return max(to_micros(self._clock(), "The clock's time"), self._last()[1])

    def head(self, stream: str) -> Event | None:
        rows = self.rows(f"{_ENVELOPES} WHERE stream = ? ORDER BY version DESC LIMIT 1", stream)
        return self._mapper.decode_envelope(*rows[0]) if rows else None

    def version(self, stream: str) -> int:
        version = self.rows("SELECT max(version) FROM events WHERE stream = ?", stream)[0][0] or 0
        if not isinstance(version, int):
            raise self._translate(apsw.CorruptError("a version is not a number"))
        return version

    def event(self, stream: str, version: int) -> Event | None:
        rows = self.rows(f"{_WHOLE} WHERE stream = ? AND version = ?", stream, version)
        return self._mapper.decode(*rows[0]) if rows else None

    def read(self, stream: str, *, after: int = 0, limit: int | None = None) -> list[Event]:
        with self.translated():
            events: list[Any] = list(self._events.get(stream, gt=after, limit=limit))
        return events

    def lookup(self, name: Name) -> str:
        rows = self.rows("SELECT stream FROM names WHERE parent = ? AND kind = ? AND name = ?", *name)
        return str(rows[0][0]) if rows else ""

    def named(self, parent: str, kind: str) -> dict[str, str]:
        return dict(self.rows("SELECT name, stream FROM names WHERE parent = ? AND kind = ?", parent, kind))

    def names_of_kinds(self, kinds: tuple[str, ...]) -> list[tuple[str, str, str, str]]:
        """Rows of the name index: parent, kind, name, stream."""
        wanted = msgspec.json.encode(kinds).decode()
        return self.rows("SELECT * FROM names WHERE kind IN (SELECT value FROM json_each(?))", wanted)

    def between(self, after: int, upto: int, skip: frozenset[str] = frozenset()) -> Iterator[list[Event]]:
        skipped = msgspec.json.encode(sorted(skip)).decode()
        while after < upto:
            with self.translated(), self.database.connection() as db:
                events, after = self._list(db, after, min(upto, after + _LIST_EVENTS), skipped)
            if events:
                yield events

    def end(self) -> Mark:
        rows = self.rows("SELECT position, envelope FROM events ORDER BY position DESC LIMIT 1")
        return _mark(*rows[0]) if rows else START

    def mark(self, position: int) -> Mark | None:
        rows = self.rows("SELECT envelope FROM events WHERE position = ?", position)
        return _mark(position, rows[0][0]) if rows else START if position == 0 else None

    def batch_end(self, position: int) -> Mark:
        sql = "SELECT position, envelope FROM events WHERE position >= ? ORDER BY position"
        with self.translated(), self.database.connection() as db, _closing(db.execute(sql, (position,))) as rows:
            for found, stored in rows:
                if _stamp(stored, found).ends_batch:
                    return Mark(found, sha256(stored).digest())
        raise damaged(position, "its batch has no end")

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self._recorder.rows(sql, parameters)
        except (apsw.Error, UnicodeDecodeError) as error:
            raise self._translate(error) from error

    @contextmanager
    def translated(self) -> Iterator[None]:
        """Turn the storage's errors into ours."""
        try:
            yield
        except (apsw.Error, IntegrityError, UnicodeDecodeError) as error:
            raise self._translate(error) from error

    def scrub(self, wait_seconds: float) -> str | None:
        """Leave no old page on disk. Gives the file's name if a reader prevented that."""
        with self.translated():
            return None if self.database.empty_wal(wait_seconds) else self.database.path.name

    def close(self) -> None:
        self.database.close()

    def _list(self, db: apsw.Connection, after: int, upto: int, skipped: str) -> tuple[list[Event], int]:
        span = "position > ?1 AND position <= ?2"
        if db.execute(f"SELECT count(*) FROM events WHERE {span}", (after, upto)).get != upto - after:
            present = {row[0] for row in db.execute(f"SELECT position FROM events WHERE {span}", (after, upto))}
            if missing := set(range(after + 1, upto + 1)) - present:
                raise damaged(min(missing), "it is missing")
            raise damaged(after + 1, "the rows from here on are repeated or out of order")
        sql = f"{_WHOLE} WHERE {span} AND topic NOT IN (SELECT value FROM json_each(?3)) ORDER BY position"
        events, size, decode = [], 0, self._mapper.decode
        with _closing(db.execute(sql, (after, upto, skipped))) as rows:
            for topic, stored, position, body, purged_by in rows:
                events.append(decode(topic, stored, position, body, purged_by))
                if body is not None and (size := size + len(body)) > _LIST_BYTES:
                    return events, position
        return events, upto

    def _last(self) -> tuple[int, int]:
        rows = self.rows(_LAST)
        return (rows[0][1], _stamp(*rows[0]).recorded_at) if rows else (0, EARLIEST)

    def _lead(self, group: list[Write]) -> None:
        try:
            self._commit(group)
        except BaseException:
            self._tip.forget()
            raise

    def _commit(self, group: list[Write]) -> None:
        try:
            for write in group:
                if write.durable:
                    with self.database.transaction():
                        return self._decide_all(group)
            # The next durable commit syncs these frames too: they are in the same file, before its own.
            with self.database.connection() as db:
                try:
                    db.pragma("synchronous", "normal")
                    with self.database.transaction():
                        return self._decide_all(group)
                finally:
                    db.pragma("synchronous", "full")
        except (apsw.Error, IntegrityError) as error:
            raise self._translate(error) from error

    def _decide_all(self, group: list[Write]) -> None:
        ((stored, position),) = self.rows(_LAST) or [(b"", 0)]
        now = _stamp(stored, position).recorded_at
        self._tip.start_at(stored)
        for write in group:
            try:
                now = max(now, to_micros(self._clock(), "The clock's time"))
                batch = Batch(self._tip, position, now)
                write.decide(batch)
                write.events = batch.seal()
            except (Unavailable, apsw.Error):
                raise  # SQLite may have rolled the whole transaction back
            except Exception as error:  # noqa: BLE001 - raised again in the thread whose command it was
                write.error = error
                continue
            self._insert(write.events, position)
            for order, events in batch.purges:
                self._purge(order, events)
            position += len(write.events)

    def _insert_sealed(self, pairs: list[tuple[Sealed, Event]]) -> None:
        self._recorder.insert_events(
            [self._mapper.to_stored_event(event) for _, event in pairs],
            bodies=[(row.position, row.body) for row, _ in pairs if row.body is not None],
            purged=[(row.position, row.purged_by) for row, _ in pairs if row.purged_by is not None],
            names=[(*name, event.envelope.stream) for _, event in pairs if (name := binding_of(event))],
        )

    def _purge(self, order: int, events: list[Event]) -> None:
        names = [name for event in events if (name := binding_of(event))]
        self._tip.forget()
        self._recorder.purge(order, [event.envelope.position for event in events], names)

    def _insert(self, events: list[Event], after: int) -> None:
        if not events:
            return
        bodies = [(e.envelope.position, e.salt + e.payload) for e in events if e.payload is not None]
        names = [(name, e.envelope.stream) for e in events if e.envelope.version == 1 and (name := binding_of(e))]
        stored = list(map(self._mapper.to_stored_event, events))
        self._recorder.insert_events(stored, after=after, bodies=bodies, names=[(*n, stream) for n, stream in names])
        self._tip.appended(events, names)

    def _open(self, create: bool, first: Sealed | None) -> str:
        path = self.database.path
        if self._is_blank():
            if not create:
                raise Corrupt(f"{path} is empty or missing. Restore it, or remove its folder to start a new store.")
            with self.database.transaction() as db:
                if self._is_blank():
                    self._create(db, first)
        created = next(self.between(0, 1))[0].envelope
        _require_format(path, created.facts.format)
        return created.stream

    def _configure(self, db: apsw.Connection) -> None:
        db.pragma("synchronous", self._SYNCHRONOUS)
        db.pragma("cache_size", -16_000)

    def _ends_batch(self, row: Sealed) -> bool:
        return _stamp(row.envelope, row.position).ends_batch

    def _is_blank(self) -> bool:
        return not self.rows("SELECT 1 FROM sqlite_schema LIMIT 1")

    def _create(self, db: apsw.Connection, first: Sealed | None) -> None:
        self._recorder.create_tables()
        db.pragma("application_id", _APPLICATION_ID)
        db.pragma("user_version", FORMAT_VERSION)
        for pairs in checked([first or first_event(self._clock)], self, self._mapper, 0, EARLIEST):
            self._insert_sealed(pairs)

    def _translate(self, error: Exception) -> Error:
        path = self.database.path
        if isinstance(error, UnicodeDecodeError):
            return Corrupt(f"The log {path} is damaged (a text in it is not UTF-8). Restore it from a backup.")
        if isinstance(error, apsw.CorruptError | apsw.NotADBError | apsw.SQLError | IntegrityError):
            return Corrupt(f"The log {path} is damaged ({error}). Restore it from a backup.")
        if isinstance(error, apsw.BusyError):
            return Unavailable(f"Another process has kept the log {path} locked. Nothing was written; try again.")
        return Unavailable(f"The log {path} can't be used ({error}). Check the disk's space and permissions.")


def first_event(clock: Clock) -> Sealed:
    """Of a new log."""
    batch = Batch(cast(Streams, None), 0, to_micros(clock(), "The clock's time"))  # a new stream reads nothing
    batch.add(Origin(""), "", batch.start(new_id()), LogCreated(FORMAT_VERSION))
    (event,) = batch.seal()
    return Sealed(event.envelope.topic, event.stored, 1, None, None)


def stream_of(row: Sealed) -> str:
    return _stamp(row.envelope, row.position).stream


def _admit(path: Path, db: apsw.Connection) -> None:
    # One statement, so one snapshot: another process may be creating the log.
    sql = "SELECT *, EXISTS (SELECT 1 FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    application, version, has_tables = db.execute(sql).get
    if has_tables and application != _APPLICATION_ID:
        if all(db.table_exists("main", table) for table in ("events", "bodies", "names")):
            raise apsw.CorruptError("its header does not say that it is a log")
        raise Invalid(f"{path} is a database of some other program. Choose another folder.")
    # The header repeats the first event's format version, and is read first: a later format may differ in anything.
    _require_format(path, version)


def _require_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise Invalid(
            f"{path} has format version {version}, and this release of Mnemolog reads up to {FORMAT_VERSION}. "
            "Upgrade Mnemolog; the store has not been changed."
        )


def _mark(position: int, stored: object) -> Mark:
    if not isinstance(stored, bytes):
        raise damaged(position, "its envelope can't be read")
    return Mark(position, sha256(stored).digest())


def _stamp(stored: bytes, position: int) -> _Stamp:
    try:
        return _stamp_decoder.decode(stored)
    except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
        raise damaged(position, "its envelope can't be read") from None


@contextmanager
def _closing(cursor: apsw.Cursor) -> Iterator[apsw.Cursor]:
    """A cursor left half read would keep its snapshot, and block checkpoints."""
    try:
        yield cursor
    finally:
        cursor.close(True)
