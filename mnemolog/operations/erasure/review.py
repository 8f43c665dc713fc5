"""The items that an erasure left to review: listing them, and recording why some may stay."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.errors import Invalid, NotFound
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance import erasures, targets
from mnemolog.domain.governance.erasures import Doubt, ErasureSwept, ItemsKept, item_of, kind_of
from mnemolog.domain.ids import spans_of
from mnemolog.domain.labels import Labelled, strictest
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.values import check_name
from mnemolog.engine.arguments import OMITTED
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.excerpts import Excerpts
from mnemolog.operations.erasure.history import erasures_of, linked_events, with_reference
from mnemolog.operations.erasure.text_search import FIND, Found, found_item, is_visible
from mnemolog.operations.governance.arguments import Name, acting, attributed, item_ids


@operation("memory.to_review", "inspect", action=FIND, also="store")
def to_review(handle: Handle, /, reference: str, *, tenant: Name = OMITTED) -> list[Found]:
    """List the items that an erasure left to review and that still wait for a decision, oldest first.

    Each item's `doubt` says how it is linked to what was erased. Pass items on to `erase(items=...)` or to `keep`. A
    token needs the `erase` and `read` rights for the whole tenant, and sees only what its clearance and purposes allow.

    Args:
        reference: The erasure's reason, or its id.
        tenant: The tenant to act in. A store uses its default tenant unless one is named, and a `Memory` its own.

    Raises:
        NotFound: No erasure of the tenant has this reference.
    """
    handle, wanted = acting(handle, tenant), check_name(reference, "reference")

    def query(access: Access) -> Reading[list[Found]]:
        present, excerpts, found = handle.present(access), Excerpts(handle.log), []
        shown: list[Envelope[Any]] = []
        for item, doubt in _undecided(handle, access, wanted).items():
            if match := excerpts.of(_visible_events(handle.log, access, item)):
                found.append(replace(found_item(handle, present, match), doubt=doubt))
                shown += match.events
        level = strictest("public", *(envelope.facts.classification for envelope in shown))
        return Reading(found, spans=spans_of((e.stream, e.version) for e in shown), classification=level)

    return handle.read(query)[0]


@operation("memory.keep", "govern", rights=("erase",), sweep="none", also="store")
def keep(
    handle: Handle,
    /,
    reference: str,
    *,
    items: Sequence[str | Found],
    reason: str,
    tenant: Name = OMITTED,
    actor: Name = OMITTED,
    idempotency_key: str | None = None,
) -> None:
    """Record that some of the items which an erasure left to review may stay.

    A token needs the `erase` right for the whole tenant.

    Args:
        reference: The erasure's reason, or its id.
        items: The items that may stay, as ids or as results of `to_review`.
        reason: Why they may stay. It is kept for good, so it must not repeat what was erased.
        tenant: The tenant to act in. A store uses its default tenant unless one is named, and a `Memory` its own.
        actor: Who decided. By default that is the token's holder, the handle's user or agent, or else the operating
            system's account.
        idempotency_key: A name for this call. Repeating the call with the same key changes nothing.

    Raises:
        NotFound: One of the items was not left to review. Nothing is recorded.
    """
    if not reason:
        raise Invalid("Say why the items may stay, with reason=.")
    inputs = (check_name(reference, "reference"), item_ids(items), check_name(reason, "reason"))
    handle = attributed(acting(handle, tenant, actor))
    listed, _ = handle.read(lambda access: Reading(_listed(handle, access, inputs[0])))

    def decide(batch: Batch, access: Access) -> None:
        targets.require_whole_tenant(access)
        for item in inputs[1]:
            is_hidden = stored_events(batch.streams, item) and not _visible_events(batch.streams, access, item)
            if item not in listed or is_hidden:
                raise NotFound(f"{item[:80]!r} is not left to review by {reference!r}. Nothing was recorded.")
        concerned = dict.fromkeys(erasure for item in inputs[1] for erasure in listed[item])
        erasures.keep(batch, access.origin, ItemsKept(tuple(concerned), inputs[1]), reason)

    handle.write(decide, idempotency_key, inputs)


def doubts_of(engine: Engine, started: Event) -> dict[str, Doubt]:
    """Return the items that an erasure left to review, whatever has become of them since."""
    events = [event.envelope for event in read_stream(engine.log, started.envelope.stream)]
    listed = [entry for e in events if isinstance(e.facts, ErasureSwept) for entry in e.facts.to_review]
    doubts = {entry.item: entry.doubt for entry in listed}
    if started.envelope.facts.follows_lineage and not getattr(events[-1].facts, "signs_actor", True):
        # An erasure of format 1 followed fewer links and listed nothing, so what it missed is worked out now.
        closure, end = Eraser(engine).plan_again(started.envelope), events[-1].position
        missed = (event.envelope for event in erasures.events_at(engine.log, closure.take()))
        doubts |= {entry.item: entry.doubt for entry in closure.to_review()}
        doubts |= {item_of(e): "missed" for e in missed if isinstance(e.facts, Labelled) and kind_of(e)}
        doubts = {item: doubt for item, doubt in doubts.items() if _was_stored_by(engine.log, item, end)}
    return doubts


def decisions_on(engine: Engine, erasure: str) -> list[Event]:
    """Return the events that say which of an erasure's items to review may stay, oldest first."""
    return linked_events(engine, erasure, Relation.OUTPUT)


def undecided(engine: Engine, started: Event) -> dict[str, Doubt]:
    """Return the items to review that are still stored, and that nobody has decided to keep."""
    if not (doubts := doubts_of(engine, started)):
        return {}
    kept = {item for event in decisions_on(engine, started.envelope.stream) for item in event.envelope.facts.items}
    return {item: doubt for item, doubt in doubts.items() if item not in kept and stored_events(engine.log, item)}


def stored_events(streams: Streams, item: str) -> list[Event]:
    """Return those of an item's events that still have their content."""
    return [event for event in erasures.events_of(streams, item) if event.payload is not None]


def _was_stored_by(streams: Streams, item: str, position: int) -> bool:
    return any(event.envelope.position < position for event in stored_events(streams, item))


def _visible_events(streams: Streams, access: Access, item: str) -> list[Event]:
    """Return an item's stored events if the caller may see them all. A review covers every project of the tenant."""
    events = stored_events(streams, item)
    everywhere = replace(access, partitions=tuple(event.envelope.partition for event in events))
    return events if all(is_visible(everywhere, event.envelope) for event in events) else []


def _requested(handle: Handle, access: Access, reference: str) -> list[Event]:
    targets.require_whole_tenant(access)
    started = erasures_of(handle.engine, access.place.tenant) if access.place.tenant else []
    return with_reference(started, reference, access.address.tenant)


def _undecided(handle: Handle, access: Access, reference: str) -> dict[str, Doubt]:
    lists = (undecided(handle.engine, started) for started in _requested(handle, access, reference))
    return {item: doubt for doubts in lists for item, doubt in doubts.items()}


def _listed(handle: Handle, access: Access, reference: str) -> dict[str, list[str]]:
    """Map each item that was left to review to the ids of the erasures that left it."""
    listed: dict[str, list[str]] = {}
    for started in _requested(handle, access, reference):
        for item in doubts_of(handle.engine, started):
            listed.setdefault(item, []).append(started.envelope.stream)
    return listed
