"""Listing and fetching items, always through the gate."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

import apsw
import msgspec

from mnemolog.projections.items.gate import PERMITTED, Gate, int_array
from mnemolog.projections.items.rows import Item

_EACH_PARTITION = "i.partition IN (SELECT value FROM json_each(:partitions))"


class SessionRow(NamedTuple):
    stream: str
    partition: str
    name: str
    started_at: int
    ended_at: int | None
    messages: int


def messages(
    db: apsw.Connection, gate: Gate, session: str, after: int, before: int, limit: int | None, from_end: bool
) -> list[Item]:
    """A session's messages between two versions, oldest first. The limit counts from one end or the other."""
    sql = f"""SELECT * FROM items i WHERE i.stream = :stream AND i.version > :after AND i.version < :before
              AND {gate.sql} ORDER BY i.version {"DESC" if from_end else "ASC"}"""
    found = _first(db, gate, sql, limit, stream=session, after=after, before=before)
    return found[::-1] if from_end else found


def records(db: apsw.Connection, gate: Gate, after: int, limit: int | None, form: str = "") -> list[Item]:
    """Current versions, in the order that they were written."""
    sql = f"""SELECT * FROM items i WHERE i.kind = 'record' AND {_EACH_PARTITION} AND i.position > :after
              AND i.form = :form AND {gate.sql} ORDER BY i.position"""
    return _first(db, gate, sql, limit, after=after, form=form)


def record(db: apsw.Connection, gate: Gate, stream: str) -> Item | None:
    sql = f"""SELECT * FROM items i WHERE i.kind = 'record' AND i.stream = :stream AND {gate.sql}
              ORDER BY i.at DESC, i.version DESC"""
    return next(iter(_first(db, gate, sql, 1, stream=stream)), None)


def unretired(db: apsw.Connection, stream: str, version: int | None) -> Item | None:
    """One row, unless it has been taken back. It doesn't pass the gate, so its content must not be handed on."""
    sql = "SELECT * FROM items WHERE stream = ? AND version = ? AND retired_at IS NULL"
    return next(map(Item._make, db.execute(sql, (stream, version)).fetchall()), None)


def last_version(db: apsw.Connection, stream: str) -> int:
    return int(db.execute("SELECT max(version) FROM items WHERE stream = ?", (stream,)).get)


def history(db: apsw.Connection, gate: Gate, stream: str) -> list[Item]:
    sql = f"""SELECT * FROM items i WHERE i.stream = :stream AND i.kind IN ('record', 'retraction', 'supersession')
              AND i.recorded_at <= :known_at AND {PERMITTED} ORDER BY i.version"""
    entries, now = [Item(*row) for row in db.execute(sql, {**gate.values, "stream": stream})], gate.values["expired_by"]
    # A hold or the floor may keep what has expired. It then looks as it will once it has been destroyed.
    expired = {entry.version for entry in entries if entry.expires_at is not None and entry.expires_at <= now}
    if expired and all(entry.version in expired for entry in entries if entry.body):
        return [entry._replace(body=None, reason=None) for entry in entries]
    return [entry._replace(body=None) if entry.version in expired else entry for entry in entries]


def artifacts(
    db: apsw.Connection, gate: Gate, cause: str | None, sessions: Sequence[str] | None, after: int, limit: int | None
) -> list[Item]:
    """List artifacts in the order in which they were written. A condition that is None allows all."""
    where = f"""{_EACH_PARTITION} AND i.position > :after AND (:cause IS NULL OR i.cause = :cause)
                AND (:sessions IS NULL OR i.session IN (SELECT value FROM json_each(:sessions)))"""
    listed = None if sessions is None else msgspec.json.encode(sessions).decode()
    return _artifacts(db, gate, where, limit, after=after, cause=cause, sessions=listed)


def versions(db: apsw.Connection, gate: Gate, stream: str, only: int | None) -> list[Item]:
    """Those of an artifact's versions that the gate admits, oldest first."""
    where = "i.stream = :stream" if only is None else "i.stream = :stream AND i.version = :only"
    return _artifacts(db, gate, where, None, stream=stream, only=only)


def _artifacts(db: apsw.Connection, gate: Gate, where: str, limit: int | None, **values: Any) -> list[Item]:
    """Rows come one by one and lose their indexed text, so that a long list of large files stays small."""
    sql = f"""SELECT position FROM items i WHERE i.kind = 'artifact' AND {where} AND {gate.sql}
              ORDER BY i.position LIMIT :limit"""
    positions = db.execute(sql, {**gate.values, **values, "limit": -1 if limit is None else limit}).fetchall()
    items = (Item(*row) for at in positions for row in db.execute("SELECT * FROM items WHERE position = ?", at))
    return [item._replace(body=msgspec.json.encode(msgspec.structs.replace(item.decoded(), text=""))) for item in items]


def count(db: apsw.Connection, gate: Gate) -> int:
    """Count the items that pass the gate. Episodes count only if the caller names their kind."""
    unasked = "" if "kinds" in gate.values else "AND i.form <> 'episode'"
    source = f"FROM items i WHERE {_EACH_PARTITION} AND {gate.sql} {unasked}"
    if gate.filtered:
        return sum(gate.matches(body) for (body,) in db.execute(f"SELECT i.body {source}", gate.values))
    return int(db.execute(f"SELECT count(*) {source}", gate.values).get)


def sessions(
    db: apsw.Connection, gate: Gate, after: int, limit: int | None, only: str | None = None
) -> list[SessionRow]:
    chosen = "" if only is None else "AND i.stream = :only"
    sql = f"""SELECT s.stream, s.partition, s.name, s.started_at, s.ended_at,
                  (SELECT count(*) FROM items i WHERE i.stream = s.stream AND {gate.sql})
              FROM (SELECT * FROM sessions i WHERE {_EACH_PARTITION} AND i.name IS NOT NULL {chosen}
                    AND i.started_at <= :known_at AND i.position > :after ORDER BY i.position LIMIT :limit) s
              ORDER BY s.position"""
    values = {**gate.values, "after": after, "limit": -1 if limit is None else limit, "only": only}
    return [SessionRow(*row) for row in db.execute(sql, values)]


def at_positions(db: apsw.Connection, positions: Sequence[int]) -> list[Item]:
    """Rows that the gate has already admitted in this snapshot, in the order given."""
    if not positions:
        return []
    sql = "SELECT i.* FROM carray(?) CROSS JOIN items i ON i.position = value"
    return list(map(Item._make, db.execute(sql, (int_array(positions),))))


def admitted_at(db: apsw.Connection, gate: Gate, positions: Sequence[int]) -> list[Item]:
    """Those of these rows that pass the gate, in the order given."""
    sql = f"SELECT i.* FROM carray(:batch) CROSS JOIN items i ON i.position = value WHERE {gate.sql}"
    return _first(db, gate, sql, None, batch=int_array(positions)) if positions else []


def _first(db: apsw.Connection, gate: Gate, sql: str, limit: int | None, **values: Any) -> list[Item]:
    with closing(db.execute(sql, {**gate.values, **values})) as rows:
        items: Iterator[Item] = map(Item._make, rows)
        return list(islice((item for item in items if item.body and gate.matches(item.body)), limit))
