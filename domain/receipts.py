"""Reads and refusals are events. Each is a stream of its own, and holds references, never copies."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.access import Access, Reason, Refusal
from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.errors import StartAgain
from mnemolog.domain.events import Facts
from mnemolog.domain.governance import retention_moves
from mnemolog.domain.ids import Span, new_id, parse_reference, reference
from mnemolog.domain.labels import Classification, Labelled
from mnemolog.domain.names import Address, bind_place, find_place
from mnemolog.domain.ports import Streams
from mnemolog.domain.secrets import Screen, lenient
from mnemolog.domain.values import encode


class Query(Struct, frozen=True):
    query: str


class ItemsRead(Facts, frozen=True):
    TYPE = "items.read"
    BODY = Query
    operation: str  # the name of the action, which is the program's own word and never a caller's
    spans: tuple[Span, ...] = ()
    classification: Classification = "public"  # the strictest among the items
    purpose: str = ""
    all_users: bool = False
    agent: str = ""

    def references(self) -> Iterator[str]:
        for stream, first, last in self.spans:
            yield from (reference(stream, version) for version in range(first, last + 1))


class AccessRefused(Facts, frozen=True):
    TYPE = "access.refused"
    operation: str
    reason: Reason
    item: str = ""
    classification: Classification | None = None
    purpose: str = ""
    agent: str = ""


def record_read(
    batch: Batch,
    access: Access,
    operation: str,
    spans: tuple[Span, ...],
    classification: Classification,
    query: str | None = None,
) -> None:
    if batch.streams.version(access.place.tenant) != access.control_version:
        _require_only_retention(batch.streams, access, spans)
    # A read that found nothing stores no name and no query: checking that someone is gone must not bring them back.
    place = bind_place(batch, access.address) if spans else access.place
    screen = Screen(lenient(access.rules.secrets))
    payload = encode(Query(screen.text(query)), "The query") if spans and query is not None else None
    facts = ItemsRead(operation, spans, classification, place.purpose, access.address.all_users, place.agent)
    origin = replace(access.origin, actor=access.origin.actor if access.origin.grant else place.actor)
    batch.add(origin, place.member or place.project or place.tenant, batch.start(new_id()), facts, payload)


def _require_only_retention(streams: Streams, access: Access, spans: tuple[Span, ...]) -> None:
    """A read stands if retention alone has moved the control stream, and has taken nothing that the read returns."""
    purges = retention_moves.purges_since(streams, access.place.tenant, access.control_version)
    if purges is None:
        raise StartAgain
    taken: defaultdict[str, list[int | None]] = defaultdict(list)
    for stream, version in (parse_reference(item) for purge in purges for item in purge.items):
        taken[stream].append(version)
    for stream, first, last in spans:
        if any(version is None or first <= version <= last for version in taken.get(stream, ())):
            raise StartAgain


def record_refusal(batch: Batch, address: Address, operation: str, refusal: Refusal) -> None:
    """A token's holder can name anyone, and an unknown token names no tenant, so their refusals bind no name."""
    binds = not address.grant and refusal.reason not in ("not_found", "token")
    place = bind_place(batch, address) if binds else find_place(batch, address)
    if address.grant and (issued := batch.streams.event(address.grant, 1)):
        place = replace(place, tenant=issued.envelope.tenant, actor=issued.envelope.facts.holder)
    item = refusal.item
    classification = item.facts.classification if item and isinstance(item.facts, Labelled) else None
    refused = item.reference if item else ""
    facts = AccessRefused(operation, refusal.reason, refused, classification, place.purpose, place.agent)
    partition = place.member or place.project or place.tenant
    batch.add(Origin(place.tenant, place.actor, address.grant), partition, batch.start(new_id()), facts)
