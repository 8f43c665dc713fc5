"""The operations that ask for an erasure, and that list erasure receipts. `eraser.py` carries an erasure out."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure import requests
from mnemolog.domain.errors import NotFound
from mnemolog.domain.governance import erasures
from mnemolog.domain.governance.erasures import ErasureRequest
from mnemolog.domain.governance.targets import TargetChoice
from mnemolog.domain.names import find_place
from mnemolog.domain.times import duration_micros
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
        session: The name of the session to erase, which belongs to the given user and project.
        run: The name of the run to erase, with its forks and children, which belongs to the given user and project.
        items: The items or steps to erase, as ids or as results of `find` or `to_review`.
        everything: Whether to erase the whole tenant.
        project: The project that the session or the run is in, or the only one to erase the user from. A user is
            erased in every project unless the call, its handle or its token names one.
        reason: The request's reference, which is kept for good, without the erased user's name.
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
    reference, seconds = requests.without_name(optional_reason(reason), chosen), duration_micros(wait, "wait") / 1e6
    handle = attributed(acting(handle, tenant, actor, project))
    if chosen.selector == "user" and chosen.user:
        recognise_speaker(handle, chosen.user)
    eraser = Eraser(handle.engine)
    if dry_run:
        facts = partial(requests.facts_for, handle.log, chosen=chosen)
        return handle.read(lambda access: Reading(eraser.preview(access, facts(access), reference)))[0]
    request = ErasureRequest(reference, _name_check(handle, chosen))
    try:
        receipt = eraser.erase(handle, chosen, request, idempotency_key, seconds)
    except NotFound:
        if earlier := _unfinished(handle, chosen, reference) or _same_user(handle, request):
            return eraser.finish(earlier, seconds)
        raise
    if any(handle.log.version(hold) > 1 for hold in receipt.kept):  # a hold was released while the erasure ran
        resumption.resume_all(handle.engine, receipt.tenant_id)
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


def _name_check(handle: Handle, chosen: TargetChoice) -> str:
    """Hash the user's name. That is slow, so it is done before the write lock is taken."""
    tenant = find_place(handle.log, handle.address).tenant
    return erasures.name_check(tenant, chosen.user or "") if chosen.selector == "user" else ""


def _same_user(handle: Handle, request: ErasureRequest) -> str | None:
    """Find the latest erasure of this user with this reference, so that a repeated request gets its receipt."""
    access = handle.admitted()
    if not request.name_check or not access.place.tenant or (access.origin.grant and not access.is_tenant_wide):
        return None
    same = (event.envelope for event in erasures_of(handle.engine, access.place.tenant) if body_of(event) == request)
    covering = [e.stream for e in same if e.facts.project in ("", access.address.project and access.place.project)]
    is_known = handle.log.version(access.place.project) or not access.address.project
    return covering[-1] if covering and is_known else None


def _unfinished(handle: Handle, chosen: TargetChoice, reason: str | None) -> str | None:
    """Find an open erasure that this request repeats. Its targets have gone, but it may still have files to clear.

    Only the reference shows that it is the same. Without one, a mistyped name would get someone else's receipt.
    """
    access = handle.admitted()
    for erasure in erasures.open_erasures(handle.log) if reason else ():
        receipt, started = receipt_of(handle.log, erasure), handle.log.event(erasure, 1)
        same = (receipt.selector, receipt.reason) == (chosen.selector, reason)
        ours = access.place.tenant == receipt.tenant_id or (chosen.selector == "tenant" and not access.place.tenant)
        if same and ours and started and started.envelope.grant == access.origin.grant:
            return erasure
    return None
