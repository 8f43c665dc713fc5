"""`mem.episodes`: what an agent tried, and how it went."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Erased
from mnemolog.domain.labels import Classification, Trust
from mnemolog.domain.learning import episodes
from mnemolog.domain.learning.episodes import EpisodeEvaluated, EpisodeRecorded, EvaluationBody, Evaluator, Outcome
from mnemolog.domain.secrets import Screen
from mnemolog.domain.values import check_choice, check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.episodes import checks
from mnemolog.operations.episodes.results import Episode, Evaluation, by_rules, episode_of, evaluation_of
from mnemolog.operations.forming.model_calls import Model
from mnemolog.projections.items.episodes import measures_of, verdict_of
from mnemolog.projections.items.rows import items_of


@operation("episodes.record", "write", action="episode")
def record(
    handle: Handle,
    /,
    task: str,
    outcome: Outcome = "unknown",
    *,
    errors: Sequence[str] | None = None,
    task_type: str | None = None,
    domain: str | None = None,
    role: str | None = None,
    input: Any = None,
    output: Any = None,
    decisions: Sequence[str] | None = None,
    reasoning: str | None = None,
    surprises: Sequence[str] | None = None,
    steps: Sequence[Mapping[str, Any] | str] | None = None,
    failure: str | None = None,
    model: Model | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    latency: timedelta | None = None,
    cost: float | None = None,
    assignment: str | None = None,
    at: datetime | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    ttl: timedelta | None = None,
    metadata: dict[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> Episode:
    """Store one attempt at a task. A failure's class is `failure`, or else comes from `model`, or from rules."""
    told = checks.story(
        task, task_type=task_type, domain=domain, role=role, input=input, output=output, decisions=decisions,
        reasoning=reasoning, errors=errors, surprises=surprises, steps=steps, failure=failure,
    )  # fmt: skip
    measured = checks.measures(outcome, input_tokens, output_tokens, latency, cost, assignment)
    change = arguments.change(
        classification=classification, purposes=purposes, trust=trust, subjects=subjects, sources=sources, ttl=ttl,
        valid_from=at,
    )  # fmt: skip
    # A model may answer otherwise when it is asked again, so its answer is not among the key's inputs.
    inputs = (checks.metadata_of(told, metadata), change, measured)
    if outcome in episodes.FAILED and failure is None:
        found = by_rules(told) if model is None else checks.by_model(model, told, _screen(handle))
        told = replace(told, failure=found)
    whole = replace(change, text=told.text(), metadata=checks.metadata_of(told, metadata))
    events, present = handle.write(
        lambda batch, access: episodes.record(batch, access, whole, measured), idempotency_key, inputs
    )
    (event,) = (event for event in events if isinstance(event.envelope.facts, EpisodeRecorded))
    if event.payload is None:
        raise Erased("The episode that this idempotency_key recorded has been pruned or erased.")
    return episode_of(present, items_of([event])[0], measures_of(event))


@operation("episodes.evaluate", "write")
def evaluate(
    handle: Handle,
    /,
    id: str,
    outcome: Outcome,
    *,
    score: float | None = None,
    by: Evaluator | None = None,
    note: str | None = None,
    failure: str | None = None,
    idempotency_key: str | None = None,
) -> Evaluation:
    """Judge an episode afterwards. It stays as it was recorded, and its latest evaluation gives its outcome."""
    episode = check_name(id, "id")
    verdict = EpisodeEvaluated(
        outcome=check_choice(outcome, "outcome", episodes.OUTCOMES),
        score=checks.number(score, "score"),
        by=None if by is None else check_choice(by, "by", episodes.EVALUATORS),
    )
    body = EvaluationBody(
        None if note is None else arguments.record_text(note, "note"),
        None if failure is None else check_name(failure, "failure"),
    )

    def decide(batch: Batch, access: Access) -> None:
        episodes.evaluate(batch, access, episodes.require_episode(batch, access, episode), verdict, body)

    events, present = handle.write(decide, idempotency_key, (episode, verdict, body))
    (event,) = (event for event in events if isinstance(event.envelope.facts, EpisodeEvaluated))
    return evaluation_of(present, verdict_of(event))


def _screen(handle: Handle) -> Screen | None:
    """What the policy keeps out of the store is kept from the model too."""
    policy = handle.under("episode").admitted().rules.secrets
    return None if policy == "allow" else Screen(policy, "The episode")
