"""Which events an evidence bundle holds, and whose bodies its maker may be shown."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.erasure.lineage import Link, Relation
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.erasures import ranges_of
from mnemolog.domain.governance.grants import GrantIssued
from mnemolog.domain.idempotency import KeyUsed
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.ports import Log, read_stream
from mnemolog.domain.receipts import ItemsRead
from mnemolog.engine.engine import Engine
from mnemolog.operations.seals.bundles import State, matches
from mnemolog.projections.lineage.projector import links_to

MOST_EVENTS = 200_000
_CONTAINED = (Relation.RUN, Relation.PART, Relation.TRACE)


def period(log: Log, size: int, since: int | None, until: int | None) -> range:
    """The positions recorded from one time up to another. Recording times never decrease."""

    def time_of(position: int) -> int:
        return next(log.between(position - 1, position))[0].envelope.recorded_at

    positions = range(1, size + 1)
    first = 0 if since is None else bisect_left(positions, since, key=time_of)
    return positions[first : size if until is None else bisect_left(positions, until, key=time_of)]


def select(engine: Engine, access: Access, targets: tuple[str, ...], within: range, *, is_run: bool) -> Iterator[Event]:
    """In order of position. With no targets, all that the handle can see of the period."""
    log = engine.log
    if targets:
        found = _reached(engine, targets) | (_caused_by(log, targets[0]) if is_run else set())
        positions = ranges_of(sorted(position for position in found if position in within))
    else:
        positions = ((within.start, within.stop - 1),)
    events = (event for first, last in positions for some in log.between(first - 1, last) for event in some)
    for count, event in enumerate((event for event in events if _is_in_scope(access, event.envelope)), 1):
        if count > MOST_EVENTS:
            limits.enforce("The bundle so far", count, MOST_EVENTS, "events", "Make several, for shorter periods.")
        yield event


def state_of(access: Access, event: Event) -> State:
    envelope, facts = event.envelope, event.envelope.facts
    if event.payload is None:
        return "erased" if envelope.body_hash else "none"
    is_barred = (
        "read" not in access.terms.rights
        or replace(access, partitions=(envelope.partition,)).objection(envelope)
        or not access.fenced.isdisjoint((envelope.tenant, envelope.partition, envelope.stream, envelope.reference))
        or not access.fenced.isdisjoint(envelope.subjects)
        or isinstance(facts, GrantIssued | KeyUsed)  # they hold hashes of a token, and of a call's input
        or (isinstance(facts, ItemsRead) and LEVEL[facts.classification] > LEVEL[access.clearance])
    )
    # The body of a retired schema is read in its newer form, which its envelope doesn't vouch for.
    return "withheld" if is_barred or not matches(envelope, event.salt, event.payload) else "present"


def _is_in_scope(access: Access, envelope: Envelope[Any]) -> bool:
    return envelope.tenant == access.place.tenant and (access.is_tenant_wide or envelope.partition in access.partitions)


def _reached(engine: Engine, targets: tuple[str, ...]) -> set[int]:
    """The targets, all that lives in them, and the events about them. Not what was merely made from them."""
    log, wanted, seen = engine.log, list(targets), set(targets)
    positions: set[int] = set()
    while wanted:
        stream = wanted.pop()
        positions.update(event.envelope.position for event in read_stream(log, stream))
        for link in _links(engine, stream):
            if link.relation in _CONTAINED and link.stream not in seen:
                seen.add(link.stream)
                wanted.append(link.stream)
            elif link.relation == Relation.ABOUT and (event := log.event(link.stream, link.version)):
                positions.add(event.envelope.position)
    return positions


def _links(engine: Engine, stream: str) -> list[Link]:
    return engine.derived.lineage.query(
        lambda db: (
            links_to(db, stream, Relation.RUN, Relation.ABOUT) + links_to(db, stream, Relation.TRACE, Relation.TRACE)
        )
    )


def _caused_by(log: Log, run: str) -> set[int]:
    """A run's writes to memory are not indexed, but lie between its first event and its last."""
    started, head = log.event(run, 1), log.head(run)
    if started is None or head is None:
        return set()
    last = log.end().position if head.envelope.facts.lease else head.envelope.position
    envelopes = (event.envelope for events in log.between(started.envelope.position, last) for event in events)
    return {envelope.position for envelope in envelopes if envelope.cause == run}
