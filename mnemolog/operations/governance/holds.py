"""Placing, releasing and listing legal holds."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Invalid
from mnemolog.domain.events import Event
from mnemolog.domain.governance import holds
from mnemolog.domain.governance.erasures import Selector
from mnemolog.domain.governance.holds import HoldPlaced
from mnemolog.domain.times import to_datetime
from mnemolog.domain.values import check_name
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.presenter import Presenter
from mnemolog.engine.table import operation
from mnemolog.operations.erasure import resumption
from mnemolog.operations.erasure.erasure_receipts import receipt_of
from mnemolog.operations.erasure.history import erasures_of
from mnemolog.operations.erasure.speakers import recognise_speaker
from mnemolog.operations.erasure.text_search import Found
from mnemolog.operations.governance import governance_receipts
from mnemolog.operations.governance.arguments import (
    Name,
    acting,
    acting_in_each_tenant,
    acting_on,
    optional_reason,
    read_whole_tenant,
    selection,
)
from mnemolog.operations.governance.governance_receipts import GovernanceReceipt


class Blocked(Struct, frozen=True):
    """What a legal hold kept from one erasure, or from one batch of retention."""

    erasure: str
    selector: Selector
    reason: str | None
    at: datetime
    items: tuple[str, ...]


class Hold(Struct, frozen=True):
    """A legal hold, in force or released, and all that it has kept from being destroyed."""

    id: str
    tenant: str
    selector: Selector
    name: str | None
    """The name of the held user, session, run or tenant. It is None for items, and once the name is erased."""
    targets: tuple[str, ...]
    reason: str | None
    placed_by: str | None
    placed_at: datetime
    active: bool
    released_by: str | None
    released_at: datetime | None
    release_reason: str | None
    blocked: tuple[Blocked, ...]
    receipt: GovernanceReceipt
    """The signed receipt for placing it, which a restore of an older backup needs."""


@operation("memory.hold", "govern", rights=("erase",), sweep="none", also="store")
def hold(
    handle: Handle,
    /,
    *,
    reason: str,
    tenant: Name = OMITTED,
    user: Name = OMITTED,
    session: Name = OMITTED,
    run: Name = OMITTED,
    items: Sequence[str | Found] | Omitted = OMITTED,
    everything: bool = False,
    project: Name = OMITTED,
    actor: Name = OMITTED,
    idempotency_key: str | None = None,
) -> Hold:
    """Place a legal hold, which keeps its targets and whatever is added to them from erasure and retention.

    Give exactly one of `user`, `session`, `run`, `items` and `everything`. The hold applies to the erasures that start
    after it.

    Args:
        reason: Why it is placed, such as the matter's reference, which is kept.
        tenant: The tenant to act in. A store uses its default tenant unless one is named, and a `Memory` its own.
        user: The user to hold, with what they wrote in shared places. With `session` or `run`, it says whose that is.
        session: The name of the session to hold, which belongs to the given user and project.
        run: The name of the run to hold, with its forks and children, which belongs to the given user and project.
        items: The items or steps to hold, as ids or as results of `find`. Holding a step holds its run.
        everything: Whether to hold the whole tenant.
        project: The project that the session or the run is in.
        actor: Who places it, for the audit tables. Under a token the actor comes from the grant.
        idempotency_key: A name for this call. Repeating the call with the same key changes nothing, and gives the first
            result.

    Returns:
        The hold. Keep its signed `receipt` outside the store, for a restore of an older backup.

    Raises:
        NotFound: The selector matches nothing.
    """
    if not reason:
        raise Invalid("A hold needs a reason, such as the matter's reference.")
    chosen, why = inputs = (selection(user, session, run, items, everything), check_name(reason, "reason"))
    handle = acting(handle, tenant, actor, project)
    if chosen.selector == "user" and chosen.user:
        recognise_speaker(handle, chosen.user)
    events, present = handle.write(lambda b, a: holds.place(b, a, chosen, why), idempotency_key, inputs)
    placed = next(event for event in events if isinstance(event.envelope.facts, HoldPlaced))
    return _with_signed_receipts(handle, [_presented(handle, present, placed, [])])[0]


@operation("memory.release", "govern", rights=("erase",), sweep="next_call", also="store")
def release(
    handle: Handle,
    /,
    hold: str | Hold,
    *,
    tenant: Name = OMITTED,
    actor: Name = OMITTED,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> GovernanceReceipt:
    """End a legal hold, and complete each erasure that it blocked before returning.

    `erasures()` lists the receipts of the completed erasures, under their first references. A token needs the `erase`
    right for the whole tenant.

    Args:
        hold: The `Hold`, or its id.
        tenant: The hold's tenant. A store finds it by itself, and a `Memory` uses its own.
        actor: Who releases it, for the audit tables. Under a token the actor comes from the grant.
        reason: Why it is released. The receipt repeats this.
        idempotency_key: A name for this call. Repeating the call with the same key changes nothing, and gives the first
            result.

    Returns:
        The signed receipt of the release, which a restore of an older backup needs.

    Raises:
        Conflict: The hold has already been released.
        NotFound: There is no such hold.
    """
    hold_id, why = inputs = (check_name(getattr(hold, "id", hold), "hold"), optional_reason(reason))
    handle = acting_on(handle, hold_id, tenant, actor)
    tenant_id = handle.admitted().place.tenant

    def decide(batch: Batch, access: Access) -> None:
        holds.release(batch, access, hold_id, why)
        resumption.fence(batch, due, releasing=hold_id)

    with resumption.resuming(handle.engine, tenant_id, releasing=hold_id) as due:
        handle.write(decide, idempotency_key, inputs)
        resumption.finish(handle.engine, due)
    return governance_receipts.receipt_for_last_event(handle.engine, hold_id)


@operation("memory.holds", "inspect", rights=("audit",), sweep="none", also="store")
def list_holds(handle: Handle, /, *, tenant: Name = OMITTED) -> list[Hold]:
    """List the legal holds, oldest first, released ones included.

    A token needs the `audit` right for the whole tenant.

    Args:
        tenant: The one tenant to look in. Without it, a store looks in every tenant, and a `Memory` in its own.
    """
    handles = acting_in_each_tenant(handle, tenant)
    found = [hold for each in handles for hold in read_whole_tenant(each, partial(_holds_of, each))]
    return _with_signed_receipts(handle, sorted(found, key=lambda hold: hold.placed_at))


def blocked_by(engine: Engine, tenant: str) -> dict[str, list[Blocked]]:
    """Return what each legal hold of a tenant has kept, oldest first. `tenant` is an id."""
    blocked: dict[str, list[Blocked]] = defaultdict(list)
    for event in (event for event in erasures_of(engine, tenant) if event.envelope.facts.holds):
        receipt = receipt_of(engine.log, event.envelope.stream)
        for hold, items in receipt.kept.items():
            request = (event.envelope.stream, receipt.selector, receipt.reason, receipt.requested_at)
            blocked[hold].append(Blocked(*request, items))
    return dict(blocked)


def _holds_of(handle: Handle, access: Access) -> list[Hold]:
    blocked, present = blocked_by(handle.engine, access.place.tenant), handle.present(access)
    # A released hold leaves the name index when its user is erased, but what it blocked must still be listed.
    ids = {*handle.log.named(access.place.tenant, "hold").values(), *blocked}
    placed = sorted(filter(None, (handle.log.event(hold, 1) for hold in ids)), key=lambda e: e.envelope.position)
    return [_presented(handle, present, event, blocked.get(event.envelope.stream, [])) for event in placed]


def _with_signed_receipts(handle: Handle, found: list[Hold]) -> list[Hold]:
    receipts = governance_receipts.signed(handle.engine, (hold.receipt for hold in found))
    return [replace(hold, receipt=receipt) for hold, receipt in zip(found, receipts, strict=True)]


def _presented(handle: Handle, present: Presenter, placed: Event, blocked: list[Blocked]) -> Hold:
    envelope, facts, end = placed.envelope, placed.envelope.facts, handle.log.event(placed.envelope.stream, 2)
    receipt = governance_receipts.unsigned_receipt(handle.log.id, placed)
    return Hold(
        envelope.stream,
        handle.address.tenant,
        facts.selector,
        name=None if facts.selector == "items" else present.name(facts.targets[0]),
        targets=facts.targets,
        reason=receipt.reason,
        placed_by=present.name(envelope.actor),
        placed_at=to_datetime(envelope.recorded_at),
        active=end is None,
        released_by=present.name(end.envelope.actor) if end else None,
        released_at=to_datetime(end.envelope.recorded_at) if end else None,
        release_reason=getattr(body_of(end), "reason", None) if end else None,
        blocked=tuple(blocked),
        receipt=receipt,
    )
