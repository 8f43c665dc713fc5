"""Which old episodes only repeat a newer one, and so may lose their content."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.error_signatures import template
from mnemolog.domain.errors import StartAgain
from mnemolog.domain.events import Event
from mnemolog.domain.governance import holds
from mnemolog.domain.learning import contracts, patterns
from mnemolog.domain.learning.episodes import EpisodeEvaluated
from mnemolog.domain.learning.pattern_updates import Miner
from mnemolog.domain.learning.population import Studied
from mnemolog.domain.ports import Streams
from mnemolog.domain.receipts import ItemsRead

_NOT_A_RECALL = ("learn", "prune", "find", "report", "export", "evidence")
_NEITHER_READ_NOR_JUDGED = topics_other_than([ItemsRead, EpisodeEvaluated])


def old_enough(access: Access, mined: Miner, older_than: int) -> list[Studied]:
    """The episodes that are past both this age and the tenant's floor, and that all their patterns have counted."""
    before, studied = access.clock - max(older_than, access.rules.floor_micros or 0), mined.population.studied
    return [one for id, one in studied.items() if one.recorded_at <= before and id not in mined.uncounted]


class PrunePlan:
    """What to prune in one partition, under the policy, contracts and holds that were in force when it was made."""

    def __init__(self, streams: Streams, access: Access, seen: int) -> None:
        """`seen` is where the log ended before the episodes were read."""
        self._streams, self._access, self._seen = streams, access, seen
        self.holds = holds.in_force(streams, access.place.tenant)
        self._protection = holds.HoldCoverage(streams, self.holds)
        self._contracts = contracts.in_force(streams, access.place.tenant)
        self._clauses = {agent: contracts.clauses_in(streams.event(*at)) for agent, at in self._contracts.items()}
        self._touched: set[str] = set()
        self.recalled = self.held = 0
        self.kept_for: dict[str, str] = {}
        """For each episode that goes, the one that stays as its representative."""

    def choose(self, old: list[Studied], within: int, receipts_of: Callable[[str], Iterable[str]]) -> list[Studied]:
        """The episodes that go, oldest first. It spares those that were recalled `within` so many microseconds."""

        @cache
        def is_recall(receipt: str) -> bool:
            event = self._streams.event(receipt, 1)
            return bool(event and event.envelope.recorded_at > self._access.clock - within and _touched_by(event))

        self.recalled, self.held, self.kept_for = 0, 0, {}
        for *others, newest in _groups(old):
            for one in others:
                if self._is_held(one):
                    self.held += 1
                elif any(map(is_recall, receipts_of(one.case.id))):
                    self.recalled += 1
                else:
                    self.kept_for[one.case.id] = newest.case.id
        return sorted((one for one in old if one.case.id in self.kept_for), key=lambda one: one.case.position)

    def require_unchanged(self, batch: Batch, access: Access, doomed: list[Studied]) -> None:
        """Raise `StartAgain` if the rules changed, an episode was read or judged, or it or its stand-in is gone."""
        streams, tenant = batch.streams, access.place.tenant
        for events in streams.between(self._seen, batch.first_position - 1, _NEITHER_READ_NOR_JUDGED):
            self._touched.update(stream for event in events for stream in _touched_by(event))
        self._seen = batch.first_position - 1
        ids = [one.case.id for one in doomed]
        needed = (streams.event(id, 1) for id in {*ids, *(self.kept_for[id] for id in ids)})
        terms = access.rules, holds.in_force(streams, tenant), contracts.in_force(streams, tenant)
        if terms != (self._access.rules, self.holds, self._contracts) or not self._touched.isdisjoint(ids):
            raise StartAgain
        if not all(event and event.payload is not None for event in needed):
            raise StartAgain

    def count(self, batch: Batch, access: Access, erasure: str, doomed: list[Studied]) -> None:
        """Add the outcomes of the pruned episodes to their partition's totals, so that base rates don't change."""
        partition = doomed[0].case.owner
        was = patterns.pruned_in(batch.streams, partition)
        decided = [one.case.failed for one in doomed if one.case.failed is not None]
        kept = tuple(dict.fromkeys(self.kept_for[one.case.id] for one in doomed))
        upto = max(was.upto, doomed[-1].case.position)
        facts = patterns.EpisodesPruned(erasure, upto, was.failures + sum(decided), was.decided + len(decided), kept)
        batch.add(access.origin, partition, patterns.pruning_id(partition), facts)

    def _is_held(self, one: Studied) -> bool:
        """Whether a legal hold, or the contract of the agent that wrote it, keeps the episode."""
        event = self._streams.event(one.case.id, one.version) if self.holds or self._contracts else None
        if event is None:
            return False
        clauses = self._clauses.get(getattr(event.envelope.facts, "agent", ""), ())
        category = one.episode.metadata.get("category")
        terms = contracts.governing(clauses, "episode", category if isinstance(category, str) else None)
        keep = next((clause.keep for clause in terms if clause.keep is not None), 0)
        is_promised = keep == "forever" or one.recorded_at + keep > self._access.clock
        return is_promised or bool(self._protection.holds_on(event.envelope))


def _groups(old: list[Studied]) -> Iterable[list[Studied]]:
    """Group the episodes that would teach the same. Those without an error must have tasks that read alike too."""
    groups: defaultdict[Hashable, list[Studied]] = defaultdict(list)
    for one in old:
        case, episode = one.case, one.episode
        labels = (episode.classification, one.purposes, one.expires, episode.agent, episode.role)
        story = (episode.outcome, episode.failure, case.steps, frozenset(case.errors) or template(episode.task))
        groups[labels, case.task_type, case.domain, story, frozenset(map(template, episode.surprises))].append(one)
    return groups.values()


def _touched_by(event: Event) -> list[str]:
    """The streams that an event evaluates or recalls."""
    facts = event.envelope.facts
    if isinstance(facts, EpisodeEvaluated):
        return [facts.episode]
    is_recall = isinstance(facts, ItemsRead) and facts.operation not in _NOT_A_RECALL
    return [stream for stream, _, _ in facts.spans] if is_recall else []
