"""The items that may name a person. Erasure reads each one to decide, so these queries can afford to find too many."""

from collections.abc import Sequence

import apsw

from mnemolog.domain.record_events import folded
from mnemolog.projections.items import keywords
from mnemolog.projections.items.terms import spaced_terms


def positions_naming(db: apsw.Connection, name: str, partitions: Sequence[str]) -> set[int]:
    """Records of any tenant with the name in an entity, and items of these partitions that have all of its words."""
    sql = "SELECT position FROM mentions WHERE instr(entity, ?)"
    found = {position for (position,) in db.execute(sql, (folded(name),))}
    terms = set(spaced_terms(name).split())
    for partition in keywords.statistics(db, partitions) if terms else ():
        found |= set.intersection(*(_positions_with(db, f"{partition.number}x{term}") for term in terms))
    return found


def _positions_with(db: apsw.Connection, term: str) -> set[int]:
    return {doc >> keywords.LENGTH_BITS for (doc,) in db.execute("SELECT doc FROM postings WHERE term = ?", (term,))}
