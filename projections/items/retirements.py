"""Striking out a record's entries, and bringing them back. `domain.timeline.standing` is the same rule on the log."""

import apsw

from mnemolog.domain.events import Event
from mnemolog.domain.record_events import RecordSuperseded
from mnemolog.domain.timeline import start
from mnemolog.domain.times import EARLIEST
from mnemolog.projections.items.gate import int_array

SCHEMA = """
-- When an entry that has since been brought back was struck out. Only a query with known_at reads it.
CREATE TABLE lapses (
    position INTEGER, ended_by INTEGER, since INTEGER NOT NULL, until INTEGER NOT NULL, PRIMARY KEY (position, ended_by)
) STRICT;
"""
CONTENT = "SELECT * FROM lapses ORDER BY position, ended_by"


def strike(db: apsw.Connection, event: Event) -> None:
    e = event.envelope
    sql = """UPDATE items SET retired_at = ?1, retired_by = ?3
             WHERE stream = ?2 AND version < ?3 AND at >= ?4 AND retired_at IS NULL"""
    db.execute(
        sql, (e.recorded_at, e.stream, e.version, start(e) if isinstance(e.facts, RecordSuperseded) else EARLIEST)
    )


def undo(db: apsw.Connection, event: Event) -> None:
    e = event.envelope
    for undone in e.facts.undoes:
        values = {"stream": e.stream, "undone": undone, "version": e.version, "now": e.recorded_at}
        struck = "WHERE stream = :stream AND retired_by = :undone"
        db.execute(f"INSERT INTO lapses SELECT position, :version, retired_at, :now FROM items {struck}", values)
        db.execute(f"UPDATE items SET retired_at = NULL, retired_by = NULL {struck}", values)
        sql = "UPDATE items SET retired_at = :now, retired_by = :version WHERE stream = :stream AND version = :undone"
        db.execute(sql, values)


def superseded(db: apsw.Connection, positions: list[int], now: int) -> list[int]:
    """Those of these versions that another record has taken over from."""
    sql = """SELECT i.position FROM carray(?) CROSS JOIN items i ON i.position = value
             WHERE i.kind = 'record' AND EXISTS (
                 SELECT 1 FROM items s WHERE s.stream = i.stream AND s.version > i.version AND s.kind = 'supersession'
                     AND s.retired_at IS NULL AND s.at <= ?)"""
    return [position for (position,) in db.execute(sql, (int_array(positions), now))] if positions else []
