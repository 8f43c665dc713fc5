"""Which entry of a record's stream is in force, worked out from the log just as the items view works it out."""

from collections.abc import Iterable, Iterator
from typing import Any

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict, Erased, NotFound
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.ids import reference, split_reference
from mnemolog.domain.labels import Labelled
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import RecordEvent, RecordForgotten, RecordRestored, RecordSuperseded, RecordWritten

Entry = Envelope[Any]  # a version, or a supersession


def start(entry: Entry) -> int:
    return entry.recorded_at if entry.facts.valid_from is None else int(entry.facts.valid_from)


def order(entry: Entry) -> tuple[int, int]:
    return start(entry), entry.version


def latest_start(entry: Entry) -> int:
    """The latest start among this entry and the earlier ones that still stand."""
    overtaken: int | None = getattr(entry.facts, "overtaken_at", None)
    return start(entry) if overtaken is None else overtaken


def standing(streams: Streams, head: Envelope[Any], undone: Iterable[int] = ()) -> Iterator[Entry]:
    """Yield the entries that still stand, newest first.

    A retraction strikes out every earlier entry. A supersession strikes out those that start at or after its start.
    """
    skipped, cut = set(undone), None
    entry: Entry | None = head
    while entry is not None:
        facts = entry.facts
        if isinstance(facts, RecordRestored):
            skipped.update(facts.undoes)
        if entry.version not in skipped:
            if isinstance(facts, RecordForgotten):
                return
            if cut is None or start(entry) < cut:
                cut = start(entry) if isinstance(facts, RecordSuperseded) else cut
                yield entry
        earlier = streams.event(head.stream, entry.version - 1) if entry.version > 1 else None
        entry = earlier.envelope if earlier else None


def in_force(entries: Iterable[Entry], now: int) -> Entry | None:
    """Find the entry that started last or, if none has started yet, the newest version.

    `overtaken_at` ends the walk, so versions that were written in order cost no read at all.
    """
    best = waiting = None
    for entry in entries:
        if start(entry) <= now and (best is None or start(entry) > start(best)):
            best = entry
        if best is not None and latest_start(entry) <= start(best):
            break
        if waiting is None and isinstance(entry.facts, RecordWritten):
            waiting = entry
    return best or waiting


def require_record(streams: Streams, access: Access, record_id: object) -> Envelope[Any]:
    """The last event of a record that is named by its bare id."""
    head = access.require(streams, record_id, "record").envelope
    if not isinstance(head.facts, RecordEvent) or head.stream != record_id:
        raise access.not_found(record_id, "record")
    return head


def require_current(streams: Streams, access: Access, item_id: object, what: str, now: int) -> Envelope[Any]:
    """As `Access.require`, but a record's bare id means the entry in force, which may not be the last written."""
    head = access.require(streams, item_id, what).envelope
    if head.stream != item_id or not isinstance(head.facts, RecordEvent):
        return head
    version = (in_force(standing(streams, head), now) or head).version
    return head if version == head.version else access.require(streams, reference(head.stream, version), what).envelope


def require_source(batch: Batch, access: Access, source_id: str) -> Envelope[Any]:
    envelope = require_current(batch.streams, access, source_id, "source", batch.now)
    if isinstance(envelope.facts, RecordForgotten | RecordSuperseded) or not isinstance(envelope.facts, Labelled):
        raise access.not_found(source_id, "source")
    return envelope


def require_live(batch: Batch, access: Access, item_id: object, what: str) -> Event:
    """Get an item with its body. It is an error if the item is forgotten, superseded, expired or erased."""
    envelope = require_current(batch.streams, access, item_id, what, batch.now)
    last = batch.head(envelope.stream)
    if (last and isinstance(last.envelope.facts, RecordForgotten)) or has_expired(envelope, batch.clock):
        raise NotFound(f"Record {item_id} has been forgotten or has expired. Write it again with remember().")
    if isinstance(envelope.facts, RecordSuperseded):
        raise Conflict(f"Record {item_id} has been superseded. history() shows by what, and restore() undoes it.")
    return with_body(batch.streams, envelope)


def with_body(streams: Streams, envelope: Envelope[Any]) -> Event:
    event = streams.event(envelope.stream, envelope.version)
    if event is None or (envelope.body_hash and event.payload is None):
        raise Erased(f"{item_name(envelope)} has been erased, and can't be used again.")
    return event


def item_name(envelope: Envelope[Any]) -> str:
    return envelope.stream if isinstance(envelope.facts, RecordEvent) else envelope.reference


def has_expired(envelope: Envelope[Any], now: int) -> bool:
    expires_at = getattr(envelope.facts, "expires_at", None)
    return expires_at is not None and expires_at <= now


def lifetime(streams: Streams, version: Entry) -> int:
    """The ttl behind a version's expiry. It counts from the earliest version that has the same expiry."""
    expires_at, since = version.facts.expires_at, version.recorded_at
    for number in range(version.version - 1, 0, -1):
        earlier = streams.event(version.stream, number)
        if earlier and isinstance(earlier.envelope.facts, RecordWritten):
            if earlier.envelope.facts.expires_at != expires_at:
                break
            since = earlier.envelope.recorded_at
    return int(expires_at - since)


def is_present(streams: Streams, source: str) -> bool:
    """Whether retention has left something that was once cited."""
    event = streams.event(*split_reference(source))
    return event is not None and event.payload is not None


def still_citable(batch: Batch, sources: Iterable[str]) -> tuple[str, ...]:
    """Keep the earlier sources that a new version may cite again, which are those neither destroyed nor expired."""
    cited = (batch.streams.event(*split_reference(source)) for source in sources)
    present = (event.envelope for event in cited if event and event.payload is not None)
    return tuple(envelope.reference for envelope in present if not has_expired(envelope, batch.clock))
