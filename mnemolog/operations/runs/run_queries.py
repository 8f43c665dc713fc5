"""The queries behind the reads of `mem.runs`. Each passes the gate, and says what its receipt must list."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import apsw
import msgspec
from msgspec.structs import asdict

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Event
from mnemolog.domain.ids import Span, spans_of
from mnemolog.domain.labels import CLASSIFICATIONS, Classification, strictest
from mnemolog.domain.ports import read_stream
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.pieces import Joiner, Pieces
from mnemolog.domain.runs.typed import Tree
from mnemolog.engine.handle import Handle, Reading
from mnemolog.operations.board import state as board_state
from mnemolog.operations.runs.info import (
    RunDiff,
    RunInfo,
    RunState,
    StepDetail,
    StepInfo,
    checkpoint_info,
    run_info,
    step_info,
)
from mnemolog.projections.runs import queries
from mnemolog.projections.runs.queries import Summary, Wanted
from mnemolog.projections.runs.rows import RunRow, StepRow
from mnemolog.replay.runs import comparison, state
from mnemolog.replay.runs.recording import Recording
from mnemolog.replay.runs.state import Drift


class _History(NamedTuple):
    """All of one run's events, up to one position."""

    id: str
    events: list[Event]
    recording: Recording

    def spans(self, upto: int) -> tuple[Span, ...]:
        return spans_of((e.envelope.stream, e.envelope.version) for e in self.events if e.envelope.position <= upto)

    @property
    def classification(self) -> Classification:
        return strictest(*(event.envelope.facts.classification for event in self.events))


def listed(handle: Handle, access: Access, wanted: Wanted, limit: int | None) -> Reading[list[RunInfo]]:
    found = handle.derived.runs.query(lambda db: queries.runs(db, access, wanted, limit))
    return Reading(
        [run_info(handle, access, summary) for summary in found],
        spans=tuple(span for summary in found for span in _run_spans(summary)),
        classification=CLASSIFICATIONS[max((summary.row.level for summary in found), default=0)],
    )


def one(handle: Handle, access: Access, name: str) -> Reading[RunInfo]:
    run = lifecycle.find(handle.log, access, name).stream
    summary = handle.derived.runs.query(lambda db: _admitted(db, access, run, name))
    level = CLASSIFICATIONS[summary.row.level]
    return Reading(run_info(handle, access, summary), spans=_run_spans(summary), classification=level)


def step_rows(
    handle: Handle, access: Access, name: str, after: int, limit: int | None, kind: str | None = None
) -> Reading[tuple[RunRow, list[StepRow]]]:
    run = lifecycle.find(handle.log, access, name).stream
    row, steps = handle.derived.runs.query(
        lambda db: (_admitted(db, access, run, name).row, queries.steps(db, run, after, limit, kind))
    )
    return Reading((row, steps), spans=_step_spans(row, steps), classification=CLASSIFICATIONS[row.level])


def listed_steps(
    handle: Handle, access: Access, name: str, after: int, limit: int | None, values: bool
) -> Reading[list[StepInfo]]:
    reading = step_rows(handle, access, name, after, limit)
    run, steps = reading.answer

    def pieces(version: int) -> Pieces:
        event = handle.log.event(run.journal, version)
        if event is None or event.payload is None:
            raise Erased(f"A step of run {name!r} has been erased.")
        value: Pieces = body_of(event).value
        return value

    joiner = Joiner(cache(pieces))  # one for the page, since each step's inputs mostly repeat those before
    answer = [_with_values(step, joiner) if values else step_info(step) for step in steps]
    return Reading(answer, spans=reading.spans, classification=reading.classification)


def state_at(handle: Handle, access: Access, name: str, at: int | str | None) -> Reading[RunState]:
    end = handle.log.end().position
    history = _history(handle, access, name, end)
    position = end if at is None else state.position_after(history.recording, at)
    with state.projected(history.events, position) as db:
        summary, steps = _admitted(db, access, history.id, name), queries.steps(db, history.id)
    last = next((step for step in reversed(steps) if step.kind == "checkpoint"), None)
    board = board_state.reading_of(handle, access, history.id, position, _time_at(history, position, access, at))
    answer = RunState(
        run_info(handle, access, summary),
        position,
        list(map(step_info, steps)),
        checkpoint_info(last) if last else None,
        _checkpointed(history.recording, last),
        board.answer,
    )
    level = strictest(history.classification, board.classification)
    return Reading(answer, spans=history.spans(position) + board.spans, classification=level)


def drift(handle: Handle, access: Access, name: str) -> Reading[list[Drift]]:
    run, view = lifecycle.find(handle.log, access, name).stream, handle.derived.runs
    mark, live_run, live_steps = view.query(
        lambda db: (view.tracked(db), queries.unguarded_run(db, run), queries.steps(db, run))
    )
    assert mark is not None
    # The run may be going on, so the log is taken only as far as the view had come.
    history = _history(handle, access, name, mark.position)
    with state.projected(history.events, mark.position) as db:
        row, steps = queries.unguarded_run(db, run), queries.steps(db, run)
    found = [*state.checkpoint_drift(history.events, steps), *state.view_drift(row, steps, live_run, live_steps)]
    return Reading(found, spans=history.spans(mark.position), classification=history.classification)


def diff(handle: Handle, access: Access, a: str, b: str) -> Reading[RunDiff]:
    end = handle.log.end().position
    sides, infos = [_history(handle, access, name, end) for name in (a, b)], []
    for side, name in zip(sides, (a, b), strict=True):
        with state.projected(side.events, end) as db:
            infos.append(run_info(handle, access, _admitted(db, access, side.id, name)))
    return Reading(
        RunDiff(infos[0], infos[1], comparison.compare(sides[0].recording, sides[1].recording)),
        spans=tuple(dict.fromkeys(span for side in sides for span in side.spans(end))),
        classification=strictest(*(side.classification for side in sides)),
    )


def _admitted(db: apsw.Connection, access: Access, run: str, name: str) -> Summary:
    """The gate again, on the rows themselves: a step may have raised the run's classification since it was found."""
    for summary in queries.runs(db, access, Wanted(id=run)):
        return summary
    raise Refusal(access.not_found(name, "run"), "not_found")


def _history(handle: Handle, access: Access, name: str, upto: int) -> _History:
    head = lifecycle.find(handle.log, access, name)
    own, journal = (
        [event for event in read_stream(handle.log, stream) if event.envelope.position <= upto]
        for stream in (head.stream, head.facts.journal)
    )
    if not own:
        raise access.not_found(name, "run")
    called = handle.present(access).name(head.stream) or head.stream
    return _History(head.stream, own + journal, Recording(called, head.facts.journal, journal))


def _time_at(history: _History, position: int, access: Access, at: int | str | None) -> int:
    """Whether a task's lease had run out depends on it."""
    times = (event.envelope.recorded_at for event in history.events if event.envelope.position == position)
    return access.now if at is None else next(times)


def _with_values(step: StepRow, joiner: Joiner) -> StepInfo:
    try:
        inputs = msgspec.json.decode(joiner.text(step.started_version))
        result = msgspec.json.decode(joiner.text(step.finished_version)) if step.finished_version else None
    except Erased:
        return step_info(step)
    return StepDetail(**asdict(step_info(step)), inputs=inputs, result=result)


def _checkpointed(recording: Recording, checkpoint: StepRow | None) -> Tree:
    if checkpoint is None:
        return None
    try:
        return recording.tree(recording.steps[checkpoint.number].started).get("state")
    except Erased:
        return None


def _run_spans(summary: Summary) -> tuple[Span, ...]:
    row = summary.row
    return ((row.id, 1, row.version), *_step_spans(row, [summary.waiting] if summary.waiting else []))


def _step_spans(run: RunRow, steps: Sequence[StepRow]) -> tuple[Span, ...]:
    versions = sorted(filter(None, (v for step in steps for v in (step.started_version, step.finished_version))))
    return spans_of((run.journal, version) for version in versions)
