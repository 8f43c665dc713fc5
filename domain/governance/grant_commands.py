"""Issuing, revoking and reinstating grants. A holder can hand on only what they have."""

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.access import Access, Refusal, is_cleared
from mnemolog.domain.batch import Batch
from mnemolog.domain.erasure.lineage import started_as
from mnemolog.domain.errors import Conflict, Denied, Invalid
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance import control, grants, targets
from mnemolog.domain.governance.grants import GrantIssued, GrantReinstated, GrantRevoked, Right, Secret
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import Classification
from mnemolog.domain.names import Address, bind, bind_place
from mnemolog.domain.ports import Streams
from mnemolog.domain.times import later_by
from mnemolog.domain.values import encode

_DEEPEST = 16


class GrantRequest(Struct, frozen=True):
    """The terms that an issuer asks for. A term that is None is taken from the issuer's own grant."""

    address: Address  # the scope of the grant, with its holder as the actor
    rights: tuple[Right, ...]
    clearance: Classification | None
    purposes: tuple[str, ...] | None
    expires_at: int | None
    ttl: int | None
    reason: str | None


def issue(batch: Batch, access: Access, request: GrantRequest, token: str) -> None:
    own, address, tenant = access.terms, request.address, access.place.tenant
    place = bind_place(batch, address)
    purposes = request.purposes and tuple(bind(batch, tenant, tenant, "purpose", name) for name in request.purposes)
    asked = [request.expires_at, request.ttl and later_by(batch.now, request.ttl)]
    # A holder who could choose any actor could act as anyone, and approve their own requests.
    holder = place.actor if "all_users" in own.rights or address.actor else own.holder
    terms = GrantIssued(
        request.rights,
        request.clearance or ("internal" if is_cleared("internal", own.clearance) else own.clearance),
        place.project if address.project or address.user or address.agent else "",
        place.person,
        place.agent,
        holder or own.holder,
        purposes or own.purposes,
        min((moment for moment in asked if moment is not None), default=own.expires_at),
    )
    if terms.has_expired(batch.now):
        raise Invalid("The grant would already have expired. Give a time in the future.")
    if excess := _excess(own, terms) or (None if grants.covers(own, address, place) else "scope"):
        problem = f"A grant can only be narrower than the issuer's, and this one's {excess} is not."
        raise Refusal(Denied(problem), "right")
    if len(grants.line_of(batch.streams, access.origin.grant)) >= _DEEPEST:
        raise Refusal(Denied(f"A grant can be handed on {_DEEPEST} times. Ask an earlier holder."), "right")
    payload = encode(Secret(grants.token_hash(token), request.reason), "The reason")
    people = tuple(dict.fromkeys(filter(None, (terms.person, terms.holder))))
    batch.add(access.origin, tenant, batch.start(new_id()), terms, payload, people)


def revoke(batch: Batch, access: Access, grant: str, reason: str | None) -> None:
    """A holder may revoke their own grant, and any that came from it."""
    _require_visible(batch, access, grant)
    if grants.standing_of(batch.streams, grant) != "revoked":
        control.change_standing(batch, replace(access.origin, cause=""), grant, GrantRevoked(), reason)


def reinstate(batch: Batch, access: Access, grant: str, reason: str | None) -> None:
    """End a suspension. That is as good as issuing the grant again, so it can be no wider than the caller's own."""
    targets.require_whole_tenant(access)
    if excess := _excess(access.terms, _require_visible(batch, access, grant)):
        problem = f"This grant's {excess} is wider than that of the token that would reinstate it."
        raise Refusal(Denied(problem), "right")
    standing = grants.standing_of(batch.streams, grant)
    if standing == "revoked":
        raise Conflict(f"Grant {grant} has been revoked, which can't be undone. Issue a new token.")
    if standing == "suspended":
        control.change_standing(batch, replace(access.origin, cause=""), grant, GrantReinstated(), reason)


def _require_visible(batch: Batch, access: Access, grant: str) -> GrantIssued:
    issued = started_as(batch.streams, grant, GrantIssued)
    if issued is None or not may_see(batch.streams, access, issued):
        raise Refusal(access.not_found(grant, "grant"), "not_found")
    return issued.facts


def may_see(streams: Streams, access: Access, issued: Envelope[GrantIssued]) -> bool:
    """Whether the caller manages the tenant's grants, or holds this grant or one that it came from."""
    own = access.origin.grant
    governs = not own or (access.is_tenant_wide and "grant" in access.terms.rights)
    return issued.tenant == access.place.tenant and (governs or own in grants.line_of(streams, issued.stream))


def _excess(own: GrantIssued, terms: GrantIssued) -> str | None:
    """Name the first respect in which `terms` are wider than `own`, or return None if they are not."""
    wider = {
        "set of rights": not set(terms.rights) <= set(own.rights),
        "clearance": not is_cleared(terms.clearance, own.clearance),
        "set of purposes": bool(own.purposes) and not set(terms.purposes) <= set(own.purposes),
        "expiry": own.expires_at is not None and (terms.expires_at is None or terms.expires_at > own.expires_at),
        "scope": bool(own.project and not terms.project) or bool(own.person and not terms.person),
        "holder": terms.holder != own.holder and "all_users" not in own.rights,
    }
    return next((what for what, exceeds in wider.items() if exceeds), None)
