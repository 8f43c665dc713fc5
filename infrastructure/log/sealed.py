"""Events exactly as a log stores them, and the checks that they pass on their way into another."""

import zlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from mnemolog.domain.errors import Corrupt
from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import Event, LogCreated
from mnemolog.domain.ports import Streams

if TYPE_CHECKING:
    from mnemolog.infrastructure.log.mapper import EventMapper

Sealed = RawEvent  # TRANSITIONAL
_LIST_EVENTS = 2000
_LIST_BYTES = 8 * 2**20


def checksum_of(envelope: bytes) -> int:
    """Never 0. With it the rows can be verified without the pages' checksums: no hash covers a stream's last event."""
    return zlib.crc32(envelope) >> 1 or 1


def checked(
    rows: Iterable[RawEvent], streams: Streams, mapper: "EventMapper", position: int, time: int
) -> Iterator[list[tuple[RawEvent, Event]]]:
    """Lists of events that continue a log from a position and a time. Insert each before asking for the next."""
    pending: list[tuple[RawEvent, Event]] = []
    heads: dict[str, Event] = {}
    size, is_whole = 0, True
    for row in rows:
        if row.position != position + 1:
            raise Corrupt(f"Event {position + 1} should come next, not event {row.position}.")
        event = mapper.decode(*row)
        envelope = event.envelope
        if fault := _fault(row, event, heads.get(envelope.stream) or streams.head(envelope.stream), time):
            raise Corrupt(f"Event {row.position} can't be appended: {fault}.")
        heads[envelope.stream], position, time, is_whole = (
            event,
            row.position,
            envelope.recorded_at,
            envelope.ends_batch,
        )
        pending.append((row, event))
        size += len(row.envelope) + len(row.body or b"")
        if len(pending) == _LIST_EVENTS or size > _LIST_BYTES:
            yield pending
            pending, heads, size = [], {}, 0
    if not is_whole:
        raise Corrupt(f"Event {position} is in the middle of a batch: the events have been cut off.")
    yield pending


def _fault(row: RawEvent, event: Event, head: Event | None, time: int) -> str | None:
    envelope = event.envelope
    if (row.position == 1) != isinstance(envelope.facts, LogCreated):
        return "a log's first event, and no other, creates it"
    if (envelope.version - 1, envelope.previous) != ((head.envelope.version, head.hash) if head else (0, b"")):
        return "it does not follow the last event of its stream"
    if envelope.recorded_at < time:
        return "it was recorded before the event that it follows"
    if row.purged_by is not None and (row.body is not None or not envelope.body_hash or row.purged_by <= row.position):
        return "it is marked as erased, and can't have been"
    return None
