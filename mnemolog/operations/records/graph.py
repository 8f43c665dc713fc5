"""The graph of records: the links between them, and the entities that they name."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import TypeVar

import apsw

from mnemolog.domain import limits, links, timeline
from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased, NotFound
from mnemolog.domain.ids import parse_reference, spans_of
from mnemolog.domain.labels import CLASSIFICATIONS, SCOPES, Scope
from mnemolog.domain.results import Entity, Link, Neighbour
from mnemolog.domain.times import to_datetime
from mnemolog.domain.values import check_choice, check_count, check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.presenter import Presenter
from mnemolog.engine.table import operation
from mnemolog.projections.items import graph, queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.graph import Edge, Step
from mnemolog.projections.items.rows import Item

T = TypeVar("T")


@operation("memory.link", "write")
def link(
    handle: Handle,
    /,
    source: str,
    target: str,
    type: str,
    *,
    scope: Scope | None = None,
    idempotency_key: str | None = None,
) -> Link:
    """Link one record to another.

    The link is seen in its scope, by those who can see both records, for as long as both are current.

    Args:
        source: The id of the record that the link starts from.
        target: The id of the record that it points to.
        type: What the link means, such as `caused_by`.
        scope: Who shares the link. By default it is the narrowest of user, agent and project that the handle names.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    inputs = (*_ends(source, target, type), None if scope is None else check_choice(scope, "scope", SCOPES))
    events, present = handle.write(lambda batch, access: links.link(batch, access, *inputs), idempotency_key, inputs)
    made = next(event for event in events if isinstance(event.envelope.facts, links.LinkMade))
    if (body := body_of(made)) is None:
        raise Erased("The link that this call made has since been erased.")
    envelope = made.envelope
    actor, at = present.name(envelope.actor), to_datetime(envelope.recorded_at)
    return Link(envelope.stream, source, target, body.text, actor, at)


@operation("memory.unlink", "write", action="link")
def unlink(handle: Handle, /, source: str, target: str, type: str, *, idempotency_key: str | None = None) -> None:
    """Remove a link. The log keeps it, and a read with `known_at` still finds it.

    Args:
        source: The id of the record that the link starts from.
        target: The id of the record that it points to.
        type: What the link means, such as `caused_by`.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    inputs = _ends(source, target, type)
    handle.write(lambda batch, access: links.unlink(batch, access, *inputs), idempotency_key, ("unlink", inputs))


@operation("memory.links", "read")
def list_links(
    handle: Handle,
    /,
    id: str,
    *,
    type: str | None = None,
    limit: int | None = None,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
) -> list[Link]:
    """List the links from and to a current record, oldest first.

    Args:
        id: The id of the record.
        type: List only the links of this type.
        limit: The most results to return. By default all are returned.
        valid_at: Answer with what was true at this time. By default that is now.
        known_at: Answer with only what had been recorded by this time.
    """
    record, kind = check_name(id, "id"), None if type is None else arguments.graph_name(type, "type")
    most = arguments.optional_count(limit, "limit")
    selection = arguments.selection(valid_at=valid_at, known_at=known_at)

    def query(access: Access) -> Reading[list[Link]]:
        gate, present = Gate(access, selection), handle.present(access)

        def find(db: apsw.Connection) -> list[Edge] | None:
            is_current = queries.record(db, gate, record) is not None
            return [edge for edge, _ in islice(graph.linked(db, gate, record, kind), most)] if is_current else None

        if (edges := handle.derived.items.query(find)) is None:
            raise _not_current(handle, access, record)
        return _reading([_link(present, edge) for edge in edges], edges)

    return handle.read(query)[0]


@operation("memory.entities", "read", action="links")
def entities(
    handle: Handle, /, *, limit: int | None = None, valid_at: datetime | None = None, known_at: datetime | None = None
) -> list[Entity]:
    """List the entities that current records name, in triples or with `entities=`. The most named comes first.

    Args:
        limit: The most results to return. By default all are returned.
        valid_at: Answer with what was true at this time. By default that is now.
        known_at: Answer with only what had been recorded by this time.
    """
    most = arguments.optional_count(limit, "limit")
    selection = arguments.selection(valid_at=valid_at, known_at=known_at)

    def find(db: apsw.Connection, gate: Gate) -> Reading[list[Entity]]:
        rows = graph.entities(db, gate, most)
        spelled_in = queries.at_positions(db, sorted({position for _, _, position in rows}))
        return Reading([Entity(name, count) for name, count, _ in rows], spelled_in)

    return handle.read(lambda a: handle.derived.items.query(lambda db: find(db, Gate(a, selection))))[0]


@operation("memory.neighbours", "read", action="links")
def neighbours(
    handle: Handle,
    /,
    entity_or_id: str,
    *,
    depth: int = 1,
    relation: str | None = None,
    limit: int = 100,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
) -> list[Neighbour]:
    """List the records around an entity or a record, nearest first.

    One step is a link, or an entity that two records both name.

    Args:
        entity_or_id: The name of an entity, or the id of a record.
        depth: The most steps to take.
        relation: Follow only links of this type, and triples with this relation.
        limit: The most records to return.
        valid_at: Answer with what was true at this time. By default that is now.
        known_at: Answer with only what had been recorded by this time.
    """
    origin = arguments.graph_name(entity_or_id, "entity_or_id")
    only = None if relation is None else arguments.graph_name(relation, "relation")
    limits.enforce("depth", check_count(depth, "depth", 1), graph.MOST_DEPTH, "steps", "Walk on from a result.")
    limits.enforce("limit", check_count(limit, "limit", 1), limits.HITS, "records", "Narrow it with relation=.")
    selection = arguments.selection(valid_at=valid_at, known_at=known_at)

    def query(access: Access) -> Reading[list[Neighbour]]:
        gate, present = Gate(access, selection), handle.present(access)
        steps = handle.derived.items.query(lambda db: _walk(db, gate, origin, depth, only, limit))
        if steps is None:
            raise _not_current(handle, access, origin)
        found = [
            Neighbour(
                present.record(s.item), s.depth, s.via or None, s.entity, _link(present, s.edge) if s.edge else None
            )
            for s in steps
        ]
        return _reading(found, [read for step in steps for read in (step.item, step.edge) if read])

    return handle.read(query)[0]


def _ends(source: object, target: object, kind: object) -> tuple[str, str, str]:
    return check_name(source, "source"), check_name(target, "target"), arguments.graph_name(kind, "type")


def _walk(db: apsw.Connection, gate: Gate, origin: str, depth: int, only: str | None, most: int) -> list[Step] | None:
    """Return None if the origin has the form of an id, but is neither a current record nor an entity."""
    walk = graph.Walk(db, gate, most, only)
    if parse_reference(origin)[0]:
        if record := queries.record(db, gate, origin):
            return walk.from_record(record, depth)
        if not graph.naming(db, gate, origin, None, 1):
            return None
    return walk.from_entity(origin, depth)


def _not_current(handle: Handle, access: Access, record: str) -> NotFound:
    timeline.require_record(handle.log, access, record)
    return NotFound(f"Record {record} is not current. history() shows why, and valid_at= and known_at= look back.")


def _link(present: Presenter, edge: Edge) -> Link:
    actor, made = present.name(edge.actor), to_datetime(edge.recorded_at)
    return Link(edge.stream, edge.source, edge.target, edge.type, actor, made)


def _reading(answer: T, read: Sequence[Item | Edge]) -> Reading[T]:
    level = CLASSIFICATIONS[max((one.level for one in read), default=0)]
    return Reading(answer, spans=spans_of((one.stream, one.version) for one in read), classification=level)
