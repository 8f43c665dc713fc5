"""Pruning learns first, so that patterns have counted each episode, and then erases the episodes that only repeat
another.
"""

from contextlib import suppress
from functools import partial

import apsw
from msgspec import Struct

from mnemolog.domain.access import Access
from mnemolog.domain.actions import Action
from mnemolog.domain.batch import Batch
from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.errors import Denied, StartAgain, Unavailable
from mnemolog.domain.governance import erasures
from mnemolog.domain.governance.erasures import ErasureStarted
from mnemolog.domain.ids import new_id
from mnemolog.domain.learning.population import Studied
from mnemolog.domain.learning.prune_plan import PrunePlan, old_enough
from mnemolog.engine.handle import Handle
from mnemolog.infrastructure.repack import repack
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.patterns import learner
from mnemolog.projections.lineage.projector import links_to

PRUNE = Action("prune", ("erase", "read"))
_BATCH_EPISODES = 2000


class Pruning(Struct):
    """What `patterns.prune` did."""

    pruned: int = 0
    """How many episodes lost their content, or in a dry run would."""
    freed_bytes: int = 0
    """The size of that content in the log. The views give up their copies too."""
    representatives: int = 0
    """How many episodes stay in place of those."""
    recalled: int = 0
    """How many were spared because they were read lately."""
    held: int = 0
    """How many were spared for a hold, or for an agent's contract."""
    erasures: tuple[str, ...] = ()
    """The ids of the erasure receipts."""


def prune(handle: Handle, older_than: int, recalled_within: int, dry_run: bool) -> Pruning:
    if handle.admitted().layers:
        raise Denied("A fork can't prune: what it would destroy is not its own.")
    result, others = Pruning(), learner.other_users(handle)
    if not dry_run and learner.may_publish(handle):
        learner.learn(handle, publish=True)
    for owner in (handle, *others):
        for _ in range(learner.ATTEMPTS):
            with suppress(StartAgain):
                _prune_partition(owner, older_than, recalled_within, dry_run, result)
                break
        else:
            raise Unavailable("The episodes, holds or policy kept changing during pruning. Run it again.")
    return result


def _prune_partition(handle: Handle, older_than: int, recalled_within: int, dry_run: bool, result: Pruning) -> None:
    access = handle.admitted()
    plan = PrunePlan(handle.log, access, handle.log.end().position)
    if dry_run:
        miners = learner.mine(handle, handle.under(learner.LEARN).admitted(), publish=False)
    else:
        miners = learner.learn(handle, publish=False).miners
    old = [one for mined in miners for one in old_enough(access, mined, older_than)]
    doomed = handle.derived.lineage.query(lambda db: plan.choose(old, recalled_within, partial(_receipts_of, db)))
    for start in range(0, len(doomed), _BATCH_EPISODES):
        _purge(handle, plan, doomed[start : start + _BATCH_EPISODES], dry_run, result)
    result.representatives += len(set(plan.kept_for.values()))
    result.recalled += plan.recalled
    result.held += plan.held


def _purge(handle: Handle, plan: PrunePlan, doomed: list[Studied], dry_run: bool, result: Pruning) -> None:
    targets = tuple(id for one in doomed for id in (one.case.id, *(e.id for e in one.episode.evaluations)))
    eraser, facts, erasure = Eraser(handle.engine), ErasureStarted("pruning", targets, plan.holds), new_id()
    closure = eraser.plan(facts)
    events = list(erasures.events_at(handle.log, closure.take()))
    handle.engine.keys.require()

    def decide(batch: Batch, access: Access) -> None:
        closure.grow(batch.first_position - 1)
        if closure.take():
            raise StartAgain
        plan.require_unchanged(batch, access, doomed)
        erasures.purge_at_once(batch, access.origin, erasure, facts, events, closure.kept())
        plan.count(batch, access, erasure, doomed)

    if not dry_run:
        leave = handle.engine.presence.hold(erasure)
        try:
            handle.write(decide)
            _free_pages(handle, [event.envelope.position for event in events])
            eraser.finish(erasure)
        finally:
            leave()
        result.erasures += (erasure,)
    result.pruned += len(doomed)
    result.freed_bytes += sum(len(event.payload or b"") for event in events)


def _free_pages(handle: Handle, positions: list[int]) -> None:
    handle.log.repack(positions)
    handle.derived.items.update(lambda db: repack(db, "items", positions))


def _receipts_of(db: apsw.Connection, episode: str) -> list[str]:
    return [link.stream for link in links_to(db, episode, Relation.READ, Relation.READ)]
