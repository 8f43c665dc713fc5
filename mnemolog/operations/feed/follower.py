"""The feed as an iterator. It needs only `feed`, so it works on a remote memory too."""

import threading
from collections.abc import AsyncIterator, Iterator
from typing import Protocol

from mnemolog.domain.errors import Erased, Invalid
from mnemolog.domain.feed.events import FeedEvent, FeedPage

_PAGE_EVENTS = 500
_MOST_POLL_SECONDS = 3600


class Feed(Protocol):
    def feed(self, *, after: int = ..., limit: int = ...) -> FeedPage: ...

    async def afeed(self, *, after: int = ..., limit: int = ...) -> FeedPage: ...


class Cursor:
    """The position that a follower has reached, in the tenant that it began with."""

    def __init__(self, position: int) -> None:
        self.position = position
        self._tenant: str | None = None

    def advance(self, page: FeedPage) -> list[FeedEvent]:
        if self._tenant not in (None, page.tenant_id):
            raise Erased("The tenant has been erased. Delete everything that you copied from its feed.")
        self.position, self._tenant = page.cursor, page.tenant_id
        return page.events


def follow(
    memory: Feed, *, after: int = 0, wait: bool = True, poll_seconds: float = 0.5, stop: threading.Event | None = None
) -> Iterator[FeedEvent]:
    """Yield each event after a position, and then each new one as it is written.

    Args:
        memory: The handle whose feed to follow, from a store or from `connect`.
        after: The position in the log to start after. 0 is the beginning.
        wait: Whether to wait for new events. If not, it stops at the end of the log.
        poll_seconds: How long to wait before looking for new events again.
        stop: An event that ends the iteration when it is set.

    Raises:
        Erased: The whole tenant was erased while it was being followed.
    """
    cursor, stop = Cursor(after), stop or threading.Event()
    _check(poll_seconds)
    while not stop.is_set():
        page = memory.feed(after=cursor.position, limit=_PAGE_EVENTS)
        yield from cursor.advance(page)
        if not page.more and (not wait or stop.wait(poll_seconds)):
            return


async def afollow(
    memory: Feed, *, after: int = 0, wait: bool = True, poll_seconds: float = 0.5, stop: threading.Event | None = None
) -> AsyncIterator[FeedEvent]:
    """Yield events as `follow` does, for `async for`. It holds no thread while it waits.

    Args:
        memory: The handle whose feed to follow, from a store or from `connect`.
        after: The position in the log to start after. 0 is the beginning.
        wait: Whether to wait for new events. If not, it stops at the end of the log.
        poll_seconds: How long to wait before looking for new events again.
        stop: An event that ends the iteration when it is set.

    Raises:
        Erased: The whole tenant was erased while it was being followed.
    """
    import asyncio

    cursor = Cursor(after)
    _check(poll_seconds)
    while not (stop and stop.is_set()):
        page = await memory.afeed(after=cursor.position, limit=_PAGE_EVENTS)
        for event in cursor.advance(page):
            yield event
        if not page.more:
            if not wait:
                return
            await asyncio.sleep(poll_seconds)


def _check(seconds: object) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= _MOST_POLL_SECONDS:
        raise Invalid(f"poll_seconds must be a number above 0, and at most {_MOST_POLL_SECONDS}.")
