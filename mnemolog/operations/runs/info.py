"""What the reads of `mem.runs` return."""

from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.labels import CLASSIFICATIONS, Classification
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.board_state import BoardState
from mnemolog.domain.runs.lifecycle import Outcome, Status
from mnemolog.domain.runs.steps import Kind
from mnemolog.domain.times import optional_datetime, to_datetime
from mnemolog.engine import wire
from mnemolog.engine.handle import Handle
from mnemolog.projections.runs.queries import Summary, Totals
from mnemolog.projections.runs.rows import StepRow
from mnemolog.replay.runs.comparison import AlignedStep


class StepInfo(Struct, frozen=True):
    """A step of a run, without its inputs and result."""

    id: str
    """The id by which `erase(items=...)` and `sources=` name the step."""
    number: int
    name: str | None
    kind: Kind
    status: Literal["completed", "failed", "unfinished"]
    parent: int | None
    """The number of the step that it was taken inside."""
    attempts: int
    live: bool
    """False if its answer came from another recording, or from a decision."""
    started_at: datetime
    duration_seconds: float | None
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    error: str | None


class StepDetail(StepInfo, frozen=True):
    """A step with its inputs and result, as JSON trees.

    What JSON lacks appears as `{"$": tag, "v": value}`, so reading a step needs none of the agent's classes.
    """

    inputs: Any
    result: Any
    """What it returned, or the exception that it raised; None if it is unfinished."""


wire.IDS[StepInfo] = wire.IDS[StepDetail] = lambda step: step.number


class RunInfo(Struct, frozen=True):
    """A run, with the totals of its steps."""

    id: str
    name: str | None
    objective: str | None
    status: Status
    outcome: Outcome | None
    score: float | None
    note: str | None
    """What was said with the outcome."""
    error: str | None
    """Why it failed, or was cancelled."""
    tags: tuple[str, ...]
    metadata: dict[str, Any]
    parent: str | None
    is_fork: bool
    session: str | None
    user: str | None
    actor: str | None
    classification: Classification
    """The strictest classification of the run and its steps."""
    purposes: tuple[str, ...]
    """The purposes that the run and all its steps allow. If it is empty, they allow any."""
    started_at: datetime
    ended_at: datetime | None
    totals: Totals
    waiting_for: StepInfo | None
    """The approval that it is paused at, or the step that is in doubt."""


class Checkpoint(Struct, frozen=True):
    """A named point of a run. `step` is the number of the step that it is."""

    name: str | None
    step: int
    at: datetime


class RunState(Struct, frozen=True):
    """A run as it stood at a position of the log."""

    run: RunInfo
    position: int
    steps: list[StepInfo]
    checkpoint: Checkpoint | None
    """The latest checkpoint by then."""
    state: Any
    """What the agent gave that checkpoint, as a JSON tree."""
    board: BoardState


class RunDiff(Struct, frozen=True):
    """Two runs, and their steps side by side."""

    a: RunInfo
    b: RunInfo
    steps: list[AlignedStep]

    @property
    def changes(self) -> list[AlignedStep]:
        """The steps that are not the same in both runs."""
        return [step for step in self.steps if step.change != "same"]


def step_info(row: StepRow) -> StepInfo:
    return StepInfo(
        id=f"{row.journal}.{row.started_version}",
        number=row.number,
        name=row.name,
        kind=row.kind,
        status="unfinished" if row.finished_version is None else "failed" if row.failed else "completed",
        parent=row.parent or None,
        attempts=row.attempts,
        live=bool(row.live),
        started_at=to_datetime(row.started_at),
        duration_seconds=None if row.duration_micros is None else row.duration_micros / 1e6,
        model=row.model,
        input_tokens=row.input_tokens,
        output_tokens=row.output_tokens,
        cost=row.cost,
        error=row.error,
    )


def checkpoint_of(step: StepInfo) -> Checkpoint:
    return Checkpoint(step.name, step.number, step.started_at)


def run_info(handle: Handle, access: Access, summary: Summary) -> RunInfo:
    row, present = summary.row, handle.present(access)
    return RunInfo(
        id=row.id,
        name=row.name,
        objective=row.objective,
        status=row.status,
        outcome=row.outcome,
        score=row.score,
        note=row.note,
        error=row.error,
        tags=tuple(msgspec.json.decode(row.tags or "[]")),
        metadata=msgspec.json.decode(row.metadata or "{}"),
        parent=present.name(_if_visible(handle, access, row.parent)),
        is_fork=bool(row.is_fork),
        session=present.name(row.session),
        user=present.user(row.partition),
        actor=present.name(row.actor),
        classification=CLASSIFICATIONS[row.level],
        purposes=present.purposes(row.purposes),
        started_at=to_datetime(row.started_at),
        ended_at=optional_datetime(row.ended_at),
        totals=summary.totals,
        waiting_for=step_info(summary.waiting) if summary.waiting else None,
    )


def _if_visible(handle: Handle, access: Access, run: str) -> str:
    with suppress(Refusal):
        return run and lifecycle.find(handle.log, access, run).stream
    return ""
