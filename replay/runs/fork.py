"""What a fork takes from the run that it was made from."""

from collections.abc import Collection

from msgspec import Struct

from mnemolog.domain.errors import Invalid
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.replay.runs.diff import value_diff
from mnemolog.replay.runs.playback import StepPool, StepRequest, divergence
from mnemolog.replay.runs.recording import RecordedStep, Recording

_MEMORY = ("read", "write")
_HARMLESS = (*_MEMORY, "value", "approval", "checkpoint")  # Running one again changes nothing outside.


@recorded_as("Difference")
class Difference(Struct, frozen=True):
    """An inherited step that the code now calls with other inputs, or not at all."""

    step: int
    name: str | None
    diff: str


class Borrowed(Struct, frozen=True):
    step: RecordedStep
    answers: bool  # If it doesn't, the fork point lies inside the step, and its function is entered.


def fork_of(recording: Recording, at: int | str | None, after: int | str | None, live: Collection[str]) -> "Fork":
    point = after if at is None else at
    if point is None or (at is not None and after is not None):
        raise Invalid("Say where to fork: at= the first step to change, or after= the last one to keep.")
    step = recording.find(point)
    if at is not None and step.row.kind != "checkpoint":
        return Fork(recording, step.started.envelope.version - 1, live, step)
    if step.finished is None:
        raise Invalid(f"Run {recording.name!r} never finished {step}. Fork at it instead.")
    return Fork(recording, step.finished.envelope.version, live, step)


class Fork:
    def __init__(self, recording: Recording, cut: int, live: Collection[str], point: RecordedStep | None) -> None:
        self.recording = recording
        self.cut = cut
        """The last version of the original's journal that the fork inherits."""
        self._live = live
        self._has_written = False
        self._pool = StepPool()
        self._changed: list[Difference] = []
        self._enclosing: set[int] = set()
        while point := point and recording.steps.get(point.row.parent):
            self._enclosing.add(point.number)
        for step in reversed(recording.steps.values()):
            if step.started.envelope.version <= cut:
                same = (step.row.parent, step.name, step.fingerprint)
                self._pool.file(step, same, same[:2])
            elif step.finished:
                self._pool.file(step, ("later", step.name, step.fingerprint), ("later", step.name))

    def take(self, request: StepRequest, parent: int | None) -> Borrowed | None:
        """Take the original's step that answers a request, or return None if the step runs live.

        `parent` is the number of the inherited step that was entered. It is 0 at the top, and None inside a new step.
        """
        pool = self._pool
        if step := pool.first((parent, request.name, request.fingerprint), (parent, request.name), (parent, None)):
            return self._inherit(pool.take(step), request)
        # A write is made again, where only the fork sees it, so that the fork's later reads find it.
        self._has_written |= request.kind == "write"
        if (
            request.name in self._live
            or request.kind == "checkpoint"
            or (self._has_written and request.kind in _MEMORY)
        ):
            return None
        if step := pool.first(("later", request.name, request.fingerprint)):
            return Borrowed(pool.take(step), True)
        if request.kind in _HARMLESS:
            return None
        advice = f" It is past the fork point: to run it, add {request.name!r} to live=."
        raise divergence(self.recording, request, pool.first(("later", request.name)), advice)

    def waiting(self, parent: int | None, name: str, fingerprint: str) -> RecordedStep | None:
        """Return the first matching step that is still to be inherited, or to be answered from past the fork point."""
        later = [] if name in self._live or self._has_written else [("later", name, fingerprint)]
        return self._pool.first((parent, name, fingerprint), *later)

    def for_child(self, name: str) -> "Fork":
        """A new run inside a fork inherits nothing, and may run no more than the fork may."""
        return Fork(Recording(name, "", ()), 0, self._live, None)

    def differences(self, ended: bool) -> list[Difference]:
        left = [step for step in self.recording.steps.values() if ended and step.number not in self._pool.taken]
        inherited = [step for step in left if self._finished_before(step) and not step.row.parent]
        return self._changed + [Difference(step.number, step.name, "It was not called.") for step in inherited]

    def _inherit(self, step: RecordedStep, request: StepRequest) -> Borrowed | None:
        if step.name is None:
            raise divergence(self.recording, request, step)
        if step.fingerprint != request.fingerprint and not self.recording.by_order:
            diff = value_diff(self.recording.inputs(step), request.inputs, "recorded", "now")
            self._changed.append(Difference(step.number, step.name, diff))
        if self._finished_before(step):
            return Borrowed(step, True)
        # Only a step around the fork point is entered. One that merely overlapped it must not run again.
        if request.name in self._live or step.number in self._enclosing:
            return Borrowed(step, False)
        if step.finished is None or step.fingerprint != request.fingerprint:
            raise divergence(self.recording, request, None, f" To run it, add {request.name!r} to live=.")
        return Borrowed(step, True)

    def _finished_before(self, step: RecordedStep) -> bool:
        return step.finished is not None and step.finished.envelope.version <= self.cut
