"""An eventsourcing recorder on apsw. It stores opaque bytes, and knows nothing of what they mean."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import apsw
import msgspec
from eventsourcing.persistence import ApplicationRecorder, IntegrityError, Notification, StoredEvent, Subscription

from mnemolog.infrastructure.database import Database

TABLES = """
CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    stream TEXT NOT NULL,
    version INTEGER NOT NULL,
    topic TEXT NOT NULL,
    envelope BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    UNIQUE (stream, version)
) STRICT;

-- An erased body leaves its row, empty, naming the event that ordered it. A missing row is damage.
CREATE TABLE bodies (position INTEGER PRIMARY KEY, body BLOB, purged_by INTEGER) STRICT;

CREATE TABLE names (
    parent TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    stream TEXT NOT NULL,
    PRIMARY KEY (parent, kind, name)
) STRICT, WITHOUT ROWID;
"""
TRIGGERS = """
CREATE TRIGGER events_never_change BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events are immutable'); END;
CREATE TRIGGER events_never_go BEFORE DELETE ON events
BEGIN SELECT RAISE(ABORT, 'events are immutable'); END;
-- INSERT OR REPLACE removes rows without firing delete triggers.
CREATE TRIGGER events_never_give_way BEFORE INSERT ON events
WHEN EXISTS (SELECT 1 FROM events WHERE position = NEW.position)
  OR EXISTS (SELECT 1 FROM events WHERE stream = NEW.stream AND version = NEW.version)
BEGIN SELECT RAISE(ABORT, 'events are immutable'); END;
"""
# A page that is all zeros passes its checksum. If it held the end of a long row, it has zeroed the row's checksum too.
ENVELOPE = "iif(checksum, envelope, NULL)"
SELECT = f"""SELECT stream, version, topic, {ENVELOPE}, position, body, purged_by
    FROM events LEFT JOIN bodies USING (position)"""
_LAST = 2**63 - 1


def checksum_of(envelope: bytes) -> int:
    """Return a checksum that is never 0.

    No hash covers the last event of a stream, so this is what verifies it when the pages' checksums can't be used.
    """
    return zlib.crc32(envelope) >> 1 or 1


@dataclass(frozen=True)
class Row(Notification):
    """A notification, together with the erasable part of its event."""

    body: bytes | None
    purged_by: int | None


class Recorder(ApplicationRecorder):
    def __init__(self, database: Database) -> None:
        self.database = database

    def create_tables(self) -> None:
        with self.database.transaction() as db:
            db.execute(TABLES + TRIGGERS)

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> Sequence[int] | None:
        """Append at the next positions.

        `bodies` are (position, bytes), `purged` are (position, order), and `names` are (parent, kind, name, stream).
        """
        with self.database.transaction() as db:
            first = (kwargs.get("after") or self.max_notification_id() or 0) + 1
            rows = [
                (position, str(e.originator_id), e.originator_version, e.topic, e.state, checksum_of(e.state))
                for position, e in enumerate(stored_events, first)
            ]
            try:
                db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
                if bodies := kwargs.get("bodies"):
                    db.executemany("INSERT INTO bodies VALUES (?, ?, NULL)", bodies)
                if purged := kwargs.get("purged"):
                    db.executemany("INSERT INTO bodies VALUES (?, NULL, ?)", purged)
                if names := kwargs.get("names"):
                    db.executemany("INSERT INTO names VALUES (?, ?, ?, ?)", names)
            except apsw.ConstraintError as error:
                raise IntegrityError(str(error)) from error
        return list(range(first, first + len(rows)))

    def purge(self, order: int, positions: Sequence[int], names: Sequence[tuple[str, str, str]]) -> None:
        """Remove bodies and names. `order` is the position of the event that lists them."""
        with self.database.transaction() as db:
            sql = "UPDATE bodies SET body = NULL, purged_by = ? WHERE position = ?"
            db.executemany(sql, [(order, position) for position in positions])
            db.executemany("DELETE FROM names WHERE parent = ? AND kind = ? AND name = ?", names)

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[Row]:
        order = "DESC" if desc else "ASC"
        bounds = (-1 if gt is None else gt, _LAST if lte is None else lte, -1 if limit is None else limit)
        sql = f"{SELECT} WHERE stream = ? AND version > ? AND version <= ? ORDER BY version {order} LIMIT +?"
        return [Row(*row) for row in self.rows(sql, (str(originator_id), *bounds))]

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[Row]:
        sql = f"""{SELECT} WHERE position >= ?1 AND position <= ?2
                  AND (?3 = '[]' OR topic IN (SELECT value FROM json_each(?3))) ORDER BY position LIMIT +?4"""
        first = (start or 0) + (not inclusive_of_start)
        wanted = msgspec.json.encode(list(topics)).decode()
        return [Row(*row) for row in self.rows(sql, (first, _LAST if stop is None else stop, wanted, limit))]

    def max_notification_id(self) -> int | None:
        position: int | None = self.rows("SELECT max(position) FROM events")[0][0]
        return position

    def subscribe(self, gt: int | None = None, topics: Sequence[str] = ()) -> Subscription[ApplicationRecorder]:
        raise NotImplementedError("SQLite can't notify other processes: projectors pull, with select_notifications.")

    def rows(self, sql: str, parameters: tuple[Any, ...] = ()) -> list[Any]:
        """Run a query, inside this thread's transaction if it has one."""
        if (held := self.database.held) is not None:
            return held.execute(sql, parameters).fetchall()
        with self.database.connection() as db:
            return db.execute(sql, parameters).fetchall()
