"""Destroying what is past its ttl, its tenant's retention rules or its agent's contracts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property, partial
from itertools import chain
from typing import Any

from msgspec import Struct

from mnemolog.domain.access import Access, Refusal, to_read
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance import erasures, holds, targets
from mnemolog.domain.governance.control import RetainedKind
from mnemolog.domain.governance.erasures import ErasureStarted, Kept
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import Classification, Scope
from mnemolog.domain.learning import contracts
from mnemolog.domain.names import Address, name_of
from mnemolog.domain.operations import Operation
from mnemolog.domain.receipts import Stale
from mnemolog.domain.times import to_datetime
from mnemolog.engine.arguments import OMITTED
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.governance.arguments import Name, acting_in_each_tenant
from mnemolog.operations.governance.holds import blocked_by
from mnemolog.operations.retention.expired_versions import Expired
from mnemolog.operations.retention.overdue_items import Due, Obstacle, Search
from mnemolog.projections.ages import lifetimes
from mnemolog.projections.ages.queries import Reset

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
    """Why retention will leave it: a hold, a run that is unfinished, or one that another run needs."""
    holds: tuple[str, ...]


@operation("memory.apply_retention", "govern", also="store")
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
    if not isinstance(dry_run, bool):
        raise Invalid("dry_run must be True or False.")
    return [receipt for each in acting_in_each_tenant(handle, tenant, actor) for receipt in _apply(each, dry_run)]


def overdue(engine: Engine, access: Access) -> Iterator[Overdue]:
    """What a tenant holds past its time. The caller checks that `access` may know."""
    in_force = holds.in_force(engine.log, access.place.tenant)
    expired = Expired(engine.log, engine.derived.lifetimes, engine.derived.lineage, access, in_force)
    search = Search(engine.log, engine.derived.ages, engine.derived.lineage, access, in_force)
    for due in _each_once(_all_pages(expired, search, access.clock)):
        age, times = due.age, (to_datetime(due.age.at), to_datetime(due.due_at))
        for item in due.targets:
            yield Overdue(item, age.kind, age.scope, age.category.classification, *times, due.obstacle, due.holds)


def awaiting_a_sweep(engine: Engine) -> set[str]:
    """The ids of every tenant's overdue items that nothing keeps. For a reader that must not write, to leave out."""
    log, now, clock = engine.log, engine.log.now(), engine.log.clock()
    tenants = engine.derived.lifetimes.query(partial(lifetimes.tenants_to_sweep, now=clock))
    accesses = (to_read(log, Address(name), now, clock) for tenant in tenants if (name := name_of(log, tenant)))
    return {item.id for access in accesses for item in overdue(engine, access) if item.obstacle is None}


def apply_trigger(handle: Handle, fired: Envelope[Any]) -> tuple[list[Erasure], list[str]]:
    """Destroy what one trigger resets, and nothing else. Also gives the items that it must leave for now."""
    resets = [Reset(partition, fired.facts, fired.position, fired.recorded_at) for partition in fired.facts.partitions]
    receipts = _apply(handle, False, resets)
    search = Search(handle.log, handle.derived.ages, handle.derived.lineage, handle.under("reset").admitted(), ())
    return receipts, [age.item for rows, _ in search.pages(search.terms.reset_by(resets)) for age in rows]


def passes(handle: Handle, operation: Operation = "retention") -> Iterator["_Pass"]:
    """A fresh look at a tenant each time that the caller's last one went stale. It gives up if none makes progress."""
    fruitless = 0
    while fruitless < _ATTEMPTS:
        look = _Pass(handle, operation)
        yield look
        fruitless = 0 if look.has_purged else fruitless + 1
    raise Unavailable("The tenant's policy, contracts, holds or overdue items kept changing. Run this again.")


def _apply(handle: Handle, dry_run: bool, resets: list[Reset] | None = None) -> list[Erasure]:
    receipts: list[Erasure] = []
    for look in passes(handle, "retention" if resets is None else "reset"):
        with suppress(Stale):
            if dry_run:
                return list(map(look.preview, look.batches(resets)))
            for batch in look.batches(resets):
                receipts += filter(None, [look.purge(batch)])
            break
    return receipts


def _all_pages(expired: Expired, search: Search, now: int) -> Iterator[Iterator[Due]]:
    return chain(expired.pages(), search.among(search.terms.candidates(now)))


def _each_once(pages: Iterable[Iterator[Due]]) -> Iterator[Due]:
    """A record can be past both its ttl and a rule."""
    records: set[str] = set()
    for due in chain.from_iterable(pages):
        if due.age.item not in records:
            is_settled = due.age.kind == "record" and (due.obstacle or not due.versions)
            records.update([due.age.item] if is_settled else [])
            yield due


class _Pass:
    """One look at a tenant, under the policy, contracts and holds that it had at the start."""

    def __init__(self, handle: Handle, operation: Operation) -> None:
        self._operation: Operation = operation
        self._handle = handle
        self._eraser = Eraser(handle.engine)
        self.access = handle.under(operation).admitted()
        try:
            if operation == "retention":
                targets.require_whole_tenant(self.access)
        except Refusal as refusal:
            raise handle.under("retention").refused(refusal) from None
        self._holds = holds.in_force(handle.log, self.access.place.tenant)
        self.search = Search(handle.log, handle.derived.ages, handle.derived.lineage, self.access, self._holds)
        self.expired = Expired(handle.log, handle.derived.lifetimes, handle.derived.lineage, self.access, self._holds)
        self.has_purged = False

    def batches(self, resets: list[Reset] | None) -> Iterator[list[Due]]:
        """All that is due, or only what some triggers take, and each item that a hold keeps for the first time."""
        batch: list[Due] = []
        size, search = 0, self.search
        everything = _all_pages(self.expired, search, self.access.clock)
        for due in _each_once(everything if resets is None else search.among(search.terms.reset_by(resets))):
            if due.obstacle is None or self._new_holds(due):
                batch.append(due)
                size += 1 if due.obstacle else due.events
            if size >= _BATCH_EVENTS:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def preview(self, dues: list[Due]) -> Erasure:
        facts, access = self._request(dues), self.access
        closure = self._eraser.plan(facts)
        envelopes = (event.envelope for event in self._eraser.events_at(closure.take()))
        counts, items = erasures.tally(envelopes, facts.taken_alone)
        kept = {entry.hold: entry.items for entry in self._kept(dues, closure.kept())}
        head = (None, self._handle.log.id, access.place.tenant, None, facts.selector, facts.targets)
        return Erasure(*head, to_datetime(access.now), counts, items, kept)

    def purge(self, dues: list[Due]) -> Erasure | None:
        """Destroy a batch and give its receipt. None if another process came first."""
        self._handle.engine.keys.require()
        with self.purging(dues) as erasure:
            return self._eraser.finish(erasure) if erasure else None

    @contextmanager
    def purging(self, dues: list[Due]) -> Iterator[str | None]:
        """Take a batch's bodies out of the log, and give the erasure that the block must finish, if one was needed.

        Retention refuses no write, so its start and its purge are one transaction: no new version comes between.
        """
        facts, erasure, seen = self._request(dues), new_id(), min(due.seen for due in dues)
        closure = self._eraser.plan(facts)

        def decide(batch: Batch, access: Access) -> None:
            closure.grow(batch.first_position - 1)
            events = list(self._eraser.events_at(positions := closure.take()))
            if max(positions, default=0) > seen or not self._still_stands(batch, access):
                raise Stale
            kept = self._kept(dues, closure.kept())
            if not kept and all(event.payload is None for event in events):
                return  # another process came first
            erasures.purge_at_once(batch, access.origin, erasure, facts, events, kept)

        leave = self._handle.engine.presence.hold(erasure)
        try:
            self._handle.under(self._operation).write(decide)
            self.has_purged = True
            yield erasure if self._handle.log.version(erasure) else None
        finally:
            leave()

    def _still_stands(self, batch: Batch, access: Access) -> bool:
        tenant, was = access.place.tenant, self.access
        now = (tenant, access.rules, holds.in_force(batch.streams, tenant), contracts.in_force(batch.streams, tenant))
        return now == (was.place.tenant, was.rules, self._holds, self.search.terms.versions)

    def _request(self, dues: list[Due]) -> ErasureStarted:
        wanted = (target for due in dues if due.obstacle is None for target in due.targets)
        return ErasureStarted("retention", tuple(wanted), self._holds)

    @cached_property
    def _recorded(self) -> set[tuple[str, str]]:
        """Each hold, with each item that an earlier pass has said it kept."""
        blocked = blocked_by(self._handle.engine, self.access.place.tenant)
        earlier = ((hold, one) for hold in self._holds for one in blocked.get(hold, ()) if one.selector == "retention")
        return {(hold, item) for hold, one in earlier for item in one.items}

    def _new_holds(self, due: Due) -> list[str]:
        return [hold for hold in due.holds if (hold, due.age.item) not in self._recorded]

    def _kept(self, dues: list[Due], parts: Iterable[Kept]) -> tuple[Kept, ...]:
        kept = defaultdict(list, {part.hold: list(part.items) for part in parts})
        for due in dues:
            for hold in self._new_holds(due):
                kept[hold].append(due.age.item)
        return tuple(Kept(hold, tuple(items)) for hold, items in sorted(kept.items()))


def _unsealed(batch: Batch, access: Access, erasure: str, facts: ErasureStarted) -> Envelope[Any]:
    """The erasure's first event, as far as it is known before its batch is sealed."""
    origin = access.origin
    return Envelope(
        facts.TOPIC, batch.first_position, batch.now, erasure, 1, False, b"", b"", origin.tenant, origin.tenant,
        origin.actor, origin.grant, origin.cause, (), (), facts,
    )  # fmt: skip
