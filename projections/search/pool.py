"""The items that a search scores in full. Each has passed the gate, so a hidden item can't lift its neighbour."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import apsw
import numpy as np

from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate, int_array
from mnemolog.projections.items.rows import Item
from mnemolog.projections.search.dates import DAY_MICROS, Period
from mnemolog.projections.search.matches import Matches
from mnemolog.projections.search.options import Options

REACH = 2  # turns on each side
DAYS_BEFORE, DAYS_AFTER = 3, 12  # people speak of a day a little before it, and for a while after
_SEEDS = 50
_SEEDS_WITH_NEIGHBOURS = 25
_DATED = 2000


class Meaning(NamedTuple):
    """Two ways to get items' cosines with the query, by position."""

    nearest: Callable[[int], dict[int, float]]  # for the items that pass the gate and may be among that many nearest
    of: Callable[[Sequence[int]], dict[int, float]]  # for the items at these positions


def gather(
    db: apsw.Connection,
    gate: Gate,
    matches: Matches,
    cosines: dict[int, float],
    periods: list[Period],
    options: Options,
) -> list[Item]:
    """Return the best items by words, by meaning and by date, and the turns around the very best, by position."""
    most = max(options.k, _SEEDS)
    by_meaning = sorted(cosines, key=cosines.__getitem__, reverse=True)[:most]
    dated = _dated(db, gate, periods)
    promise = matches.scores_at(dated) / matches.best + np.array([cosines.get(at, 0.0) for at in dated.tolist()])
    by_date = gate.admit(db, dated[np.argsort(-promise, kind="stable")], most)
    lists = [matches.best_admitted(partial(gate.admit, db), most), by_meaning, by_date]
    seeds = {position for best in lists for position in best}
    lends = any(options.weights[name] for name in ("nearby_words", "reply", "neighbours"))
    around = _around(db, {at for best in lists for at in best[:_SEEDS_WITH_NEIGHBOURS] if lends}) - seeds
    items = queries.at_positions(db, sorted(seeds)) + queries.admitted_at(db, gate, sorted(around))
    return sorted(items, key=attrgetter("position"))


def _dated(db: apsw.Connection, gate: Gate, periods: list[Period]) -> Any:
    sql = """SELECT position FROM items WHERE partition IN (SELECT value FROM json_each(?)) AND at >= ? AND at < ?
             LIMIT +?"""
    spans = [(period.start, period.end + DAYS_AFTER * DAY_MICROS // 2) for period in periods]
    rows = db.executemany(sql, [(gate.values["partitions"], *span, _DATED) for span in spans]) if spans else ()
    return np.array(list(dict.fromkeys(position for (position,) in rows)), np.int64)


def _around(db: apsw.Connection, positions: Iterable[int]) -> set[int]:
    """Return the positions of the turns near these messages in their sessions."""
    sql = f"""SELECT near.position FROM carray(?) CROSS JOIN items seed ON seed.position = value
              CROSS JOIN items near ON near.stream = seed.stream
                  AND near.version BETWEEN seed.version - {REACH} AND seed.version + {REACH}
              WHERE seed.kind = 'message'"""
    listed = list(positions)
    return {position for (position,) in db.execute(sql, (int_array(listed),))} if listed else set()
