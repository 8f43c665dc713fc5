"""Episodes as callers see them. These functions work inside a read that is already open."""

from collections.abc import Sequence
from datetime import timedelta

import apsw
import msgspec

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Invalid
from mnemolog.domain.labels import CLASSIFICATIONS, TRUSTS, narrowest
from mnemolog.domain.learning.episodes import FAILED, Episode, Evaluation, Story
from mnemolog.domain.times import to_datetime
from mnemolog.engine.handle import Handle
from mnemolog.engine.presenter import Presenter
from mnemolog.projections.items import episodes, queries
from mnemolog.projections.items.episodes import EvaluationRow, MeasuresRow
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item


def episodes_in(handle: Handle, access: Access) -> list[tuple[Item, Episode]]:
    """List every episode that the gate admits, oldest first. The caller must put those that it uses in its receipt."""
    gate, present = Gate(access), handle.present(access)
    return handle.derived.items.query(
        lambda db: presented(db, gate, present, queries.records(db, gate, 0, None, "episode"))
    )


def presented(db: apsw.Connection, gate: Gate, present: Presenter, items: Sequence[Item]) -> list[tuple[Item, Episode]]:
    streams = [item.stream for item in items]
    measures, rows = episodes.measures(db, streams), episodes.evaluations(db, gate, streams)
    labelled = [_with_notes(item, rows.get(item.stream, ())) for item in items]
    return [
        (item, episode_of(present, item, measures.get(item.stream) or MeasuresRow(""), shown))
        for item, shown in labelled
    ]


def _with_notes(item: Item, rows: Sequence[EvaluationRow]) -> tuple[Item, list[EvaluationRow]]:
    """An episode is as sensitive as the notes shown with it. A note whose purposes clash with theirs is left out."""
    shown = []
    for row in rows:
        if row.note or row.failure:
            try:
                purposes = narrowest(tuple(item.purposes.split()), tuple(row.purposes.split()))
                item = item._replace(level=max(item.level, row.level), purposes=" ".join(purposes))
            except Invalid:
                row = row._replace(note=None, failure=None)
        shown.append(row)
    return item, shown


def episode_of(present: Presenter, item: Item, measures: MeasuresRow, rows: Sequence[EvaluationRow] = ()) -> Episode:
    body = item.decoded()
    metadata = body.metadata
    story = msgspec.convert(metadata, Story)
    outcome, micros = rows[-1].outcome if rows else measures.outcome, measures.latency_micros
    evaluations = tuple(evaluation_of(present, row) for row in rows)
    failure = story.failure_class(evaluations) if outcome in FAILED else None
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
        score=rows[-1].score if rows else None,
        evaluations=evaluations,
        assignment=measures.assignment or None,
        agent=present.name(measures.agent),
        user=present.user(item.partition),
        run=present.name(measures.cause),
        classification=CLASSIFICATIONS[item.level],
        trust=TRUSTS[item.trust],
        at=to_datetime(item.at),
        text=body.text,
    )


def evaluation_of(present: Presenter, row: EvaluationRow) -> Evaluation:
    actor, at = present.name(row.actor), to_datetime(row.recorded_at)
    return Evaluation(row.stream, row.episode, row.outcome, row.score, row.evaluator, row.note, row.failure, actor, at)
