"""The records in force at a moment, and the runs that read a record before it was corrected."""

from collections import defaultdict
from typing import Any, NamedTuple

from mnemolog.domain.events import Name
from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.times import to_datetime
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout
from mnemolog.projections.audit import questions
from mnemolog.projections.items.beliefs import Belief, Readers, beliefs_in
from mnemolog.projections.items.gate import auditors_gate
from mnemolog.projections.items.rows import RETRACTION, SUPERSESSION, Item

_CORRECTIONS = {RETRACTION: "forgotten", SUPERSESSION: "superseded"}


class _Row(NamedTuple):
    item: Item
    belief: Belief
    fix: Item | None
    withheld: str | None
    body: Any


def find(at: int | None, user: str | None, project: str | None, inquiry: Inquiry) -> Findings[_Row]:
    moment = inquiry.access.now if at is None else at
    gate = auditors_gate(inquiry.access, _partitions(inquiry, user, project), moment)
    readers: Readers = defaultdict(dict)
    for stream, version, run, position in questions.read_by_runs(inquiry.db, inquiry.tenant):
        readers[stream, version][run] = position
    found = inquiry.derived.items.query(lambda db: beliefs_in(db, gate, readers))
    rows = [_row(inquiry, belief) for belief in found]
    return rows, {
        "at": to_datetime(moment),
        "believed": sum(belief.believed for belief in found),
        "since_corrected": sum(belief.believed and belief.correction is not None for belief in found),
        "runs_misled": len({run for belief in found for run in belief.runs}),
        "withheld": sum(row.withheld is not None for row in rows),
    }


def _partitions(inquiry: Inquiry, user: str | None, project: str | None) -> tuple[str, ...]:
    """Return the partitions to report on. With a user, those are all that an agent could have drawn on for them."""
    log, person = inquiry.log, inquiry.lookup("person", user) if user else None
    found = [inquiry.tenant]
    for parent in [inquiry.lookup("project", project)] if project else log.named(inquiry.tenant, "project").values():
        members = [log.lookup(Name(parent, "member", person))] if person else list(log.named(parent, "member").values())
        if project or not person or members[0]:
            found += [parent, *log.named(parent, "agent").values(), *filter(None, members)]
    return tuple(found)


def _row(inquiry: Inquiry, belief: Belief) -> _Row:
    item, withheld = belief.item, None
    if inquiry.access.origin.grant or item.body is None:
        event = inquiry.log.event(item.stream, item.version)
        withheld = inquiry.withheld(event) if event else "erased"
    else:
        inquiry.shown[item.stream, item.version] = item.level  # the owner sees all, so no envelope need be read
    return _Row(item, belief, belief.correction, withheld, None if withheld else item.decoded())


def _verb(fix: Item) -> str:
    return _CORRECTIONS.get(fix.kind, "restored" if fix.restores else "revised")


_COLUMNS: list[Column[_Row]] = [
    Column("record", "text", lambda _, row: row.item.stream),
    Column("version", "integer", lambda _, row: row.item.version),
    Column("believed", "boolean", lambda _, row: row.belief.believed),
    Column("project", "text", lambda inquiry, row: inquiry.whose(row.item.partition).project),
    Column("user", "text", lambda inquiry, row: inquiry.whose(row.item.partition).user),
    Column("agent", "text", lambda inquiry, row: inquiry.whose(row.item.partition).agent),
    Column("classification", "text", lambda _, row: CLASSIFICATIONS[row.item.level]),
    Column("valid_from", "time", lambda _, row: to_datetime(row.item.at)),
    Column("correction", "text", lambda _, row: row.fix and _verb(row.fix)),
    Column("corrected_at", "time", lambda _, row: row.fix and to_datetime(row.fix.recorded_at)),
    Column("corrected_by", "text", lambda inquiry, row: row.fix and inquiry.name(row.fix.actor)),
    Column("runs", "list", lambda inquiry, row: [inquiry.name_or_erased(run) for run in row.belief.runs]),
    Column("run_ids", "list", lambda _, row: row.belief.runs),
    Column("withheld", "text", lambda _, row: row.withheld),
    Column("key", "text", lambda _, row: row.body and row.body.key),
    Column("text", "text", lambda _, row: row.body and row.body.text),
]
_QUESTION = "What did it believe on that date, and which runs used a fact that was later corrected?"
LAYOUT = Layout("beliefs", _QUESTION, _COLUMNS)
