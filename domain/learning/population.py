"""The episodes that learning and pruning work on, with every value in their errors and steps masked."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from mnemolog.domain.labels import Purposes
from mnemolog.domain.learning import patterns
from mnemolog.domain.learning.episodes import FAILED, Episode
from mnemolog.domain.learning.findings import Case
from mnemolog.domain.ports import Streams


class Studied(NamedTuple):
    """An episode, with what learning compares of it, and the facts of its storage that callers aren't shown."""

    case: Case
    episode: Episode
    row: Any  # the view's row, which only read receipts look into
    version: int
    purposes: Purposes
    recorded_at: int
    expires: bool


class Population:
    """The episodes of some partitions that a handle may see, and the totals of those that were pruned there."""

    def __init__(self, streams: Streams, partitions: tuple[str, ...], studied: Iterable[Studied]) -> None:
        self._pruned = {partition: patterns.pruned_in(streams, partition) for partition in partitions}
        self.studied = {one.case.id: one for one in studied}

    def base_rate(self) -> float | None:
        """The share that failed, counting pruned episodes too."""
        decided = [one.case.failed for one in self.studied.values() if one.case.failed is not None]
        total = len(decided) + sum(pruned.decided for pruned in self._pruned.values())
        return (sum(decided) + sum(pruned.failures for pruned in self._pruned.values())) / total if total else None

    def is_comparable(self, case: Case) -> bool:
        """Whether an episode is newer than all that were pruned.

        Pruning picks by outcome and steps, so a comparison of what it has left would only find its own choices.
        """
        return case.position > self._pruned[case.owner].upto


def case_of(episode: Episode, owner: str, position: int, masked: Callable[[str], str]) -> Case:
    in_steps = [(masked(step["error"]), masked(step["name"])) for step in episode.steps if step.get("error")]
    # A run's episode gives each error twice, in its list and in its step.
    errors = Counter(map(masked, episode.errors)) | Counter(error for error, _ in in_steps)
    errors.pop("", None)
    failed = None if episode.outcome == "unknown" else episode.outcome in FAILED
    steps = frozenset(masked(step["name"]) for step in episode.steps)
    return Case(episode.id, owner, position, failed, episode.task_type, episode.domain, errors, steps, dict(in_steps))
