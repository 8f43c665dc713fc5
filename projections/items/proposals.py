"""Where each proposal is, and how it stands. What it says stays in the log, so nothing here can be searched."""

import apsw
import msgspec

from mnemolog.domain.access import Access
from mnemolog.domain.events import Event
from mnemolog.domain.governance.proposals import Status, status_of

SCHEMA = """
CREATE TABLE proposals (
    position INTEGER PRIMARY KEY, stream TEXT NOT NULL UNIQUE, partition TEXT NOT NULL, status TEXT NOT NULL
) STRICT;
CREATE INDEX proposals_by_partition ON proposals (partition, status);
"""
CONTENT = "SELECT * FROM proposals ORDER BY position"


def fold(db: apsw.Connection, event: Event) -> None:
    e = event.envelope
    sql = "INSERT INTO proposals VALUES (?, ?, ?, ?) ON CONFLICT (stream) DO UPDATE SET status = excluded.status"
    db.execute(sql, (e.position, e.stream, e.partition, status_of(e)))


def candidates(db: apsw.Connection, access: Access, status: Status | None, after: int) -> list[tuple[str, int]]:
    """List the stream and version of each proposal that may fit, oldest first. Each must still pass the gate."""
    sql = """SELECT stream, iif(status = 'pending', 1, 2) FROM proposals
             WHERE partition IN (SELECT value FROM json_each(?1)) AND (?2 IS NULL OR status = ?2) AND position > ?3
             ORDER BY position"""
    return list(db.execute(sql, (msgspec.json.encode(access.partitions).decode(), status, after)))
