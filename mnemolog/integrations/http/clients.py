"""Ready-made clients.

httpx2 ignores the environment's proxies once it is given a transport, and a proxy given to it would go round ours.
So the client that records sends through a second, ordinary one, which makes the connections.
"""

from typing import Any

import httpx2

from mnemolog import Run
from mnemolog.integrations.http.transports import AsyncRecordingTransport, RecordingTransport

_CONNECTING = ("verify", "cert", "trust_env", "http1", "http2", "proxy", "mounts", "limits", "transport")
_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)  # as the providers' own clients have


def recording_client(run: Run | None = None, **options: Any) -> httpx2.Client:
    """Make an HTTP client whose requests are steps of a run. Outside any run it is an ordinary client.

    Args:
        run: The run to record into. By default it is the one that is current when a request is made.
        **options: The options of `httpx2.Client`. Redirects are followed by default.
    """
    connecting, rest = _split(options)
    return httpx2.Client(transport=RecordingTransport(_Through(httpx2.Client(**connecting)), run=run), **rest)


def async_recording_client(run: Run | None = None, **options: Any) -> httpx2.AsyncClient:
    """Make the async form of `recording_client`, for `AsyncOpenAI` and `AsyncAnthropic`.

    Args:
        run: The run to record into. By default it is the one that is current when a request is made.
        **options: The options of `httpx2.AsyncClient`. Redirects are followed by default.
    """
    connecting, rest = _split(options)
    inner = _AsyncThrough(httpx2.AsyncClient(**connecting))
    return httpx2.AsyncClient(transport=AsyncRecordingTransport(inner, run=run), **rest)


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    connecting = {name: value for name, value in options.items() if name in _CONNECTING}
    rest = {name: value for name, value in options.items() if name not in _CONNECTING}
    # The request is already authenticated; the empty Auth keeps a URL's userinfo from replacing its header.
    return {"limits": _LIMITS, "auth": httpx2.Auth(), **connecting}, {"follow_redirects": True, **rest}


class _Through(httpx2.BaseTransport):
    def __init__(self, client: httpx2.Client) -> None:
        self._client = client

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        return self._client.send(request, stream=True)

    def close(self) -> None:
        self._client.close()


class _AsyncThrough(httpx2.AsyncBaseTransport):
    def __init__(self, client: httpx2.AsyncClient) -> None:
        self._client = client

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self._client.send(request, stream=True)

    async def aclose(self) -> None:
        await self._client.aclose()
