"""Finds the recorded step that answers a step which the code asks for.

A step is known by its parent, its name and its inputs, so the order in which threads or tasks arrive doesn't matter.
Order is also checked, but only for as long as a run has been wholly sequential.
"""

from collections import defaultdict
from collections.abc import Hashable

from msgspec import Struct

from mnemolog.domain.errors import Diverged, Erased, Error
from mnemolog.domain.runs.steps import Kind
from mnemolog.domain.runs.typed import Tree
from mnemolog.replay.runs.diff import value_diff
from mnemolog.replay.runs.recording import RecordedStep, Recording


class StepRequest(Struct, frozen=True):
    """A step as the code asks for it now. The last three fields are those of `StepStarted`."""

    name: str
    kind: Kind
    inputs: Tree
    text: bytes
    fingerprint: str
    follows: int
    concurrent: bool
    detached: bool


class StepPool:
    """The steps that have not been taken yet, each filed under several keys."""

    def __init__(self) -> None:
        self._filed: defaultdict[Hashable, list[RecordedStep]] = defaultdict(list)
        self.taken: set[int] = set()

    def file(self, step: RecordedStep, *keys: Hashable) -> None:
        """File the steps newest first, so that they come out oldest first."""
        for key in keys:
            self._filed[key].append(step)

    def first(self, *keys: Hashable) -> RecordedStep | None:
        """Return the oldest step under the first of these keys that has any."""
        for key in keys:
            steps = self._filed.get(key, [])
            while steps and steps[-1].number in self.taken:
                steps.pop()
            if steps:
                return steps[-1]
        return None

    def take(self, step: RecordedStep) -> RecordedStep:
        self.taken.add(step.number)
        return step


class Playback:
    """Hands out a run's own steps, either for a replay or so that a resumed run can skip what is done."""

    def __init__(self, recording: Recording, resuming: bool) -> None:
        self.recording = recording
        self._resuming = resuming
        self._sequential = not any(step.facts.concurrent for step in recording.steps.values())
        self._tools = {step.name for step in recording.steps.values() if step.row.kind == "tool"}
        self._pool = StepPool()
        for step in reversed(recording.steps.values()):
            same = (step.row.parent, step.name, step.fingerprint)
            self._pool.file(step, (*same, step.facts.follows), same, same[:2], same[0])

    def take(self, request: StepRequest, parent: int) -> RecordedStep | None:
        """Take the step that answers a request. Return None if a resumed run has gone past its recording."""
        self._sequential &= not request.concurrent
        if self.recording.by_order and not self._resuming:
            return self._in_order(request, parent)
        pool, same = self._pool, (parent, request.name, request.fingerprint)
        expected, found = pool.first(parent), pool.first((*same, request.follows), same)
        if self._sequential and expected and (expected.name, expected.fingerprint) == same[1:]:
            return pool.take(expected)
        if found and not self._sequential:
            return pool.take(found)
        # A retried step may word a write differently, and the write must still happen only once.
        if parent and request.kind == "write" and (written := pool.first(same[:2])):
            return pool.take(written)
        if self._resuming and (expected is None or not self._sequential) and not pool.first((parent, None)):
            return None
        nearest = expected if self._sequential else pool.first(same[:2], (parent, None), parent)
        raise divergence(self.recording, request, nearest)

    def waiting(self, parent: int, name: str, fingerprint: str) -> RecordedStep | None:
        """Return the first step with this parent, name and fingerprint that is still to be taken."""
        return self._pool.first((parent, name, fingerprint))

    def missing(self) -> Error | None:
        """Return the error to raise if the code has ended without asking for some recorded step."""
        steps = self.recording.steps
        taken = [steps[number] for number in self._pool.taken]
        for step in steps.values():
            if step.number in self._pool.taken or step.row.parent or self._optional(step):
                continue
            if step.name is None:
                return Erased(f"Run {self.recording.name!r} can't be played to its end: step {step.number} is erased.")
            if not step.facts.detached or not any(_encloses(outer, step) for outer in taken):
                return Diverged(f"Run {self.recording.name!r} diverged at {step}: the code ended without calling it.")
        return None

    def _in_order(self, request: StepRequest, parent: int) -> RecordedStep:
        while (step := self._pool.first(parent)) and self._optional(step) and request.name != step.name:
            self._pool.take(step)
        if step is None or (step.name != request.name and (step.row.kind == "tool" or request.name in self._tools)):
            raise divergence(self.recording, request, step)
        return self._pool.take(step)

    def _optional(self, step: RecordedStep) -> bool:
        """An agent's loop may or may not make steps of the user's turns in a transcript."""
        return self.recording.by_order and step.row.kind == "user"


def _encloses(outer: RecordedStep, step: RecordedStep) -> bool:
    ended = outer.finished.envelope.version if outer.finished else 0
    return outer.started.envelope.version < step.started.envelope.version < ended


def divergence(recording: Recording, request: StepRequest, recorded: RecordedStep | None, advice: str = "") -> Error:
    """Make the error for a request that no step answers. `recorded` is the step that comes nearest."""
    run = f"Run {recording.name!r}"
    if recorded is None:
        return Diverged(
            f"{run} diverged: the code calls {request.name!r}, and the recording has no such step left.{advice}"
        )
    if recorded.name is None:
        return Erased(f"{run} can't be played past step {recorded.number}, which has been erased.")
    if recorded.name != request.name:
        return Diverged(f"{run} diverged at {recorded}: the code calls {request.name!r} instead.{advice}")
    diff = value_diff(recording.inputs(recorded), request.inputs, "recorded", "now")
    return Diverged(f"{run} diverged at {recorded}: its inputs differ.{advice}\n{diff}")
