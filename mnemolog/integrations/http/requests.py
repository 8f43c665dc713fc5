"""Turns a request into a step's name and inputs. The host and the headers are left out, so a replay may change them."""

import json
import re
from contextlib import suppress
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl

import httpx2

from mnemolog.domain.runs.withheld import Withheld
from mnemolog.integrations.credential_fields import REDACTED, is_secret_name
from mnemolog.integrations.http.credentials import Credentials

_NAME_CHARACTERS = 200
_DEEPEST_FIELD = 32
_FIELD_NAME = re.compile(r'; ?name="([^"]*)"')


def step_of(request: httpx2.Request, credentials: Credentials) -> tuple[str, dict[str, Any]]:
    """Make the name and the inputs of a request's step. The request's body must have been read."""
    path = credentials.scrub_text(request.url.raw_path.partition(b"?")[0].decode(), error=False)
    inputs: dict[str, Any] = {"method": request.method, "path": path}
    if query := credentials.public(request.url.params.multi_items()):
        inputs["query"] = sorted(_fields(query, credentials), key=lambda pair: pair[0])
    if request.content:
        inputs |= _body(request.content, request.headers.get("content-type", ""), credentials)
    return f"{request.method} {path}"[:_NAME_CHARACTERS], inputs


def _body(content: bytes, content_type: str, credentials: Credentials) -> dict[str, Any]:
    media, *parameters = (part.strip() for part in content_type.split(";"))
    boundaries = [p.partition("=")[2].strip('"') for p in parameters if p.lower().startswith("boundary=")]
    if media.lower().startswith("multipart/") and boundaries:
        return {"parts": _parts(content, boundaries[0].encode(), credentials)}
    with suppress(ValueError, RecursionError):  # The body isn't what it claims to be, which is for the server to say.
        if media.lower().endswith("json"):
            return {"json": credentials.withhold(json.loads(content, object_hook=credentials.redact))}
        if media.lower() == "application/x-www-form-urlencoded":
            pairs = credentials.public(parse_qsl(content.decode(), True, errors="strict"))
            return {"form": _fields(pairs, credentials)}
    return _content(content, credentials)


def _parts(content: bytes, boundary: bytes, credentials: Credentials) -> list[dict[str, Any]]:
    """Describe the parts of a multipart body. The boundary is random, so it is left out."""
    parts = []
    for part in (b"\r\n" + content).split(b"\r\n--" + boundary)[1:-1]:
        head, _, body = part.partition(b"\r\n\r\n")
        headers = head.decode(errors="replace").strip()
        named = _FIELD_NAME.search(headers)
        parts.append({"headers": headers.splitlines(), **_content(body, credentials, named[1] if named else "")})
    return parts


def _content(content: bytes, credentials: Credentials, name: str = "") -> dict[str, Any]:
    """Describe some content. A replay only has to recognise an upload, so a hash is enough for binary data."""
    try:
        return {"text": _field(name, content.decode(), credentials)}
    except UnicodeDecodeError:
        return {"size": len(content), "sha256": sha256(content).hexdigest()}


def _fields(pairs: list[list[str]], credentials: Credentials) -> list[list[str]]:
    return [[name, _field(name, text, credentials)] for name, text in pairs]


def _field(name: str, text: str, credentials: Credentials) -> str:
    """Withhold the credentials in one value of a query, form or multipart body. A nested name is like `a[b][][c]`."""
    path = re.findall(r"[^\[\]]+", name)[:_DEEPEST_FIELD]
    nested: Any = text
    for key in reversed(path):
        nested = {key: nested}
    clean = credentials.withhold(nested)
    for key in path:
        clean = clean[key]
    if clean == text:
        is_key = len(path) == 1 and is_secret_name(name) and not name.endswith("cache_key")
        clean = REDACTED if is_key else credentials.withhold_in_text(text)
    return text if clean == text else Withheld(str(clean), text)
