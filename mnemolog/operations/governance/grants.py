"""Issuing, listing, revoking and reinstating capability tokens."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import events
from mnemolog.domain.access import Access, Refusal, dead_token
from mnemolog.domain.actions import AUTHORIZE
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
from mnemolog.engine.table import operation
from mnemolog.operations.erasure.history import linked_events
from mnemolog.operations.governance.arguments import Name, acting, acting_on, optional_reason
from mnemolog.operations.governance.governance_receipts import GovernanceReceipt, receipt_for_last_event

_PREFIX = "mnl_"


class Grant(Struct, frozen=True):
    """The terms of a token, and whether it still works. The token itself is not stored."""

    id: str
    project: str | None
    user: str | None
    agent: str | None
    actor: str | None
    """Who acts under the token."""
    rights: tuple[Right, ...]
    clearance: Classification
    purposes: tuple[str, ...]
    """Empty if it may act for any purpose."""
    expires_at: datetime | None
    parent: str | None
    """The id of the grant under which it was issued."""
    issued_by: str | None
    issued_at: datetime
    reason: str | None
    active: bool
    """False once it has expired, or it or a grant that it came from has been revoked, suspended or erased."""
    suspended: bool = False
    """True if a restore suspended it, and it has been neither reinstated nor revoked since."""


@operation("memory.grant", "govern", rights=("grant",), sweep="none", also="store")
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
    """Issue a token. It is shown only this once, since the log keeps only its hash.

    On a `Memory`, the scope that is left out is the handle's own, and no term can be wider than the handle's grant.

    Args:
        tenant: The tenant to act in. A store uses its default tenant unless one is named, and a `Memory` its own.
        project: The project that the token is for. With no project, user or agent, it is for the whole tenant.
        user: The user that the token is for.
        agent: The agent that the token is for.
        rights: What it allows: any of `read`, `write`, `all_users`, `promote`, `approve`, `erase`, `audit` and `grant`.
        clearance: The most sensitive classification that it may see. By default it is `internal`, or the issuer's own
            if that is lower.
        purposes: The only purposes that it may act for. By default they are the issuer's, or any if it has none.
        expires_at: When it stops working. By default that is when the issuer's grant does, or never.
        ttl: How long it works, from now. With `expires_at` too, the earlier of the two counts.
        actor: Who acts under the token. By default that is its agent or its user.
        issuer: Who issues it, for the audit tables. Under a token the issuer comes from the grant.
        reason: Why it is issued, which is kept for the audit tables.
        idempotency_key: A name for this call. Repeating the call with the same key issues no second token.

    Returns:
        The token, for `Store.authorize` or `mnemolog.connect`.

    Raises:
        Conflict: The key has already issued a token, which can't be shown again.
        Denied: The token would be wider than the issuer's own.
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
    request = grant_commands.GrantRequest(
        address,
        purposes=None if purposes is None else check_names(purposes, "purposes"),
        rights=_checked_rights(rights),
        clearance=None if clearance is None else check_choice(clearance, "clearance", CLASSIFICATIONS),
        expires_at=optional_micros(expires_at, "expires_at"),
        ttl=None if ttl is None else duration_micros(ttl, "ttl"),
        reason=optional_reason(reason),
    )
    if not request.rights or request.purposes == ():
        raise Invalid("rights and purposes can't be empty lists. Leave purposes= out to allow any.")
    token = _PREFIX + secrets.token_urlsafe(32)
    written, _ = handle.write(lambda b, a: grant_commands.issue(b, a, request, token), idempotency_key, request)
    (issued,) = (event for event in written if isinstance(event.envelope.facts, GrantIssued))
    if issued.payload is None or body_of(issued).hash != grants.token_hash(token):
        raise Conflict(
            f"This key issued grant {issued.envelope.stream}, whose token is not kept. If it was lost, revoke it."
        )
    return token


@operation("memory.revoke", "govern", rights=(), sweep="none", also="store")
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
    """End a grant and every grant that came from it, at once and in every process.

    A holder needs no right to revoke their own grant, or one that came from it.

    Args:
        grant: The token, or the grant's id.
        tenant: The grant's tenant. A store finds it by itself, and a `Memory` uses its own.
        actor: Who revokes it, for the audit tables. Under a token the actor comes from the grant.
        reason: Why it is revoked, which is kept, and repeated in the receipt.
        idempotency_key: A name for this call. Repeating the call with the same key changes nothing, and gives the first
            result.

    Returns:
        The signed receipt, which a restore of an older backup needs. Revoking the grant again gives the same one.

    Raises:
        NotFound: There is no such grant, or the caller may not see it.
    """
    stream = _grant_id(handle, grant)
    handle, inputs = acting_on(handle, stream, tenant, actor), (stream, optional_reason(reason))
    handle.write(lambda b, a: grant_commands.revoke(b, a, *inputs), idempotency_key, inputs)
    return receipt_for_last_event(handle.engine, stream)


@operation("memory.reinstate", "govern", rights=("grant",), sweep="none", also="store")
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
    """Let a token that a restore suspended work again. Nothing happens if it is not suspended.

    The grants that came from it stay suspended until each is reinstated too. A token needs the `grant` right for the
    whole tenant, and must be no narrower than the suspended one.

    Args:
        grant: The token, or the grant's id.
        tenant: The grant's tenant. A store finds it by itself, and a `Memory` uses its own.
        actor: Who reinstates it, for the audit tables. Under a token the actor comes from the grant.
        reason: Why it can be trusted again, for the audit tables.
        idempotency_key: A name for this call. Repeating the call with the same key changes nothing.

    Raises:
        Conflict: The grant has been revoked.
        NotFound: There is no such grant.
    """
    stream = _grant_id(handle, grant)
    handle, inputs = acting_on(handle, stream, tenant, actor), (stream, optional_reason(reason))
    handle.write(lambda b, a: grant_commands.reinstate(b, a, *inputs), idempotency_key, inputs)


@operation("memory.grants", "inspect", rights=(), sweep="none", also="store")
def list_grants(handle: Handle, /, *, tenant: Name = OMITTED) -> list[Grant]:
    """List the tenant's grants, oldest first, ended ones included.

    A token that lacks the `grant` right for the whole tenant sees only its own grant, and those that came from it.

    Args:
        tenant: The tenant to act in. A store uses its default tenant unless one is named, and a `Memory` its own.
    """
    handle = acting(handle, tenant)

    def query(access: Access) -> Reading[list[Grant]]:
        issued = linked_events(handle.engine, access.place.tenant, Relation.GRANT)
        seen = (event for event in issued if grant_commands.may_see(handle.log, access, event.envelope))
        return Reading([_presented(handle, access, event) for event in seen])

    return handle.read(query)[0]


def authorized(engine: Engine, token: object, all_users: bool, **names: str | None) -> Handle:
    """Return the handle that a token gives, narrowed by any names that its grant allows."""
    log = engine.log
    issued = log.event(_grant_of(engine, token), 1) if isinstance(token, str) else None
    tenant = issued and name_of(log, issued.envelope.tenant)
    if issued is None or not tenant:
        raise Handle(engine, Address(tenant="")).refused(Refusal(dead_token(), "token"))
    terms: GrantIssued = issued.envelope.facts
    project, user, agent = (
        name_of(log, stream) if stream else None for stream in (terms.project, terms.person, terms.agent)
    )
    purpose = name_of(log, terms.purposes[0]) if len(terms.purposes) == 1 else None
    address = Address(tenant, project, user, agent, purpose=purpose, all_users=all_users, grant=issued.envelope.stream)
    narrowed: dict[str, Any] = {key: name for key, name in names.items() if name}
    handle = Handle(engine, replace(address, **narrowed))
    handle.admitted()
    return handle


def grant_behind(engine: Engine, token: str) -> tuple[str, bool]:
    """Return the id of a token's grant, which is empty if it has none, and whether that grant is in force.

    Unlike `authorized`, it records no refusal.
    """
    grant = _grant_of(engine, token)
    terms = grants.in_force(engine.log, grant) if grant else None
    return grant, terms is not None and not terms.has_expired(engine.log.now())


def own_grant(handle: Handle) -> Grant:
    """Return the grant that a token's handle acts under."""
    access, issued = handle.under(AUTHORIZE).admitted(), handle.log.event(handle.address.grant, 1)
    if issued is None:
        raise Invalid("This handle has no grant. Get one from store.authorize(token).")
    return _presented(handle, access, issued)


def _grant_of(engine: Engine, token: str) -> str:
    return engine.log.lookup(events.Name("", "token", grants.token_hash(token)))


def _grant_id(handle: Handle, token_or_id: str) -> str:
    """An unknown token gets a placeholder, so that no error repeats it."""
    given = check_name(token_or_id, "grant")
    return _grant_of(handle.engine, given) or "(this token)" if given.startswith(_PREFIX) else given


def _checked_rights(rights: Sequence[Right]) -> tuple[Right, ...]:
    chosen = {check_choice(right.replace(" ", "_"), "A right", RIGHTS) for right in check_names(rights, "rights")}
    return tuple(right for right in RIGHTS if right in chosen)


def _presented(handle: Handle, access: Access, issued: Event) -> Grant:
    envelope, body, name = issued.envelope, body_of(issued), handle.present(access).name
    terms: GrantIssued = envelope.facts
    return Grant(
        envelope.stream,
        project=name(terms.project),
        user=name(terms.person),
        agent=name(terms.agent),
        actor=name(terms.holder),
        rights=terms.rights,
        clearance=terms.clearance,
        purposes=tuple(filter(None, map(name, terms.purposes))),
        expires_at=optional_datetime(terms.expires_at),
        parent=envelope.grant or None,
        issued_by=name(envelope.actor),
        issued_at=to_datetime(envelope.recorded_at),
        reason=body and body.reason,
        active=not terms.has_expired(access.now) and grants.in_force(handle.log, envelope.stream) is not None,
        suspended=grants.standing_of(handle.log, envelope.stream) == "suspended",
    )


@operation("client.scope", "inspect")
def scope_for_client(handle: Handle, /) -> Address:
    """Get the scope that the token has, once the query's names have narrowed it."""
    return handle.address
