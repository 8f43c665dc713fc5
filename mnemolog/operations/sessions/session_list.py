"""Listing the sessions that a handle can see."""

from datetime import datetime
from functools import partial

from mnemolog.domain.access import Access
from mnemolog.domain.ids import spans_of
from mnemolog.domain.results import SessionInfo
from mnemolog.domain.sessions import session_name
from mnemolog.domain.times import optional_datetime, to_datetime
from mnemolog.domain.values import check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.presenter import Presenter
from mnemolog.engine.table import operation
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate


@operation("memory.sessions", "read")
def sessions(
    handle: Handle,
    /,
    *,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
    limit: int | None = None,
    after: SessionInfo | str | None = None,
    name: str | None = None,
) -> list[SessionInfo]:
    """List the sessions that this handle can see, oldest first.

    Args:
        valid_at: Count only the messages that had been said by this time.
        known_at: Answer with only what had been recorded by this time.
        limit: The most results to return. By default all are returned.
        after: The last session of the previous page, or its id.
        name: List only the session that `session(name)` writes to, if it exists.
    """
    wanted = None if name is None else check_name(name, "name")
    most = arguments.optional_count(limit, "limit")
    times = arguments.selection(valid_at=valid_at, known_at=known_at)

    def query(access: Access) -> Reading[list[SessionInfo]]:
        start = arguments.page_position(handle.log, access, after, "session")
        only = None if wanted is None else handle.log.lookup(session_name(access.home, wanted))
        rows = _visible_sessions(handle, Gate(access, times), access, start, most, only)
        found = [_info(handle.present(access), row) for row in rows]
        return Reading(found, spans=spans_of((row.stream, 1) for row in rows))

    return handle.read(query)[0]


def _visible_sessions(
    handle: Handle, gate: Gate, access: Access, after: int, most: int | None, only: str | None
) -> list[queries.SessionRow]:
    """A session whose name is above the clearance is left out, unless the reader may see one of its messages."""
    visible: list[queries.SessionRow] = []
    while True:
        wanted = None if most is None else most - len(visible)
        rows = handle.derived.items.query(partial(queries.sessions, gate=gate, after=after, limit=wanted, only=only))
        for row in rows:
            if started := handle.log.event(row.stream, 1):
                after = started.envelope.position
                if row.messages or access.clears(started.envelope.facts.classification):
                    visible.append(row)
        if wanted is None or len(rows) < wanted or len(visible) == most:
            return visible


def _info(present: Presenter, row: queries.SessionRow) -> SessionInfo:
    times = to_datetime(row.started_at), optional_datetime(row.ended_at)
    return SessionInfo(row.stream, row.name, present.user(row.partition), row.messages, *times)
