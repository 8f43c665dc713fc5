"""The ASGI application."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from litestar import Litestar

from mnemolog.api.generated.store import Store
from mnemolog.server import calls, console, coze, dify, feed, health, streams
from mnemolog.server import store as store_routes
from mnemolog.server.background import Background
from mnemolog.server.gateway import RESPONSE_HEADERS, Gateway
from mnemolog.server.limits import Limits
from mnemolog.server.mcp import streamable
from mnemolog.server.responses import problem_response

_PARTS = (calls, store_routes, streams, feed, streamable, dify, coze, console)
_USUAL_HEADERS = ((b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff"))


class App(Litestar):
    """Counts each request, and can end the event streams that would otherwise keep a server from stopping."""

    def __init__(self, gateway: Gateway, upkeep: bool) -> None:
        self._gateway, self._upkeep, self._background = gateway, upkeep, Background(gateway.store)
        self._metrics = health.Metrics(gateway, self._background)
        self._streams: set[asyncio.Timeout] = set()
        routes = [route for part in _PARTS for route in part.routes(gateway)]
        super().__init__(
            routes + health.routes(gateway, self._background, self._metrics),
            exception_handlers={Exception: problem_response},
            lifespan=[self._running],
            request_max_body_size=gateway.limits.max_body_bytes,
            openapi_config=None,
            logging_config=None,
            debug=False,
        )

    def drain(self) -> None:
        """Report not ready, and end the event streams. Call it on the event loop, before waiting for connections."""
        self._gateway.is_stopping = True
        while self._streams:
            self._streams.pop().reschedule(0)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await super().__call__(scope, receive, send)
        # The scope is copied, because Litestar writes to it and a host's middleware may read it afterwards.
        exchange = _Exchange({**scope, "path_template": "other"}, send, self._track)
        started = time.perf_counter()
        self._metrics.in_flight += 1
        try:
            async with exchange.deadline:
                await super().__call__(exchange.scope, receive, exchange.send)
        except TimeoutError:
            if not exchange.deadline.expired():
                raise
            await send({"type": "http.response.body", "body": b""})
        finally:
            self._streams.discard(exchange.deadline)
            self._metrics.in_flight -= 1
            self._metrics.record(exchange.scope["path_template"], exchange.status, time.perf_counter() - started)
        return None

    def _track(self, deadline: asyncio.Timeout) -> None:
        """Note an event stream that has begun, so that `drain` can end it."""
        self._streams.add(deadline)
        if self._gateway.is_stopping:
            self.drain()

    @asynccontextmanager
    async def _running(self, _: Litestar) -> AsyncIterator[None]:
        self._gateway.is_stopping = False
        async with AsyncExitStack() as stack:
            stack.push_async_callback(asyncio.to_thread, self._gateway.close)
            if self._upkeep:
                stack.push_async_callback(asyncio.to_thread, self._background.stop)
                self._background.start()
            stack.callback(self.drain)
            yield


class _Exchange:
    """One request's response, on its way out."""

    def __init__(self, scope: Any, send: Any, on_event_stream: Callable[[asyncio.Timeout], None]) -> None:
        self.scope, self.status, self.deadline = scope, 499, asyncio.timeout(None)  # 499 means that the caller hung up
        self._send, self._on_event_stream = send, on_event_stream

    async def send(self, message: Any) -> None:
        if message["type"] != "http.response.start":
            return await self._send(message)  # type: ignore[no-any-return]
        self.status, headers = message["status"], list(message.get("headers", ()))
        own = {name.lower(): value for name, value in headers}
        headers += [header for header in _USUAL_HEADERS if header[0] not in own]
        headers += [(k.lower().encode(), v.encode()) for k, v in self.scope.get(RESPONSE_HEADERS, {}).items()]
        await self._send(message | {"headers": headers})
        if self.scope["method"] == "GET" and own.get(b"content-type", b"").startswith(b"text/event-stream"):
            self._on_event_stream(self.deadline)
        return None


def create_app(store: Store, *, upkeep: bool = False, **limits: int) -> App:
    """Make the ASGI application of an open store.

    Args:
        store: The store to serve. It stays yours to close.
        upkeep: If true, the application's lifespan runs the scheduler and loads the embedding model.
        **limits: Any of `max_body_bytes`, `rate_limit` (requests a second for each grant, or 0 for no limit), `burst`,
            `page_size`, `max_page_size` and `refusals_per_hour` (how many uses of a dead token go in the log).
    """
    return App(Gateway(store, Limits(**limits)), upkeep)
