"""`POST /mcp`. Each request stands alone, so its own token decides all that it can do."""

import re
from functools import partial
from typing import Any

from litestar import post
from litestar.types import ASGIApp

from mnemolog.domain.errors import Denied
from mnemolog.server import requests
from mnemolog.server.gateway import Gateway
from mnemolog.server.requests import AnyRequest

# It is not enough to compare Origin with Host, because under DNS rebinding they agree.
_LOCAL_PAGE = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?")


def routes(gateway: Gateway) -> list[Any]:
    @post("/mcp", name="mcp", status_code=200, include_in_schema=False)
    async def handle(request: AnyRequest) -> ASGIApp:
        if not all(map(_LOCAL_PAGE.fullmatch, request.headers.getall("origin", []))):
            raise Denied("A web page on another host can't call /mcp. Call it from a program, with no Origin header.")
        await gateway.call(request, lambda transport: None)  # even listing the tools takes a live token
        return _exchange(gateway, request, await requests.read(request, gateway.limits.max_body_bytes))

    return [handle]


def _exchange(gateway: Gateway, request: AnyRequest, body: bytes) -> ASGIApp:
    # The SDK is slow to import, and many servers never get an MCP request.
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from mnemolog.server.mcp.protocol import server_for

    async def answer(scope: Any, receive: Any, send: Any) -> None:
        unread = [{"type": "http.request", "body": body, "more_body": False}]

        async def receive_again() -> Any:
            return unread.pop() if unread else await receive()

        # A manager for each request needs no lifespan, which a host that mounts the app may not pass on.
        # The body has passed the server's own limit on size already.
        server = server_for(partial(gateway.call, request))
        manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=len(body) + 1
        )
        async with manager.run():
            await manager.handle_request(scope, receive_again, send)

    return answer
