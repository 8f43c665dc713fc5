"""The reads of `mem.runs` that the live view answers."""

from functools import cache
from typing import get_args

import msgspec
from msgspec.structs import asdict, replace

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Erased, NotFound
from mnemolog.domain.events import Name
from mnemolog.domain.ids import Span, spans_of
from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.journal_values import pieces_of
from mnemolog.domain.runs.lifecycle import Outcome, Status
from mnemolog.domain.runs.pieces import Joiner, Pieces
from mnemolog.domain.values import check_choice, check_count, check_name
from mnemolog.engine.arguments import optional_count
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.runs import info
from mnemolog.operations.runs.info import Checkpoint, RunInfo, StepDetail, StepInfo, run_info, step_info
from mnemolog.projections.runs import queries
from mnemolog.projections.runs.queries import RunFilter, Summary
from mnemolog.projections.runs.rows import StepRow


@operation("runs.list", "read", action="runs")
def list_runs(
    handle: Handle,
    /,
    *,
    status: Status | None = None,
    tag: str | None = None,
    session: str | None = None,
    parent: str | None = None,
    outcome: Outcome | None = None,
    limit: int | None = None,
    after: RunInfo | str | None = None,
) -> list[RunInfo]:
    """List the runs that this handle can see, oldest first.

    Args:
        status: List only the runs that have this status.
        tag: List only the runs that have this tag.
        session: List only the runs of the session of this name.
        parent: List only the children and forks of the run of this name or id.
        outcome: List only the runs that have this outcome.
        limit: The most runs to return.
        after: The last run of the previous page, or its name or id.
    """
    most = optional_count(limit, "limit")
    wanted = RunFilter(
        status=None if status is None else check_choice(status, "status", get_args(Status)),
        outcome=None if outcome is None else check_choice(outcome, "outcome", get_args(Outcome)),
        tag=_optional(tag, "tag"),
    )
    session_name, parent_name = _optional(session, "session"), _optional(parent, "parent")
    last = _optional(getattr(after, "id", after), "after")

    def query(access: Access) -> Reading[list[RunInfo]]:
        narrowed = replace(
            wanted,
            sessions=None if session_name is None else _sessions(handle, access, session_name),
            parent=None if parent_name is None else lifecycle.find(handle.log, access, parent_name).stream,
            after=None if last is None else _start_position(handle, access, last),
        )
        found = handle.derived.runs.query(lambda db: queries.runs(db, access, narrowed, most))
        spans = tuple(span for summary in found for span in _run_spans(summary))
        level = CLASSIFICATIONS[max((summary.row.level for summary in found), default=0)]
        return Reading([run_info(handle, access, summary) for summary in found], spans=spans, classification=level)

    return handle.read(query)[0]


@operation("runs.get", "read", action="runs")
def get(handle: Handle, /, name: str) -> RunInfo:
    """Get a run's status, outcome and totals, and the step that it is waiting at.

    Args:
        name: The name or id of the run.

    Raises:
        NotFound: This handle can see no such run.
    """
    check_name(name, "A run's name")

    def query(access: Access) -> Reading[RunInfo]:
        run = lifecycle.find(handle.log, access, name).stream
        summary = handle.derived.runs.query(lambda db: queries.require_run(db, access, run, name))
        level = CLASSIFICATIONS[summary.row.level]
        return Reading(run_info(handle, access, summary), spans=_run_spans(summary), classification=level)

    return handle.read(query)[0]


@operation("runs.steps", "read")
def steps(
    handle: Handle, /, name: str, *, limit: int | None = None, after: StepInfo | int | None = None, values: bool = False
) -> list[StepInfo]:
    """List a run's steps, in the order that they began.

    Args:
        name: The name or id of the run.
        limit: The most steps to return.
        after: The last step of the previous page, or its number.
        values: Whether to include inputs and results. Each step that is not erased is then a `StepDetail`.
    """
    most, last = optional_count(limit, "limit"), optional_count(getattr(after, "number", after), "after") or 0
    return _read_steps(handle, name, last, most, values=values)


@operation("runs.step", "read", action="steps")
def step(handle: Handle, /, name: str, number: int) -> StepDetail:
    """Get one step of a run, with its inputs and its result as JSON trees.

    Args:
        name: The name or id of the run.
        number: The number of the step, from 1.

    Raises:
        NotFound: This handle can see no such run, or the run has no such step.
        Erased: The step has been erased.
    """
    found = _read_steps(handle, name, check_count(number, "A step's number", 1) - 1, 1, values=True)
    if not found:
        raise NotFound(f"Run {name!r} has no step {number}. List its steps to see their numbers.")
    if not isinstance(found[0], StepDetail):
        raise Erased(f"Step {number} of run {name!r} has been erased.")
    return found[0]


@operation("runs.checkpoints", "read", action="steps")
def checkpoints(handle: Handle, /, name: str) -> list[Checkpoint]:
    """List a run's checkpoints, oldest first.

    Args:
        name: The name or id of the run.
    """
    return list(map(info.checkpoint_of, _read_steps(handle, name, 0, None, kind="checkpoint")))


def _read_steps(
    handle: Handle, name: str, after: int, limit: int | None, *, kind: str | None = None, values: bool = False
) -> list[StepInfo]:
    check_name(name, "A run's name")

    def query(access: Access) -> Reading[list[StepInfo]]:
        run = lifecycle.find(handle.log, access, name).stream
        summary, rows = handle.derived.runs.query(
            lambda db: (queries.require_run(db, access, run, name), queries.steps(db, run, after, limit, kind))
        )
        answer = _details(handle, name, rows) if values else list(map(step_info, rows))
        return Reading(answer, spans=_step_spans(rows), classification=CLASSIFICATIONS[summary.row.level])

    return handle.read(query)[0]


def _details(handle: Handle, name: str, rows: list[StepRow]) -> list[StepInfo]:
    """Describe each step with its values, unless they have been erased."""

    @cache
    def pieces(version: int) -> Pieces:
        event = handle.log.event(rows[0].journal, version)
        if event is None:
            raise Erased(f"A step of run {name!r} has been erased.")
        return pieces_of(event, name)

    joiner = Joiner(pieces)  # One serves the whole page, since each step's inputs mostly repeat those before.
    return [_with_values(row, joiner) for row in rows]


def _with_values(step: StepRow, joiner: Joiner) -> StepInfo:
    try:
        inputs = msgspec.json.decode(joiner.text(step.started_version))
        result = msgspec.json.decode(joiner.text(step.finished_version)) if step.finished_version else None
    except Erased:
        return step_info(step)
    return StepDetail(**asdict(step_info(step)), inputs=inputs, result=result)


def _run_spans(summary: Summary) -> tuple[Span, ...]:
    return ((summary.row.id, 1, summary.row.version), *_step_spans([summary.waiting] if summary.waiting else []))


def _step_spans(rows: list[StepRow]) -> tuple[Span, ...]:
    versions = sorted(filter(None, (v for row in rows for v in (row.started_version, row.finished_version))))
    return spans_of((rows[0].journal, version) for version in versions)


def _optional(name: object, what: str) -> str | None:
    return None if name is None else check_name(name, what)


def _sessions(handle: Handle, access: Access, name: str) -> list[str]:
    """Find the sessions of a name. A handle on all users may see several."""
    partitions = access.partitions if access.address.all_users else (*access.forks, access.shared_home)
    return list(filter(None, (handle.log.lookup(Name(partition, "session", name)) for partition in partitions)))


def _start_position(handle: Handle, access: Access, name: str) -> int:
    run = lifecycle.find(handle.log, access, name).stream
    return access.require(handle.log, f"{run}.1", "run").envelope.position
