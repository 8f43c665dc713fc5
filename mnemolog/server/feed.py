"""The feed as server-sent events. The application ends each stream when the server stops."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from litestar import get
from litestar.response.streaming import ASGIStreamingResponse
from litestar.types import ASGIApp

from mnemolog.api.generated.memory import Memory
from mnemolog.client import problems
from mnemolog.client.routes import PREFIX
from mnemolog.domain.errors import Error, Invalid
from mnemolog.domain.feed.events import FeedPage
from mnemolog.engine.transport import Transport
from mnemolog.operations.feed.follower import Cursor
from mnemolog.server.gateway import Gateway
from mnemolog.server.requests import AnyRequest

STREAMS = 256
STREAMS_A_GRANT = 16
HEARTBEAT_SECONDS = 15.0
POLL_SECONDS = 0.2
_PAGE_EVENTS = 500
_MEDIA_TYPE = "text/event-stream"
_POSITION = re.compile(r"[0-9]{1,18}")
_START = {"type": "integer", "minimum": 0}
_OPERATION = {
    "summary": "Follow the events that the token may see",
    "description": "Each message has a position as its id and a FeedEvent as its data. The stream stays open. If it "
    "fails, as when the token is revoked, its last message is named `problem`. /v1/memory/feed gives pages.",
    "parameters": [
        {"name": "after", "in": "query", "schema": _START, "description": "The position to start after. Default: 0."},
        {"name": "Last-Event-ID", "in": "header", "schema": _START, "description": "Takes the place of `after`."},
    ],
    "responses": {"200": {"description": "The stream.", "content": {_MEDIA_TYPE: {"schema": {"type": "string"}}}}},
}


def routes(gateway: Gateway) -> list[Any]:
    followers = _Followers(gateway)

    @get(f"{PREFIX}/feed", name="feed", opt={"openapi": _OPERATION})
    async def feed(request: AnyRequest) -> ASGIApp:
        def begin(transport: Transport) -> tuple[str, int]:
            """Check the request before the stream starts, while a failure can still be reported as a status."""
            after = _start(request)
            Memory(transport).feed(after=after, limit=0)
            return transport.address.grant, after

        grant, after = await gateway.call(request, begin)

        async def respond(scope: Any, receive: Any, send: Any) -> None:
            with followers.seat(grant):
                messages, headers = followers.messages(request, Cursor(after)), {"x-accel-buffering": "no"}
                response = ASGIStreamingResponse(iterator=messages, media_type=_MEDIA_TYPE, headers=headers)
                await response(scope, receive, send)

        return respond

    return [feed]


class _Followers:
    """The streams that are open. It is used only on the event loop, so it needs no lock."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._open: Counter[str] = Counter()
        self._end, self._looked_at = 0, float("-inf")

    @contextmanager
    def seat(self, grant: str) -> Iterator[None]:
        if self._open.total() >= STREAMS or self._open[grant] >= STREAMS_A_GRANT:
            raise problems.RateLimited(
                f"Too many feeds are open: the limits are {STREAMS_A_GRANT} for a grant and {STREAMS} in all. "
                f"Close one, or poll {PREFIX}/memory/feed."
            )
        self._open[grant] += 1
        try:
            yield
        finally:
            self._open -= Counter([grant])

    async def messages(self, request: AnyRequest, cursor: Cursor) -> AsyncIterator[bytes]:
        def read(transport: Transport) -> tuple[FeedPage, bytes]:
            page = Memory(transport).feed(after=cursor.position, limit=_PAGE_EVENTS)
            events = cursor.advance(page)
            return page, b"".join(b"id: %d\ndata: %b\n\n" % (e.position, msgspec.json.encode(e)) for e in events)

        due = time.monotonic()
        try:
            while True:
                page, text = await self._gateway.call(request, read)
                if text or time.monotonic() >= due:
                    # A heartbeat has an id, so that the client's position moves past events that it may not see.
                    yield text or b": heartbeat\nid: %d\n\n" % page.cursor
                    due = time.monotonic() + HEARTBEAT_SECONDS
                if not page.more:
                    await self._until_moved(page.cursor, due)
        except Error as error:
            yield b"event: problem\ndata: %b\n\n" % msgspec.json.encode(problems.problem_of(error))

    async def _until_moved(self, position: int, due: float) -> None:
        """Wait until the log grows, as it also does when a token is revoked, or until a heartbeat is due.

        Other processes write to the log too, so it has to be polled. All the streams share one poll.
        """
        while time.monotonic() < due:
            await asyncio.sleep(POLL_SECONDS)
            if time.monotonic() - self._looked_at >= POLL_SECONDS:
                self._looked_at = time.monotonic()
                self._end = await self._gateway.log_position()
            if self._end > position:
                return


def _start(request: AnyRequest) -> int:
    given = request.headers.get("last-event-id") or request.query_params.get("after", "0")
    if not _POSITION.fullmatch(given):
        raise Invalid("Last-Event-ID and after are positions: whole numbers, 0 or more. Send the last id that you got.")
    return int(given)
