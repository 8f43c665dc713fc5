"""An episode is a record that is never revised. What is learnt about it later is an evaluation, in its own stream."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, get_args

from msgspec import Struct, structs

from mnemolog.domain import records, timeline
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.events import Envelope, Facts
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import Classification, Labelled, Trust
from mnemolog.domain.learning.failure_classes import SILENT, UNCLASSIFIED, classify
from mnemolog.domain.record_events import Change, RecordWritten
from mnemolog.domain.values import encode

Outcome = Literal["success", "failure", "partial", "unknown"]
Evaluator = Literal["person", "agent", "check"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
FAILED: tuple[Outcome, ...] = ("failure", "partial")
EVALUATORS: tuple[Evaluator, ...] = get_args(Evaluator)
_PART_CHARACTERS, _TEXT_CHARACTERS = 2000, 8000


class EpisodeRecorded(RecordWritten, frozen=True):
    """The metadata in its body is a `Story`. The numbers are in the envelope, so they outlive pruning."""

    TYPE = "episode.recorded"
    outcome: Outcome = "unknown"
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_micros: int | None = None
    cost: float | None = None
    assignment: str = ""
    agent: str = ""
    ends_run: bool = False  # true for the episode that a run's end makes, whose cause is that run


class Story(Struct, frozen=True, omit_defaults=True):
    """The keys of an episode's metadata. The caller's own keys are stored beside them."""

    task: str = ""
    task_type: str | None = None
    domain: str | None = None
    role: str | None = None
    input: Any = None
    output: Any = None
    decisions: tuple[str, ...] = ()
    reasoning: str | None = None
    errors: tuple[str, ...] = ()
    surprises: tuple[str, ...] = ()
    steps: tuple[dict[str, Any], ...] = ()
    failure: str | None = None

    def all_errors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.errors, *(step["error"] for step in self.steps if step.get("error")))))

    def failure_class(self, evaluations: Sequence["Evaluation"] = ()) -> str:
        """The class that was named last. If none was, or that says nothing, the rules read errors and notes."""
        newest_first = evaluations[::-1]
        named = next((evaluation.failure for evaluation in newest_first if evaluation.failure), self.failure)
        if named and named not in (SILENT, UNCLASSIFIED):
            return named
        notes = [evaluation.note for evaluation in newest_first if evaluation.note]
        found = classify(self.all_errors(), (*notes, *self.surprises))
        return named if named and found in (SILENT, UNCLASSIFIED) else found

    def text(self) -> str:
        """The text that is indexed: the request, what went wrong, and what the agent made of it."""
        parts = (self.task, self.input, *self.all_errors(), *self.surprises, *self.decisions, self.reasoning)
        texts = (part[:_PART_CHARACTERS] for part in (*parts, self.output) if isinstance(part, str) and part)
        return "\n".join(dict.fromkeys(texts))[:_TEXT_CHARACTERS]


class EvaluationBody(Struct, frozen=True, omit_defaults=True):
    note: str | None = None
    failure: str | None = None


class EpisodeEvaluated(Labelled, frozen=True):
    """The latest evaluation of an episode decides its outcome."""

    TYPE = "episode.evaluated"
    BODY = EvaluationBody
    episode: str = ""
    outcome: Outcome = "unknown"
    score: float | None = None
    by: Evaluator | None = None


EVENT_TYPES: tuple[type[Facts], ...] = (EpisodeRecorded, EpisodeEvaluated)


class Evaluation(Struct, frozen=True):
    """A later verdict on an episode."""

    id: str
    episode: str
    outcome: Outcome
    score: float | None
    by: Evaluator | None
    note: str | None
    failure: str | None
    actor: str | None
    at: datetime


class Episode(Struct, frozen=True):
    """One attempt at a task, with its evaluations."""

    id: str
    task: str
    outcome: Outcome
    """The outcome of its latest evaluation, or else the one that was recorded."""
    failure: str | None
    """The class of a failure, or of a partial success."""
    task_type: str | None
    domain: str | None
    role: str | None
    input: Any
    output: Any
    decisions: tuple[str, ...]
    reasoning: str | None
    errors: tuple[str, ...]
    surprises: tuple[str, ...]
    steps: tuple[dict[str, Any], ...]
    """Each has a `name`, and an `error` if it failed."""
    metadata: dict[str, Any]
    input_tokens: int | None
    output_tokens: int | None
    latency: timedelta | None
    cost: float | None
    recorded_outcome: Outcome
    score: float | None
    evaluations: tuple[Evaluation, ...]
    assignment: str | None
    agent: str | None
    user: str | None
    run: str | None
    classification: Classification
    trust: Trust
    at: datetime
    text: str
    """The words that are indexed, and that a prompt quotes."""


def record(batch: Batch, access: Access, change: Change, measured: EpisodeRecorded) -> str:
    """Write an episode and return its id. `measured` supplies the fields that a plain record lacks."""
    # A time from a clock that runs fast would hide the episode until then.
    at = None if change.valid_from is None else min(change.valid_from, batch.now)
    write = records.plan_remember(batch, access, structs.replace(change, form="episode", valid_from=at))
    facts = structs.replace(measured, **structs.asdict(write.facts), agent=access.place.agent)
    return records.commit(batch, access, structs.replace(write, facts=facts))


def require_episode(batch: Batch, access: Access, episode: object) -> Envelope[RecordWritten]:
    envelope = timeline.require_live(batch, access, episode, "episode").envelope
    if envelope.stream != episode or getattr(envelope.facts, "form", None) != "episode":
        raise access.not_found(episode, "episode")
    return envelope


def evaluate(
    batch: Batch,
    access: Access,
    episode: Envelope[RecordWritten],
    verdict: EpisodeEvaluated,
    body: EvaluationBody,
    sources: tuple[str, ...] = (),
) -> None:
    """Write an evaluation. It takes the episode's labels and cites the episode, so it is erased with it."""
    was = episode.facts
    facts = structs.replace(verdict, classification=was.classification, purposes=was.purposes, episode=episode.stream)
    payload = None if body == EvaluationBody() else encode(body, "The evaluation")
    cited = (episode.reference, *sources)
    batch.add(access.origin, episode.partition, batch.start(new_id()), facts, payload, (), cited)
