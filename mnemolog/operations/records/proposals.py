"""The methods of `Memory` for writes that wait for a second actor."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, get_args

from msgspec.structs import replace

from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid
from mnemolog.domain.events import Event
from mnemolog.domain.governance import proposals
from mnemolog.domain.governance.proposals import ProposalMade, ProposalReviewed, Status
from mnemolog.domain.ids import reference
from mnemolog.domain.labels import Classification, Scope, Trust, strictest
from mnemolog.domain.operations import Operation
from mnemolog.domain.records import Change, Write
from mnemolog.domain.results import Proposal
from mnemolog.domain.values import check_choice, check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.projections.items.proposals import candidates


@operation("memory.propose", "write")
def propose(
    handle: Handle,
    /,
    text: str | None = None,
    *,
    revises: str | None = None,
    retracts: str | None = None,
    key: str | None = None,
    scope: Scope | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    valid_from: datetime | None = None,
    valid_until: datetime | None = None,
    ttl: timedelta | None = None,
    metadata: dict[str, Any] | None = None,
    importance: float | None = None,
    triple: Sequence[str] | None = None,
    entities: Sequence[str] | None = None,
    supersedes: Sequence[str] | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> Proposal:
    """Queue a new record, or the revision or retraction of the one whose id is given, whatever the policy."""
    change = arguments.change(
        text=text, key=key, scope=scope, classification=classification, purposes=purposes, trust=trust,
        subjects=subjects, sources=sources, valid_from=valid_from, valid_until=valid_until, ttl=ttl,
        metadata=metadata, importance=importance, triple=triple, entities=entities, supersedes=supersedes,
    )  # fmt: skip
    revised = None if revises is None else check_name(revises, "revises")
    retracted = None if retracts is None else check_name(retracts, "retracts")
    if retracted and (revised or change != Change(sources=change.sources)):
        raise Invalid("A proposal to retract takes only retracts=, sources= and reason=.")
    if (why := arguments.reason(reason)) and not retracted:
        raise Invalid("reason= is for a proposal to retract. Pass retracts= too, or leave it out.")
    if revised and (change.key or change.scope):
        raise Invalid("A revision keeps its record's key and scope. Leave key= and scope= out.")

    def plan(batch: Batch, access: Access) -> Write:
        if retracted:
            return records.plan_forget(batch, access, retracted, None, change.sources, why)
        if revised:
            return records.plan_revise(batch, access, revised, change)
        return records.plan_remember(batch, access, change)

    # A proposal to change a record shows what the record says, so it needs the right to read too.
    operation: Operation = "revise" if revised or retracted else "remember"
    events, present = handle.under(operation).write(
        lambda batch, access: proposals.propose(batch, access, plan(batch, access)),
        idempotency_key,
        ("propose", revised, retracted, change, why),
    )  # fmt: skip
    return present.proposal(next(event for event in events if isinstance(event.envelope.facts, ProposalMade)))


@operation("memory.proposals", "read")
def list_proposals(
    handle: Handle,
    /,
    *,
    status: Status | None = "pending",
    limit: int | None = None,
    after: Proposal | str | None = None,
) -> list[Proposal]:
    """Proposals, oldest first; with `status=None`, the reviewed ones too. Without the approve right, one's own."""
    wanted = None if status is None else check_choice(status, "status", get_args(Status))
    most = arguments.optional_count(limit, "limit")
    last = None if after is None else reference(check_name(getattr(after, "id", after), "after"), 1)

    def query(access: Access) -> Reading[list[Proposal]]:
        start = arguments.page_position(handle.log, access, last, "proposal")
        rows = handle.derived.items.query(lambda db: candidates(db, access, wanted, start))
        found = list(map(handle.present(access).proposal, islice(_listed(handle, access, rows), most)))
        level = strictest("public", *(proposal.classification for proposal in found))
        return Reading(found, spans=tuple((p.id, 1, p.version) for p in found), classification=level)

    return handle.read(query)[0]


@operation("memory.review", "write", rights=("approve", "read"))
def review(
    handle: Handle, /, id: str, *, approve: bool, note: str | None = None, idempotency_key: str | None = None
) -> Proposal:
    """Approve a proposal, which makes its write, or reject it. The reviewer must be named, and not its maker."""
    if not isinstance(approve, bool):
        raise Invalid(f"approve must be True or False, not {type(approve).__name__}.")
    inputs = check_name(id, "id"), approve, None if note is None else arguments.record_text(note, "note")
    events, present = handle.write(
        lambda batch, access: proposals.review(batch, access, *inputs), idempotency_key, inputs
    )
    return present.proposal(next(event for event in events if isinstance(event.envelope.facts, ProposalReviewed)))


def _listed(handle: Handle, access: Access, rows: list[tuple[str, int]]) -> Iterator[Event]:
    for stream, version in rows:
        made = handle.log.event(stream, 1)
        if made and proposals.is_listed_for(access, made) and (last := handle.log.event(stream, version)):
            # A reviewer's note can be more sensitive than the proposal. The verdict is shown without it.
            yield replace(last, payload=None) if access.objection(last.envelope) else last
