"""Legal holds, and the erasures that each stood in the way of."""

from typing import Any, NamedTuple

import msgspec

from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.holds import HoldPlaced
from mnemolog.domain.times import to_datetime
from mnemolog.operations.governance.holds import blocked_by
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout, reason_of


class _Hold(NamedTuple):
    placed: Envelope[HoldPlaced]
    reason: str | None
    released: Envelope[Any] | None
    blocked: list[dict[str, Any]]


def find(inquiry: Inquiry) -> Findings[_Hold]:
    blocked, found = msgspec.json.decode(msgspec.json.encode(blocked_by(inquiry.engine, inquiry.tenant))), []
    for event in inquiry.events_of([HoldPlaced.TYPE]):
        placed, release = event.envelope, inquiry.log.event(event.envelope.stream, 2)
        released = release.envelope if release else None
        found.append(_Hold(placed, reason_of(event), released, blocked.get(placed.stream, [])))
    in_force = sum(hold.released is None for hold in found)
    requests = {request["erasure"] for some in blocked.values() for request in some}
    return found, {"holds": len(found), "in_force": in_force, "erasures_blocked": len(requests)}


def _target_name(inquiry: Inquiry, hold: _Hold) -> str | None:
    return None if hold.placed.facts.selector == "items" else inquiry.name(hold.placed.facts.targets[0])


_COLUMNS: list[Column[_Hold]] = [
    Column("hold", "text", lambda _, hold: hold.placed.stream),
    Column("in_force", "boolean", lambda _, hold: hold.released is None),
    Column("selector", "text", lambda _, hold: hold.placed.facts.selector),
    Column("name", "text", _target_name),
    Column("targets", "list", lambda _, hold: list(hold.placed.facts.targets)),
    Column("reason", "text", lambda _, hold: hold.reason),
    Column("placed_at", "time", lambda _, hold: to_datetime(hold.placed.recorded_at)),
    Column("placed_by", "text", lambda inquiry, hold: inquiry.name(hold.placed.actor)),
    Column("grant", "text", lambda _, hold: hold.placed.grant or None),
    Column("released_at", "time", lambda _, hold: hold.released and to_datetime(hold.released.recorded_at)),
    Column("released_by", "text", lambda inquiry, hold: hold.released and inquiry.name(hold.released.actor)),
    Column("items_kept", "integer", lambda _, hold: len({item for one in hold.blocked for item in one["items"]})),
    Column("blocked", "json", lambda _, hold: hold.blocked),
]
LAYOUT = Layout("holds", "What is on hold, who placed it, and what did it block?", _COLUMNS)
