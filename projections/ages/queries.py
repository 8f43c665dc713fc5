"""Finding old items, at the cost of those that are found."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import apsw
import msgspec

from mnemolog.domain.governance.control import RetainedKind
from mnemolog.domain.governance.retention import Category
from mnemolog.domain.labels import CLASSIFICATIONS, LEVEL, Scope
from mnemolog.domain.learning.contracts import ContractsTriggered
from mnemolog.domain.times import EARLIEST

PAGE_ROWS = 1000


class Age(NamedTuple):
    position: int
    item: str
    tenant: str
    kind: RetainedKind
    scope: Scope
    level: int
    at: int
    parent: str
    events: int
    unfinished: int
    last: int
    partition: str
    form: str
    agent: str
    proposed: int

    @property
    def category(self) -> Category:
        return Category(self.kind, self.scope, CLASSIFICATIONS[self.level])


class Reset(NamedTuple):
    """A trigger, in one of the partitions that it reaches."""

    partition: str
    facts: ContractsTriggered
    position: int
    at: int


def page(
    db: apsw.Connection, tenant: str, category: Category, upto: int, after: Age | None, partition: str | None = None
) -> list[Age]:
    """The next of a category's items that were last written to by a time, oldest first: anywhere, or in a partition."""
    sql = f"""SELECT * FROM ages WHERE {"partition" if partition else "tenant"} = ? AND kind = ? AND scope = ?
              AND level = ? AND at <= ? AND (at, position) > (?, ?) ORDER BY at, position LIMIT ?"""
    start = (after.at, after.position) if after else (EARLIEST, 0)
    level = LEVEL[category.classification]
    values = (partition or tenant, category.kind, category.scope, level, upto, *start, PAGE_ROWS)
    return list(map(Age._make, db.execute(sql, values)))


def written_by(
    db: apsw.Connection, agent: str, form: str, upto: int, after: Age | None, partition: str | None = None
) -> list[Age]:
    """As `page`, for what an agent wrote: anywhere, or in one partition."""
    sql = f"""SELECT * FROM ages WHERE agent <> '' AND agent = ? {"AND partition = ?" if partition else ""}
              AND form = ? AND at <= ? AND (at, position) > (?, ?) ORDER BY at, position LIMIT ?"""
    start = (after.at, after.position) if after else (EARLIEST, 0)
    values = (agent, *filter(None, [partition]), form, upto, *start, PAGE_ROWS)
    return list(map(Age._make, db.execute(sql, values)))


def at_positions(db: apsw.Connection, positions: Sequence[int], after: Age | None) -> list[Age]:
    """As `page`, for those of these items that are still there. `positions` are in order."""
    sql = "SELECT * FROM ages WHERE position IN (SELECT value FROM json_each(?)) ORDER BY position"
    for start in range(bisect_right(positions, after.position) if after else 0, len(positions), PAGE_ROWS):
        wanted = msgspec.json.encode(positions[start : start + PAGE_ROWS]).decode()
        if rows := list(map(Age._make, db.execute(sql, (wanted,)))):
            return rows
    return []


def resets(db: apsw.Connection, agent: str, partition: str | None = None) -> list[Reset]:
    sql = (
        f"SELECT partition, facts, position, at FROM resets WHERE agent = ?{' AND partition = ?' if partition else ''}"
    )
    rows = db.execute(sql, (agent, *filter(None, [partition])))
    return [Reset(where, msgspec.json.decode(facts, type=ContractsTriggered), *when) for where, facts, *when in rows]


def descendants(db: apsw.Connection, run: str) -> list[Age]:
    """A run's forks and children, theirs, and so on."""
    found, parents = [], [run]
    while parents:
        rows = list(
            map(Age._make, db.execute("SELECT * FROM ages WHERE parent <> '' AND parent = ?", (parents.pop(),)))
        )
        found += rows
        parents += (row.item for row in rows)
    return found


def has_unfinished_ancestor(db: apsw.Connection, run: Age) -> bool:
    parent = run.parent
    while parent and (rows := list(db.execute("SELECT * FROM ages WHERE kind = 'run' AND item = ?", (parent,)))):
        if (above := Age._make(rows[0])).unfinished:
            return True
        parent = above.parent
    return False
