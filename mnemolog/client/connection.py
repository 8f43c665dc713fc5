"""One client's requests to one server, and what is done when they fail."""

import os
import random
import re
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import httpx2
import msgspec
import tenacity

from mnemolog.client import problems
from mnemolog.client.run_header import run_headers
from mnemolog.domain.access import dead_token
from mnemolog.domain.errors import Denied, Error, Invalid, LimitExceeded, Unavailable
from mnemolog.domain.values import encode

T = TypeVar("T")
Body = bytes | Callable[[], Iterable[bytes]]
"""A body that is streamed is a function, so that each attempt gets its chunks from the start."""

_ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 10.0
_CONNECT_SECONDS = 5.0
_PROBLEM_BYTES = 2**20
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_TOKEN = re.compile(r"[!-~]{1,1024}")


class _TransientError(Exception):
    """An attempt failed, and another attempt may succeed."""

    def __init__(self, error: Error, asked_pause_seconds: float = 0) -> None:
        self.error, self.asked_pause_seconds = error, asked_pause_seconds


def _pause_seconds(state: Any) -> float:
    back_off = _FIRST_PAUSE_SECONDS * 2 ** (state.attempt_number - 1) * random.uniform(1, 2)
    return float(max(back_off, state.outcome.exception().asked_pause_seconds))


_with_retries = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type(_TransientError),
    stop=tenacity.stop_after_attempt(_ATTEMPTS),
    wait=_pause_seconds,
    reraise=True,
)


class Connection:
    """It is safe to share among threads, and to inherit through a fork of the process."""

    def __init__(self, url: str, token: str, names: Mapping[str, str], timeout_seconds: float) -> None:
        self.on_headers: Callable[[Mapping[str, str]], None] = lambda headers: None
        """A function that is called with the headers of each response."""
        self.url = _checked_url(url)
        if not isinstance(token, str) or not _TOKEN.fullmatch(token.strip()):
            raise dead_token()
        self._token, self._names = token.strip(), dict(names)
        self._timeout = httpx2.Timeout(timeout_seconds, connect=min(_CONNECT_SECONDS, timeout_seconds))
        self._pool, self._pid = self._new_pool(), os.getpid()

    def __repr__(self) -> str:
        return f"<Connection {self.url}>"

    def close(self) -> None:
        self._client.close()

    def post(self, path: str, body: object, response_type: type[T], *, repeatable: bool = True) -> T:
        """Send JSON, and decode the answer. A request that may have arrived is sent again only if `repeatable`."""
        return self.post_bytes(path, encode(body, "The request", 2**62), response_type, repeatable=repeatable)

    def post_bytes(
        self,
        path: str,
        body: Body,
        response_type: type[T],
        *,
        repeatable: bool = True,
        query: Mapping[str, str] | None = None,
    ) -> T:
        content = self._answer(partial(self._request, path, body, query), repeatable, stream=False).content
        try:
            return msgspec.json.decode(content, type=response_type)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Unavailable(
                f"The answer of {self.url} can't be read ({self._safe(error)}). Check the URL and the server's version."
            ) from None

    def download(self, path: str, body: object) -> httpx2.Response:
        """Return a response whose content is still to be read. The caller must close it."""
        return self._answer(partial(self._request, path, encode(body, "The request")), True, stream=True)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report a failure while a download is read as `Unavailable`."""
        try:
            yield
        except httpx2.RequestError as error:
            raise self._unreachable(error) from None

    @property
    def _client(self) -> httpx2.Client:
        """Each process has its own pool. Two processes that shared a socket would read each other's answers."""
        if self._pid != os.getpid() and not self._pool.is_closed:
            # The parent's pool is dropped, not closed: one of its threads may have held the pool's lock at the fork.
            self._pool, self._pid = self._new_pool(), os.getpid()
        return self._pool

    def _new_pool(self) -> httpx2.Client:
        # Plain HTTP gets a context that trusts nobody, since loading the certificates takes longer than many requests.
        transport = (
            None
            if self.url.startswith("https")
            else httpx2.HTTPTransport(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        )
        return httpx2.Client(timeout=self._timeout, follow_redirects=False, transport=transport)

    def _answer(self, request: Callable[[], httpx2.Request], repeatable: bool, *, stream: bool) -> httpx2.Response:
        try:
            return _with_retries(self._attempt, request, repeatable, stream)
        except _TransientError as last:
            raise last.error from None

    def _attempt(self, request: Callable[[], httpx2.Request], repeatable: bool, stream: bool) -> httpx2.Response:
        try:
            response = self._client.send(request(), stream=stream)
            self.on_headers(response.headers)
            if response.is_success:
                return response
            failure, is_ours = self._refusal(response)
        except httpx2.RequestError as error:
            failure = self._unreachable(error)
            again = isinstance(error, _NEVER_SENT) or (repeatable and not isinstance(error, httpx2.ReadTimeout))
            raise (_TransientError(failure) if again else failure) from None
        status, pause = response.status_code, _asked_pause(response)
        again = status == 429 or (repeatable and not is_ours and status in (502, 503, 504))
        raise _TransientError(failure, pause) if again and pause <= _LONGEST_PAUSE_SECONDS else failure

    def _request(self, path: str, body: Body, query: Mapping[str, str] | None = None) -> httpx2.Request:
        if self._client.is_closed:
            raise Unavailable(f"The connection to {self.url} is closed. Call mnemolog.connect again.")
        media_type = "application/json" if isinstance(body, bytes) else "application/octet-stream"
        headers = {**run_headers(), "authorization": f"Bearer {self._token}", "content-type": media_type}
        content = body if isinstance(body, bytes) else body()
        params = {**self._names, **(query or {})}
        return self._client.build_request("POST", self.url + path, content=content, headers=headers, params=params)

    def _refusal(self, response: httpx2.Response) -> tuple[Error, bool]:
        """Return the error, and whether it came from Mnemolog and not from a proxy in between."""
        try:
            content = next(response.iter_bytes(_PROBLEM_BYTES), b"")
        finally:
            response.close()
        try:
            problem = msgspec.json.decode(content, type=problems.Problem)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            kind = {401: Denied, 403: Denied, 413: LimitExceeded}.get(response.status_code, Unavailable)
            advice = "Redirects are not followed: give the final URL." if response.is_redirect else "Check the URL."
            return kind(f"{self.url} answered {response.status_code}, and not as Mnemolog does. {advice}"), False
        return problems.error_of(msgspec.structs.replace(problem, detail=self._safe(problem.detail))), True

    def _unreachable(self, error: httpx2.RequestError) -> Error:
        doubt = "" if isinstance(error, _NEVER_SENT) else " If this was a write, it may have been stored."
        reason = self._safe(error) or type(error).__name__
        return Unavailable(f"{self.url} did not answer ({reason}). Check that the server is running.{doubt}")

    def _safe(self, text: object) -> str:
        # Masking something as short as "a" would only garble the words.
        return str(text).replace(self._token, "<token>") if len(self._token) >= 16 else str(text)


def _asked_pause(response: httpx2.Response) -> float:
    asked = response.headers.get("retry-after", "")
    return float(asked) if asked.isascii() and asked.isdigit() else 0.0


def _checked_url(url: object) -> str:
    """The error doesn't repeat what was given, which may be the token in the wrong place."""
    try:
        parsed = httpx2.URL(url) if isinstance(url, str) else None
    except (httpx2.InvalidURL, UnicodeError):
        parsed = None
    if not parsed or parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise Invalid("url must look like 'http://127.0.0.1:8000'. For a store in a folder, use mnemolog.open.")
    if parsed.userinfo or parsed.query or parsed.fragment:
        raise Invalid("url must have no password, query or fragment. Give the token as the second argument.")
    return str(parsed).rstrip("/?#")
