"""Which recorded step a call is.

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
from mnemolog.replay.runs.recording import Recorded, Recording


class Call(Struct, frozen=True):
    """A step as the code asks for it now."""

    name: str
    kind: Kind
    inputs: Tree
    text: bytes
    fingerprint: str
    follows: int
    concurrent: bool
    detached: bool


class Pool:
    """Steps that have not been taken yet, filed under several keys. Each key's come out oldest first."""

    def __init__(self) -> None:
        self._filed: defaultdict[Hashable, list[Recorded]] = defaultdict(list)
        self.taken: set[int] = set()

    def file(self, step: Recorded, *keys: Hashable) -> None:
        """File the newest step first."""
        for key in keys:
            self._filed[key].append(step)

    def first(self, *keys: Hashable) -> Recorded | None:
        """The oldest step under the first key that has any."""
        for key in keys:
            steps = self._filed.get(key, [])
            while steps and steps[-1].number in self.taken:
                steps.pop()
            if steps:
                return steps[-1]
        return None

    def take(self, step: Recorded) -> Recorded:
        self.taken.add(step.number)
        return step


class Playback:
    """A run's own steps, for a replay or, if `resuming`, to skip what is done."""

    def __init__(self, recording: Recording, resuming: bool) -> None:
        self.recording = recording
        self._resuming = resuming
        self._sequential = not any(step.facts.concurrent for step in recording.steps.values())
        self._tools = {step.name for step in recording.steps.values() if step.facts.kind == "tool"}
        self._pool = Pool()
        for step in reversed(recording.steps.values()):
            same = (step.facts.parent, step.name, step.fingerprint)
            self._pool.file(step, (*same, step.facts.follows), same, same[:2], same[0])

    def take(self, call: Call, parent: int) -> Recorded | None:
        """The recorded step, or None if a resumed run has gone past its recording."""
        self._sequential &= not call.concurrent
        if self.recording.by_order and not self._resuming:
            return self._in_order(call, parent)
        pool, same = self._pool, (parent, call.name, call.fingerprint)
        expected, found = pool.first(parent), pool.first((*same, call.follows), same)
        if self._sequential and expected and (expected.name, expected.fingerprint) == same[1:]:
            return pool.take(expected)
        if found and not self._sequential:
            return pool.take(found)
        # A retried step may word a write differently, and the write must still happen only once.
        if parent and call.kind == "write" and (written := pool.first(same[:2])):
            return pool.take(written)
        if self._resuming and (expected is None or not self._sequential) and not pool.first((parent, None)):
            return None
        nearest = expected if self._sequential else pool.first(same[:2], (parent, None), parent)
        raise divergence(self.recording, call, nearest)

    def waiting(self, parent: int, name: str, fingerprint: str) -> Recorded | None:
        """The first such step that is still to be taken."""
        return self._pool.first((parent, name, fingerprint))

    def missing(self) -> Error | None:
        """The divergence, if the code has ended without asking for some step."""
        steps = self.recording.steps
        taken = [steps[number] for number in self._pool.taken]
        for step in steps.values():
            if step.number in self._pool.taken or step.facts.parent or self._optional(step):
                continue
            if step.name is None:
                return Erased(f"Run {self.recording.name!r} can't be played to its end: step {step.number} is erased.")
            if not step.facts.detached or not any(_encloses(outer, step) for outer in taken):
                return Diverged(f"Run {self.recording.name!r} diverged at {step}: the code ended without calling it.")
        return None

    def _in_order(self, call: Call, parent: int) -> Recorded:
        while (step := self._pool.first(parent)) and self._optional(step) and call.name != step.name:
            self._pool.take(step)
        if step is None or (step.name != call.name and (step.facts.kind == "tool" or call.name in self._tools)):
            raise divergence(self.recording, call, step)
        return self._pool.take(step)

    def _optional(self, step: Recorded) -> bool:
        """An agent's loop may or may not make steps of the user's turns in a transcript."""
        return self.recording.by_order and step.facts.kind == "user"


def _encloses(outer: Recorded, step: Recorded) -> bool:
    ended = outer.finished.envelope.version if outer.finished else 0
    return outer.started.envelope.version < step.started.envelope.version < ended


def divergence(recording: Recording, call: Call, recorded: Recorded | None, advice: str = "") -> Error:
    run = f"Run {recording.name!r}"
    if recorded is None:
        return Diverged(
            f"{run} diverged: the code calls {call.name!r}, and the recording has no such step left.{advice}"
        )
    if recorded.name is None:
        return Erased(f"{run} can't be played past step {recorded.number}, which has been erased.")
    if recorded.name != call.name:
        return Diverged(f"{run} diverged at {recorded}: the code calls {call.name!r} instead.{advice}")
    diff = value_diff(recording.tree(recorded.started), call.inputs, "recorded", "now")
    return Diverged(f"{run} diverged at {recorded}: its inputs differ.{advice}\n{diff}")
