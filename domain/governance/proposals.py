"""Writes that wait for a second actor. A proposal is one stream: the write as it was decided, and then its review.

It lives in the partition that it would write to, and cites what the write cites, so that erasure finds it.
"""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from mnemolog.domain import records, timeline
from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict, Denied, Erased
from mnemolog.domain.events import Envelope, Event, Facts
from mnemolog.domain.governance.grants import line_of
from mnemolog.domain.ids import new_id, reference, split_reference
from mnemolog.domain.labels import Labelled, Scope, Trusted
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import (
    Form,
    RecordBody,
    RecordEvent,
    RecordForgotten,
    RecordPromoted,
    RecordRestored,
    RecordWritten,
    Write,
)
from mnemolog.domain.values import encode

ProposedChange = Literal["write", "promote", "revise", "retract", "restore"]
Status = Literal["pending", "approved", "rejected"]
# The fields that pass from a record's event to its proposal, and back to the event that an approval writes.
_LABELS = ("classification", "scope", "session", "purposes", "trust", "loosened")
_OF_VERSIONS = ("valid_from", "valid_until", "expires_at", "form", "importance", "supersedes")
_CARRIED = (*_LABELS, *_OF_VERSIONS, "restores", "undoes", "because")
_ACTIONS: dict[type[RecordEvent], ProposedChange] = {
    RecordPromoted: "promote",
    RecordForgotten: "retract",
    RecordRestored: "restore",
}


class ProposalBody(RecordBody, frozen=True):
    reason: str | None = None  # why the record should be retracted


class ProposalMade(Trusted, frozen=True):
    TYPE = "proposal.made"
    BODY = ProposalBody
    action: ProposedChange = "write"
    scope: Scope = "user"
    session: str = ""
    valid_from: int | None = None  # None stands for the time of approval
    valid_until: int | None = None
    expires_at: int | None = None
    record: str = ""  # the record to revise, restore or retract
    expected_version: int | None = None
    form: Form | None = None
    importance: float = 0.5
    supersedes: tuple[str, ...] = ()
    because: tuple[str, ...] = ()
    restores: int = 0
    undoes: tuple[int, ...] = ()


class Note(Struct, frozen=True):
    text: str


class ProposalReviewed(Labelled, frozen=True):
    """An approval cites what it wrote: the proposal holds the same text, so erasing the record must reach it."""

    TYPE = "proposal.reviewed"
    BODY = Note
    approved: bool = False
    record: str = ""


EVENT_TYPES: tuple[type[Facts], ...] = (ProposalMade, ProposalReviewed)


def submit(batch: Batch, access: Access, write: Write) -> None:
    """Make a write, unless the policy holds it for review. A fork's private write needs none: it reaches nobody."""
    if write.promotes and access.rules.promotion_needs_approval and not access.layers:
        propose(batch, access, write)
    else:
        records.commit(batch, access, write)


def propose(batch: Batch, access: Access, write: Write) -> None:
    was, record = write.facts, write.record
    action = _ACTIONS.get(type(was), "revise" if record else "write")
    # A change to a record is reviewed against the version that it was made from.
    expected = batch.version(record) if record else write.expected_version
    facts = ProposalMade(action=action, record=record, expected_version=expected, **_carried(was, ProposalMade))
    changed = [reference(record, facts.restores or batch.version(record))] if record else []
    sources = tuple(dict.fromkeys((*write.sources, *changed)))
    payload = encode(replace(ProposalBody(*astuple(write.body)), reason=write.reason), "The record")
    batch.add(access.origin, write.partition, batch.start(new_id()), facts, payload, write.subjects, sources)


def review(batch: Batch, access: Access, proposal: str, approve: bool, note: str | None) -> None:
    head = access.require(batch.streams, proposal, "proposal").envelope
    made = batch.streams.event(head.stream, 1)
    if made is None or not isinstance(made.envelope.facts, ProposalMade) or head.stream != proposal:
        raise access.not_found(proposal, "proposal")
    if _has_expired(made.envelope.facts, batch.clock):
        raise Conflict(f"Proposal {proposal} has expired, and there is nothing to review. Make a new one.")
    if made.payload is None:
        raise Erased(f"Proposal {proposal} has been erased, and there is nothing to review.")
    if isinstance(head.facts, ProposalReviewed):
        raise Conflict(f"Proposal {proposal} has already been {status_of(head)}. Make a new one to change that.")
    _require_second_actor(batch.streams, access, made.envelope)
    was = made.envelope.facts
    record = records.commit(batch, access, _write_of(batch, made)) if approve else ""
    facts = ProposalReviewed(was.classification, approve, record, purposes=was.purposes)
    payload = None if note is None else encode(Note(note), "The note")
    cited = (reference(record, batch.version(record)),) if record else ()
    batch.add(access.origin, head.partition, proposal, facts, payload, (), cited)


def status_of(head: Envelope[Any]) -> Status:
    if isinstance(head.facts, ProposalReviewed):
        return "approved" if head.facts.approved else "rejected"
    return "pending"


def is_listed_for(access: Access, made: Event) -> bool:
    """Until it is approved, what a proposal says is for its maker and for those who may review it."""
    envelope = made.envelope
    concerned = "approve" in access.terms.rights or envelope.grant == access.origin.grant
    present = made.payload is not None and not _has_expired(envelope.facts, access.clock)
    return concerned and present and access.objection(envelope) is None


def _require_second_actor(streams: Streams, access: Access, made: Envelope[Any]) -> None:
    actor, grant = access.origin.actor, access.origin.grant
    if not actor:
        problem = "A review must say who made it. Name an actor: store.memory(actor=...), or in the grant."
    elif actor == made.actor:
        problem = "Whoever made a proposal can't review it. Ask someone else."
    elif grant in line_of(streams, made.grant) or made.grant in line_of(streams, grant):
        problem = "This token and the proposer's are the same, or one came from the other. Ask someone else."
    else:
        return
    raise Refusal(Denied(problem), "right", made)


def _write_of(batch: Batch, made: Event) -> Write:
    envelope: Envelope[ProposalMade] = made.envelope
    was = envelope.facts
    if was.record and batch.version(was.record) != was.expected_version:
        raise Conflict(f"Record {was.record} has changed since this was proposed. Reject it, and make a new one.")
    said = body_of(made)
    body = RecordBody(said.text, said.key, said.metadata, said.triple, said.entities)
    kind = next((kind for kind, action in _ACTIONS.items() if action == was.action), RecordWritten)
    write = Write(envelope.partition, kind(**_carried(was, kind)), body, overrules=True, reason=said.reason)
    if was.action != "retract":
        # Retention may have taken a source while the proposal waited. The proposal still says what it was.
        others = (source for source in envelope.sources if split_reference(source)[0] != was.record)
        kept = timeline.still_citable(batch, others)
        write = replace(write, subjects=envelope.subjects, sources=(envelope.reference, *kept))
    return replace(write, record=was.record, expected_version=was.expected_version)


def _carried(facts: Facts, into: type[Facts]) -> dict[str, Any]:
    shared = set(facts.__struct_fields__).intersection(into.__struct_fields__, _CARRIED)
    return {name: getattr(facts, name) for name in shared}


def _has_expired(facts: ProposalMade, now: int) -> bool:
    return facts.expires_at is not None and facts.expires_at <= now
