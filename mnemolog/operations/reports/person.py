"""What is held on a person, why, from where, and who read it. It shows no content."""

from collections import Counter, defaultdict
from typing import Any

from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.erasures import item_of
from mnemolog.domain.times import optional_datetime, to_datetime
from mnemolog.operations.reports.holdings import Holding, holdings, run_of, session_of
from mnemolog.operations.reports.inquiry import Inquiry, kind_of
from mnemolog.operations.reports.report import Definition, Findings, Parameter

Reads = list[Envelope[Any]]


def _find(inquiry: Inquiry, user: str) -> Findings:
    held = holdings(inquiry, user)
    reads = _reads(inquiry, held)
    receipts = list({receipt.stream: receipt for some in reads.values() for receipt in some}.values())
    summary = {
        "user": user,
        "held": dict(sorted(Counter(kind_of(one.event.envelope) for one in held).items())),
        "reads": len(receipts),
        "readers": _readers(inquiry, receipts),
        "read_for": _purposes(inquiry, receipts),
    }
    return Findings([_row(inquiry, one, reads[one.event.envelope.position]) for one in held], summary)


def _reads(inquiry: Inquiry, held: list[Holding]) -> defaultdict[int, Reads]:
    """The receipts that name each event, by its position."""
    positions = {(e.stream, e.version): e.position for e in (one.event.envelope for one in held)}
    reads: defaultdict[int, Reads] = defaultdict(list)
    links = inquiry.links({stream for stream, _ in positions}, Relation.READ)
    receipts = {event.envelope.stream: event.envelope for event in inquiry.first_events(x.stream for x in links)}
    for link in links:
        for version in range(link.first, link.last + 1):
            if position := positions.get((link.target, version)):
                reads[position].append(receipts[link.stream])
    return reads


def _row(inquiry: Inquiry, held: Holding, reads: Reads) -> tuple[Any, ...]:
    e, facts, name = held.event.envelope, held.event.envelope.facts, inquiry.name
    whose, run = inquiry.whose(e.partition), run_of(e)
    cause = inquiry.log.event(e.cause, 1) if e.cause else None
    origin = "import" if cause and cause.envelope.facts.TYPE == "import.started" else "run" if run else "call"
    labels = sorted(filter(None, map(name, getattr(facts, "purposes", ()))))
    return (
        item_of(e), e.version, kind_of(e), held.tie, held.state, whose.project, whose.user, name(session_of(e)),
        name(run), getattr(facts, "classification", None), labels, to_datetime(e.recorded_at), name(e.actor), origin,
        getattr(facts, "trust", None), [source for source in e.sources if not source.startswith(e.stream)], len(reads),
        _readers(inquiry, reads), _purposes(inquiry, reads),
        optional_datetime(max((read.recorded_at for read in reads), default=None)),
    )  # fmt: skip


def _readers(inquiry: Inquiry, reads: Reads) -> list[str]:
    return sorted({inquiry.name(read.actor) or ("(erased)" if read.actor else "(unnamed)") for read in reads})


def _purposes(inquiry: Inquiry, reads: Reads) -> list[str]:
    return sorted(filter(None, {inquiry.name(read.facts.purpose) for read in reads}))


PERSON = Definition(
    "person",
    "What do you hold on this person, why, from where, and who read it?",
    (Parameter("user", "name", "The person.", required=True),),
    {
        "item": "text", "version": "integer", "kind": "text", "tie": "text", "state": "text", "project": "text",
        "owner": "text", "session": "text", "run": "text", "classification": "text", "purposes": "list",
        "recorded_at": "time", "written_by": "text", "origin": "text", "trust": "text", "sources": "list",
        "reads": "integer", "readers": "list", "read_for": "list", "last_read_at": "time",
    },
    _find,
)  # fmt: skip
