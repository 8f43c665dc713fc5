"""What a fork takes from the run that it was made from."""

from collections.abc import Collection

from msgspec import Struct

from mnemolog.domain.errors import Invalid
from mnemolog.replay.runs.diff import value_diff
from mnemolog.replay.runs.playback import Call, Pool, divergence
from mnemolog.replay.runs.recording import Recorded, Recording

_MEMORY = ("read", "write")
_OURS = (*_MEMORY, "value", "approval", "checkpoint")  # running one of these again harms nothing outside


class Difference(Struct, frozen=True):
    """An inherited step that the code now calls with other inputs, or not at all."""

    step: int
    name: str | None
    diff: str


class Borrowed(Struct, frozen=True):
    step: Recorded
    answers: bool  # if not, the fork point lies inside the step, whose function is entered


def point_of(recording: Recording, at: int | str | None, after: int | str | None) -> Recorded:
    point = after if at is None else at
    if point is None or (at is not None and after is not None):
        raise Invalid("Say where to fork: at= the first step to change, or after= the last one to keep.")
    return recording.find(point)


def cut_of(recording: Recording, at: int | str | None, after: int | str | None) -> int:
    """The last version of the journal that a fork inherits."""
    step = point_of(recording, at, after)
    if at is not None and step.facts.kind != "checkpoint":
        return step.started.envelope.version - 1
    if step.finished is None:
        raise Invalid(f"Run {recording.name!r} never finished {step}. Fork at it instead.")
    return step.finished.envelope.version


class Fork:
    def __init__(self, recording: Recording, cut: int, live: Collection[str], point: Recorded | None = None) -> None:
        self.recording = recording
        self._cut = cut
        self._live = live
        self._has_written = False
        self._pool = Pool()
        self._changed: list[Difference] = []
        self._enclosing: set[int] = set()
        while point := point and recording.steps.get(point.facts.parent):
            self._enclosing.add(point.number)
        for step in reversed(recording.steps.values()):
            if step.started.envelope.version <= cut:
                same = (step.facts.parent, step.name, step.fingerprint)
                self._pool.file(step, same, same[:2])
            elif step.finished:
                self._pool.file(step, ("later", step.name, step.fingerprint), ("later", step.name))

    def take(self, call: Call, parent: int | None) -> Borrowed | None:
        """None means that the step runs live. `parent` is the inherited step that was entered; 0 at the top."""
        pool = self._pool
        if step := pool.first((parent, call.name, call.fingerprint), (parent, call.name), (parent, None)):
            return self._inherit(pool.take(step), call)
        # A write is made again, where only the fork sees it, so that the fork's later reads find it.
        self._has_written |= call.kind == "write"
        if call.name in self._live or call.kind == "checkpoint" or (self._has_written and call.kind in _MEMORY):
            return None
        if step := pool.first(("later", call.name, call.fingerprint)):
            return Borrowed(pool.take(step), True)
        if call.kind in _OURS:
            return None
        advice = f" It is past the fork point: to run it, add {call.name!r} to live=."
        raise divergence(self.recording, call, pool.first(("later", call.name)), advice)

    def waiting(self, parent: int | None, name: str, fingerprint: str) -> Recorded | None:
        """The first such step that is still to be inherited, or to be answered from past the fork point."""
        later = [] if name in self._live or self._has_written else [("later", name, fingerprint)]
        return self._pool.first((parent, name, fingerprint), *later)

    def for_child(self, name: str) -> "Fork":
        """A new run inside a fork inherits nothing, and may run no more than the fork may."""
        return Fork(Recording(name, "", ()), 0, self._live)

    def differences(self, ended: bool) -> list[Difference]:
        left = [step for step in self.recording.steps.values() if ended and step.number not in self._pool.taken]
        inherited = [step for step in left if self._finished_before(step) and not step.facts.parent]
        return self._changed + [Difference(step.number, step.name, "It was not called.") for step in inherited]

    def _inherit(self, step: Recorded, call: Call) -> Borrowed | None:
        if step.name is None:
            raise divergence(self.recording, call, step)
        if step.fingerprint != call.fingerprint and not self.recording.by_order:
            diff = value_diff(self.recording.tree(step.started), call.inputs, "recorded", "now")
            self._changed.append(Difference(step.number, step.name, diff))
        if self._finished_before(step):
            return Borrowed(step, True)
        # Only a step around the fork point is entered. One that merely overlapped it must not run again.
        if call.name in self._live or step.number in self._enclosing:
            return Borrowed(step, False)
        if step.finished is None or step.fingerprint != call.fingerprint:
            raise divergence(self.recording, call, None, f" To run it, add {call.name!r} to live=.")
        return Borrowed(step, True)

    def _finished_before(self, step: Recorded) -> bool:
        return step.finished is not None and step.finished.envelope.version <= self._cut
