"""Folding old, similar episodes into their patterns and one representative."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import partial

import apsw
from msgspec import Struct

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.error_signatures import template
from mnemolog.domain.errors import Denied, Unavailable
from mnemolog.domain.events import Event
from mnemolog.domain.governance import erasures, holds
from mnemolog.domain.governance.erasures import ErasureStarted, ErasureSwept
from mnemolog.domain.ids import new_id
from mnemolog.domain.learning import contracts, patterns
from mnemolog.domain.learning.episodes import EpisodeEvaluated
from mnemolog.domain.learning.patterns import EpisodesPruned
from mnemolog.domain.learning.population import Studied
from mnemolog.domain.receipts import ItemsRead, Stale
from mnemolog.engine.handle import Handle
from mnemolog.infrastructure.repack import repack
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.patterns import learner
from mnemolog.operations.retention.enforcement import _unsealed
from mnemolog.projections.lineage.projector import links_to

_BATCH_EPISODES = 2000
_NOT_A_RECALL = ("learn", "prune", "find", "report", "export", "evidence")
_NEITHER_READ_NOR_JUDGED = topics_other_than([ItemsRead, EpisodeEvaluated])


class Pruning(Struct):
    pruned: int = 0
    """How many episodes lost their content, or in a dry run would."""
    freed_bytes: int = 0
    """Of content in the log. The views give up their copies too."""
    representatives: int = 0
    recalled: int = 0
    """Spared because they were read lately."""
    held: int = 0
    """Spared for a hold, or for an agent's contract."""
    erasures: tuple[str, ...] = ()
    """The ids of the receipts."""


def prune(handle: Handle, older_than: int, recalled_within: int, dry_run: bool) -> Pruning:
    if learner.admitted(handle, "prune", "erase").layers:
        raise Denied("A fork can't prune: what it would destroy is not its own.")
    result, owners = Pruning(), [handle]
    if handle.address.all_users:
        owners += learner.of_each_user(handle)
        if not dry_run and learner.may_publish(handle):
            learner.learn(handle, publish=True)
    for owner in owners:
        _prune_one(owner, older_than, recalled_within, dry_run, result)
    return result


def _prune_one(handle: Handle, older_than: int, recalled_within: int, dry_run: bool, result: Pruning) -> None:
    for _ in range(learner.ATTEMPTS):
        with suppress(Stale):
            sweep = _Pass(handle, older_than, recalled_within, dry_run)
            for start in range(0, len(sweep.doomed), _BATCH_EPISODES):
                sweep.take(sweep.doomed[start : start + _BATCH_EPISODES], result)
            result.representatives += len(set(sweep.kept_for.values()))
            result.recalled += sweep.recalled
            result.held += sweep.held
            return
    raise Unavailable("The episodes, holds or policy kept changing during pruning. Run it again.")


class _Pass:
    """One look at one partition, under the policy, contracts and holds that it had at the start."""

    def __init__(self, handle: Handle, older_than: int, recalled_within: int, dry_run: bool) -> None:
        self._handle = handle
        self._dry_run = dry_run
        self._eraser = Eraser(handle.engine)
        self._access = access = learner.admitted(handle, "prune", "erase")
        self._holds = holds.in_force(handle.log, access.place.tenant)
        self._protection = holds.Protection(handle.log, self._holds)
        self._contracts = contracts.in_force(handle.log, access.place.tenant)
        self._clauses = {agent: contracts.clauses_in(handle.log.event(*at)) for agent, at in self._contracts.items()}
        self._recalled_since = access.clock - recalled_within
        self._recalls: dict[str, bool] = {}
        population, uncounted, _ = learner.survey(handle) if dry_run else learner.learn(handle, publish=False)
        self._seen = population.seen
        self._touched: set[str] = set()
        self.recalled = self.held = 0
        self.kept_for: dict[str, str] = {}
        before = access.clock - max(older_than, access.rules.floor_micros or 0)
        old = [s for s in population.studied.values() if s.item.recorded_at <= before and s.case.id not in uncounted]
        self.doomed = handle.derived.lineage.query(partial(self._choose, old))

    def take(self, doomed: list[Studied], result: Pruning) -> None:
        """Like retention, it refuses no write, so its start and its purge are one transaction."""
        targets = tuple(id for one in doomed for id in (one.case.id, *(e.id for e in one.episode.evaluations)))
        facts, erasure = ErasureStarted("pruning", targets, self._holds), new_id()
        closure = self._eraser.plan(facts)
        events = list(self._eraser.events_at(closure.take()))
        self._handle.engine.keys.require()

        def decide(batch: Batch, access: Access) -> None:
            closure.grow(batch.first_position - 1)
            if closure.take() or not self._still_stands(batch, access, doomed):
                raise Stale
            erasures.fence(batch, access.origin, erasure, facts, None)
            erasures.purge(batch, _unsealed(batch, access, erasure, facts), events)
            batch.add(access.origin, access.place.tenant, erasure, ErasureSwept(closure.kept()))
            self._tally(batch, access, erasure, doomed)

        if not self._dry_run:
            leave = self._handle.engine.presence.hold(erasure)
            try:
                self._handle.under("prune").write(decide)
                self._give_back([event.envelope.position for event in events])
                self._eraser.finish(erasure)
            finally:
                leave()
            result.erasures += (erasure,)
        result.pruned += len(doomed)
        result.freed_bytes += sum(len(event.payload or b"") for event in events)

    def _give_back(self, positions: list[int]) -> None:
        self._handle.log.repack(positions)
        self._handle.derived.items.update(lambda db: repack(db, "items", positions))

    def _choose(self, old: list[Studied], db: apsw.Connection) -> list[Studied]:
        doomed: list[Studied] = []
        self.recalled = self.held = 0
        for *others, newest in _groups(old):
            for one in others:
                if self._is_held(one):
                    self.held += 1
                elif self._was_recalled(db, one.case.id):
                    self.recalled += 1
                else:
                    doomed.append(one)
                    self.kept_for[one.case.id] = newest.case.id
        return sorted(doomed, key=lambda one: one.case.position)

    def _is_held(self, one: Studied) -> bool:
        event = self._handle.log.event(one.case.id, one.item.version) if self._holds or self._contracts else None
        if event is None:
            return False
        clauses, category = (
            self._clauses.get(getattr(event.envelope.facts, "agent", ""), ()),
            one.episode.metadata.get("category"),
        )
        terms = contracts.governing(clauses, "episode", category if isinstance(category, str) else None)
        keep = next((clause.keep for clause in terms if clause.keep is not None), 0)
        is_promised = keep == "forever" or one.item.recorded_at + keep > self._access.clock
        return is_promised or bool(self._protection.holds_on(event.envelope))

    def _was_recalled(self, db: apsw.Connection, episode: str) -> bool:
        for receipt in (link.stream for link in links_to(db, episode, Relation.READ, Relation.READ)):
            if receipt not in self._recalls:
                event = self._handle.log.event(receipt, 1)
                is_recent = event and event.envelope.recorded_at > self._recalled_since
                self._recalls[receipt] = bool(event and is_recent and _touched_by(event))
            if self._recalls[receipt]:
                return True
        return False

    def _still_stands(self, batch: Batch, access: Access, doomed: list[Studied]) -> bool:
        for events in batch.streams.between(self._seen, batch.first_position - 1, _NEITHER_READ_NOR_JUDGED):
            self._touched.update(stream for event in events for stream in _touched_by(event))
        self._seen = batch.first_position - 1
        ids = [one.case.id for one in doomed]
        needed = (batch.streams.event(id, 1) for id in {*ids, *(self.kept_for[id] for id in ids)})
        return (
            (access.rules, holds.in_force(batch.streams, access.place.tenant)) == (self._access.rules, self._holds)
            and contracts.in_force(batch.streams, access.place.tenant) == self._contracts
            and self._touched.isdisjoint(ids)
            and all(event and event.payload is not None for event in needed)
        )

    def _tally(self, batch: Batch, access: Access, erasure: str, doomed: list[Studied]) -> None:
        partition = doomed[0].case.owner
        was = patterns.pruned_in(batch.streams, partition)
        decided = [one.case.failed for one in doomed if one.case.failed is not None]
        kept = tuple(dict.fromkeys(self.kept_for[one.case.id] for one in doomed))
        upto = max(was.upto, doomed[-1].case.position)
        facts = EpisodesPruned(erasure, upto, was.failures + sum(decided), was.decided + len(decided), kept)
        batch.add(access.origin, partition, patterns.pruning_id(partition), facts)


def _groups(old: list[Studied]) -> Iterator[list[Studied]]:
    """Episodes that would teach the same. Without an error to go by, their tasks must read alike too."""
    groups: defaultdict[Hashable, list[Studied]] = defaultdict(list)
    for one in old:
        case, item, episode = one
        labels = (item.level, item.purposes, item.expires_at is None, episode.agent, episode.role)
        story = (episode.outcome, episode.failure, case.steps, frozenset(case.errors) or template(episode.task))
        groups[labels, case.task_type, case.domain, story, frozenset(map(template, episode.surprises))].append(one)
    return iter(groups.values())


def _touched_by(event: Event) -> list[str]:
    facts = event.envelope.facts
    if isinstance(facts, EpisodeEvaluated):
        return [facts.episode]
    is_recall = isinstance(facts, ItemsRead) and facts.operation not in _NOT_A_RECALL
    return [stream for stream, _, _ in facts.spans] if is_recall else []
