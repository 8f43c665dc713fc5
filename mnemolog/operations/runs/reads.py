"""The methods of `Runs` that read."""

import builtins
from typing import get_args

from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Erased, NotFound
from mnemolog.domain.events import Name
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.lifecycle import Outcome, Status
from mnemolog.domain.values import check_choice, check_count, check_name
from mnemolog.engine.arguments import optional_count
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.runs import run_queries
from mnemolog.operations.runs.info import (
    Checkpoint,
    RunDiff,
    RunInfo,
    RunState,
    StepDetail,
    StepInfo,
    checkpoint_info,
)
from mnemolog.projections.runs.queries import Wanted
from mnemolog.replay.runs.state import Drift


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
) -> builtins.list[RunInfo]:
    """Runs, oldest first. For the next page, pass the last one as `after`."""
    most = optional_count(limit, "limit")
    wanted = Wanted(
        status=None if status is None else check_choice(status, "status", get_args(Status)),
        outcome=None if outcome is None else check_choice(outcome, "outcome", get_args(Outcome)),
        tag=_optional(tag, "tag"),
    )
    chat, mother = _optional(session, "session"), _optional(parent, "parent")
    last = _optional(getattr(after, "id", after), "after")

    def query(access: Access) -> Reading[builtins.list[RunInfo]]:
        narrowed = replace(
            wanted,
            sessions=None if chat is None else _sessions(handle, access, chat),
            parent=None if mother is None else lifecycle.find(handle.log, access, mother).stream,
            after=None if last is None else _started(handle, access, last),
        )
        return run_queries.listed(handle, access, narrowed, most)

    return handle.read(query)[0]


@operation("runs.get", "read", action="runs")
def get(handle: Handle, /, name: str) -> RunInfo:
    """A run's standing, its totals, and what it is waiting for."""
    run = _named(name)
    return handle.read(lambda access: run_queries.one(handle, access, run))[0]


@operation("runs.steps", "read")
def steps(
    handle: Handle, /, name: str, *, limit: int | None = None, after: StepInfo | int | None = None, values: bool = False
) -> builtins.list[StepInfo]:
    """A run's steps in the order that they began. With `values`, each that is not erased is a `StepDetail`."""
    run = _named(name)
    most = optional_count(limit, "limit")
    last = optional_count(getattr(after, "number", after), "after") or 0
    return handle.read(lambda access: run_queries.listed_steps(handle, access, run, last, most, values))[0]


@operation("runs.step", "read", action="steps")
def step(handle: Handle, /, name: str, number: int) -> StepDetail:
    """One step, with its inputs and its result as JSON trees."""
    run = _named(name)
    which = check_count(number, "A step's number", 1)
    found = handle.read(lambda access: run_queries.listed_steps(handle, access, run, which - 1, 1, True))[0]
    if not found:
        raise NotFound(f"Run {run!r} has no step {which}. List its steps to see their numbers.")
    if not isinstance(found[0], StepDetail):
        raise Erased(f"Step {which} of run {run!r} has been erased.")
    return found[0]


@operation("runs.checkpoints", "read", action="steps")
def checkpoints(handle: Handle, /, name: str) -> builtins.list[Checkpoint]:
    """A run's checkpoints, oldest first."""
    run = _named(name)
    _, rows = handle.read(lambda access: run_queries.step_rows(handle, access, run, 0, None, "checkpoint"))[0]
    return [checkpoint_info(row) for row in rows]


@operation("runs.state", "read", action="steps")
def state(handle: Handle, /, name: str, at: int | str | None = None) -> RunState:
    """A run and its blackboard as they stood when a step (by its number) or a checkpoint ended; by default, now."""
    run = _named(name)
    point = None if at is None else check_name(at, "at") if isinstance(at, str) else check_count(at, "at", 1)
    return handle.read(lambda access: run_queries.state_at(handle, access, run, point))[0]


@operation("runs.drift", "read", action="steps")
def drift(handle: Handle, /, name: str) -> builtins.list[Drift]:
    """Project the run afresh, and compare that with each checkpoint and with the live view. Empty if all agree."""
    run = _named(name)
    return handle.read(lambda access: run_queries.drift(handle, access, run))[0]


@operation("runs.diff", "read", action="steps")
def diff(handle: Handle, /, a: str, b: str) -> RunDiff:
    """Two runs' steps side by side, with the differences in their inputs, results, models and errors."""
    first = _named(a)
    second = _named(b)
    return handle.read(lambda access: run_queries.diff(handle, access, first, second))[0]


def _named(name: object) -> str:
    return check_name(name, "A run's name")


def _optional(name: object, what: str) -> str | None:
    return None if name is None else check_name(name, what)


def _sessions(handle: Handle, access: Access, name: str) -> list[str]:
    """Across users, one name may be several sessions."""
    partitions = access.partitions if access.address.all_users else (*access.forks, access.shared_home)
    return list(filter(None, (handle.log.lookup(Name(partition, "session", name)) for partition in partitions)))


def _started(handle: Handle, access: Access, name: str) -> int:
    run = lifecycle.find(handle.log, access, name).stream
    return access.require(handle.log, f"{run}.1", "run").envelope.position
