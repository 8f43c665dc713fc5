"""Erasing, and finding an erasure's receipt again."""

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
from mnemolog.operations.governance.arguments import Name, acting, attributed, optional_reason, selection

_SHORTEST_NAME = 3


@operation("memory.erase", "govern", rights=("erase",), also="store")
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

    Give one of `user`, `session`, `run`, `items` and `everything`. With a session or a run, `user` and `project`
    say whose it is. A user is erased in every project, unless the call, its handle or its token names a `project`.
    `reason` is the request's reference, and is kept. `actor` is who asks for it. A `dry_run` changes nothing.
    `wait` is how long a reader may keep the files from being cleared.

    It returns the signed receipt. Its `kept` and `to_review` name what is still stored.
    """
    chosen = selection(user, session, run, items, everything)
    reference, seconds = _unnamed(optional_reason(reason), chosen), duration_micros(wait, "wait") / 1e6
    handle = attributed(acting(handle, tenant, actor, project))
    if chosen.selector == "user" and chosen.user:
        recognise_speaker(handle, "erase", chosen.user)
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


@operation("memory.erasures", "inspect", rights=("audit",), also="store")
def list_erasures(handle: Handle, /, reason: str | None = None, *, tenant: Name = OMITTED) -> list[Erasure]:
    """Receipts, oldest first: all, or those with this reference or id. A store looks in every tenant by default."""
    log, wanted = handle.engine.log, optional_reason(reason)

    def under(parent: str) -> list[Erasure]:
        receipts = (receipt_of(log, event.envelope.stream) for event in erasures_of(handle.engine, parent))
        return Eraser(handle.engine).with_unconfirmed([r for r in receipts if wanted in (None, r.reason, r.id)])

    def query(access: Access) -> Reading[list[Erasure]]:
        targets.require_whole_tenant(access)
        return Reading(under(access.place.tenant) if access.place.tenant else [])

    return under("") if handle.is_store and tenant is OMITTED else acting(handle, tenant).read(query)[0]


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
    access = handle.under("erase").admitted()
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

    return handle.under("erase").read(query)[0]


def _names_to_bind(access: Access) -> int:
    """The real request binds its own project, actor and purpose, and they go with the tenant."""
    address, place = access.address, access.place
    named = [(True, place.project), (address.actor, place.actor), (address.purpose, place.purpose)]
    return sum(1 for name, bound in named if name and not bound)


def _unfinished(handle: Handle, chosen: Selection, reason: str | None) -> str | None:
    """The same request again finds no name any more, but may still have files to clear.

    Only its reference says that it is the same. Without one, a mistyped name would get someone else's receipt.
    """
    access = handle.under("erase").admitted()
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
