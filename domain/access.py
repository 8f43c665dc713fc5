"""The one gate: what a handle may see and where it may write. Every read and write starts from an `Access`."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.errors import Denied, Error, Invalid, NotFound
from mnemolog.domain.events import Envelope, Event, Name
from mnemolog.domain.governance import control, erasures, grants
from mnemolog.domain.governance.control import Rules
from mnemolog.domain.governance.grants import OWNER, GrantIssued, Right
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.labels import LEVEL, UNPROTECTED, Classification, Labelled, Protection, Purposes, Scope
from mnemolog.domain.names import Address, Place, bind, bind_place, find_place
from mnemolog.domain.ports import Streams

Reason = Literal["not_found", "out_of_scope", "clearance", "purpose", "right", "token"]


class Refusal(Exception):
    """Carries a refusal to the layer that records it and then raises `error`, which is all that the caller learns."""

    def __init__(self, error: Error, reason: Reason, item: Envelope[Any] | None = None) -> None:
        super().__init__(reason)
        self.error = error
        self.reason = reason
        self.item = item


class Layer(NamedTuple):
    """A partition, as it stood at a position."""

    partition: str
    upto: int


class Access(Struct, frozen=True):
    address: Address
    place: Place
    partitions: tuple[str, ...]
    clearance: Classification
    now: int  # the time for validity, which is never earlier than the last event
    clock: int  # the time that the clock itself shows, by which content expires
    control_version: int  # the version of the tenant's control stream when this was decided
    origin: Origin
    terms: GrantIssued
    rules: Rules
    fenced: frozenset[str]  # what open erasures have selected
    forks: tuple[str, ...] = ()  # the partitions of the fork that is calling, and of those that it was made from
    layers: tuple[Layer, ...] = ()  # in a fork: what its sessions are made of, oldest first. It writes to the last.
    run_labels: Protection = UNPROTECTED  # what a write inherits from the run that makes it

    @property
    def shared_home(self) -> str:
        """The partition that holds this handle's runs and, outside a fork, its sessions."""
        return self.place.member if self.address.user else self.place.project

    @property
    def home(self) -> str:
        return self.layers[-1].partition if self.layers else self.shared_home

    @property
    def homes(self) -> list[str]:
        """The partitions that hold parts of this handle's sessions, oldest first. Only a fork has more than one."""
        return [layer.partition for layer in self.layers] or [self.shared_home]

    @property
    def own_partitions(self) -> tuple[str, ...]:
        """The partitions that this handle sees, narrowest first, leaving out those of other users."""
        place, forks = self.place, self.forks if self.layers else ()
        return tuple(filter(None, (*forks, place.member, place.agent, place.project, place.tenant)))

    @property
    def default_scope(self) -> Scope:
        address = self.address
        return "user" if address.user else "agent" if address.agent else "project" if address.project else "global"

    @property
    def is_tenant_wide(self) -> bool:
        """Whether the handle stands for the whole tenant, every project and user of it."""
        address = self.address
        return "all_users" in self.terms.rights and not (self.terms.project or address.user or address.agent)

    @property
    def purposes(self) -> tuple[str, ...] | None:
        """The purposes that this handle acts for. If neither it nor its grant names any, no label stops it: None."""
        if self.address.purpose:
            return (self.place.purpose,) if self.place.purpose else ()
        return self.terms.purposes or None

    def clears(self, classification: Classification) -> bool:
        """Whether this handle may see what has this classification."""
        return is_cleared(classification, self.clearance)

    def serves(self, label: Collection[str]) -> bool:
        """Whether this handle may see what is labelled with these purposes."""
        return not label or is_served(label, self.purposes)

    def is_above_its_grant(self, partition: str, scope: Scope | None = None) -> bool:
        """Whether a write to this partition would reach people or agents that the grant is not for.

        An agent's sessions lie in its project's partition, so for an agent the scope decides.
        """
        terms, place = self.terms, self.place
        if partition == place.tenant:
            return bool(terms.project)
        if terms.person:
            return partition in (place.project, place.agent)
        return bool(terms.agent) and scope == "project"

    def demand(self, *rights: Right) -> None:
        for right in rights:
            if right not in self.terms.rights:
                raise Refusal(
                    Denied(f"This token lacks the {right!r} right. Ask its issuer for one that has it."), "right"
                )

    def partition_of(self, scope: Scope) -> str:
        """The partition of this scope. It is empty if the handle doesn't name the scope, or nothing is there yet."""
        place = self.place
        return {
            "session": self.home,
            "user": place.member,
            "agent": place.agent,
            "project": place.project,
            "global": place.tenant,
        }[scope]

    def partition_for(self, scope: Scope) -> str:
        """Where a write of this scope goes."""
        if not (partition := self.partition_of(scope)):
            raise Invalid(f"scope={scope!r} needs a handle that names one: store.memory({scope}=...).")
        return self.home if self.layers else partition

    def objection(self, envelope: Envelope[Any]) -> Reason | None:
        """Why this handle may not see an event, if it may not."""
        if envelope.partition not in self.partitions:
            return "out_of_scope"
        if not isinstance(envelope.facts, Labelled):
            return None
        if not self.clears(envelope.facts.classification):
            return "clearance"
        return None if self.serves(envelope.facts.purposes) else "purpose"

    def objection_anywhere(self, envelope: Envelope[Any]) -> Reason | None:
        """Like `objection`, for an auditor, who reaches every partition. It also guards a read receipt's query."""
        if not self.clears(classification_of(envelope)):
            return "clearance"
        return "purpose" if isinstance(envelope.facts, Labelled) and not self.serves(envelope.facts.purposes) else None

    def may_know_name(self, started: Envelope[Any]) -> bool:
        """Whether an auditor may know the name of a run or a session. Only a personal or restricted one is hidden."""
        return classification_of(started) in ("public", "internal") or self.clears(classification_of(started))

    def require(self, streams: Streams, item_id: object, what: str) -> Event:
        """Get the event that an id names, or a stream's last one. A forbidden item gives the error of a missing one."""
        stream, version = parse_reference(item_id)
        event = streams.head(stream) if version is None else streams.event(stream, version)
        if event is None or event.envelope.tenant != self.place.tenant:
            raise Refusal(self.not_found(item_id, what), "not_found")
        if reason := self.objection(event.envelope):
            raise Refusal(self.not_found(item_id, what), reason, event.envelope)
        return event

    def not_found(self, item_id: object, what: str) -> NotFound:
        return NotFound(f"No {what} {repr(item_id)[:80]} in {self.address.describe()}. Check the id and the scope.")


def is_cleared(classification: Classification, clearance: Classification) -> bool:
    """Whether someone with this clearance may see what has this classification."""
    return LEVEL[classification] <= LEVEL[clearance]


def is_served(label: Collection[str], purposes: Collection[str] | None) -> bool:
    """Whether someone who acts for these purposes, or for any if None, may see what has this label."""
    return not label or purposes is None or any(purpose in label for purpose in purposes)


def to_read(streams: Streams, address: Address, now: int, clock: int, known: Access | None = None) -> Access:
    if renewed := _renewed(streams, known, now, clock):
        return renewed
    # The version is taken first. If the stream moves during the lookups, recording the read receipt then notices.
    version = streams.version(streams.lookup(Name("", "tenant", address.tenant)))
    return _access(streams, address, find_place(streams, address), now, clock, version)


def to_write(batch: Batch, address: Address, cause: str = "", known: Access | None = None) -> Access:
    """Decide a command's access, binding any new names. `known` is an earlier write's, and saves the lookups."""
    if renewed := _renewed(batch.streams, known, batch.now, batch.clock):
        return renewed
    place = bind_place(batch, address)
    return _access(batch.streams, address, place, batch.now, batch.clock, batch.streams.version(place.tenant), cause)


def bind_purposes(batch: Batch, access: Access, names: tuple[str, ...]) -> Purposes:
    tenant = access.origin.tenant
    return tuple(sorted(bind(batch, tenant, tenant, "purpose", name) for name in names))


def classification_of(envelope: Envelope[Any]) -> Classification:
    """Return the classification of any event. One that has none is public."""
    return getattr(envelope.facts, "classification", None) or "public"


def dead_token() -> Denied:
    return Denied("This token is unknown, expired or revoked, or a restore has suspended it. Ask for a new one.")


def _renewed(streams: Streams, known: Access | None, now: int, clock: int) -> Access | None:
    """Names, grants and policy change only with the control stream. Which users exist can change at any time."""
    if known is None or known.address.all_users or streams.version(known.place.tenant) != known.control_version:
        return None
    return None if known.terms.has_expired(now) else replace(known, now=now, clock=clock)


def _access(
    streams: Streams, address: Address, place: Place, now: int, clock: int, version: int, cause: str = ""
) -> Access:
    terms = _terms(streams, address, place, now) if address.grant else OWNER
    others = streams.named(place.project, "member").values() if address.all_users else ()
    partitions = dict.fromkeys(filter(None, (place.member, *others, place.agent, place.project, place.tenant)))
    origin = Origin(place.tenant, terms.holder if address.grant else place.actor, address.grant, cause)
    rules, fenced = control.rules_of(streams, place.tenant), erasures.fenced(streams, place.tenant)
    return Access(address, place, tuple(partitions), terms.clearance, now, clock, version, origin, terms, rules, fenced)


def _terms(streams: Streams, address: Address, place: Place, now: int) -> GrantIssued:
    terms = grants.in_force(streams, address.grant)
    if terms is None or terms.has_expired(now):
        raise Refusal(dead_token(), "token")
    if not grants.covers(terms, address, place):
        raise Refusal(Denied(f"This token does not cover {address.describe()}, or not for this purpose."), "right")
    return terms
