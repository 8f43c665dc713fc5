"""What people and agents do to a refinement: propose it, carry it to another domain, adopt it, withdraw it."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import records, timeline
from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict, Denied
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.grants import line_of
from mnemolog.domain.learning import refinements
from mnemolog.domain.learning.refinements import (
    LIVE,
    RefinementDecided,
    RefinementProposed,
    Standing,
    Status,
    TrialEnvelope,
)
from mnemolog.domain.learning.sequential import DEFAULT_EPISODES, Tally
from mnemolog.domain.record_events import Change, Write
from mnemolog.domain.timeline import require_source

Decision = Literal["adopt", "approve", "withdraw"]
_ALLOWED_FROM: dict[Decision, tuple[Status, ...]] = {
    "adopt": ("on_trial", "awaiting_approval", "rejected", "undecided", "rolled_back", "withdrawn"),
    "approve": ("awaiting_approval",),
    "withdraw": LIVE,
}


class TrialPlan(Struct, frozen=True):
    change: Change
    most_episodes: int = DEFAULT_EPISODES
    pattern: str = ""
    applies: str = ""
    on_trial: bool = True


def propose(batch: Batch, access: Access, plan: TrialPlan, tried: TrialEnvelope | None = None) -> None:
    """Write a refinement and start its trial. `tried` is the end of an earlier trial of the same words, if any."""
    if tried:
        # Trying the same words until they pass would adopt anything in the end.
        raise Conflict(
            f"This wording has had its trial, as {tried.facts.refinement}, and is "
            f"{_said(tried.facts.standing.status)}. Try another, with text= or model=."
        )
    write = records.plan_remember(batch, access, replace(plan.change, form="instruction"))
    _require_shareable(batch, access, write)
    if plan.applies and (status := require(batch, access, plan.applies).facts.standing.status) != "adopted":
        raise Conflict(f"Refinement {plan.applies} is {_said(status)}. Only an adopted one can be applied elsewhere.")
    standing = Standing("on_trial", plan.most_episodes)
    if not plan.on_trial and access.rules.refinement_needs_approval:
        standing = replace(standing, status="awaiting_approval")
    elif not plan.on_trial:
        access.demand("approve")
        standing = replace(standing, status="adopted")
    record = records.commit(batch, access, write)
    facts = RefinementProposed(record, standing, 1, batch.first_position - 1, plan.pattern, plan.applies)
    batch.add(access.origin, write.partition, batch.start(refinements.trial_stream(record)), facts)


def decide(batch: Batch, access: Access, refinement: str, decision: Decision) -> None:
    access.demand("approve", "read")
    entry = require(batch, access, refinement)
    was = entry.facts.standing
    if was.status not in _ALLOWED_FROM[decision]:
        raise Conflict(f"Refinement {refinement} is {_said(was.status)}, so there is nothing to {decision}.")
    standing = replace(was, status="withdrawn")
    if decision != "withdraw":
        if access.rules.refinement_needs_approval:
            _require_second_actor(batch, access, timeline.require_record(batch.streams, access, refinement))
        tested = was.tested and was.status == "awaiting_approval"
        standing = replace(was, status="adopted", tested=tested, watch=Tally())
    facts = RefinementDecided(refinement, standing, entry.version + 1, batch.first_position - 1)
    batch.add(access.origin, entry.partition, entry.stream, facts)


def require(batch: Batch, access: Access, refinement: str) -> TrialEnvelope:
    timeline.require_live(batch, access, refinement, "refinement")
    if (entry := refinements.latest(batch.streams, refinement)) is None:
        raise access.not_found(refinement, "refinement")
    return entry


def _require_shareable(batch: Batch, access: Access, write: Write) -> None:
    """A trial shows its wording to everyone in its scope, and a user's pattern may quote that user's episodes."""
    place = access.place
    shared = (write.partition, place.tenant, place.project, place.agent, *((place.member,) if access.layers else ()))
    if any(require_source(batch, access, source).partition not in shared for source in write.sources):
        raise Denied(
            "This comes from one user's episodes, so it can only be a refinement of that user's. "
            "Propose it with their handle and scope='user', or start from a pattern that is shared."
        )
    if write.promotes and access.rules.promotion_needs_approval and not access.layers:
        raise Denied(
            "This would share a lesson more widely, which the policy holds for approval. "
            "Propose it with a handle of the scope that it is for, from a pattern that has been promoted there."
        )


def _require_second_actor(batch: Batch, access: Access, record: Envelope[Any]) -> None:
    made = (batch.streams.event(record.stream, 1) or timeline.with_body(batch.streams, record)).envelope
    streams, actor, grant = batch.streams, access.origin.actor, access.origin.grant
    if not actor:
        problem = "An approval must say who gave it. Name an actor: store.memory(actor=...), or in the grant."
    elif actor == made.actor or grant in line_of(streams, made.grant) or made.grant in line_of(streams, grant):
        problem = "Whoever proposed a refinement can't approve it, by name or by token. Ask someone else."
    else:
        return
    raise Refusal(Denied(problem), "right", made)


def _said(status: Status) -> str:
    return status.replace("_", " ")
