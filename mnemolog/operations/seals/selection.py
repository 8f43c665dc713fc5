"""Finding the events that an evidence bundle holds."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial

from apsw import Connection

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.erasure.lineage import LineageLink, Relation
from mnemolog.domain.events import Event
from mnemolog.domain.governance.erasures import events_at
from mnemolog.domain.governance.evidence import is_in_scope, may_show_body
from mnemolog.domain.ports import Log, read_stream
from mnemolog.engine.handle import Handle
from mnemolog.operations.seals.bundles import State, matches
from mnemolog.projections.lineage.projector import links_to

MOST_EVENTS = 200_000
_CONTAINED = (Relation.RUN, Relation.PART, Relation.TRACE)


def period(log: Log, size: int, since: int | None, until: int | None) -> range:
    """Return the positions recorded from one time up to another. Recording times never decrease."""

    def time_of(position: int) -> int:
        return next(log.between(position - 1, position))[0].envelope.recorded_at

    positions = range(1, size + 1)
    first = 0 if since is None else bisect_left(positions, since, key=time_of)
    return positions[first : size if until is None else bisect_left(positions, until, key=time_of)]


def select(handle: Handle, access: Access, targets: tuple[str, ...], within: range, *, is_run: bool) -> Iterator[Event]:
    """Yield the events in order of position. With no targets, those are all that the handle can see of the period."""
    log = handle.log
    if targets:
        found = _reached(handle, targets) | (_caused_by(log, targets[0]) if is_run else set())
        events = events_at(log, (position for position in found if position in within))
    else:
        events = (event for some in log.between(within.start - 1, within.stop - 1) for event in some)
    for count, event in enumerate((event for event in events if is_in_scope(access, event.envelope)), 1):
        if count > MOST_EVENTS:
            limits.enforce("The bundle so far", count, MOST_EVENTS, "events", "Make several, for shorter periods.")
        yield event


def state_of(access: Access, event: Event) -> State:
    if event.payload is None:
        return "erased" if event.envelope.body_hash else "none"
    # The body of a retired schema is read in its newer form, which doesn't match the hash in its envelope.
    is_shown = may_show_body(access, event.envelope) and matches(event.envelope, event.salt, event.payload)
    return "present" if is_shown else "withheld"


def _reached(handle: Handle, targets: tuple[str, ...]) -> set[int]:
    """Find the targets, all that lives in them, and the events about them, but not what was only made from them."""
    log, wanted, seen = handle.log, list(targets), set(targets)
    positions: set[int] = set()
    while wanted:
        stream = wanted.pop()
        positions.update(event.envelope.position for event in read_stream(log, stream))
        for link in handle.derived.lineage.query(partial(_links, stream=stream)):
            if link.relation in _CONTAINED and link.stream not in seen:
                seen.add(link.stream)
                wanted.append(link.stream)
            elif link.relation == Relation.ABOUT and (event := log.event(link.stream, link.version)):
                positions.add(event.envelope.position)
    return positions


def _links(db: Connection, stream: str) -> list[LineageLink]:
    return links_to(db, stream, Relation.RUN, Relation.ABOUT) + links_to(db, stream, Relation.TRACE, Relation.TRACE)


def _caused_by(log: Log, run: str) -> set[int]:
    """A run's writes to memory are not indexed, but lie between its first event and its last."""
    started, head = log.event(run, 1), log.head(run)
    if started is None or head is None:
        return set()
    last = log.end().position if head.envelope.facts.lease else head.envelope.position
    envelopes = (event.envelope for events in log.between(started.envelope.position, last) for event in events)
    return {envelope.position for envelope in envelopes if envelope.cause == run}
