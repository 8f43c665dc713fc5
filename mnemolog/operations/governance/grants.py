"""Issuing, listing, revoking and reinstating capability tokens."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import events
from mnemolog.domain.access import Access, Refusal, dead_token
from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.errors import Conflict, Invalid
from mnemolog.domain.events import Event
from mnemolog.domain.governance import grant_commands, grants
from mnemolog.domain.governance.grants import RIGHTS, GrantIssued, Right
from mnemolog.domain.labels import CLASSIFICATIONS, Classification
from mnemolog.domain.names import Address, name_of
from mnemolog.domain.times import duration_micros, optional_datetime, optional_micros, to_datetime
from mnemolog.domain.values import check_choice, check_name, check_names
from mnemolog.engine.arguments import OMITTED, optional_name
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.presenter import Presenter
from mnemolog.engine.table import operation
from mnemolog.operations.governance.arguments import Name, acting, optional_reason
from mnemolog.operations.governance.governance_receipts import GovernanceReceipt, receipt_for_last_event
from mnemolog.projections.lineage.projector import links_to

_PREFIX = "mnl_"


class Grant(Struct, frozen=True):
    id: str
    project: str | None
    user: str | None
    agent: str | None
    actor: str | None
    rights: tuple[Right, ...]
    clearance: Classification
    purposes: tuple[str, ...]
    expires_at: datetime | None
    parent: str | None
    issued_by: str | None
    issued_at: datetime
    reason: str | None
    active: bool
    """False once it has expired, or it or a grant that it came from has been revoked, suspended or erased."""
    suspended: bool = False
    """True if a restore suspended it, and it has been neither reinstated nor revoked since."""


@operation("memory.grant", "govern", rights=("grant",), also="store")
def grant(
    handle: Handle,
    /,
    *,
    tenant: Name = OMITTED,
    project: Name = OMITTED,
    user: Name = OMITTED,
    agent: Name = OMITTED,
    rights: Sequence[Right] = ("read",),
    clearance: Classification | None = None,
    purposes: Sequence[str] | None = None,
    expires_at: datetime | None = None,
    ttl: timedelta | None = None,
    actor: Name = OMITTED,
    issuer: Name = OMITTED,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> str:
    """A new token, which is shown only this once. `actor` is who acts under it; by default, its agent or user.

    From a handle, what is left out is as the handle has it, and nothing can be wider than its own grant.
    """
    handle = acting(handle, tenant, issuer)
    own = handle.address
    address = Address(
        own.tenant,
        optional_name(project, "project") or own.project,
        optional_name(user, "user") or own.user,
        optional_name(agent, "agent") or own.agent,
        optional_name(actor, "actor"),
    )
    allowed = None if purposes is None else check_names(purposes, "purposes")
    chosen = {check_choice(right.replace(" ", "_"), "A right", RIGHTS) for right in check_names(rights, "rights")}
    if not chosen or allowed == ():
        raise Invalid("rights and purposes can't be empty lists. Leave purposes= out to allow any.")
    request = grant_commands.Request(
        address, tuple(right for right in RIGHTS if right in chosen),
        None if clearance is None else check_choice(clearance, "clearance", CLASSIFICATIONS), allowed,
        optional_micros(expires_at, "expires_at"), None if ttl is None else duration_micros(ttl, "ttl"),
        optional_reason(reason),
    )  # fmt: skip
    token = _PREFIX + secrets.token_urlsafe(32)
    written, _ = handle.write(lambda b, a: grant_commands.issue(b, a, request, token), idempotency_key, request)
    (issued,) = (event for event in written if isinstance(event.envelope.facts, GrantIssued))
    if issued.payload is None or body_of(issued).hash != grants.token_hash(token):
        raise Conflict(
            f"This key issued grant {issued.envelope.stream}, whose token is not kept. If it was lost, revoke it."
        )
    return token


@operation("memory.revoke", "govern", rights=(), also="store")
def revoke(
    handle: Handle,
    /,
    grant: str,
    *,
    tenant: Name = OMITTED,
    actor: Name = OMITTED,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> GovernanceReceipt:
    """End a grant, given its token or its id, and every grant that came from it, at once and in every process.

    Returns the signed receipt, which a restore of an older backup needs. Revoking it again gives the same receipt.
    """
    handle, stream = _managing(handle, grant, tenant, actor)
    inputs = (stream, optional_reason(reason))
    handle.write(lambda b, a: grant_commands.revoke(b, a, *inputs), idempotency_key, inputs)
    return receipt_for_last_event(handle.engine, stream)


@operation("memory.reinstate", "govern", rights=("grant",), also="store")
def reinstate(
    handle: Handle,
    /,
    grant: str,
    *,
    tenant: Name = OMITTED,
    actor: Name = OMITTED,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> None:
    """Let a token work again that a restore suspended. The log records `actor` and `reason`.

    `grant` is the token or the grant's id. Grants that came from it stay suspended until each is reinstated too.
    Nothing happens if it is not suspended. Raises `Conflict` if it has been revoked.
    """
    handle, stream = _managing(handle, grant, tenant, actor)
    inputs = (stream, optional_reason(reason))
    handle.write(lambda b, a: grant_commands.reinstate(b, a, *inputs), idempotency_key, inputs)


def _managing(handle: Handle, grant: str, tenant: Name, actor: Name) -> tuple[Handle, str]:
    """The handle through which to change a grant, and the grant's id."""
    log, given = handle.engine.log, check_name(grant, "grant")
    # A token that is not found must not be repeated in an error.
    stream = _grant_of(handle.engine, given) or "(this token)" if given.startswith(_PREFIX) else given
    if handle.is_store and tenant is OMITTED and (issued := log.event(stream, 1)):
        tenant = name_of(log, issued.envelope.tenant) or OMITTED
    return acting(handle, tenant, actor), stream


@operation("memory.grants", "inspect", rights=(), also="store")
def list_grants(handle: Handle, /, *, tenant: Name = OMITTED) -> list[Grant]:
    """The tenant's grants, oldest first; under a narrower token, its own and those that came from it."""
    handle = acting(handle, tenant)

    def query(access: Access) -> Reading[list[Grant]]:
        log, own = handle.log, access.place.tenant
        parts = handle.derived.lineage.query(lambda db: links_to(db, own, Relation.GRANT, Relation.GRANT))
        issued = sorted(filter(None, (log.event(link.stream, 1) for link in parts)), key=_position)
        seen = (e for e in issued if grant_commands.may_see(access, own, grants.line_of(log, e.envelope.stream)))
        return Reading([_presented(handle, handle.present(access), event, access.now) for event in seen])

    return handle.read(query)[0]


def authorized(engine: Engine, token: object, all_users: bool, **names: str | None) -> Handle:
    """The handle that a token gives, narrowed by any names that its grant allows."""
    log = engine.log
    issued = log.event(_grant_of(engine, token), 1) if isinstance(token, str) else None
    tenant = issued and name_of(log, issued.envelope.tenant)
    if issued is None or not tenant:
        raise Handle(engine, Address(tenant="")).under("authorize").refused(Refusal(dead_token(), "token"))
    terms: GrantIssued = issued.envelope.facts
    project, user, agent = (
        name_of(log, stream) if stream else None for stream in (terms.project, terms.person, terms.agent)
    )
    purpose = name_of(log, terms.purposes[0]) if len(terms.purposes) == 1 else None
    address = Address(tenant, project, user, agent, purpose=purpose, all_users=all_users, grant=issued.envelope.stream)
    narrowed: dict[str, Any] = {key: name for key, name in names.items() if name}
    handle = Handle(engine, replace(address, **narrowed))
    handle.under("authorize").admitted()
    return handle


def grant_behind(engine: Engine, token: str) -> tuple[str, bool]:
    """A token's grant, or "" if it has none, and whether that is in force. Unlike `authorized`, it records nothing."""
    grant = _grant_of(engine, token)
    terms = grants.in_force(engine.log, grant) if grant else None
    return grant, terms is not None and (terms.expires_at is None or terms.expires_at > engine.log.now())


def own_grant(handle: Handle) -> Grant:
    """The grant that a token's handle acts under."""
    access, issued = handle.under("authorize").admitted(), handle.log.event(handle.address.grant, 1)
    if issued is None:
        raise Invalid("This handle has no grant. Get one from store.authorize(token).")
    return _presented(handle, handle.present(access), issued, access.now)


def _grant_of(engine: Engine, token: str) -> str:
    return engine.log.lookup(events.Name("", "token", grants.token_hash(token)))


def _position(event: Event) -> int:
    return event.envelope.position


def _presented(handle: Handle, present: Presenter, event: Event, now: int) -> Grant:
    envelope, body, name = event.envelope, body_of(event), present.name
    terms: GrantIssued = envelope.facts
    expired = terms.expires_at is not None and terms.expires_at <= now
    return Grant(
        envelope.stream, name(terms.project), name(terms.person), name(terms.agent), name(terms.holder), terms.rights,
        terms.clearance, tuple(filter(None, map(name, terms.purposes))), optional_datetime(terms.expires_at),
        envelope.grant or None, name(envelope.actor), to_datetime(envelope.recorded_at), body and body.reason,
        not expired and grants.in_force(handle.log, envelope.stream) is not None,
        grants.standing_of(handle.log, envelope.stream) == "suspended",
    )  # fmt: skip
