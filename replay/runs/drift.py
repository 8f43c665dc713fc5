"""Checks a fresh projection of a run against the live view, and against the counts in its checkpoints."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.events import Event
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.domain.runs.steps import CheckpointTaken, Tally
from mnemolog.projections.runs.rows import RunRow, StepRow


@recorded_as("Drift")
class Drift(Struct, frozen=True):
    """A field whose value, as it was `found` in the live view or a checkpoint, is not what the log gives."""

    where: str
    field: str
    projected: Any
    found: Any


def checkpoint_drift(journal: Iterable[Event], steps: Sequence[StepRow]) -> Iterator[Drift]:
    """Compare the projected steps with what the worker had counted at each checkpoint."""
    started = {step.started_version for step in steps}
    finished = {step.finished_version: step for step in steps}
    taken = [event.envelope for event in journal if isinstance(event.envelope.facts, CheckpointTaken)]
    tally = Tally()
    for envelope, (after, upto) in zip(taken, pairwise([0, *(e.version for e in taken)]), strict=True):
        for version in range(after + 1, upto):
            tally = _counted(tally, version in started, finished.get(version))
        where = f"the checkpoint at step {envelope.facts.step}"
        yield from _fields(where, Tally.__struct_fields__, tally, envelope.facts.tally)


def view_drift(
    run: RunRow | None, steps: Sequence[StepRow], live_run: RunRow | None, live_steps: Sequence[StepRow]
) -> Iterator[Drift]:
    yield from _fields("the live view of the run", RunRow._fields, run, live_run)
    fresh, live = ({step.number: step for step in side} for side in (steps, live_steps))
    for number in sorted(fresh.keys() | live.keys()):
        yield from _fields(f"the live view of step {number}", StepRow._fields, fresh.get(number), live.get(number))


def _counted(tally: Tally, started: bool, ended: StepRow | None) -> Tally:
    if ended is None:
        return replace(tally, started=tally.started + started)
    tokens = tally.input_tokens + (ended.input_tokens or 0), tally.output_tokens + (ended.output_tokens or 0)
    return Tally(tally.started, tally.finished + 1, tally.failed + ended.failed, *tokens)


def _fields(where: str, names: Sequence[str], expected: object, found: object) -> Iterator[Drift]:
    if expected is None or found is None:
        if expected is not found:
            yield Drift(where, "exists", expected is not None, found is not None)
        return
    for name in names:
        if getattr(expected, name) != getattr(found, name):
            yield Drift(where, name, getattr(expected, name), getattr(found, name))
