"""The operations that record an episode and evaluate it."""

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
    """Store one attempt at a task, and return it as an episode.

    Args:
        task: What the agent was asked to do.
        outcome: How it went: `success`, `failure`, `partial` or `unknown`.
        errors: The error messages that the agent met, oldest first.
        task_type: Your own name for this kind of task. Learning compares steps only within one task type.
        domain: Your own name for the field that the task belongs to.
        role: Your own name for the part that the agent played.
        input: What the agent was given, as any JSON value.
        output: What the agent produced, as any JSON value.
        decisions: The choices that the agent made, each as a text.
        reasoning: Why the agent acted as it did.
        surprises: What turned out otherwise than the agent expected, each as a text.
        steps: What the agent did, in order. Each is a name, or a dict with a `name`, an `error` if it failed, and any
            other keys.
        failure: The class of a failure or a partial success, which may be one of your own. By default `model` chooses
            it, or else rules do, from the words of the errors.
        model: A language model that chooses the failure's class. Nothing is stored if it fails.
        input_tokens: How many tokens the attempt sent to models.
        output_tokens: How many tokens the attempt received from models.
        latency: How long the attempt took.
        cost: What the attempt cost, in a unit of your choice.
        assignment: The id of the assignment that the task ran under. Its outcome then counts for the trials in it.
        at: When it happened. By default, or if the time is in the future, that is now.
        classification: How sensitive it is. By default it is `internal`, or as strict as its sources and the calling
            run.
        purposes: The only purposes for which it may be read. By default it inherits those of its sources and the
            calling run.
        trust: How far it can be relied on. By default it is `stated`, or as weak as its weakest source.
        subjects: The users whom it is about. Erasing one of them erases it too.
        sources: The ids of the items that it was made from. It inherits their labels, and is erased with them.
        ttl: How long to keep it. After that it is hidden from every read, and destroyed.
        metadata: JSON values of your own, which `where=` can filter on. No key may be the name of an episode's field.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Erased: The episode that this `idempotency_key` recorded has since been pruned or erased.
    """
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
    """Judge an episode afterwards. The episode stays as it was recorded, and its latest evaluation gives its outcome.

    Args:
        id: The episode's id.
        outcome: How it really went: `success`, `failure`, `partial` or `unknown`.
        score: A number on a scale of your own.
        by: Who judged it: a `person`, an `agent` or a `check`.
        note: The reason for the verdict. The rules for failure classes read it too.
        failure: The class of the failure, which may be one of your own.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        NotFound: This handle can see no episode with this id.
    """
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
