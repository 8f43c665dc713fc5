"""eventsourcing's PostgreSQL recorder, with dense positions, and with bodies and names in the events' transaction.

A writer locks, reads what it has missed, decides, and inserts: two round trips. It never retries by itself.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import psycopg
from eventsourcing.persistence import IntegrityError, StoredEvent
from eventsourcing.postgres import PostgresApplicationRecorder

from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import START, Mark, Name
from mnemolog.infrastructure.postgres.server import Connection, Server

PAGE_EVENTS = 500
_SCHEMA = """
CREATE TABLE events (
    originator_id text COLLATE "C" NOT NULL,
    originator_version bigint NOT NULL,
    topic text NOT NULL,
    state bytea NOT NULL,
    notification_id bigint PRIMARY KEY,
    UNIQUE (originator_id, originator_version)
);
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'events are immutable'; END $$;
CREATE TRIGGER events_never_change BEFORE UPDATE OR DELETE OR TRUNCATE ON events EXECUTE FUNCTION refuse();

-- An erased body leaves its row, empty, naming the event that ordered it. No statistics: they would sample content.
CREATE TABLE bodies (position bigint PRIMARY KEY, body bytea, purged_by bigint);
ALTER TABLE bodies ALTER body SET STATISTICS 0;

-- A name may hold NUL, and may be too long for an index.
CREATE TABLE names (position bigint PRIMARY KEY, parent text NOT NULL, kind text NOT NULL, name bytea NOT NULL);
ALTER TABLE names ALTER name SET STATISTICS 0;
CREATE UNIQUE INDEX names_are_unique ON names (parent, kind, sha256(name));
ALTER INDEX names_are_unique ALTER 3 SET STATISTICS 0;

-- Locking this, and not the events, needs no right to update or delete them, and doesn't wait for their vacuum.
CREATE TABLE write_lock ();
"""
# The caller's own last event comes too, without its body, to show that both have the same log.
_READ = f"""SELECT topic, state, notification_id, CASE WHEN notification_id > %(position)s THEN body END, purged_by
    FROM events LEFT JOIN bodies ON position = notification_id AND position >= %(position)s
    WHERE notification_id >= %(position)s ORDER BY notification_id LIMIT {PAGE_EVENTS}"""
_LOCK = "BEGIN; LOCK write_lock IN EXCLUSIVE MODE; "
_LOCK += "SELECT notification_id, sha256(state) FROM events ORDER BY notification_id DESC LIMIT 1"
_ONE = """WITH event AS (INSERT INTO events VALUES (%s, %s, %s, %b, %s) RETURNING notification_id)
    INSERT INTO bodies SELECT notification_id, body FROM event, (SELECT %b::bytea body) given WHERE body IS NOT NULL"""
_EVENTS = "INSERT INTO events SELECT * FROM unnest(%b::text[], %t::bigint[], %b::text[], %b::bytea[], %t::bigint[])"
_BODIES = "INSERT INTO bodies SELECT * FROM unnest(%t::bigint[], %b::bytea[], %t::bigint[])"
_NAMES = "INSERT INTO names SELECT * FROM unnest(%t::bigint[], %b::text[], %b::text[], %b::bytea[])"
_PURGE = """WITH gone AS (DELETE FROM names WHERE position = ANY(%(positions)t::bigint[]))
    UPDATE bodies SET body = NULL, purged_by = %(order)s WHERE position = ANY(%(positions)t::bigint[])"""


class Appended(NamedTuple):
    """An event to insert, with what PostgreSQL indexes it by."""

    row: RawEvent
    stream: str
    version: int
    name: Name | None


class Purge(NamedTuple):
    """Bodies to remove, and the position of the event that orders it."""

    order: int
    positions: list[int]


class Recorder(PostgresApplicationRecorder):
    def __init__(self, server: Server) -> None:
        super().__init__(server, events_table_name="events")
        self._server = server
        self.channel = f"mnemolog_{server.schema}"

    def exists(self, db: Connection) -> bool:
        return db.execute("SELECT to_regclass('write_lock')").fetchall()[0][0] is not None

    def create(self, db: Connection, first: Appended) -> None:
        """Make the schema, its tables and the first event, unless they exist. Any number of nodes may try at once."""
        with db.transaction():
            db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", (self.channel,))
            self._server.ensure_schema(db)
            if not self._server.has_table(db, "write_lock"):
                db.execute(_SCHEMA)
                self.insert(db, [first])

    def lock(self, db: Connection) -> Mark:
        """Begin a transaction that no other writer can overlap. Return the log's end."""
        return Mark._make(db.execute(_LOCK, prepare=False).set_result(-1).fetchone() or START)

    def rows_from(self, db: Connection, position: int) -> list[RawEvent]:
        """Return a page of events. The first is the one at `position`, without its body."""
        return list(map(RawEvent._make, db.execute(_READ, {"position": position}, binary=True).fetchall()))

    def has(self, db: Connection, mark: Mark) -> bool:
        """Return whether the shared log holds this very event."""
        return [row.mark for row in self.rows_from(db, mark.position)[:1]] == [mark]

    def commit(self, db: Connection, changes: Sequence[list[Appended] | Purge]) -> None:
        """Make these changes, notify the other nodes, and commit the transaction that `lock` began."""
        with db.pipeline():
            for change in changes:
                if isinstance(change, Purge):
                    db.execute(_PURGE, change._asdict())
                else:
                    self.insert(db, change)
            if changes:
                db.execute(f"NOTIFY {self.channel}")
            db.execute("COMMIT")

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> Sequence[int] | None:
        """Append events that have no body at the next positions, as eventsourcing's contract asks."""
        with self._server.connection() as db:
            first = self.lock(db).position + 1
            rows = [
                Appended(RawEvent(e.topic, e.state, at, None, None), str(e.originator_id), e.originator_version, None)
                for at, e in enumerate(stored_events, first)
            ]
            try:
                self.commit(db, [rows] if rows else [])
            except psycopg.IntegrityError:
                raise IntegrityError("A stream already has an event at one of these versions.") from None
        return list(range(first, first + len(rows)))

    def insert(self, db: Connection, events: list[Appended]) -> None:
        rows = [(e.stream, e.version, e.row.topic, e.row.envelope, e.row.position) for e in events]
        if len(events) == 1 and events[0].row.purged_by is None:
            db.execute(_ONE, (*rows[0], events[0].row.body))  # arrays cost several times as much to send
        else:
            _insert_all(db, _EVENTS, rows)
            _insert_all(db, _BODIES, [e.row[2:] for e in events if e.row.body is not None or e.row.purged_by])
        _insert_all(db, _NAMES, [(e.row.position, *e.name[:2], e.name.text.encode()) for e in events if e.name])


def _insert_all(db: Connection, sql: str, rows: Sequence[tuple[Any, ...]]) -> None:
    if rows:
        db.execute(sql, [list(column) for column in zip(*rows, strict=True)])
