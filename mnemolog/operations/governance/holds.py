"""Placing, releasing and listing legal holds."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Invalid
from mnemolog.domain.events import Event
from mnemolog.domain.governance import holds, targets
from mnemolog.domain.governance.erasures import Selector
from mnemolog.domain.governance.holds import HoldPlaced
from mnemolog.domain.names import name_of
from mnemolog.domain.times import to_datetime
from mnemolog.domain.values import check_name
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.presenter import Presenter
from mnemolog.engine.table import operation
from mnemolog.operations.erasure import resumption
from mnemolog.operations.erasure.erasure_receipts import receipt_of
from mnemolog.operations.erasure.history import erasures_of
from mnemolog.operations.erasure.speakers import recognise_speaker
from mnemolog.operations.erasure.text_search import Found
from mnemolog.operations.governance.arguments import Name, acting, optional_reason, selection
from mnemolog.operations.governance.governance_receipts import (
    GovernanceReceipt,
    receipt_for_last_event,
    signed,
    unsigned_receipt,
)


class Blocked(Struct, frozen=True):
    """What a hold kept from one erasure, or from one batch of retention."""

    erasure: str
    selector: Selector
    reason: str | None
    at: datetime
    items: tuple[str, ...]


class Hold(Struct, frozen=True):
    id: str
    tenant: str
    selector: Selector
    name: str | None
    """Of the user, session, run or tenant. None for items, and once erased."""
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
    """The signed receipt of its placing, which a restore of an older backup needs."""


@operation("memory.hold", "govern", rights=("erase",), also="store")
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
    """Keep something, and whatever is added to it, from erasure and retention. It is selected as for `erase`."""
    if not reason:
        raise Invalid("A hold needs a reason, such as the matter's reference.")
    inputs = (selection(user, session, run, items, everything), check_name(reason, "reason"))
    handle = acting(handle, tenant, actor, project)
    if inputs[0].selector == "user" and inputs[0].user:
        recognise_speaker(handle, "hold", inputs[0].user)
    events, present = handle.write(lambda b, a: holds.place(b, a, *inputs), idempotency_key, inputs)
    placed = next(event for event in events if isinstance(event.envelope.facts, HoldPlaced))
    return _with_signed_receipts(handle, [_presented(handle, present, placed, [])])[0]


@operation("memory.release", "govern", rights=("erase",), also="store")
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
    """End a hold, and return the signed receipt. Each erasure that it blocked is completed before this returns.

    `hold` is a `Hold` or its id. `actor` is who releases it, and `reason` says why. `erasures()` lists the receipts
    of the completed erasures, under their first references.
    """
    log, inputs = handle.engine.log, (check_name(getattr(hold, "id", hold), "hold"), optional_reason(reason))
    if handle.is_store and tenant is OMITTED and (placed := log.event(inputs[0], 1)):
        tenant = name_of(log, placed.envelope.tenant) or OMITTED
    handle = acting(handle, tenant, actor)
    tenant_id = handle.admitted().place.tenant

    def decide(batch: Batch, access: Access) -> None:
        holds.release(batch, access, *inputs)
        resumption.fence(batch, due, releasing=inputs[0])

    with resumption.resuming(handle.engine, tenant_id, releasing=inputs[0]) as due:
        handle.write(decide, idempotency_key, inputs)
        resumption.finish(handle.engine, due)
    return receipt_for_last_event(handle.engine, inputs[0])


@operation("memory.holds", "inspect", also="store")
def list_holds(handle: Handle, /, *, tenant: Name = OMITTED) -> list[Hold]:
    """Oldest first, released ones too. A store looks in every tenant by default."""
    everywhere = handle.is_store and tenant is OMITTED
    names: list[Name] = [*handle.engine.log.named("", "tenant")] if everywhere else [tenant]
    return sorted((hold for name in names for hold in _listed(acting(handle, name))), key=lambda h: h.placed_at)


def blocked_by(engine: Engine, tenant: str) -> dict[str, list[Blocked]]:
    """For each hold of a tenant, given by its id, what it has kept, oldest first."""
    blocked: dict[str, list[Blocked]] = defaultdict(list)
    for event in (event for event in erasures_of(engine, tenant) if event.envelope.facts.holds):
        receipt = receipt_of(engine.log, event.envelope.stream)
        for hold, items in receipt.kept.items():
            request = (event.envelope.stream, receipt.selector, receipt.reason, receipt.requested_at)
            blocked[hold].append(Blocked(*request, items))
    return dict(blocked)


def _listed(handle: Handle) -> list[Hold]:
    def query(access: Access) -> Reading[list[Hold]]:
        targets.require_whole_tenant(access)
        if not (tenant := access.place.tenant):
            return Reading([])
        # A released hold loses its name when its user is erased, and what it blocked must still be told.
        blocked, present = blocked_by(handle.engine, tenant), handle.present(access)
        placed = (handle.log.event(hold, 1) for hold in {*handle.log.named(tenant, "hold").values(), *blocked})
        ordered = sorted(filter(None, placed), key=_position)
        return Reading([_presented(handle, present, e, blocked.get(e.envelope.stream, [])) for e in ordered])

    return _with_signed_receipts(handle, handle.under("holds").read(query)[0])


def _with_signed_receipts(handle: Handle, found: list[Hold]) -> list[Hold]:
    receipts = signed(handle.engine, (hold.receipt for hold in found))
    return [replace(hold, receipt=receipt) for hold, receipt in zip(found, receipts, strict=True)]


def _position(event: Event) -> int:
    return event.envelope.position


def _presented(handle: Handle, present: Presenter, placed: Event, blocked: list[Blocked]) -> Hold:
    envelope, facts, end = placed.envelope, placed.envelope.facts, handle.log.event(placed.envelope.stream, 2)
    return Hold(
        envelope.stream, handle.address.tenant, facts.selector,
        None if facts.selector == "items" else present.name(facts.targets[0]), facts.targets, _reason(placed),
        present.name(envelope.actor), to_datetime(envelope.recorded_at), end is None,
        present.name(end.envelope.actor) if end else None, to_datetime(end.envelope.recorded_at) if end else None,
        _reason(end) if end else None, tuple(blocked), unsigned_receipt(handle.log.id, placed),
    )  # fmt: skip


def _reason(event: Event) -> str | None:
    return getattr(body_of(event), "reason", None)
