"""Comparing PostgreSQL's own rows with a copy that has been checked, a page at a time. Only hashes travel."""

from collections import Counter
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any

from mnemolog.domain.bodies import binding_of
from mnemolog.domain.event_log import Problem
from mnemolog.infrastructure.log.reader import LogReader
from mnemolog.infrastructure.postgres.server import Server

Rows = Counter[tuple[Any, ...]]  # each begins with a position, and with what it is
_PAGE_EVENTS = 5000
_SPAN = "BETWEEN %(first)s AND %(last)s"
# One statement, so one snapshot of the three tables. No transaction stays open, to keep vacuum from erased rows.
_SHARED = f"""
    SELECT notification_id, 'envelope', originator_id, topic, originator_version, sha256(state)
        FROM events WHERE notification_id {_SPAN}
    UNION ALL SELECT position, 'body', NULL, NULL, purged_by, sha256(body) FROM bodies WHERE position {_SPAN}
    UNION ALL SELECT position, 'name', parent, kind, NULL, sha256(name) FROM names WHERE position {_SPAN}"""
_OUTSIDE = "position < 1 OR position > (SELECT max(notification_id) FROM events)"
_STRAYS = f"""SELECT 'an event' WHERE EXISTS (SELECT FROM events WHERE notification_id < 1)
    UNION ALL SELECT 'a body' WHERE EXISTS (SELECT FROM bodies WHERE {_OUTSIDE})
    UNION ALL SELECT 'a name' WHERE EXISTS (SELECT FROM names WHERE {_OUTSIDE})"""
_ERASED = "SELECT position, 'body', NULL, NULL, purged_by, NULL FROM bodies "
_ERASED += "WHERE position BETWEEN ? AND ? AND body IS NULL"
_PRESENT = "SELECT position, body FROM bodies WHERE position BETWEEN ? AND ? AND body IS NOT NULL"


def differences(server: Server, copy: LogReader, refresh: Callable[[], None], end: int) -> Iterator[Problem]:
    """Yield each way in which PostgreSQL's rows up to `end` differ from the copy. `refresh` catches the copy up."""
    for first in range(1, end + 1, _PAGE_EVENTS):
        last = min(end, first + _PAGE_EVENTS - 1)
        shared, own = _shared(server, first, last), _own(copy, first, last)
        # An erasure changes old rows. So a difference counts only if PostgreSQL's stood still while the copy was read.
        while shared != own:
            refresh()
            own, before, shared = _own(copy, first, last), shared, _shared(server, first, last)
            if shared == before:
                break
        yield from _described(shared, own)
    for (what,) in server.rows(_STRAYS):
        yield Problem(None, f"PostgreSQL holds {what} before the log's first event or after its last.")


def _shared(server: Server, first: int, last: int) -> Rows:
    return Counter(server.rows(_SHARED, {"first": first, "last": last}, binary=True))


def _own(log: LogReader, first: int, last: int) -> Rows:
    with log.translated(), log.database.transaction("BEGIN") as db:
        rows: Rows = Counter(db.execute(_ERASED, (first, last)))
        rows.update((p, "body", None, None, None, sha256(b).digest()) for p, b in db.execute(_PRESENT, (first, last)))
        for event in (event for events in log.between(first - 1, last) for event in events):
            envelope = event.envelope
            rows[envelope.position, "envelope", envelope.stream, envelope.topic, envelope.version, event.hash] += 1
            if name := binding_of(event):
                rows[envelope.position, "name", *name[:2], None, sha256(name.text.encode()).digest()] += 1
    return rows


def _described(shared: Rows, own: Rows) -> Iterator[Problem]:
    added, lost = {row[:2] for row in shared - own}, {row[:2] for row in own - shared}
    for position, what in sorted(added | lost):
        if (position, what) not in added:
            fault = f"its {what} has been removed from PostgreSQL"
        elif (position, what) in lost:
            fault = f"its {what} in PostgreSQL is not the one that this node was given"
        else:
            fault = f"PostgreSQL holds one {what} too many for it"
        yield Problem(position, f"Event {position}: {fault}. Restore the database from a backup.")
