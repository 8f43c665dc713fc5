"""The web console: static files that call the HTTP API. They hold no data, so they are served without a token."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from litestar import Response, get
from litestar.handlers import HTTPRouteHandler

from mnemolog.operations.reports.registry import REPORTS
from mnemolog.server.gateway import Gateway

_STATIC = Path(__file__).with_name("static")
# Not from `mimetypes`: on Windows the registry may call a script plain text, which a browser refuses as a module.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def routes(gateway: Gateway) -> list[Any]:
    """Make a route for each file, so that no request names a path to open."""
    return [_route(*asset) for asset in _assets()]


def _assets() -> Iterator[tuple[str, bytes, str]]:
    yield "/", (_STATIC / "index.html").read_bytes(), "text/html"
    yield "/console/reports.json", _report_forms(), "application/json"
    for file in sorted(_STATIC.rglob("*")):
        if file.suffix in _MEDIA_TYPES:
            yield f"/console/{file.relative_to(_STATIC).as_posix()}", file.read_bytes(), _MEDIA_TYPES[file.suffix]


def _report_forms() -> bytes:
    return msgspec.json.encode(
        [{"name": r.name, "question": r.question, "parameters": r.parameters} for r in REPORTS.values()]
    )


def _route(path: str, content: bytes, media_type: str) -> HTTPRouteHandler:
    @get(path, include_in_schema=False)
    async def asset() -> Response[bytes]:
        return Response(content, media_type=media_type, headers=_HEADERS)

    return asset
