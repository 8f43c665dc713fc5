"""Proposals: writes to records that wait until a second person has reviewed them."""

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
from mnemolog.domain.record_events import Change, Write
from mnemolog.domain.results import Proposal
from mnemolog.domain.values import check_choice, check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.records.versions import REVISE
from mnemolog.projections.items.proposals import candidates


@operation("memory.propose", "write", action="remember")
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
    """Propose a new record, or the revision or retraction of one, whatever the policy says.

    Nothing changes until someone else approves it with `review`.

    Args:
        text: The text of the new record or version.
        revises: The id of the record to revise.
        retracts: The id of the record to retract. It takes only `sources` and `reason` with it.
        key: A name for the record. If its scope already has a record with this key, this becomes that record's next
            version.
        scope: Who shares it: `session`, `user`, `agent`, `project` or `global`. By default it is the narrowest of user,
            agent and project that the handle names.
        classification: How sensitive it is. By default it is `internal`, or as strict as its previous version, its
            sources and the calling run.
        purposes: The only purposes for which it may be read. By default it inherits those of its previous version, its
            sources and the calling run.
        trust: How far it can be relied on. By default it is `stated`, or as weak as its weakest source.
        subjects: The users whom it is about. Erasing one of them erases it too.
        sources: The ids of the items that it was made from. It inherits their labels, and is erased with them.
        valid_from: When it became true. By default that is now.
        valid_until: When it stops being true. By default it has no end.
        ttl: How long to keep it. After that it is hidden from every read, and destroyed.
        metadata: JSON values of your own, which `where=` can filter on.
        importance: A number from 0 to 1, for the `importance` signal of a search. By default it is 0.5.
        triple: The fact as three strings: its subject, relation and object.
        entities: The names of other things that it mentions, for the graph.
        supersedes: The ids of records that stop being true where this one starts.
        reason: Why the record should be retracted, in words.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    change = arguments.change_from(locals())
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
    events, present = (handle.under(REVISE) if revised or retracted else handle).write(
        lambda batch, access: proposals.propose(batch, access, plan(batch, access)),
        idempotency_key,
        ("propose", revised, retracted, change, why),
    )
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
    """List proposals, oldest first. A token without the approve right sees only its own.

    Args:
        status: List only those with this status. None lists them all.
        limit: The most results to return. By default all are returned.
        after: The last proposal of the previous page, or its id.
    """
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
    """Approve a proposal, which makes its write, or reject it.

    The handle must name the reviewer, who can't be the one who made the proposal.

    Args:
        id: The id of the proposal.
        approve: True to approve it, or False to reject it.
        note: The reviewer's remark.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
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
