"""What is held on a person, why, from where, and who read it. It shows no content."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.erasures import item_of
from mnemolog.domain.times import to_datetime
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout, kind_of
from mnemolog.operations.reports.personal_items import PersonalItem, personal_items, run_of, session_of

Reads = list[Envelope[Any]]


class _Row(NamedTuple):
    envelope: Envelope[Any]
    item: PersonalItem
    reads: Reads


def find(user: str, inquiry: Inquiry) -> Findings[_Row]:
    items = personal_items(inquiry, user)
    reads = _reads(inquiry, items)
    receipts = list({receipt.stream: receipt for some in reads.values() for receipt in some}.values())
    return [_Row(item.envelope, item, reads[item.envelope.position]) for item in items], {
        "user": user,
        "held": dict(sorted(Counter(kind_of(item.envelope) for item in items).items())),
        "reads": len(receipts),
        "readers": _readers(inquiry, receipts),
        "read_for": _purposes(inquiry, receipts),
    }


def _reads(inquiry: Inquiry, items: list[PersonalItem]) -> defaultdict[int, Reads]:
    """Return the read receipts that name each item, by the item's position."""
    positions = {(e.stream, e.version): e.position for e in (item.envelope for item in items)}
    reads: defaultdict[int, Reads] = defaultdict(list)
    links = inquiry.links({stream for stream, _ in positions}, Relation.READ)
    receipts = {event.envelope.stream: event.envelope for event in inquiry.first_events(x.stream for x in links)}
    for link in links:
        for version in range(link.first, link.last + 1):
            if position := positions.get((link.target, version)):
                reads[position].append(receipts[link.stream])
    return reads


def _origin(inquiry: Inquiry, row: _Row) -> str:
    cause = inquiry.log.event(row.envelope.cause, 1) if row.envelope.cause else None
    is_imported = cause and cause.envelope.facts.TYPE == "import.started"
    return "import" if is_imported else "run" if run_of(row.envelope) else "call"


def _labels(inquiry: Inquiry, row: _Row) -> list[str]:
    return sorted(filter(None, map(inquiry.name, getattr(row.envelope.facts, "purposes", ()))))


def _other_sources(inquiry: Inquiry, row: _Row) -> list[str]:
    return [source for source in row.envelope.sources if not source.startswith(row.envelope.stream)]


def _readers(inquiry: Inquiry, reads: Reads) -> list[str]:
    return sorted({inquiry.name_or_erased(read.actor) or "(unnamed)" for read in reads})


def _purposes(inquiry: Inquiry, reads: Reads) -> list[str]:
    return sorted(filter(None, {inquiry.name(read.facts.purpose) for read in reads}))


_COLUMNS: list[Column[_Row]] = [
    Column("item", "text", lambda _, row: item_of(row.envelope)),
    Column("version", "integer", lambda _, row: row.envelope.version),
    Column("kind", "text", lambda _, row: kind_of(row.envelope)),
    Column("tie", "text", lambda _, row: row.item.tie),
    Column("state", "text", lambda _, row: row.item.state),
    Column("project", "text", lambda inquiry, row: inquiry.whose(row.envelope.partition).project),
    Column("owner", "text", lambda inquiry, row: inquiry.whose(row.envelope.partition).user),
    Column("session", "text", lambda inquiry, row: inquiry.name(session_of(row.envelope))),
    Column("run", "text", lambda inquiry, row: inquiry.name(run_of(row.envelope))),
    Column("classification", "text", lambda _, row: getattr(row.envelope.facts, "classification", None)),
    Column("purposes", "list", _labels),
    Column("recorded_at", "time", lambda _, row: to_datetime(row.envelope.recorded_at)),
    Column("written_by", "text", lambda inquiry, row: inquiry.name(row.envelope.actor)),
    Column("origin", "text", _origin),
    Column("trust", "text", lambda _, row: getattr(row.envelope.facts, "trust", None)),
    Column("sources", "list", _other_sources),
    Column("reads", "integer", lambda _, row: len(row.reads)),
    Column("readers", "list", lambda inquiry, row: _readers(inquiry, row.reads)),
    Column("read_for", "list", lambda inquiry, row: _purposes(inquiry, row.reads)),
    Column("last_read_at", "time", lambda _, row: max((to_datetime(r.recorded_at) for r in row.reads), default=None)),
]
LAYOUT = Layout("person", "What do you hold on this person, why, from where, and who read it?", _COLUMNS)
