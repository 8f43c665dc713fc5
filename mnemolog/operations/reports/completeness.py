"""Whether a period's events are all there, and what has been kept past its time. It reads no bodies and no hashes."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.errors import Corrupt
from mnemolog.domain.events import Event
from mnemolog.domain.governance import erasures, seals
from mnemolog.domain.times import to_datetime
from mnemolog.operations.erasure import resumption
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout
from mnemolog.operations.retention.enforcement import overdue
from mnemolog.projections.audit import questions
from mnemolog.projections.audit.questions import Extent, Period

_EVERY_TOPIC = topics_other_than([])
_NOT_RESUMED = "A hold that blocked it has been released. Call store.finish_erasures()."
_OBSTACLES = {
    None: "Apply retention to remove it.",
    "hold": "A legal hold keeps it.",
    "unfinished": "It has not finished.",
    "needed": "Another run needs it.",
}


class _Finding(NamedTuple):
    check: str
    ok: bool
    item: str | None
    at: datetime | None
    detail: str


def find(within: Period, inquiry: Inquiry) -> Findings[_Finding]:
    tenant = inquiry.tenant
    extent = questions.extent(inquiry.db, tenant, within)
    seal = seals.latest(inquiry.log, seals.LogSealed)
    sealed = (extent.last or 0) <= (seal.envelope.facts.size if seal else 0)
    imports = erasures.events_at(inquiry.log, questions.unfinished_imports(inquiry.db, tenant, within))
    open_ones = (e for e in inquiry.first_events(erasures.open_erasures(inquiry.log)) if e.envelope.tenant == tenant)
    whole = [
        _gaps(inquiry, extent),
        *(_unfinished("import", event, "It is still running, or was cut short. Run it again.") for event in imports),
        *(_unfinished("erasure", event, "It has not finished. Call store.finish_erasures().") for event in open_ones),
        *(_unfinished("erasure", event, _NOT_RESUMED) for event in resumption.blocked(inquiry.engine, tenant)),
    ]
    late = list(_overdue(inquiry))
    complete, held = all(finding.ok for finding in whole), sum(finding.ok for finding in late)
    verdicts = {"ok": complete and held == len(late), "complete": complete, "sealed": sealed}
    span = {"events": extent.events, "first_position": extent.first, "last_position": extent.last}
    overdue_counts = {"overdue": len(late) - held, "overdue_on_hold": held}
    return [*whole, _sealing(seal, sealed), *late], verdicts | span | overdue_counts


def _gaps(inquiry: Inquiry, extent: Extent) -> _Finding:
    """Look for gaps in the log itself, since the audit segments may have been made before an event went missing."""
    try:
        list(inquiry.log.between((extent.first or 1) - 1, extent.last or 0, _EVERY_TOPIC))
    except Corrupt as error:
        return _Finding("positions", False, None, None, str(error))
    return _Finding("positions", True, None, None, f"{extent.events:,} events, with no gap in the log between them.")


def _sealing(seal: Event | None, sealed: bool) -> _Finding:
    at = to_datetime(seal.envelope.recorded_at) if seal else None
    detail = "No event of the period is unsealed." if sealed else "The period's last events are not sealed yet."
    return _Finding("seal", sealed, None, at, detail)


def _unfinished(check: str, started: Event, detail: str) -> _Finding:
    return _Finding(check, False, started.envelope.stream, to_datetime(started.envelope.recorded_at), detail)


def _overdue(inquiry: Inquiry) -> Iterator[_Finding]:
    for due in overdue(inquiry.engine, inquiry.access):
        detail = f"This {due.classification} {due.kind} is past its time. {_OBSTACLES[due.obstacle]}"
        yield _Finding("retention", due.obstacle == "hold", due.id, due.due_at, detail)


_COLUMNS: list[Column[_Finding]] = [
    Column("check", "text", lambda _, finding: finding.check),
    Column("ok", "boolean", lambda _, finding: finding.ok),
    Column("item", "text", lambda _, finding: finding.item),
    Column("at", "time", lambda _, finding: finding.at),
    Column("detail", "text", lambda _, finding: finding.detail),
]
LAYOUT = Layout("completeness", "Is this period's log complete, and is anything kept too long?", _COLUMNS)
