"""Where anything can expire: the versions that have a `ttl`, and the tenants that have had a rule or a contract.

Every store keeps this view, so it folds few kinds of event. It comes from envelopes alone, and holds no text.
"""

from typing import NamedTuple

import apsw

from mnemolog.domain.catalog import EVENT_TYPES, topics_other_than
from mnemolog.domain.events import Event
from mnemolog.domain.governance.control import PolicySet
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.domain.governance.proposals import ProposalMade
from mnemolog.domain.learning.contracts import ContractsSet
from mnemolog.domain.record_events import RecordWritten
from mnemolog.domain.times import EARLIEST

_PAGE_ROWS = 1000
_FOLDED = (RecordWritten, ProposalMade, BodiesPurged, PolicySet, ContractsSet)
_SCHEMA = """
CREATE TABLE lifetimes (
    position INTEGER PRIMARY KEY,
    item TEXT NOT NULL,
    version INTEGER NOT NULL,
    tenant TEXT NOT NULL,
    partition TEXT NOT NULL,
    recorded_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX lifetimes_by_end ON lifetimes (expires_at, tenant);
CREATE INDEX lifetimes_by_tenant ON lifetimes (tenant, expires_at);
CREATE INDEX lifetimes_by_partition ON lifetimes (partition, expires_at);
CREATE INDEX lifetimes_by_item ON lifetimes (item);

CREATE TABLE governed (tenant TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
"""


class Lifetime(NamedTuple):
    position: int
    item: str
    version: int
    tenant: str
    partition: str
    recorded_at: int
    expires_at: int


class LifetimesProjector:
    name = "lifetimes"
    version = "1"
    schema = _SCHEMA
    skips = topics_other_than(facts for facts in EVENT_TYPES if issubclass(facts, _FOLDED))
    content: tuple[str, ...] = ("SELECT * FROM lifetimes ORDER BY position", "SELECT * FROM governed ORDER BY tenant")

    def apply(self, db: apsw.Connection, events: list[Event]) -> None:
        for event in events:
            e, facts = event.envelope, event.envelope.facts
            if isinstance(facts, BodiesPurged):
                db.executemany("DELETE FROM lifetimes WHERE position BETWEEN ? AND ?", facts.ranges)
            elif isinstance(facts, RecordWritten | ProposalMade):
                if facts.expires_at is not None:
                    row = (e.position, e.stream, e.version, e.tenant, e.partition, e.recorded_at, facts.expires_at)
                    db.execute("INSERT INTO lifetimes VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            elif isinstance(facts, ContractsSet) or (isinstance(facts, PolicySet) and facts.rules.limits_age):
                db.execute("INSERT OR IGNORE INTO governed VALUES (?)", (e.tenant,))


def tenants_to_sweep(db: apsw.Connection, now: int) -> list[str]:
    """Return the tenants that hold an expired version, or that have ever had a rule, a ceiling or a contract."""
    sql = """SELECT tenant FROM lifetimes INDEXED BY lifetimes_by_end WHERE expires_at <= ?
             UNION SELECT tenant FROM governed"""
    return sorted(tenant for (tenant,) in db.execute(sql, (now,)))


def any_expired(db: apsw.Connection, tenant: str, partition: str | None, now: int) -> bool:
    """Whether a tenant holds an expired version: anywhere, or in one partition."""
    sql = f"SELECT 1 FROM lifetimes WHERE {'partition' if partition else 'tenant'} = ? AND expires_at <= ? LIMIT 1"
    return bool(db.execute(sql, (partition or tenant, now)).fetchall())


def expired(
    db: apsw.Connection, tenant: str, partition: str | None, now: int, after: Lifetime | None
) -> list[Lifetime]:
    """Return the next page of a tenant's or a partition's expired versions, in the order in which they expired."""
    sql = f"""SELECT * FROM lifetimes WHERE {"partition" if partition else "tenant"} = ? AND expires_at <= ?
              AND (expires_at, position) > (?, ?) ORDER BY expires_at, position LIMIT ?"""
    start = (after.expires_at, after.position) if after else (EARLIEST, 0)
    return list(map(Lifetime._make, db.execute(sql, (partition or tenant, now, *start, _PAGE_ROWS))))


def versions_of(db: apsw.Connection, item: str) -> list[Lifetime]:
    """Return those of an item's versions that have a lifetime and still have a body, oldest first."""
    return list(map(Lifetime._make, db.execute("SELECT * FROM lifetimes WHERE item = ? ORDER BY position", (item,))))
