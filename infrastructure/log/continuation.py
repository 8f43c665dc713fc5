"""The checks that stored events pass on their way from one copy of a log into another."""

from collections.abc import Iterable, Iterator

from mnemolog.domain.errors import Corrupt
from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import Event, LogCreated
from mnemolog.infrastructure.log.reader import LogReader

Pairs = list[tuple[RawEvent, Event]]
_LIST_EVENTS = 2000
_LIST_BYTES = 8 * 2**20


def continuation(log: LogReader, rows: Iterable[RawEvent]) -> Iterator[Pairs]:
    """Check that these rows continue a log, and yield them in lists. Insert each list before asking for the next."""
    position, time = log.last_position_and_time()
    pending: Pairs = []
    heads: dict[str, Event] = {}
    size, is_whole = 0, True
    for row in rows:
        if row.position != position + 1:
            raise Corrupt(f"Event {position + 1} should come next, not event {row.position}.")
        event = log.mapper.decode(*row)
        envelope = event.envelope
        if fault := _fault(row, event, heads.get(envelope.stream) or log.head(envelope.stream), time):
            raise Corrupt(f"Event {row.position} can't be appended: {fault}.")
        heads[envelope.stream] = event
        position, time, is_whole = row.position, envelope.recorded_at, envelope.ends_batch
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
