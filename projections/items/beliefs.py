"""The records that were in force at a moment, with what has corrected each since."""

from collections import defaultdict
from typing import NamedTuple

import apsw

from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import RETRACTION, SUPERSESSION, Item

Readers = dict[tuple[str, int], dict[str, int]]
"""For a record's stream and version, each run that read it, with the position of its first read."""


class Belief(NamedTuple):
    item: Item
    believed: bool
    """False for a version that was not in force at the moment, and is listed only because a run read it."""
    correction: Item | None
    runs: list[str]
    """The runs that read this version before it was corrected."""


def beliefs_in(db: apsw.Connection, gate: Gate, readers: Readers) -> list[Belief]:
    beliefs = {item.position: Belief(item, True, None, []) for item in queries.records(db, gate, 0, None)}
    for stream, versions in _changed(db, gate).items():
        restored = {_text(item): index for index, item in enumerate(versions) if item.restores and item.body}
        for index, item in enumerate(versions):
            believed, read = item.position in beliefs, readers.get((stream, item.version), {})
            if (believed or read) and (
                correction := _correction(item, versions, max(index, restored.get(_text(item), 0)))
            ):
                runs = [run for run, position in read.items() if position < correction.position]
                if believed or runs:
                    beliefs[item.position] = Belief(item, believed, correction, runs)
    return [beliefs[position] for position in sorted(beliefs)]


def _changed(db: apsw.Connection, gate: Gate) -> dict[str, list[Item]]:
    """Return every version of each record that has more than one."""
    sql = """SELECT * FROM items WHERE stream IN (
                 SELECT stream FROM items WHERE kind IN ('record', 'retraction', 'supersession') AND version > 1
                     AND partition IN (SELECT value FROM json_each(?))
             ) ORDER BY stream, version"""
    changed = defaultdict(list)
    for item in map(Item._make, db.execute(sql, (gate.values["partitions"],))):
        changed[item.stream].append(item)
    return changed


def _correction(item: Item, versions: list[Item], after: int) -> Item | None:
    """Return the first version after the index `after` that corrects the item.

    If the item's text was later restored, `after` is that version, because a correction that was undone doesn't count.
    """
    later = (versions[index] for index in range(after + 1, len(versions)))
    return next((entry for entry in later if _corrects(entry, item)), None)


def _text(item: Item) -> str | None:
    return str(item.decoded().text) if item.body else None


def _corrects(later: Item, item: Item) -> bool:
    """A version is corrected when it is forgotten or superseded, or when its text or its end of validity is replaced.

    Changing its labels doesn't count, and neither does adding a value for an earlier period.
    """
    if later.kind in (RETRACTION, SUPERSESSION):
        return True
    texts = [_text(later), _text(item)]
    return later.at >= item.at and (None in texts or texts[0] != texts[1] or later.valid_until != item.valid_until)
