"""The queries on a log's tables.

`read` goes through eventsourcing's event store, and `batch_end` through the recorder's notifications. The other queries
go round them, because they make a frozen dataclass of every row and always fetch its body. In CPU time that made
`event` 1.2 times as slow, `between` 1.45, `head` 1.7, and `version` and `end` over 2. These are the inner loops of
every command, catch-up and rebuild.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import apsw
import msgspec
from eventsourcing.persistence import EventStore, IntegrityError

from mnemolog.domain import carried_keys
from mnemolog.domain.errors import Corrupt, Error, Unavailable
from mnemolog.domain.events import START, Event, Mark, Name
from mnemolog.domain.times import EARLIEST
from mnemolog.infrastructure.database import Database
from mnemolog.infrastructure.log.mapper import EventMapper, damaged
from mnemolog.infrastructure.log.recorder import ENVELOPE, Recorder
from mnemolog.infrastructure.page_checksums import is_bad_bytes

DAMAGED = "The log {path} is damaged ({cause}). Restore it from a backup."
_UNSPILLED_NAME_CHARACTERS = 200  # at four bytes each, the row still fits in its page of the index
_LIST_EVENTS = 5000
_LIST_BYTES = 16 * 2**20
_LOOKAHEAD_EVENTS = 20
_ENVELOPES = f"SELECT topic, {ENVELOPE}, position FROM events"
LAST = "SELECT position, envelope FROM events ORDER BY position DESC LIMIT 1"
WHOLE = f"SELECT topic, {ENVELOPE}, position, body, purged_by FROM events LEFT JOIN bodies USING (position)"


class _Stamp(msgspec.Struct, array_like=True):
    """The first fields of an envelope, which can be read without knowing the event's type."""

    topic: str
    position: int
    recorded_at: int
    stream: str
    version: int
    ends_batch: bool


_stamp_decoder = msgspec.msgpack.Decoder(_Stamp)


class LogReader:
    """Reads one SQLite file of a log. The ports `Log` and `EventLog` explain its methods."""

    def __init__(self, database: Database, mapper: EventMapper, damage_message: str = DAMAGED) -> None:
        self._damage_message = damage_message
        self.database = database
        self.mapper = mapper
        self._recorder = Recorder(database)
        self._events: EventStore[str] = EventStore(mapper, self._recorder)

    def head(self, stream: str) -> Event | None:
        rows = self.rows(f"{_ENVELOPES} WHERE stream = ? ORDER BY version DESC LIMIT 1", stream)
        try:
            return self.mapper.decode_envelope(*rows[0]) if rows else None
        except Corrupt:
            self._note_damage()
            raise

    def version(self, stream: str) -> int:
        version = self.rows("SELECT max(version) FROM events WHERE stream = ?", stream)[0][0] or 0
        if not isinstance(version, int):
            raise self._translate(apsw.CorruptError("a version is not a number"))
        return version

    def event(self, stream: str, version: int) -> Event | None:
        rows = self.rows(f"{WHOLE} WHERE stream = ? AND version = ?", stream, version)
        try:
            return self.mapper.decode(*rows[0]) if rows else None
        except Corrupt:
            self._note_damage()
            raise

    def read(self, stream: str, *, after: int = 0, limit: int | None = None) -> list[Event]:
        with self._reading():
            events: list[Any] = list(self._events.get(stream, gt=after, limit=limit))
        return events

    def lookup(self, name: Name) -> str:
        rows = self.rows("SELECT stream FROM names WHERE parent = ? AND kind = ? AND name = ?", *name)
        if rows and not rows[0][0].endswith("\0"):
            return str(rows[0][0])
        if rows or len(name.text) > _UNSPILLED_NAME_CHARACTERS:
            # The name may be there with zeros for its end. It would then be the last that sorts before this one.
            self._name_rows("parent = ? AND kind = ? AND name <= ? ORDER BY name DESC LIMIT 1", *name)
        return carried_keys.record_with(self, name)

    def named(self, parent: str, kind: str) -> dict[str, str]:
        bound = {name: stream for _, _, name, stream in self._name_rows("parent = ? AND kind = ?", parent, kind)}
        return bound | carried_keys.records_under(self, parent, kind)

    def names_of_kinds(self, kinds: tuple[str, ...]) -> list[tuple[str, str, str, str]]:
        wanted = msgspec.json.encode(kinds).decode()
        return self._name_rows("kind IN (SELECT value FROM json_each(?))", wanted)

    def between(self, after: int, upto: int, skip: frozenset[str] = frozenset()) -> Iterator[list[Event]]:
        skipped = msgspec.json.encode(sorted(skip)).decode()
        while after < upto:
            with self._reading(), self.database.connection() as db:
                events, after = self._list(db, after, min(upto, after + _LIST_EVENTS), skipped)
            if events:
                yield events

    def end(self) -> Mark:
        rows = self.rows(LAST)
        return _mark(*rows[0]) if rows else START

    def mark(self, position: int) -> Mark | None:
        rows = self.rows("SELECT envelope FROM events WHERE position = ?", position)
        return _mark(position, rows[0][0]) if rows else START if position == 0 else None

    def batch_end(self, position: int) -> Mark:
        start = position
        with self.translated():
            while rows := self._recorder.select_notifications(start, _LOOKAHEAD_EVENTS):
                if last := next((row for row in rows if stamp_of(row.state, row.id).ends_batch), None):
                    return _mark(last.id, last.state)
                start = rows[-1].id + 1
        raise damaged(position, "its batch has no end")

    def last_position_and_time(self) -> tuple[int, int]:
        rows = self.rows(LAST)
        return (rows[0][0], stamp_of(rows[0][1], rows[0][0]).recorded_at) if rows else (0, EARLIEST)

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self._recorder.rows(sql, parameters)
        except (apsw.Error, UnicodeDecodeError) as error:
            raise self._translate(error) from error

    @contextmanager
    def translated(self) -> Iterator[None]:
        """Turn SQLite's errors into `Corrupt` or `Unavailable`."""
        try:
            yield
        except (apsw.Error, IntegrityError, UnicodeDecodeError) as error:
            raise self._translate(error) from error

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Translate errors, and note damage, in a block where any `Corrupt` can only be about this log."""
        try:
            yield
        except Corrupt:
            self._note_damage()
            raise
        except (apsw.Error, UnicodeDecodeError) as error:
            raise self._translate(error) from error

    def _list(self, db: apsw.Connection, after: int, upto: int, skipped: str) -> tuple[list[Event], int]:
        """Return the first events of a range, up to a bounded size, and the position that they reach."""
        span = "position > ?1 AND position <= ?2"
        if db.execute(f"SELECT count(*) FROM events WHERE {span}", (after, upto)).get != upto - after:
            present = {row[0] for row in db.execute(f"SELECT position FROM events WHERE {span}", (after, upto))}
            if missing := set(range(after + 1, upto + 1)) - present:
                raise damaged(min(missing), "it is missing")
            raise damaged(after + 1, "the rows from here on are repeated or out of order")
        sql = f"{WHOLE} WHERE {span} AND topic NOT IN (SELECT value FROM json_each(?3)) ORDER BY position"
        events, size, decode = [], 0, self.mapper.decode
        with closing_cursor(db.execute(sql, (after, upto, skipped))) as rows:
            for topic, stored, position, body, purged_by in rows:
                events.append(decode(topic, stored, position, body, purged_by))
                if body is not None and (size := size + len(body)) > _LIST_BYTES:
                    return events, position
        return events, upto

    def _name_rows(self, condition: str, *parameters: object) -> list[Any]:
        """Select from the name index, and refuse a row that ends in zeros.

        A long name spills into pages of its own, and a page that has been zeroed passes its checksum.
        """
        rows = self.rows(f"SELECT * FROM names WHERE {condition}", *parameters)
        if any(row[-1].endswith("\0") for row in rows):
            raise self._translate(apsw.CorruptError("a page of its names is blank"))
        return rows

    def _note_damage(self) -> None:
        """This is called whenever a read meets damage. A store's own log leaves a note of it on disk."""

    def _damaged(self, cause: object) -> Corrupt:
        self._note_damage()
        return Corrupt(self._damage_message.format(path=self.database.path, cause=cause))

    def _translate(self, error: Exception) -> Error:
        path = self.database.path
        if isinstance(error, UnicodeDecodeError):
            return self._damaged("a text in it is not UTF-8")
        if is_bad_bytes(error):
            return self._damaged("a page is not as it was written")
        if isinstance(error, apsw.CorruptError | apsw.NotADBError | apsw.SQLError | IntegrityError):
            return self._damaged(error)
        if isinstance(error, apsw.BusyError):
            return Unavailable(f"Another process has kept the log {path} locked. Nothing was written; try again.")
        return Unavailable(f"The log {path} can't be used ({error}). Check the disk's space and permissions.")


def _mark(position: int, stored: object) -> Mark:
    if not isinstance(stored, bytes):
        raise damaged(position, "its envelope can't be read")
    return Mark(position, sha256(stored).digest())


def stamp_of(stored: bytes, position: int) -> _Stamp:
    try:
        return _stamp_decoder.decode(stored)
    except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
        raise damaged(position, "its envelope can't be read") from None


@contextmanager
def closing_cursor(cursor: apsw.Cursor) -> Iterator[apsw.Cursor]:
    """Close a cursor after the block. One that is left half read would keep its snapshot, and block checkpoints."""
    try:
        yield cursor
    finally:
        cursor.close(True)
