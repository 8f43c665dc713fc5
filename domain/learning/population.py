"""From episodes to what learning compares, with every value masked."""

from collections import Counter
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.error_signatures import template
from mnemolog.domain.learning import patterns
from mnemolog.domain.learning.findings import Case
from mnemolog.engine.handle import Handle
from mnemolog.operations.episodes.results import FAILED, Episode, episodes_in
from mnemolog.projections.items.rows import Item


class Studied(NamedTuple):
    case: Case
    item: Item
    episode: Episode


class Population:
    """The episodes of some partitions that a handle may see."""

    def __init__(self, handle: Handle, access: Access, partitions: tuple[str, ...]) -> None:
        self.seen = handle.log.end().position
        self.partitions = partitions
        self.pruned = {partition: patterns.pruned_in(handle.log, partition) for partition in partitions}
        self._masked = cache(template)  # not at module level, where it would keep erased text
        found = episodes_in(handle, replace(access, partitions=partitions)) if partitions else []
        self.studied = {item.stream: Studied(self._case(item, episode), item, episode) for item, episode in found}

    def base_rate(self) -> float | None:
        decided = [one.case.failed for one in self.studied.values() if one.case.failed is not None]
        total = len(decided) + sum(pruned.decided for pruned in self.pruned.values())
        return (sum(decided) + sum(pruned.failures for pruned in self.pruned.values())) / total if total else None

    def is_comparable(self, case: Case) -> bool:
        """Pruning picks by outcome and steps, so comparing what it has left would find its own choices."""
        return case.position > self.pruned[case.owner].upto

    def _case(self, item: Item, episode: Episode) -> Case:
        masked = self._masked
        in_steps = [(masked(step["error"]), masked(step["name"])) for step in episode.steps if step.get("error")]
        # A run's episode gives each error twice, in its list and in its step.
        errors = Counter(map(masked, episode.errors)) | Counter(error for error, _ in in_steps)
        errors.pop("", None)
        failed = None if episode.outcome == "unknown" else episode.outcome in FAILED
        steps = frozenset(masked(step["name"]) for step in episode.steps)
        about = (episode.task_type, episode.domain)
        return Case(item.stream, item.partition, item.position, failed, *about, errors, steps, dict(in_steps))
