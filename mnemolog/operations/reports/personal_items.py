"""All that a tenant holds on one person: what erasing them would take, and what it would leave to review."""

from typing import Any, Literal, NamedTuple

from mnemolog.domain.events import Envelope, Event, Name
from mnemolog.domain.governance.authors import speaker_of, writers_of
from mnemolog.domain.governance.erasures import ErasureStarted, events_at
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.review import stored_events
from mnemolog.operations.reports.inquiry import Inquiry
from mnemolog.projections.items import queries
from mnemolog.projections.items.retirements import superseded

Tie = Literal["own", "said", "about", "derived", "linked"]
_BOOKKEEPING = ("name.", "key.")


class PersonalItem(NamedTuple):
    """One version of an item, how it is tied to the person, and whether reads still return it."""

    event: Event
    envelope: Envelope[Any]
    tie: Tie
    state: str


def personal_items(inquiry: Inquiry, user: str) -> list[PersonalItem]:
    log, person, eraser = inquiry.log, inquiry.lookup("person", user), Eraser(inquiry.engine)
    members = (log.lookup(Name(project, "member", person)) for project in log.named(inquiry.tenant, "project").values())
    closure = eraser.plan(ErasureStarted("user", (person, *filter(None, members))))
    listed = [event.envelope for entry in closure.to_review() for event in stored_events(log, entry.item)]
    # A run that is listed stands for its steps too.
    journals = [envelope.facts.journal for envelope in listed if isinstance(envelope.facts, RunStarted)]
    listed += (event.envelope for journal in journals for event in stored_events(log, journal))
    doubtful = {envelope.position for envelope in listed}
    positions = sorted(doubtful.union(closure.take()))
    states = _states(inquiry, positions)
    return [
        PersonalItem(event, event.envelope, tie, states.get(event.envelope.position, "kept"))
        for event in events_at(log, positions)
        if (tie := _tie(inquiry, event, user, person, event.envelope.position in doubtful))
    ]


def _tie(inquiry: Inquiry, event: Event, user: str, person: str, is_doubtful: bool) -> Tie | None:
    envelope = event.envelope
    if event.payload is None or envelope.facts.TYPE.startswith(_BOOKKEEPING):
        return None
    if inquiry.whose(envelope.partition).user == user:
        return "own"
    if isinstance(envelope.facts, ItemsRead) and envelope.actor != person:
        return None  # other people's queries are theirs
    if speaker_of(event) == user or (person in writers_of(envelope) and _is_original(envelope)):
        return "said"
    return "about" if person in envelope.subjects else "linked" if is_doubtful else "derived"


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
    """Return the state of each version that is still stored, although no read returns it any more."""
    view, now, clock = inquiry.derived.items, inquiry.access.now, inquiry.access.clock
    items = view.query(lambda db: queries.at_positions(db, positions))
    expired = {item.position: "expired" for item in items if item.expires_at is not None and item.expires_at <= clock}
    retracted = {item.position: "retracted" for item in items if item.retired_at is not None}
    return expired | retracted | dict.fromkeys(view.query(lambda db: superseded(db, positions, now)), "superseded")
