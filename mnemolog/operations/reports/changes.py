"""Changes to what governs a tenant, and who answers for each."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.control import ControlEvent, PolicySet, Rules
from mnemolog.domain.governance.grants import GrantIssued, GrantReinstated, GrantRevoked
from mnemolog.domain.governance.proposals import ProposalReviewed
from mnemolog.domain.learning.contracts import ContractsSet
from mnemolog.domain.learning.refinements import RefinementDecided, RefinementProposed
from mnemolog.domain.times import to_datetime
from mnemolog.operations.refinements.results import evidence_of
from mnemolog.operations.reports.contracts import contract_details
from mnemolog.operations.reports.inquiry import Inquiry, period, reason_of
from mnemolog.operations.reports.report import Definition, Findings
from mnemolog.operations.reports.restricted import PERIOD


class Change(NamedTuple):
    subject: str
    verb: str
    details: Callable[[Inquiry, Envelope[Any]], dict[str, Any]]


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
    limits = {
        "rights": list(terms.rights), "clearance": terms.clearance, "purposes": list(map(name, terms.purposes)),
        "expires_at": terms.expires_at and to_datetime(terms.expires_at).isoformat(),
    }  # fmt: skip
    return details | {key: value for key, value in limits.items() if value}


def _proposal(inquiry: Inquiry, envelope: Envelope[Any]) -> dict[str, Any]:
    made = inquiry.first_events([envelope.stream])[0].envelope
    asked = {"action": made.facts.action, "scope": made.facts.scope, "proposed_by": inquiry.name(made.actor)}
    return {"approved": envelope.facts.approved, **asked, "record": envelope.facts.record or None}


def _prompt(inquiry: Inquiry, envelope: Envelope[Any]) -> dict[str, Any]:
    standing = envelope.facts.standing
    evidence = {"trial": standing.trial, "watch": standing.watch}
    return {
        "refinement": envelope.facts.refinement, "status": standing.status, "tested": standing.tested,
        "by_test": _is_by_test(envelope),
        **{name: msgspec.to_builtins(evidence_of(tally)) for name, tally in evidence.items() if tally.episodes},
    }  # fmt: skip


def _is_by_test(envelope: Envelope[Any]) -> bool:
    return isinstance(envelope.facts, RefinementDecided) and envelope.facts.by_test


# A feature whose changes an auditor should see adds its event types here.
CHANGES: dict[str, Change] = {
    ContractsSet.TYPE: Change("contracts", "set", contract_details),
    PolicySet.TYPE: Change("policy", "set", _policy),
    GrantIssued.TYPE: Change("grant", "issued", _grant),
    GrantRevoked.TYPE: Change("grant", "revoked", _grant),
    GrantReinstated.TYPE: Change("grant", "reinstated", _grant),
    ProposalReviewed.TYPE: Change("proposal", "reviewed", _proposal),
    RefinementProposed.TYPE: Change("prompt", "proposed", _prompt),
    RefinementDecided.TYPE: Change("prompt", "decided", _prompt),
}


def _find(inquiry: Inquiry, since: int | None = None, until: int | None = None) -> Findings:
    events = list(inquiry.events_of(CHANGES, period(since, until)))
    subjects = Counter(CHANGES[event.envelope.facts.TYPE].subject for event in events)
    unattributed = sum(not (e.envelope.actor or _is_by_test(e.envelope)) for e in events)
    summary = {"changes": dict(sorted(subjects.items())), "unattributed": unattributed}
    return Findings([_row(inquiry, event) for event in events], summary)


def _row(inquiry: Inquiry, event: Event) -> tuple[Any, ...]:
    e, change = event.envelope, CHANGES[event.envelope.facts.TYPE]
    actor = inquiry.name(e.actor) or ("(erased)" if e.actor else None)
    return (
        e.position, to_datetime(e.recorded_at), change.subject, change.verb, e.stream, actor, e.grant or None,
        reason_of(event), change.details(inquiry, e),
    )  # fmt: skip


APPROVALS = Definition(
    "approvals",
    "Who approved each change of policy, grant or prompt?",
    PERIOD,
    {
        "position": "integer", "at": "time", "subject": "text", "change": "text", "id": "text", "decided_by": "text",
        "grant": "text", "reason": "text", "details": "json",
    },
    _find,
)  # fmt: skip
