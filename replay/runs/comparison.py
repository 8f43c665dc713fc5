"""Two recordings side by side: which steps are the same step, and how those differ."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.domain.runs.typed import Tree
from mnemolog.replay.runs.diff import value_diff
from mnemolog.replay.runs.recording import RecordedStep, Recording

Pair = tuple[RecordedStep | None, RecordedStep | None]
# Steps with the same inputs are paired first; between those, steps that share only a name.
_LIKENESS: tuple[Callable[[RecordedStep], Hashable], ...] = (lambda s: (s.name, s.fingerprint), lambda s: s.name)
_MOST_CANDIDATES = 64


@recorded_as("AlignedStep")
class AlignedStep(Struct, frozen=True):
    """A step of one run or of both. `a` and `b` are its numbers in each, and `diff` says how it has changed."""

    name: str | None
    a: int | None
    b: int | None
    change: Literal["same", "changed", "removed", "added"]
    diff: str = ""


def compare(a: Recording, b: Recording) -> list[AlignedStep]:
    return [_compared(a, b, *pair) for pair in _align(list(a.steps.values()), list(b.steps.values()), 0)]


def _align(a: Sequence[RecordedStep], b: Sequence[RecordedStep], depth: int) -> Iterator[Pair]:
    if depth == len(_LIKENESS) or not a or not b:
        yield from ((step, None) for step in a)
        yield from ((None, step) for step in b)
        return
    left = right = 0
    for i, j in _common(list(map(_LIKENESS[depth], a)), list(map(_LIKENESS[depth], b))):
        yield from _align(a[left:i], b[right:j], depth + 1)
        yield a[i], b[j]
        left, right = i + 1, j + 1
    yield from _align(a[left:], b[right:], depth + 1)


def _common(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[tuple[int, int]]:
    """A long common subsequence, by Hunt and Szymanski's method.

    An agent repeats a few names thousands of times, which would make that quadratic. So the nth of a key in `a` is
    tried only against those near the nth in `b`.
    """
    places: defaultdict[Hashable, list[int]] = defaultdict(list)
    for j, key in enumerate(b):
        places[key].append(j)
    seen: defaultdict[Hashable, int] = defaultdict(int)
    ends: list[int] = []
    chains: list[Tree] = []
    for i, key in enumerate(a):
        first = max(0, seen[key] - _MOST_CANDIDATES // 2)
        seen[key] += 1
        for j in reversed(places[key][first : first + _MOST_CANDIDATES]):
            length = bisect_left(ends, j)
            if length == len(ends) or j < ends[length]:
                ends[length : length + 1] = [j]
                chains[length : length + 1] = [((i, j), chains[length - 1] if length else None)]
    pairs, chain = [], chains[-1] if chains else None
    while chain:
        pair, chain = chain
        pairs.append(pair)
    return pairs[::-1]


def _compared(a: Recording, b: Recording, old: RecordedStep | None, new: RecordedStep | None) -> AlignedStep:
    if old is None or new is None:
        only = old or new
        assert only is not None
        return AlignedStep(
            only.name, old.number if old else None, new.number if new else None, "removed" if old else "added"
        )
    inputs = old.fingerprint != new.fingerprint
    try:
        diff = value_diff(_content(a, old, inputs), _content(b, new, inputs), a.name, b.name)
    except Erased:
        diff = "It has been erased from one run or both, and can't be compared."
    return AlignedStep(old.name, old.number, new.number, "changed" if diff else "same", diff)


def _content(recording: Recording, step: RecordedStep, with_inputs: bool) -> Tree:
    content = {"inputs": recording.inputs(step)} if with_inputs else {}
    if step.finished is not None:
        value, body = recording.tree(step.finished), body_of(step.finished)
        content |= {"error": body.error} if step.finished.envelope.facts.raised else {"result": value}
        content |= {name: text for name, text in (("model", body.model), ("error", body.error)) if text is not None}
    return content
