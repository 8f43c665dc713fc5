"""Which nodes hold a copy of the log, and how far each has applied its erasures."""

from datetime import UTC, datetime
from typing import NamedTuple

from mnemolog.infrastructure.postgres.server import Connection, Server

_TABLE = """CREATE TABLE nodes (
    id text PRIMARY KEY, name text NOT NULL, last_seen timestamptz NOT NULL, scrubbed bigint NOT NULL
)"""
# A node with an empty copy can never get what has already been purged, so it is in no earlier erasure's way.
_REPORT = """INSERT INTO nodes
    SELECT %(id)s, %(name)s, now(), CASE WHEN %(empty)s THEN max(notification_id) ELSE %(scrubbed)s END FROM events
    ON CONFLICT (id) DO UPDATE
    SET name = excluded.name, last_seen = now(), scrubbed = greatest(nodes.scrubbed, %(scrubbed)s)"""
# A node's lock is looked up and not tried, because two nodes that tried it at once would each seem to hold it.
_MEMBERS = """SELECT id, name, last_seen, scrubbed, hashtextextended(id, 0) IN (
        SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
    ) FROM nodes ORDER BY name"""


class Member(NamedTuple):
    """One node. `scrubbed` is the position up to which its files hold nothing that has been purged."""

    id: str
    name: str
    last_seen: datetime
    scrubbed: int
    online: bool


class Roster:
    def __init__(self, server: Server, node: str, name: str) -> None:
        server.ensure_table("nodes", _TABLE)
        self._server = server
        self.own_id = node
        self._name = name

    def report(self, scrubbed: int, *, empty: bool = False) -> None:
        """Record that this node is alive, and that its files hold nothing that was purged up to `scrubbed`."""
        values = {"id": self.own_id, "name": self._name, "scrubbed": scrubbed, "empty": empty}
        self._server.rows(_REPORT, values)

    def attend(self, db: Connection) -> None:
        """Show this node as online for as long as this connection lasts. The processes of one node share the lock."""
        db.execute("SELECT pg_advisory_lock_shared(hashtextextended(%s, 0))", (self.own_id,))

    def members(self) -> list[Member]:
        members = map(Member._make, self._server.rows(_MEMBERS))
        return [member._replace(last_seen=member.last_seen.astimezone(UTC)) for member in members]

    def remove(self, node: str) -> None:
        self._server.rows("DELETE FROM nodes WHERE id = %s", (node,))
