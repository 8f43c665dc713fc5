"""All that a tenant holds on one person: what erasing them would take, and what it would leave to review."""

from typing import Any, Literal, NamedTuple

from mnemolog.domain.events import Envelope, Event, Name
from mnemolog.domain.governance.authors import speaker_of, writers_of
from mnemolog.domain.governance.erasures import ErasureStarted
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.review import events_of
from mnemolog.operations.reports.inquiry import Inquiry
from mnemolog.projections.items import queries
from mnemolog.projections.items.retirements import superseded

Tie = Literal["own", "said", "about", "derived", "linked"]
_BOOKKEEPING = ("name.", "key.")


class Holding(NamedTuple):
    event: Event
    tie: Tie
    state: str


def holdings(inquiry: Inquiry, user: str) -> list[Holding]:
    log, person, eraser = inquiry.log, inquiry.lookup("person", user), Eraser(inquiry.engine)
    members = (log.lookup(Name(project, "member", person)) for project in log.named(inquiry.tenant, "project").values())
    closure = eraser.plan(ErasureStarted("user", (person, *filter(None, members))))
    listed = [event.envelope for entry in closure.to_review() for event in events_of(log, entry.item)]
    # A run that is listed stands for its steps too.
    journals = [envelope.facts.journal for envelope in listed if isinstance(envelope.facts, RunStarted)]
    listed += (event.envelope for journal in journals for event in events_of(log, journal))
    doubtful = {envelope.position for envelope in listed}
    positions = sorted(doubtful.union(closure.take()))
    states, found = _states(inquiry, positions), []
    for event in inquiry.events_at(positions):
        envelope = event.envelope
        if event.payload is None or envelope.facts.TYPE.startswith(_BOOKKEEPING):
            continue
        tie: Tie
        if inquiry.whose(envelope.partition).user == user:
            tie = "own"
        elif isinstance(envelope.facts, ItemsRead) and envelope.actor != person:
            continue  # other people's queries are theirs
        elif speaker_of(event) == user or (person in writers_of(envelope) and _is_original(envelope)):
            tie = "said"
        else:
            tie = "about" if person in envelope.subjects else "linked" if envelope.position in doubtful else "derived"
        found.append(Holding(event, tie, states.get(envelope.position, "kept")))
    return found


def _is_original(envelope: Envelope[Any]) -> bool:
    return not envelope.sources and not getattr(envelope.facts, "imported", False)


def session_of(envelope: Envelope[Any]) -> str:
    facts = envelope.facts
    return envelope.stream if facts.TYPE.startswith(("message.", "session.")) else getattr(facts, "session", "")


def run_of(envelope: Envelope[Any]) -> str:
    facts = envelope.facts
    if facts.TYPE.startswith("run."):
        return envelope.stream
    return "" if getattr(facts, "imported", False) else getattr(facts, "run", "") or envelope.cause


def _states(inquiry: Inquiry, positions: list[int]) -> dict[int, str]:
    """What no read returns any more is still held."""
    items = inquiry.engine.derived.items.query(lambda db: queries.at_positions(db, positions))
    now = inquiry.access.now
    expired = {
        item.position: "expired"
        for item in items
        if item.expires_at is not None and item.expires_at <= inquiry.access.clock
    }
    retracted = {item.position: "retracted" for item in items if item.retired_at is not None}
    ends = inquiry.engine.derived.items.query(lambda db: superseded(db, positions, now))
    return expired | retracted | dict.fromkeys(ends, "superseded")
