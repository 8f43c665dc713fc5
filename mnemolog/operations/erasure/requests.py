"""The operations that ask for an erasure, and that list erasure receipts. `eraser.py` carries an erasure out."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from msgspec.structs import replace

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict, Invalid, NotFound
from mnemolog.domain.governance import erasures, holds, targets
from mnemolog.domain.governance.erasures import ErasureStarted, Request
from mnemolog.domain.governance.targets import Selection
from mnemolog.domain.ids import new_id
from mnemolog.domain.names import Address, find_place
from mnemolog.domain.ports import Streams
from mnemolog.domain.times import duration_micros, to_datetime
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.erasure import resumption
from mnemolog.operations.erasure.eraser import WAIT_SECONDS, Eraser
from mnemolog.operations.erasure.erasure_receipts import Erasure, receipt_of
from mnemolog.operations.erasure.history import erasures_of
from mnemolog.operations.erasure.speakers import recognise_speaker
from mnemolog.operations.erasure.text_search import Found
from mnemolog.operations.governance.arguments import (
    Name,
    acting,
    attributed,
    optional_reason,
    read_whole_tenant,
    selection,
    spans_tenants,
)

_SHORTEST_NAME = 3


@operation("memory.erase", "govern", rights=("erase",), sweep="none", also="store")
def erase(
    handle: Handle,
    /,
    *,
    tenant: Name = OMITTED,
    user: Name = OMITTED,
    session: Name = OMITTED,
    run: Name = OMITTED,
    items: Sequence[str | Found] | Omitted = OMITTED,
    everything: bool = False,
    project: Name = OMITTED,
    reason: str | None = None,
    dry_run: bool = False,
    actor: Name = OMITTED,
    wait: timedelta = timedelta(seconds=WAIT_SECONDS),
    idempotency_key: str | None = None,
) -> Erasure:
    """Destroy a user, a session, a run, some items or the whole tenant, and all that was derived from them.

    Give exactly one of `user`, `session`, `run`, `items` and `everything`. When the call returns, no file of the store
    holds what was erased.

    Args:
        tenant: The tenant to act in. A store uses its default tenant unless one is named, and a `Memory` its own.
        user: The user to erase, with what they wrote in shared places. With `session` or `run`, it says whose that is.
        session: The name of the session to erase.
        run: The name of the run to erase, with its forks and children.
        items: The items or steps to erase, as ids or as results of `find` or `to_review`.
        everything: Whether to erase the whole tenant.
        project: The project that the session or the run is in, or the only one to erase the user from. A user is
            erased in every project unless the call, its handle or its token names one.
        reason: The request's reference. It is kept for good, without the erased user's name.
        dry_run: Whether to only report what would go, and destroy nothing.
        actor: Who asks for the erasure. By default that is the token's holder, the handle's user or agent, or else the
            operating system's account.
        wait: How long a reader in another connection may keep the files from being cleared.
        idempotency_key: A name for this call. Repeating the call with the same key changes nothing, and gives the first
            result.

    Returns:
        The signed erasure receipt. Its `kept` and `to_review` name what is still stored.

    Raises:
        NotFound: The selector matches nothing. Erasing a user again with the same `reason` gives the earlier receipt.
        Unavailable: The files could not be cleared in time. `Store.finish_erasures` completes the erasure.
    """
    chosen = selection(user, session, run, items, everything)
    reference, seconds = _unnamed(optional_reason(reason), chosen), duration_micros(wait, "wait") / 1e6
    handle = attributed(acting(handle, tenant, actor, project))
    if chosen.selector == "user" and chosen.user:
        recognise_speaker(handle, chosen.user)
    if dry_run:
        return _dry_run(handle, chosen, reference)
    erasure, check = new_id(), _name_check(handle, chosen)

    def fence(batch: Batch, access: Access) -> None:
        facts = _request(batch.streams, access, chosen)
        handle.engine.keys.require()
        erasures.fence(batch, access.origin, erasure, facts, reference, check)

    leave = handle.engine.presence.hold(erasure)
    try:
        # The key's hash outlives the erasure, so what was selected can't be part of it.
        events, _ = handle.write(fence, idempotency_key, (chosen.selector, reference))
        started = next(e.envelope for e in events if isinstance(e.envelope.facts, ErasureStarted))
        if started.stream != erasure:
            _require_same(handle, chosen, started.facts, idempotency_key)
        receipt = Eraser(handle.engine).finish(started.stream, seconds)
    except NotFound:
        if earlier := _unfinished(handle, chosen, reference) or _same_user(handle, Request(reference, check)):
            return Eraser(handle.engine).finish(earlier, seconds)
        raise
    finally:
        leave()
    if any(handle.log.version(hold) > 1 for hold in receipt.kept):  # it was released while the erasure ran
        resumption.resume_all(handle.engine, started.tenant)
    return receipt


@operation("memory.erasures", "inspect", rights=("audit",), sweep="none", also="store")
def list_erasures(handle: Handle, /, reason: str | None = None, *, tenant: Name = OMITTED) -> list[Erasure]:
    """List the erasure receipts, oldest first, those of retention and pruning included.

    A token needs the `audit` right for the whole tenant.

    Args:
        reason: The reference or the id of the only erasures to list.
        tenant: The one tenant to look in. Without it, a store looks in every tenant, and a `Memory` in its own.
    """
    wanted = optional_reason(reason)

    def receipts(tenant_id: str) -> list[Erasure]:
        found = (receipt_of(handle.log, event.envelope.stream) for event in erasures_of(handle.engine, tenant_id))
        return Eraser(handle.engine).with_unconfirmed([r for r in found if wanted in (None, r.reason, r.id)])

    if spans_tenants(handle, tenant):
        return receipts("")
    return read_whole_tenant(acting(handle, tenant), lambda access: receipts(access.place.tenant))


def _request(streams: Streams, access: Access, chosen: Selection) -> ErasureStarted:
    if chosen.selector == "tenant" and _is_narrow(access.address) and not access.origin.grant:
        raise Invalid(
            f"everything=True erases the whole tenant, but this call names {access.address.describe()}. "
            "To mean it, call store.erase(tenant=..., everything=True)."
        )
    project = targets.project_limit(streams, access, chosen)
    found = targets.resolve(streams, access, chosen, project)
    return ErasureStarted(chosen.selector, found, holds.in_force(streams, access.place.tenant), project)


def _name_check(handle: Handle, chosen: Selection) -> str:
    """It is slow, so it is made before the write lock is taken."""
    tenant = find_place(handle.log, handle.address).tenant
    return erasures.name_check(tenant, chosen.user or "") if chosen.selector == "user" else ""


def _same_user(handle: Handle, request: Request) -> str | None:
    """The latest erasure of this user with this reference, so that repeating a request gives its receipt again."""
    access = handle.admitted()
    if not request.name_check or not access.place.tenant or (access.origin.grant and not access.is_tenant_wide):
        return None
    same = (event.envelope for event in erasures_of(handle.engine, access.place.tenant) if body_of(event) == request)
    covering = [e.stream for e in same if e.facts.project in ("", access.address.project and access.place.project)]
    is_known = handle.log.version(access.place.project) or not access.address.project
    return covering[-1] if covering and is_known else None


def _is_narrow(address: Address) -> bool:
    return bool(address.project or address.user or address.agent)


def _require_same(handle: Handle, chosen: Selection, earlier: ErasureStarted, key: str | None) -> None:
    """The key doesn't cover the selection. If that still finds something else, the first call didn't erase it."""
    for part in [Selection("items", items=(item,)) for item in chosen.items] or [chosen]:
        with suppress(NotFound, Refusal):
            if targets.resolve(handle.log, handle.access(), part)[0] not in earlier.targets:
                raise Conflict(f"idempotency_key {key!r} was already used for another erasure. Use a new key.")


def _dry_run(handle: Handle, chosen: Selection, reason: str | None) -> Erasure:
    def query(access: Access) -> Reading[Erasure]:
        facts, eraser = _request(handle.log, access, chosen), Eraser(handle.engine)
        closure = eraser.plan(facts)
        envelopes = (event.envelope for event in eraser.events_at(closure.take()))
        counts, items = erasures.tally(envelopes, closure.versions_alone())
        if facts.selector == "tenant" and not closure.kept():
            counts["name"] += _names_to_bind(access)
        kept = {hold.hold: hold.items for hold in closure.kept()}
        head = (None, handle.log.id, access.place.tenant, reason, facts.selector, facts.targets)
        plan = Erasure(*head, to_datetime(access.now), counts, items, kept, project_id=facts.project or None)
        return Reading(replace(plan, to_review=tuple(entry.item for entry in closure.to_review())))

    return handle.read(query)[0]


def _names_to_bind(access: Access) -> int:
    """The real request binds its own project, actor and purpose, and they go with the tenant."""
    address, place = access.address, access.place
    named = [(True, place.project), (address.actor, place.actor), (address.purpose, place.purpose)]
    return sum(1 for name, bound in named if name and not bound)


def _unfinished(handle: Handle, chosen: Selection, reason: str | None) -> str | None:
    """The same request again finds no name any more, but may still have files to clear.

    Only its reference says that it is the same. Without one, a mistyped name would get someone else's receipt.
    """
    access = handle.admitted()
    for erasure in erasures.open_erasures(handle.log) if reason else ():
        receipt, started = receipt_of(handle.log, erasure), handle.log.event(erasure, 1)
        same = (receipt.selector, receipt.reason) == (chosen.selector, reason)
        ours = access.place.tenant == receipt.tenant_id or (chosen.selector == "tenant" and not access.place.tenant)
        if same and ours and started and started.envelope.grant == access.origin.grant:
            return erasure
    return None


def _unnamed(reason: str | None, chosen: Selection) -> str | None:
    """The reason is kept, so the erased user's name is taken out of it."""
    if reason is None or chosen.selector != "user" or len(chosen.user or "") < _SHORTEST_NAME:
        return reason
    return re.sub(rf"(?<!\w){re.escape(chosen.user or '')}(?!\w)", "[erased]", reason)
