"""A grant is a stream: its terms, any suspensions and reinstatements, and perhaps its revocation, which is final.

The log holds only the hash of its token.
"""

from hashlib import sha256
from typing import Literal, get_args

from msgspec import Struct

from mnemolog.domain.events import Facts, Name
from mnemolog.domain.governance.control import Reason
from mnemolog.domain.labels import Classification
from mnemolog.domain.names import Address, Place
from mnemolog.domain.ports import Streams

Right = Literal["read", "write", "all_users", "promote", "approve", "erase", "audit", "grant"]
RIGHTS: tuple[Right, ...] = get_args(Right)


class Secret(Struct, frozen=True, omit_defaults=True):
    hash: str
    reason: str | None = None


class GrantIssued(Facts, frozen=True):
    """The envelope's actor and grant are the issuer's. An id is empty where the grant names nothing."""

    TYPE = "grant.issued"
    BODY = Secret
    rights: tuple[Right, ...]
    clearance: Classification
    project: str = ""  # empty for the whole tenant
    person: str = ""
    agent: str = ""
    holder: str = ""  # the actor of all that is done under it
    purposes: tuple[str, ...] = ()  # empty for any purpose
    expires_at: int | None = None

    def binds(self, partition: str, body: Secret) -> Name:
        return Name("", "token", body.hash)

    def has_expired(self, now: int) -> bool:
        return self.expires_at is not None and self.expires_at <= now


class GrantRevoked(Facts, frozen=True):
    TYPE = "grant.revoked"
    BODY = Reason


class GrantSuspended(Facts, frozen=True):
    """A restore could not know that this grant was not revoked after the backup."""

    TYPE = "grant.suspended"


class GrantReinstated(Facts, frozen=True):
    TYPE = "grant.reinstated"
    BODY = Reason


Standing = Literal["good", "suspended", "revoked"]
_STANDINGS: dict[type[Facts], Standing] = {GrantSuspended: "suspended", GrantRevoked: "revoked"}

OWNER = GrantIssued(RIGHTS, "restricted")
"""The terms of a handle that has no token: whoever can open the store's files."""


def token_hash(token: str) -> str:
    """A token has 256 random bits, so a plain hash is as good as a slow one."""
    return sha256(token.encode(errors="replace")).hexdigest()


def line_of(streams: Streams, grant: str) -> list[str]:
    """Return the ids of a grant, of the one under which it was issued, and so on."""
    line = []
    while grant and (issued := streams.event(grant, 1)):
        line.append(grant)
        grant = issued.envelope.grant
    return line


def standing_of(streams: Streams, grant: str) -> Standing:
    """Return what the grant's own stream says, without regard to expiry, erasure or the grants that it came from."""
    head = streams.head(grant) if streams.version(grant) > 1 else None
    return _STANDINGS.get(type(head.envelope.facts), "good") if head else "good"


def in_force(streams: Streams, grant: str) -> GrantIssued | None:
    """Return a grant's terms, unless it or one that it came from has been revoked, suspended or erased.

    The caller must check whether it has expired.
    """
    line = [streams.event(link, 1) for link in line_of(streams, grant)]
    if not line or any(
        e is None or e.payload is None or standing_of(streams, e.envelope.stream) != "good" for e in line
    ):
        return None
    return line[0].envelope.facts if line[0] else None


def covers(terms: GrantIssued, address: Address, place: Place) -> bool:
    """Whether a grant allows an address. Naming a user or an agent that it doesn't name takes `all_users`."""
    anyone = "all_users" in terms.rights
    own_user = place.person == terms.person and bool(address.user) == bool(terms.person)
    own_agent = place.agent == terms.agent and bool(address.agent) == bool(terms.agent)
    return (
        terms.project in ("", place.project)
        and (own_user or anyone)
        and (own_agent or (anyone and not terms.agent))
        and (anyone or not address.all_users)
        and (not terms.purposes or not address.purpose or place.purpose in terms.purposes)
    )
