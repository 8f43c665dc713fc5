"""Walking entities and links. Each record and link on a way has passed the gate, so nothing hidden is walked over."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import apsw

from mnemolog.domain.record_events import folded, names_in
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item

MOST_DEPTH = 5
# Joined in this order, rows come narrowest partition first and then newest first, with no sort over all of them.
_MENTIONS = """json_each(:partitions) p CROSS JOIN mentions m ON m.partition = p.value
               CROSS JOIN items i ON i.position = m.position"""


class Edge(NamedTuple):
    stream: str
    version: int
    level: int
    source: str
    target: str
    type: str
    actor: str
    recorded_at: int


class Step(NamedTuple):
    item: Item
    depth: int
    via: str  # a record's stream; empty from the entity that the walk began at
    entity: str | None = None
    edge: Edge | None = None


def entities(db: apsw.Connection, gate: Gate, limit: int | None) -> list[tuple[str, int, int]]:
    """For each entity, give its name, how many records name it, and the position of the newest, which spells it so."""
    sql = f"""SELECT m.name, count(*), max(m.position) FROM {_MENTIONS} WHERE {gate.sql}
              GROUP BY m.entity ORDER BY 2 DESC, m.entity LIMIT :limit"""
    return list(db.execute(sql, {**gate.values, "limit": -1 if limit is None else limit}))


def naming(db: apsw.Connection, gate: Gate, entity: str, relation: str | None, most: int) -> list[Item]:
    """Find the records that name an entity. With a relation, it must be an end of a triple with that relation."""
    sql = f"""SELECT i.* FROM {_MENTIONS}
              WHERE m.entity = :entity AND (:relation IS NULL OR m.relation = :relation) AND {gate.sql}"""
    values = {**gate.values, "entity": folded(entity), "relation": relation and folded(relation)}
    with closing(db.execute(sql, values)) as rows:
        return list(islice((item for item in map(Item._make, rows) if gate.matches(item.body or b"")), most))


def linked(db: apsw.Connection, gate: Gate, stream: str, relation: str | None) -> Iterator[tuple[Edge, Item]]:
    """A record's links in both directions, oldest first, each with its other end."""
    sql = f"""SELECT {", ".join(Edge._fields)} FROM edges i
              WHERE (i.source = :stream OR i.target = :stream) AND {gate.link_sql} ORDER BY i.position"""
    for edge in map(Edge._make, db.execute(sql, {**gate.values, "stream": stream}).fetchall()):
        is_wanted = relation is None or folded(relation) == folded(edge.type)
        if is_wanted and (other := queries.record(db, gate, edge.target if edge.source == stream else edge.source)):
            yield edge, other


class Walk:
    """One walk, breadth first, that ends once it has reached `most` records."""

    def __init__(self, db: apsw.Connection, gate: Gate, most: int, relation: str | None = None) -> None:
        self._db, self._gate, self._most, self._relation = db, gate, most, relation
        self._records: set[str] = set()
        self._entities: set[str] = set()
        self._steps: list[Step] = []

    def from_record(self, item: Item, depth: int) -> list[Step]:
        self._records.add(item.stream)
        return self._spread(self._around(item, 1), depth)

    def from_entity(self, name: str, depth: int) -> list[Step]:
        return self._spread(self._through(name, "", 1), depth)

    def _spread(self, first: Iterator[Step], depth: int) -> list[Step]:
        self._take(first)
        for step in self._steps:  # it grows as it is read
            if step.depth >= depth or len(self._steps) >= self._most:
                break
            self._take(self._around(step.item, step.depth + 1))
        return self._steps

    def _take(self, steps: Iterator[Step]) -> None:
        for step in steps:
            if len(self._steps) >= self._most:
                return
            if step.item.stream not in self._records:
                self._records.add(step.item.stream)
                self._steps.append(step)

    def _around(self, item: Item, depth: int) -> Iterator[Step]:
        for edge, other in linked(self._db, self._gate, item.stream, self._relation):
            yield Step(other, depth, item.stream, edge=edge)
        for name in names_in(item.decoded()).values():
            yield from self._through(name, item.stream, depth)

    def _through(self, name: str, via: str, depth: int) -> Iterator[Step]:
        if folded(name) not in self._entities:
            self._entities.add(folded(name))
            for item in naming(self._db, self._gate, name, self._relation, self._most + 1):
                yield Step(item, depth, via, names_in(item.decoded())[folded(name)])
