"""Changes to what governs a tenant, and who answers for each."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.control import ControlEvent, PolicySet, Rules
from mnemolog.domain.governance.grants import GrantIssued, GrantReinstated, GrantRevoked
from mnemolog.domain.governance.proposals import ProposalReviewed
from mnemolog.domain.learning.contracts import Clause, ContractsSet, clauses_in
from mnemolog.domain.learning.refinements import RefinementDecided, RefinementProposed
from mnemolog.domain.times import to_datetime
from mnemolog.operations.refinements.results import evidence_of
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout, reason_of
from mnemolog.projections.audit.questions import Period


class _Kind(NamedTuple):
    """How the report describes the events of one type."""

    subject: str
    verb: str
    details: Callable[[Inquiry, Envelope[Any]], dict[str, Any]]


def find(within: Period, inquiry: Inquiry) -> Findings[Event]:
    events = list(inquiry.events_of(_KINDS, within))
    subjects = Counter(_kind(event).subject for event in events)
    unattributed = sum(not (event.envelope.actor or _is_by_test(event.envelope)) for event in events)
    return events, {"changes": dict(sorted(subjects.items())), "unattributed": unattributed}


def _kind(event: Event) -> _Kind:
    return _KINDS[event.envelope.facts.TYPE]


def _contracts(inquiry: Inquiry, envelope: Envelope[Any]) -> dict[str, Any]:
    was, now = (clauses_in(inquiry.log.event(envelope.stream, v)) for v in (envelope.version - 1, envelope.version))
    old, new = ({clause.covers: _terms(clause) for clause in clauses} for clauses in (was, now))
    changed = [
        {**({"kind": key[0]} if key[0] else {"category": key[1]}), "from": old.get(key), "to": new.get(key)}
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    return {"agent": inquiry.name(envelope.partition) or "(erased)", "contracts": changed}


def _terms(clause: Clause) -> dict[str, Any]:
    terms = {"keep_micros" if isinstance(clause.keep, int) else "keep": clause.keep, "reset_on": clause.reset_on}
    return {name: value for name, value in terms.items() if value is not None}


def _policy(inquiry: Inquiry, envelope: Envelope[Any]) -> dict[str, Any]:
    earlier = inquiry.log.event(envelope.stream, envelope.version - 1)
    facts = earlier.envelope.facts if earlier else None
    old, new = facts.rules if isinstance(facts, ControlEvent) else Rules(), envelope.facts.rules
    pairs = {field: (getattr(old, field), getattr(new, field)) for field in Rules.__struct_fields__}
    changed = {field: {"from": was, "to": now} for field, (was, now) in pairs.items() if was != now}
    return dict(msgspec.json.decode(msgspec.json.encode(changed)))


def _grant(inquiry: Inquiry, envelope: Envelope[Any]) -> dict[str, Any]:
    terms, name = inquiry.first_events([envelope.stream])[0].envelope.facts, inquiry.name
    ids = {"holder": terms.holder, "project": terms.project, "user": terms.person, "agent": terms.agent}
    details = {key: name(stream) or "(erased)" for key, stream in ids.items() if stream}
    expires_at = terms.expires_at and to_datetime(terms.expires_at).isoformat()
    limits = {"rights": list(terms.rights), "clearance": terms.clearance, "purposes": list(map(name, terms.purposes))}
    return details | {key: value for key, value in (limits | {"expires_at": expires_at}).items() if value}


def _proposal(inquiry: Inquiry, envelope: Envelope[Any]) -> dict[str, Any]:
    made = inquiry.first_events([envelope.stream])[0].envelope
    asked = {"action": made.facts.action, "scope": made.facts.scope, "proposed_by": inquiry.name(made.actor)}
    return {"approved": envelope.facts.approved, **asked, "record": envelope.facts.record or None}


def _prompt(inquiry: Inquiry, envelope: Envelope[Any]) -> dict[str, Any]:
    standing = envelope.facts.standing
    tallies = {"trial": standing.trial, "watch": standing.watch}
    evidence = {name: msgspec.to_builtins(evidence_of(tally)) for name, tally in tallies.items() if tally.episodes}
    verdict = {"status": standing.status, "tested": standing.tested, "by_test": _is_by_test(envelope)}
    return {"refinement": envelope.facts.refinement, **verdict, **evidence}


def _is_by_test(envelope: Envelope[Any]) -> bool:
    return isinstance(envelope.facts, RefinementDecided) and envelope.facts.by_test


# A feature whose changes an auditor should see adds its event types here.
_KINDS: dict[str, _Kind] = {
    ContractsSet.TYPE: _Kind("contracts", "set", _contracts),
    PolicySet.TYPE: _Kind("policy", "set", _policy),
    GrantIssued.TYPE: _Kind("grant", "issued", _grant),
    GrantRevoked.TYPE: _Kind("grant", "revoked", _grant),
    GrantReinstated.TYPE: _Kind("grant", "reinstated", _grant),
    ProposalReviewed.TYPE: _Kind("proposal", "reviewed", _proposal),
    RefinementProposed.TYPE: _Kind("prompt", "proposed", _prompt),
    RefinementDecided.TYPE: _Kind("prompt", "decided", _prompt),
}
_COLUMNS: list[Column[Event]] = [
    Column("position", "integer", lambda _, event: event.envelope.position),
    Column("at", "time", lambda _, event: to_datetime(event.envelope.recorded_at)),
    Column("subject", "text", lambda _, event: _kind(event).subject),
    Column("change", "text", lambda _, event: _kind(event).verb),
    Column("id", "text", lambda _, event: event.envelope.stream),
    Column("decided_by", "text", lambda inquiry, event: inquiry.name_or_erased(event.envelope.actor)),
    Column("grant", "text", lambda _, event: event.envelope.grant or None),
    Column("reason", "text", lambda _, event: reason_of(event)),
    Column("details", "json", lambda inquiry, event: _kind(event).details(inquiry, event.envelope)),
]
LAYOUT = Layout("approvals", "Who approved each change of policy, grant or prompt?", _COLUMNS)
