"""Reads a request's token, query, idempotency key and body."""

import json
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from litestar import Request
from litestar.exceptions import InternalServerException

from mnemolog.client.problems import Unauthorized
from mnemolog.domain.errors import Invalid, LimitExceeded

T = TypeVar("T")
AnyRequest = Request[Any, Any, Any]
UNDECODABLE = (msgspec.DecodeError, UnicodeError, RecursionError, OverflowError)
NARROWING = ("project", "user", "agent", "purpose")


def header(request: AnyRequest, name: bytes) -> bytes | None:
    """Find a header by its name in lower case. This is several times quicker than building `request.headers`."""
    for key, value in request.scope["headers"]:
        if key == name:
            return value
    return None


def token_of(request: AnyRequest) -> str:
    scheme, _, token = (header(request, b"authorization") or b"").decode("latin-1").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthorized("Send a token, as `Authorization: Bearer ...`. `mnemolog grant` makes one.")
    return token.strip()


def narrowing_of(request: AnyRequest) -> tuple[tuple[str, Any], ...]:
    """Read the names in the query that narrow the token's scope.

    A misspelt or doubled `user` must not leave the scope wider than was meant, so each of those is an error.
    """
    if not (text := request.scope.get("query_string")):
        return ()
    try:
        given = parse_qsl(text.decode(), keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise Invalid("The query is not UTF-8. Percent-encode the UTF-8 bytes of each name.") from None
    _refuse_unknown(request, [name for name, _ in given])
    names: dict[str, Any] = {}
    for name, value in given:
        if name in names:
            raise Invalid(f"The query gives {name} twice. Give it once.")
        if name in NARROWING or name == "all_users":
            names[name] = value
    if names.get("all_users", "true") not in ("true", "false"):
        raise Invalid("all_users must be true or false.")
    return tuple((name, value == "true" if name == "all_users" else value) for name, value in names.items())


def idempotency_key(request: AnyRequest, in_body: object = None) -> str | None:
    """Return the key in the `Idempotency-Key` header, which may be in quotes, or else the one in the body."""
    given = in_body if isinstance(in_body, str) else None
    if (sent := header(request, b"idempotency-key")) is None:
        return given
    try:
        key = (sent[1:-1] if len(sent) > 1 and sent[:1] == sent[-1:] == b'"' else sent).decode()
    except UnicodeError:
        raise Invalid("The Idempotency-Key header is not UTF-8. Use a UUID, or other plain text.") from None
    if given not in (None, key):
        raise Invalid("The Idempotency-Key header and the body's idempotency_key differ. Give only one.")
    return key


def announced_bytes(request: AnyRequest) -> int | None:
    length = header(request, b"content-length")
    return int(length) if length and length.isdigit() and not header(request, b"transfer-encoding") else None


def too_large(most_bytes: int) -> LimitExceeded:
    return LimitExceeded(f"The request's body is over the limit of {most_bytes:,} bytes. Send it in several requests.")


async def read(request: AnyRequest, most_bytes: int) -> bytes:
    """Read the whole body. If its size was not announced, Litestar enforces the route's limit as chunks arrive."""
    if (announced_bytes(request) or 0) > most_bytes:
        raise too_large(most_bytes)
    try:
        return await request.body()
    except InternalServerException:  # Litestar raises this when the caller hangs up
        raise Invalid("The connection closed before the request's body was complete.") from None


def decoded(body: bytes, shape: type[T]) -> T:
    try:
        encoding = json.detect_encoding(body)
        text = body if encoding == "utf-8" else body.decode(encoding)  # msgspec reads UTF-8 without a copy
        return msgspec.json.decode(text or "{}", type=shape)
    except UNDECODABLE as error:
        raise Invalid(f"The request's body can't be used: {str(error)[:300]}. See /openapi.json.") from None


def _refuse_unknown(request: AnyRequest, names: list[str]) -> None:
    """A route that describes itself takes only the parameters that it lists."""
    handler = request.scope.get("route_handler")
    if handler is None or "openapi" not in handler.opt:
        return
    own = [p["name"] for p in handler.opt["openapi"].get("parameters", ()) if p.get("in") == "query"]
    known = dict.fromkeys((*own, *NARROWING, "all_users"))
    if unknown := [name for name in names if name not in known]:
        raise Invalid(f"There is no query parameter {unknown[0][:80]!r}. This route takes {', '.join(known)}.")
