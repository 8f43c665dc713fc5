"""Episodes as callers see them, for use inside a read that is already open."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import apsw
import msgspec
from msgspec import Struct

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Invalid
from mnemolog.domain.labels import CLASSIFICATIONS, TRUSTS, Classification, Trust, narrowest
from mnemolog.domain.learning.episodes import FAILED, Evaluator, Outcome, Story
from mnemolog.domain.learning.failure_classes import classify
from mnemolog.domain.times import to_datetime
from mnemolog.engine.handle import Handle
from mnemolog.engine.presenter import Presenter
from mnemolog.projections.items import episodes, queries
from mnemolog.projections.items.episodes import Measures, Verdict
from mnemolog.projections.items.gate import Gate, Selection
from mnemolog.projections.items.rows import Item

__all__ = ["FAILED", "Episode", "Evaluation", "by_rules", "episode_of", "episodes_in", "evaluation_of", "presented"]


class Evaluation(Struct, frozen=True):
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
    id: str
    task: str
    outcome: Outcome
    """That of the latest evaluation, or else the recorded one."""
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


def episodes_in(handle: Handle, access: Access, selection: Selection | None = None) -> list[tuple[Item, Episode]]:
    """Every episode that the gate admits, in the order recorded. The caller's receipt must name what it hands on."""
    gate, present = Gate(access, selection), handle.present(access)
    return handle.derived.items.query(
        lambda db: presented(db, gate, present, queries.records(db, gate, 0, None, "episode"))
    )


def presented(db: apsw.Connection, gate: Gate, present: Presenter, items: Sequence[Item]) -> list[tuple[Item, Episode]]:
    streams = [item.stream for item in items]
    measures, verdicts = episodes.measures(db, streams), episodes.verdicts(db, gate, streams)
    labelled = [_with_notes(item, verdicts.get(item.stream, ())) for item in items]
    return [
        (item, episode_of(present, item, measures.get(item.stream) or Measures(""), shown)) for item, shown in labelled
    ]


def _with_notes(item: Item, verdicts: Sequence[Verdict]) -> tuple[Item, list[Verdict]]:
    """An episode is as sensitive as the notes shown with it. A note whose purposes clash with theirs is left out."""
    shown = []
    for verdict in verdicts:
        if verdict.note or verdict.failure:
            try:
                purposes = narrowest(tuple(item.purposes.split()), tuple(verdict.purposes.split()))
                item = item._replace(level=max(item.level, verdict.level), purposes=" ".join(purposes))
            except Invalid:
                verdict = verdict._replace(note=None, failure=None)
        shown.append(verdict)
    return item, shown


def episode_of(present: Presenter, item: Item, measures: Measures, verdicts: Sequence[Verdict] = ()) -> Episode:
    body = item.decoded()
    metadata = body.metadata
    story = msgspec.convert(metadata, Story)
    outcome, micros = verdicts[-1].outcome if verdicts else measures.outcome, measures.latency_micros
    failure = _failure(story, verdicts) if outcome in FAILED else None
    return Episode(
        **msgspec.structs.asdict(msgspec.structs.replace(story, failure=failure)),
        id=item.stream,
        outcome=outcome,
        metadata={key: value for key, value in metadata.items() if key not in Story.__struct_fields__},
        input_tokens=measures.input_tokens,
        output_tokens=measures.output_tokens,
        latency=None if micros is None else timedelta(microseconds=micros),
        cost=measures.cost,
        recorded_outcome=measures.outcome,
        score=verdicts[-1].score if verdicts else None,
        evaluations=tuple(evaluation_of(present, verdict) for verdict in verdicts),
        assignment=measures.assignment or None,
        agent=present.name(measures.agent),
        user=present.user(item.partition),
        run=present.name(measures.cause),
        classification=CLASSIFICATIONS[item.level],
        trust=TRUSTS[item.trust],
        at=to_datetime(item.at),
        text=body.text,
    )


def evaluation_of(present: Presenter, v: Verdict) -> Evaluation:
    actor, at = present.name(v.actor), to_datetime(v.recorded_at)
    return Evaluation(v.stream, v.episode, v.outcome, v.score, v.evaluator, v.note, v.failure, actor, at)


def by_rules(story: Story, notes: Sequence[str] = ()) -> str:
    return classify(story.all_errors(), (*notes, *story.surprises))


def _failure(story: Story, verdicts: Sequence[Verdict]) -> str:
    named = next((verdict.failure for verdict in reversed(verdicts) if verdict.failure), story.failure)
    if named in (None, "silent", "other"):  # an evaluation's note may say what the errors didn't
        found = by_rules(story, [verdict.note for verdict in reversed(verdicts) if verdict.note])
        return named if named and found in ("silent", "other") else found
    return str(named)
