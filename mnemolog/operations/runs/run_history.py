"""The reads of `mem.runs` that project a run afresh from its events."""

from contextlib import AbstractContextManager, suppress

import apsw

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Event
from mnemolog.domain.ids import Span, spans_of
from mnemolog.domain.labels import strictest
from mnemolog.domain.ports import read_stream
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.journal_values import JournalValues
from mnemolog.domain.runs.typed import Tree
from mnemolog.domain.values import check_count, check_name
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.runs.recordings import recording_of
from mnemolog.engine.runs.run_store import StoredRun
from mnemolog.engine.table import operation
from mnemolog.operations.board.state import reading_of
from mnemolog.operations.runs.info import RunDiff, RunInfo, RunState, checkpoint_of, run_info, step_info
from mnemolog.projections.runs import queries
from mnemolog.projections.runs.rows import StepRow
from mnemolog.replay.runs.comparison import compare
from mnemolog.replay.runs.drift import Drift, checkpoint_drift, view_drift
from mnemolog.replay.runs.recording import projected


class _History:
    """All the events of a run that the caller may see, up to a position of the log."""

    def __init__(self, handle: Handle, access: Access, name: str, upto: int) -> None:
        head = lifecycle.find(handle.log, access, name)
        own, journal = (_until(list(read_stream(handle.log, s)), upto) for s in (head.stream, head.facts.journal))
        if not own:
            raise access.not_found(name, "run")
        called, first = handle.present(access).name(head.stream) or head.stream, own[0].envelope.facts
        status = own[-1].envelope.facts.status
        self.run = StoredRun(head.stream, called, first.journal, first.parent, status, first.by_order, journal)
        self.events = sorted(own + journal, key=lambda event: event.envelope.position)
        self.classification = strictest(*(event.envelope.facts.classification for event in self.events))
        self._by_stream = own + journal

    def projected(self, upto: int) -> AbstractContextManager[apsw.Connection]:
        return projected(_until(self.events, upto))

    def spans(self, upto: int) -> tuple[Span, ...]:
        return spans_of((event.envelope.stream, event.envelope.version) for event in _until(self._by_stream, upto))


@operation("runs.state", "read", action="steps")
def state(handle: Handle, /, name: str, at: int | str | None = None) -> RunState:
    """Get a run, its steps and its blackboard, as they stood at one point.

    Args:
        name: The name or id of the run.
        at: The number of a step, or the name of a checkpoint or step, at whose end to look. By default it is now.
    """
    check_name(name, "A run's name")
    point = None if at is None else check_name(at, "at") if isinstance(at, str) else check_count(at, "at", 1)

    def query(access: Access) -> Reading[RunState]:
        position, now = handle.log.end().position, access.now
        history = _History(handle, access, name, position)
        if point is not None:
            step = recording_of(history.run).find(point)
            # A step that never ended is taken where it began. The time decides whether a task's lease had run out.
            ended = (step.finished or step.started).envelope
            position, now = ended.position, ended.recorded_at
        with history.projected(position) as db:
            summary, steps = queries.require_run(db, access, history.run.id, name), queries.steps(db, history.run.id)
        last = next((step for step in reversed(steps) if step.kind == "checkpoint"), None)
        checkpoint, saved = (checkpoint_of(step_info(last)), _state_in(history.run, last)) if last else (None, None)
        run, board = run_info(handle, access, summary), reading_of(handle, access, history.run.id, position, now)
        answer = RunState(run, position, list(map(step_info, steps)), checkpoint, saved, board.answer)
        level = strictest(history.classification, board.classification)
        return Reading(answer, spans=history.spans(position) + board.spans, classification=level)

    return handle.read(query)[0]


@operation("runs.drift", "read", action="steps")
def drift(handle: Handle, /, name: str) -> list[Drift]:
    """Project a run afresh from the log, and compare that with its checkpoints and with the live view.

    Args:
        name: The name or id of the run.

    Returns:
        Each field that disagrees. The list is empty if all agree.
    """
    check_name(name, "A run's name")

    def query(access: Access) -> Reading[list[Drift]]:
        run, view = lifecycle.find(handle.log, access, name).stream, handle.derived.runs
        mark, live_run, live_steps = view.query(
            lambda db: (view.tracked(db), queries.unguarded_run(db, run), queries.steps(db, run))
        )
        assert mark is not None
        # The run may still be going on, so the log is read only as far as the view had come.
        history = _History(handle, access, name, mark.position)
        with history.projected(mark.position) as db:
            row, steps = queries.unguarded_run(db, run), queries.steps(db, run)
        found = [*checkpoint_drift(history.run.events, steps), *view_drift(row, steps, live_run, live_steps)]
        return Reading(found, spans=history.spans(mark.position), classification=history.classification)

    return handle.read(query)[0]


@operation("runs.diff", "read", action="steps")
def diff(handle: Handle, /, a: str, b: str) -> RunDiff:
    """Align the steps of two runs, and show how their inputs, results, models and errors differ.

    Args:
        a: The name or id of the first run.
        b: The name or id of the second run.
    """
    names = [check_name(name, "A run's name") for name in (a, b)]

    def query(access: Access) -> Reading[RunDiff]:
        end, infos = handle.log.end().position, list[RunInfo]()
        sides = [_History(handle, access, name, end) for name in names]
        for side, name in zip(sides, names, strict=True):
            with side.projected(end) as db:
                infos.append(run_info(handle, access, queries.require_run(db, access, side.run.id, name)))
        answer = RunDiff(infos[0], infos[1], compare(*(recording_of(side.run) for side in sides)))
        spans = tuple(dict.fromkeys(span for side in sides for span in side.spans(end)))
        return Reading(answer, spans=spans, classification=strictest(*(side.classification for side in sides)))

    return handle.read(query)[0]


def _until(events: list[Event], position: int) -> list[Event]:
    return [event for event in events if event.envelope.position <= position]


def _state_in(run: StoredRun, checkpoint: StepRow) -> Tree:
    values = JournalValues(run.events)
    with suppress(Erased):
        return values.tree(values.events[checkpoint.started_version]).get("state")
    return None
