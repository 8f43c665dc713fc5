"""Destroying what is past its `ttl`, its tenant's retention rules or its agent's contracts."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.access import Access, Refusal, to_read
from mnemolog.domain.actions import Action
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import StartAgain, Unavailable
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance import erasures, holds, targets
from mnemolog.domain.governance.control import RetainedKind
from mnemolog.domain.governance.deadlines import Obstacle, Reset
from mnemolog.domain.governance.erasures import ErasureStarted, Kept
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import Classification, Scope
from mnemolog.domain.learning import contracts
from mnemolog.domain.names import Address, name_of
from mnemolog.domain.times import to_datetime
from mnemolog.engine.arguments import OMITTED
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.governance.arguments import Name, acting_in_each_tenant
from mnemolog.operations.governance.holds import blocked_by
from mnemolog.operations.retention.due_items import Due, DueItems, each_once
from mnemolog.projections.ages import lifetimes, queries

RETENTION = Action("retention", ("erase",), sweep="none")
_BATCH_EVENTS = 2000
_ATTEMPTS = 10


class Overdue(Struct, frozen=True):
    id: str
    kind: RetainedKind
    scope: Scope
    classification: Classification
    written_at: datetime
    due_at: datetime
    obstacle: Obstacle | None
    """Why retention will leave it: a legal hold keeps it, it is an unfinished run, or another run needs it."""
    holds: tuple[str, ...]


@operation("memory.apply_retention", "govern", action=RETENTION, also="store")
def apply_retention(
    handle: Handle, /, *, tenant: Name = OMITTED, dry_run: bool = False, actor: Name = OMITTED
) -> list[Erasure]:
    """Destroy at once whatever is past its `ttl`, a retention rule or a contract.

    A store that is in use does this by itself. It is safe to repeat, and to run from two processes at once. With
    nothing new to do, it writes nothing. A token needs the `erase` right for the whole tenant.

    Args:
        tenant: The one tenant to sweep. Without it, a store sweeps every tenant, and a `Memory` its own.
        dry_run: Whether to only report what is due, and destroy nothing.
        actor: Who asks for it, for the audit tables. Under a token the actor comes from the grant.

    Returns:
        An erasure receipt for each batch. Those of a dry run have no id and no signature.
    """
    return [receipt for each in acting_in_each_tenant(handle, tenant, actor) for receipt in _apply(each, dry_run)]


def overdue(engine: Engine, access: Access) -> Iterator[Overdue]:
    """Yield what a tenant holds past its time. The caller must check that `access` may know this."""
    for due in DueItems(engine, access).everything():
        one, times = due.category, (to_datetime(due.written_at), to_datetime(due.due_at))
        for item in due.targets:
            yield Overdue(item, one.kind, one.scope, one.classification, *times, due.obstacle, due.holds)


def awaiting_a_sweep(engine: Engine) -> set[str]:
    """Return the ids of all tenants' overdue items that nothing keeps, so that a reader that can't write skips them."""
    log, now, clock = engine.log, engine.log.now(), engine.log.clock()
    tenants = engine.derived.lifetimes.query(partial(lifetimes.tenants_to_sweep, now=clock))
    accesses = (to_read(log, Address(name), now, clock) for tenant in tenants if (name := name_of(log, tenant)))
    return {item.id for access in accesses for item in overdue(engine, access) if item.obstacle is None}


def apply_trigger(handle: Handle, fired: Envelope[Any]) -> tuple[list[Erasure], list[str]]:
    """Destroy what one trigger resets, under the handle's action. Return the receipts and the items that must wait."""
    resets = [Reset(partition, fired.facts, fired.position, fired.recorded_at) for partition in fired.facts.partitions]
    receipts = _apply(handle, False, resets)
    left = DueItems(handle.engine, handle.admitted())
    return receipts, [age.item for rows, _ in left.pages(queries.reset_by(left.deadlines, resets)) for age in rows]


def passes(handle: Handle) -> Iterator["RetentionPass"]:
    """Yield a fresh pass each time that the caller's last one went stale. It gives up if several purge nothing."""
    fruitless = 0
    while fruitless < _ATTEMPTS:
        yield (attempt := RetentionPass(handle))
        fruitless = 0 if attempt.has_purged else fruitless + 1
    raise Unavailable("The tenant's policy, contracts, holds or overdue items kept changing. Run this again.")


def _apply(handle: Handle, dry_run: bool, resets: list[Reset] | None = None) -> list[Erasure]:
    receipts: list[Erasure] = []
    for attempt in passes(handle):
        with suppress(StartAgain):
            if dry_run:
                return list(map(attempt.preview, attempt.batches(resets)))
            for batch in attempt.batches(resets):
                receipts += filter(None, [attempt.purge(batch)])
            break
    return receipts


class RetentionPass:
    """One pass over a tenant. A purge raises `StartAgain` if the policy, contracts or holds change meanwhile."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._eraser = Eraser(handle.engine)
        self.access = handle.admitted()
        try:
            if handle.action == RETENTION:  # a trigger needs no such grant: it takes only what its caller can reach
                targets.require_whole_tenant(self.access)
        except Refusal as refusal:
            raise handle.refused(refusal) from None
        self.due = DueItems(handle.engine, self.access)
        self.has_purged = False

    def batches(self, resets: list[Reset] | None) -> Iterator[list[Due]]:
        """Yield all that is due, or only what some resets take, and each item that a hold keeps for the first time."""
        batch: list[Due] = []
        size, items = 0, self.due
        pagers = None if resets is None else queries.reset_by(items.deadlines, resets)
        for due in items.everything() if pagers is None else each_once(items.among(pagers)):
            if due.obstacle is None or self._new_holds(due):
                batch.append(due)
                size += 1 if due.obstacle else due.events
            if size >= _BATCH_EVENTS:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def preview(self, dues: list[Due]) -> Erasure:
        plan = self._eraser.preview(self.access, self._request(dues))
        return replace(plan, kept={entry.hold: entry.items for entry in self._kept(dues, plan.kept)})

    def purge(self, dues: list[Due]) -> Erasure | None:
        """Destroy a batch and return its erasure receipt, or None if another process came first."""
        self._handle.engine.keys.require()
        with self.purging(dues) as erasure:
            return self._eraser.finish(erasure) if erasure else None

    @contextmanager
    def purging(self, dues: list[Due]) -> Iterator[str | None]:
        """Take a batch's bodies out of the log, and give the erasure that the block must finish, if one was needed."""
        facts, erasure, seen = self._request(dues), new_id(), min(due.seen for due in dues)
        closure = self._eraser.plan(facts)

        def decide(batch: Batch, access: Access) -> None:
            closure.grow(batch.first_position - 1)
            events = list(erasures.events_at(self._handle.log, positions := closure.take()))
            if max(positions, default=0) > seen or not self._still_stands(batch, access):
                raise StartAgain
            kept = self._kept(dues, {entry.hold: entry.items for entry in closure.kept()})
            if kept or any(event.payload is not None for event in events):  # or else another process came first
                erasures.purge_at_once(batch, access.origin, erasure, facts, events, kept)

        with self._eraser.working_on(erasure):
            self._handle.write(decide)
            self.has_purged = True
            yield erasure if self._handle.log.version(erasure) else None

    def _still_stands(self, batch: Batch, access: Access) -> bool:
        tenant, was = access.place.tenant, self.access
        now = (tenant, access.rules, holds.in_force(batch.streams, tenant), contracts.in_force(batch.streams, tenant))
        return now == (was.place.tenant, was.rules, self.due.holds, self.due.deadlines.contracts)

    def _request(self, dues: list[Due]) -> ErasureStarted:
        wanted = (target for due in dues if due.obstacle is None for target in due.targets)
        return ErasureStarted("retention", tuple(wanted), self.due.holds)

    @cached_property
    def _recorded(self) -> set[tuple[str, str]]:
        """Each legal hold, paired with each item that an earlier pass has already recorded as kept by it."""
        blocked = blocked_by(self._handle.engine, self.access.place.tenant)
        earlier = ((hold, one) for hold in self.due.holds for one in blocked.get(hold, ()))
        return {(hold, item) for hold, one in earlier if one.selector == "retention" for item in one.items}

    def _new_holds(self, due: Due) -> list[str]:
        return [hold for hold in due.holds if (hold, due.item) not in self._recorded]

    def _kept(self, dues: list[Due], parts: dict[str, tuple[str, ...]]) -> tuple[Kept, ...]:
        kept = defaultdict(list, {hold: list(items) for hold, items in parts.items()})
        for due in dues:
            for hold in self._new_holds(due):
                kept[hold].append(due.item)
        return tuple(Kept(hold, tuple(items)) for hold, items in sorted(kept.items()))
