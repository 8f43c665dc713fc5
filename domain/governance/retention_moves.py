"""Telling retention's moves of the control stream from those that change a grant, a hold, a contract or the policy.

Retention may run many times a minute. If each pass made every read in flight start again, a long one would never end.
"""

from typing import Any

from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.erasures import BodiesPurged, ErasuresOpen, ErasureStarted
from mnemolog.domain.ports import Streams

_MOST_MOVES = 3000
_EVENTS_BEFORE_A_MOVE = 2


def purges_since(streams: Streams, tenant: str, control_version: int) -> list[BodiesPurged] | None:
    """Return what retention has purged since a version of the control stream, or None if anything else moved it."""
    if not 0 <= streams.version(tenant) - control_version <= _MOST_MOVES:
        return None
    purges = []
    for move in streams.read(tenant, after=control_version):
        cause = _cause_of(streams, move.envelope)
        started = streams.event(cause.stream, 1) if cause else None
        facts = started.envelope.facts if started else None
        if cause is None or not isinstance(facts, ErasureStarted) or facts.selector != "retention":
            return None
        if isinstance(cause.facts, BodiesPurged):
            purges.append(cause.facts)
    return purges


def _cause_of(streams: Streams, move: Envelope[Any]) -> Envelope[Any] | None:
    """Find the event that a move follows in its own batch. The list of open erasures may lie between the two."""
    lists = streams.between(max(move.position - 1 - _EVENTS_BEFORE_A_MOVE, 0), move.position - 1)
    before: list[Envelope[Any]] = [event.envelope for events in lists for event in events]
    for earlier in before[::-1]:
        if earlier.ends_batch:
            return None
        if not isinstance(earlier.facts, ErasuresOpen):
            return earlier
    return None
