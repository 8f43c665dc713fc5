"""Finding old items a page at a time. A query costs only as much as the items that it finds."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import apsw
import msgspec

from mnemolog.domain.governance import retention
from mnemolog.domain.governance.deadlines import Age, Deadlines, Reset
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.learning.contracts import ContractsTriggered
from mnemolog.domain.times import EARLIEST

PAGE_ROWS = 1000


class Pager(NamedTuple):
    page: Callable[..., list[Age]]  # takes a connection, and the last row of the previous page as `after`
    admits: Callable[[Age], bool] = bool


def candidates(deadlines: Deadlines, by: int, partition: str | None = None) -> Iterator[Pager]:
    """Yield queries that together find every item that is due by a time, and few that are not."""
    owner = {"partition": partition} if partition else {"tenant": deadlines.access.place.tenant}
    for category, keep in retention.limited(deadlines.access.rules):
        columns = {"kind": category.kind, "scope": category.scope, "level": LEVEL[category.classification]}
        yield Pager(partial(_page, owner | columns, by - keep))
    for agent in sorted(deadlines.contracts):
        writer = {"agent": agent, "partition": partition} if partition else {"agent": agent}
        for kind, keep in deadlines.agreed_periods(agent).items():
            yield Pager(partial(_page, writer | {"form": kind}, by - keep))
        yield from reset_by(deadlines, deadlines.resets_of(agent, partition))


def reset_by(deadlines: Deadlines, fired: Iterable[Reset]) -> Iterator[Pager]:
    """Yield queries that find exactly the items which these resets take."""
    for reset in fired:
        writer = {"agent": reset.facts.agent, "partition": reset.partition}
        for kind in deadlines.kinds_reset_by(reset):
            yield Pager(partial(_page, writer | {"form": kind}, reset.at), partial(deadlines.takes, reset))


def _page(columns: Mapping[str, Any], upto: int, db: apsw.Connection, after: Age | None) -> list[Age]:
    """Return the next items that have these values and were last written to by a time, oldest first."""
    # SQLite uses a partial index only if the query repeats the index's own condition.
    conditions = [f"{name} = ?" for name in columns] + (["agent <> ''"] if "agent" in columns else [])
    sql = f"""SELECT * FROM ages WHERE {" AND ".join(conditions)}
              AND at <= ? AND (at, position) > (?, ?) ORDER BY at, position LIMIT ?"""
    start = (after.at, after.position) if after else (EARLIEST, 0)
    return list(map(Age._make, db.execute(sql, (*columns.values(), upto, *start, PAGE_ROWS))))


def at_positions(db: apsw.Connection, positions: Sequence[int], after: Age | None) -> list[Age]:
    """Return the next page of those of these items that are still there. `positions` must be in order."""
    sql = "SELECT * FROM ages WHERE position IN (SELECT value FROM json_each(?)) ORDER BY position"
    for start in range(bisect_right(positions, after.position) if after else 0, len(positions), PAGE_ROWS):
        wanted = msgspec.json.encode(positions[start : start + PAGE_ROWS]).decode()
        if rows := list(map(Age._make, db.execute(sql, (wanted,)))):
            return rows
    return []


def resets(db: apsw.Connection, agent: str, partition: str | None = None) -> list[Reset]:
    sql = "SELECT partition, facts, position, at FROM resets WHERE agent = ?"
    rows = db.execute(f"{sql} AND partition = ?", (agent, partition)) if partition else db.execute(sql, (agent,))
    return [Reset(where, msgspec.json.decode(facts, type=ContractsTriggered), *when) for where, facts, *when in rows]


def descendants(db: apsw.Connection, run: str) -> list[Age]:
    """Return a run's forks and children, theirs, and so on."""
    found, parents = [], [run]
    while parents:
        for row in map(Age._make, db.execute("SELECT * FROM ages WHERE parent <> '' AND parent = ?", (parents.pop(),))):
            found.append(row)
            parents.append(row.item)
    return found


def has_unfinished_ancestor(db: apsw.Connection, run: Age) -> bool:
    parent = run.parent
    while parent and (rows := list(db.execute("SELECT * FROM ages WHERE kind = 'run' AND item = ?", (parent,)))):
        if (above := Age._make(rows[0])).unfinished:
            return True
        parent = above.parent
    return False
