"""A response as a step's result, and back."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import parse_qsl, urlencode

import httpx2

from mnemolog import Diverged
from mnemolog.integrations.credential_fields import REDACTED, is_secret_name
from mnemolog.integrations.http.credentials import Credentials
from mnemolog.integrations.http.errors import unwrapped

_CONTENT_HEADERS = {"content-type", "content-disposition", "location", "request-id", "x-request-id"}
_RETRY_HEADERS = {"retry-after", "retry-after-ms", "x-should-retry", "openai-poll-after-ms"}
_HEADERS = _CONTENT_HEADERS | _RETRY_HEADERS | {"openai-model", "openai-processing-ms", "openai-version"}
_HEADER_PREFIXES = ("x-ratelimit-", "anthropic-ratelimit-")
_OPENAI_LONGEST_WAIT_SECONDS = 120


def head_of(response: httpx2.Response, credentials: Credentials) -> dict[str, Any]:
    headers = {
        name: credentials.scrub_text(credentials.location(v) if name == "location" else v, error=response.is_error)
        for name, v in response.headers.items()
        if name in _HEADERS or name.startswith(_HEADER_PREFIXES)
    }
    patience = response.is_error and _wait_seconds(headers) > _OPENAI_LONGEST_WAIT_SECONDS
    return {"status": response.status_code, "headers": headers, **({"long_wait": True} if patience else {})}


def without_issued(content: bytes, content_type: str, credentials: Credentials) -> bytes:
    """Remove from a body the credentials that the provider issues in it, or repeats from the request."""
    if content_type.startswith(("audio/", "video/", "image/")):
        return credentials.scrub(content, error=False)
    text = content.decode(errors="surrogateescape")
    if content_type.startswith("application/x-www-form-urlencoded"):  # as some OAuth servers answer
        pairs = parse_qsl(text, keep_blank_values=True)
        if any(is_secret_name(name) for name, _ in pairs):
            return urlencode([(name, REDACTED if is_secret_name(name) else value) for name, value in pairs]).encode()
    text = credentials.withhold_in_text(text)
    if "event-stream" in content_type:
        text = credentials.scrub_stream(text)
    return credentials.scrub(text.encode(errors="surrogateescape"), error=False)


def body_of(content: bytes, content_type: str) -> dict[str, Any]:
    """Make the stored form of a body. Text stays text, so that it can be searched."""
    try:
        return {"text": content.decode()}
    except UnicodeDecodeError as error:
        if error.reason == "unexpected end of data":  # a stream that stopped inside a character
            return {"text": content[: error.start].decode(), "bytes": content[error.start :]}
    if content_type.startswith("text/") or "json" in content_type:
        return {"text": content.decode("latin-1"), "encoding": "latin-1"}
    return {"bytes": content}


def replayed(stored: dict[str, Any], request: httpx2.Request, name: str) -> httpx2.Response:
    headers = dict(stored["headers"])
    # Told to wait very long, openai gives up instead, and it must do so again.
    gave_up = stored.get("long_wait") and "OpenAI" in request.headers.get("user-agent", "")
    if stored["status"] >= 400 and not gave_up:
        headers["retry-after-ms"] = "1"  # the clients take 0 to mean their own back-off
    pairs = [(key.encode(), value.encode()) for key, value in headers.items()]
    return httpx2.Response(stored["status"], headers=pairs, stream=_Replayed(stored, name))


class _Replayed(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, stored: dict[str, Any], name: str) -> None:
        self._stored = stored
        self._name = name

    def __iter__(self) -> Iterator[bytes]:
        stored = self._stored
        yield stored.get("text", "").encode(stored.get("encoding", "utf-8")) + stored.get("bytes", b"")
        if broke := stored.get("broke"):
            kind = getattr(httpx2, broke["type"], None)
            known = isinstance(kind, type) and issubclass(kind, httpx2.RequestError)
            raise (getattr(httpx2, broke["type"]) if known else httpx2.ReadError)(broke["message"])
        if stored.get("closed_early"):
            with unwrapped():
                raise Diverged(f"The code reads further into the response to {self._name!r} than the recorded run did.")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk


def _wait_seconds(headers: dict[str, str]) -> float:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return float(headers[name]) / per_second
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        return mktime_tz(date) - time.time() if date else 0
    except (ValueError, OverflowError):  # a field of the date is out of range
        return 0
