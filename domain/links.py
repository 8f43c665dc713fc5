"""A typed link from one record to another is a stream of its own. It is a part of both, and goes with either."""

from msgspec import Struct

from mnemolog.domain import inheritance, timeline
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Denied, Invalid
from mnemolog.domain.events import Facts, Name
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import Labelled, Scope, narrowest, strictest
from mnemolog.domain.record_events import WIDTH
from mnemolog.domain.values import encode


class LinkBody(Struct, frozen=True):
    text: str  # the link's type


class LinkMade(Labelled, frozen=True):
    TYPE = "link.made"
    BODY = LinkBody
    source: str = ""
    target: str = ""
    scope: Scope = "user"

    def binds(self, partition: str, body: LinkBody) -> Name:
        return _name(partition, self.source, self.target, body.text)


class LinkRemoved(Labelled, frozen=True):
    TYPE = "link.removed"
    scope: Scope = "user"


EVENT_TYPES: tuple[type[Facts], ...] = (LinkMade, LinkRemoved)


def link(batch: Batch, access: Access, source: str, target: str, kind: str, scope: Scope | None) -> None:
    """Making the same link again is its next version, so that there is only ever one."""
    if source == target:
        raise Invalid("A link joins two records. Give two different ids.")
    for record in (source, target):
        timeline.require_record(batch.streams, access, record)
    ends = [timeline.require_live(batch, access, record, "record").envelope for record in (source, target)]
    classification = strictest(*(end.facts.classification for end in ends))
    purposes = narrowest(*(end.facts.purposes for end in ends))
    facts = LinkMade(classification, source, target, _checked_scope(access, scope), purposes=purposes)
    partition = access.partition_for(facts.scope)
    name = _name(partition, source, target, kind)
    stream = batch.lookup(name) or batch.start(new_id(), name)
    head = batch.head(stream)
    previous = [inheritance.protection_of(head.envelope)] if head and isinstance(head.envelope.facts, LinkMade) else []
    facts, subjects = inheritance.tightened(facts, (), previous)
    payload, cited = encode(LinkBody(kind), "The link's type"), tuple(end.reference for end in ends)
    batch.add(access.origin, partition, stream, facts, payload, subjects, cited)


def unlink(batch: Batch, access: Access, source: str, target: str, kind: str) -> None:
    """Removes the link from the narrowest scope that has it."""
    for record in (source, target):
        timeline.require_record(batch.streams, access, record)
    for partition in access.own_partitions:
        stream = batch.lookup(_name(partition, source, target, kind))
        head = batch.head(stream) if stream else None
        if head and isinstance(was := head.envelope.facts, LinkMade) and access.objection(head.envelope) is None:
            facts = LinkRemoved(was.classification, was.scope, purposes=was.purposes)
            batch.add(access.origin, partition, stream, facts)
            return
    raise access.not_found(kind, "link between these records, in this direction, of type")


def _checked_scope(access: Access, scope: Scope | None) -> Scope:
    own = access.default_scope
    if scope == "session":
        raise Invalid("A link belongs to no session. Leave scope= out, or give a wider one.")
    if scope and scope != own and WIDTH[scope] >= WIDTH[own] and access.rules.promotion_needs_approval:
        raise Denied(f"The policy holds wider writes for review, and a link can't wait. Use a handle of that {scope}.")
    return scope or own


def _name(partition: str, source: str, target: str, kind: str) -> Name:
    return Name(partition, "link", f"{source} {target} {kind}")
