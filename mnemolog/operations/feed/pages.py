"""One page of the feed."""

from collections.abc import Iterator

from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.errors import Conflict
from mnemolog.domain.events import Event
from mnemolog.domain.feed.audience import Audience, classification_of
from mnemolog.domain.feed.events import ERASED, FeedEvent, FeedPage
from mnemolog.domain.ids import spans_of
from mnemolog.domain.labels import strictest
from mnemolog.domain.ports import Streams
from mnemolog.domain.values import check_count
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation

MOST_EVENTS = 1000
SCANNED_EVENTS = 10_000
PAGE_BYTES = 4 * 2**20
_WINDOW_EVENTS = 250


@operation("memory.feed", "read", rights=("read",), sweep="expired")
def feed(handle: Handle, /, *, after: int = 0, limit: int = 100) -> FeedPage:
    """Get the events after a position that this handle may see, oldest first.

    Args:
        after: The position in the log to start after. 0 is the beginning.
        limit: The most events to return, up to 1,000.

    Returns:
        A page of events. Pass its `cursor` as the next call's `after`.

    Raises:
        Conflict: The log ends before `after`, as it may after a restore.
    """
    after, limit = check_count(after, "after"), check_count(limit, "limit")
    limits.enforce("The page", limit, MOST_EVENTS, "events", "Ask again from its cursor.")
    # The end is taken before the access. Otherwise a user who first wrote in between would be out of scope, and the
    # cursor would pass their events for good.
    end = handle.log.end().position
    first = handle.admitted()
    if after > end:
        raise Conflict(
            f"The log ends at position {end:,}, before {after:,}. It may have been restored from a backup. "
            "Drop your copy, and start again from 0."
        )
    reading = _Scan(handle.log, first, after, end).page(limit)
    # A feed's receipt has no body, so reading one leaves no other, and a follower comes to rest.
    if not reading.spans:
        return reading.answer

    def query(access: Access) -> Reading[FeedPage]:
        unchanged = access.control_version == first.control_version
        return reading if unchanged else _Scan(handle.log, access, after, end).page(limit)

    return handle.read(query)[0]


class _Scan:
    def __init__(self, streams: Streams, access: Access, after: int, end: int) -> None:
        self._streams, self._tenant, self._end = streams, access.place.tenant, end
        self._audience = Audience(streams, access)
        self._cursor = after if self._tenant else end
        self._stop = min(end, after + SCANNED_EVENTS)
        self._read: list[Event] = []
        self._bytes = 0

    def page(self, limit: int) -> Reading[FeedPage]:
        found: list[FeedEvent] = []
        for event in self._events() if limit else ():
            if published := self._published(event):
                found.append(published)
            if len(found) == limit or self._bytes >= PAGE_BYTES:
                break
        read = [event.envelope for event in self._read]
        return Reading(
            FeedPage(found, self._cursor, self._end, self._tenant or None),
            spans=spans_of(sorted((envelope.stream, envelope.version) for envelope in read)),
            classification=strictest("public", *map(classification_of, read)),
        )

    def _events(self) -> Iterator[Event]:
        """Yield the tenant's events, and keep the cursor on the last one that was looked at."""
        while self._cursor < self._stop:
            upto = min(self._stop, self._cursor + _WINDOW_EVENTS)
            for events in self._streams.between(self._cursor, upto, self._audience.skips):
                for event in events:
                    self._cursor = event.envelope.position
                    if event.envelope.tenant == self._tenant:
                        yield event
                    if self._cursor >= self._stop:
                        return
            self._cursor = upto

    def _published(self, event: Event) -> FeedEvent | None:
        audience = self._audience
        if event.envelope.facts.TYPE == ERASED:
            return self._erasure(event)
        if not audience.is_shown(event.envelope):
            return None
        if with_body := audience.may_read(event):
            self._read.append(event)
            self._bytes += len(event.payload or b"")
        return audience.publisher.event(event, with_body=with_body)

    def _erasure(self, event: Event) -> FeedEvent | None:
        audience = self._audience
        self._stop -= sum(last - first + 1 for first, last in event.envelope.facts.ranges)  # those are read too
        facts = audience.publisher.erasure(event, audience.was_shown)
        published = audience.publisher.event(event, facts=facts)
        if audience.is_shown(event.envelope) and audience.audits:
            return published
        # Who erased is for auditors.
        return replace(published, actor=None, people={}, grant=None) if any(facts.values()) else None
