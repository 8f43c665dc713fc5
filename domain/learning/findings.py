"""Finding what recurs in episodes. Every text here has already been masked."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import exp, lgamma
from typing import NamedTuple

from mnemolog.domain.learning.patterns import Kind, Traits

FEWEST_EPISODES = 2
_LEVEL = 0.02  # the significance level, which is divided among all the steps that are tested together
_FEWEST_A_SIDE = 5
_LEAST_GAP = 0.15  # a finding needs two failure rates this far apart
_LAPSED_GAP = 0.05  # a finding no longer stands once they are closer than this
_FEWEST_TO_LAPSE = 20


class Case(NamedTuple):
    """The parts of an episode that learning compares."""

    id: str
    owner: str
    position: int
    failed: bool | None
    task_type: str | None
    domain: str | None
    errors: Counter[str]
    steps: frozenset[str]
    failed_at: dict[str, str]  # for an error, the step that gave it


class Split(NamedTuple):
    """Counts of the episodes of one task type, by whether they have a step and whether they failed."""

    failed_with: int
    with_step: int
    failed_without: int
    without: int

    @property
    def gap(self) -> float:
        """How much more often those without the step fail."""
        return self.failed_without / self.without - self.failed_with / self.with_step

    def lapsed(self, kind: Kind) -> bool | None:
        """Whether a finding of this kind no longer holds. It is None if there are too few episodes to say."""
        if min(self.with_step, self.without) < _FEWEST_TO_LAPSE:
            return None
        return (-self.gap if kind == "risky_step" else self.gap) < _LAPSED_GAP


class Contrast:
    """The steps of one task type's failed and successful episodes."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases = cases
        self._failures = sum(bool(case.failed) for case in cases)
        self._with = Counter(step for case in cases for step in case.steps)
        self._failed_with = Counter(step for case in cases if case.failed for step in case.steps)

    def split(self, step: str) -> Split:
        failed, having = self._failed_with[step], self._with[step]
        return Split(failed, having, self._failures - failed, len(self.cases) - having)

    def testable(self) -> list[str]:
        return sorted(step for step, n in self._with.items() if min(n, len(self.cases) - n) >= _FEWEST_A_SIDE)


def by_error(cases: Iterable[Case]) -> dict[str, list[Case]]:
    grouped = defaultdict(list)
    for case in cases:
        for error in case.errors:
            grouped[error].append(case)
    return grouped


def contrasts(cases: Iterable[Case]) -> dict[str | None, Contrast]:
    """Group cases by task type, or a step that only a hard type has would look like the cause of its failures."""
    grouped = defaultdict(list)
    for case in cases:
        if case.steps and case.failed is not None:
            grouped[case.task_type].append(case)
    return {task_type: Contrast(alike) for task_type, alike in grouped.items()}


def telling_steps(by_type: dict[str | None, Contrast]) -> Iterator[Traits]:
    """Fisher's exact test of each step, with Bonferroni's correction for how many were tried."""
    tests = [(kind, step, c.split(step)) for kind, c in by_type.items() for step in c.testable()]
    for task_type, step, split in tests:
        if abs(split.gap) >= _LEAST_GAP and fisher(split) * len(tests) <= _LEVEL:
            # A step that helps is told from the side with more to show: failures without it, or successes with it.
            helps: Kind = "blind_spot" if split.failed_without >= split.with_step - split.failed_with else "strategy"
            yield Traits(helps if split.gap > 0 else "risky_step", step, task_type=task_type)


def fisher(split: Split) -> float:
    """The two-sided p-value, as twice the smaller tail."""
    failures, total = split.failed_with + split.failed_without, split.with_step + split.without
    whole = _log_choose(total, failures)

    def chance(k: int) -> float:
        return exp(_log_choose(split.with_step, k) + _log_choose(split.without, failures - k) - whole)

    least, most = max(0, failures - split.without), min(split.with_step, failures)
    tail = range(least, split.failed_with + 1) if split.gap > 0 else range(split.failed_with, most + 1)
    return min(1.0, 2 * sum(map(chance, tail)))


def wording(traits: Traits) -> tuple[str, str]:
    """A pattern's text and its strategy. Neither has a figure in it, so neither goes stale."""
    name = traits.signature
    tasks = f'tasks of type "{traits.task_type}"' if traits.task_type else "tasks"
    if traits.kind == "error":
        at, before = (f' in the step "{traits.step}"', f'the step "{traits.step}"') if traits.step else ("", "acting")
        advice = f'Before {before}, rule out "{name}". If it happens, change the request instead of repeating it.'
        return f"Recurring error{at}: {name}", advice
    if traits.kind == "blind_spot":
        return f'Blind spot: {tasks} fail more often without the step "{name}".', f'Do not skip the step "{name}".'
    if traits.kind == "strategy":
        return f'What works: {tasks} succeed more often with the step "{name}".', f'Consider the step "{name}".'
    advice = f'Before the step "{name}", check that it is needed and that its inputs are right.'
    return f'Risky step: {tasks} fail more often with the step "{name}".', advice


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
