"""Legal holds, and the erasures that each stood in the way of."""

from typing import Any

import msgspec

from mnemolog.domain.events import Event
from mnemolog.domain.governance.holds import HoldPlaced
from mnemolog.domain.times import optional_datetime, to_datetime
from mnemolog.operations.governance.holds import blocked_by
from mnemolog.operations.reports.inquiry import Inquiry, reason_of
from mnemolog.operations.reports.report import Definition, Findings


def _find(inquiry: Inquiry) -> Findings:
    blocked = msgspec.json.decode(msgspec.json.encode(blocked_by(inquiry.engine, inquiry.tenant)))
    rows = [_row(inquiry, e, blocked.get(e.envelope.stream, [])) for e in inquiry.events_of([HoldPlaced.TYPE])]
    requests = {request["erasure"] for some in blocked.values() for request in some}
    return Findings(rows, {"holds": len(rows), "in_force": sum(r[1] for r in rows), "erasures_blocked": len(requests)})


def _row(inquiry: Inquiry, placed: Event, blocked: list[dict[str, Any]]) -> tuple[Any, ...]:
    e, released = placed.envelope, inquiry.log.event(placed.envelope.stream, 2)
    name = None if e.facts.selector == "items" else inquiry.name(e.facts.targets[0])
    return (
        e.stream, released is None, e.facts.selector, name, list(e.facts.targets), reason_of(placed),
        to_datetime(e.recorded_at), inquiry.name(e.actor), e.grant or None,
        optional_datetime(released.envelope.recorded_at if released else None),
        inquiry.name(released.envelope.actor) if released else None,
        len({item for request in blocked for item in request["items"]}), blocked,
    )  # fmt: skip


HOLDS = Definition(
    "holds",
    "What is on hold, who placed it, and what did it block?",
    (),
    {
        "hold": "text", "in_force": "boolean", "selector": "text", "name": "text", "targets": "list", "reason": "text",
        "placed_at": "time", "placed_by": "text", "grant": "text", "released_at": "time", "released_by": "text",
        "items_kept": "integer", "blocked": "json",
    },
    _find,
)  # fmt: skip
