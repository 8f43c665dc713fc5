"""A Coze plugin: five tools as plain routes, and an OpenAPI 3.0 document within what Coze imports."""

from functools import partial
from importlib.metadata import version
from typing import Any

from litestar import Response, get, post
from msgspec import Struct

from mnemolog.server import requests
from mnemolog.server.gateway import Gateway
from mnemolog.server.requests import AnyRequest
from mnemolog.server.responses import json_response
from mnemolog.server.tools.records import TOOLS
from mnemolog.server.tools.tool import Tool, schema_of

_PREFIX = "/coze"
_DOCUMENT = f"{_PREFIX}/openapi.json"


def routes(gateway: Gateway) -> list[Any]:
    @get(_DOCUMENT, name="coze.openapi", include_in_schema=False)
    async def describe(request: AnyRequest) -> Response[bytes]:
        return json_response(document(str(request.base_url).rstrip("/")))

    return [describe, *(_route(gateway, tool) for tool in TOOLS)]


def document(server: str) -> dict[str, Any]:
    return {
        "openapi": "3.0.1",
        "info": {
            "title": "Mnemolog",
            "description": "Long-term memory: remember facts, find them again, and correct or retract them.",
            "version": version("mnemolog"),
        },
        "servers": [{"url": server}],
        "paths": {f"{_PREFIX}/{tool.name}": {"post": _operation(tool)} for tool in TOOLS},
    }


def _route(gateway: Gateway, tool: Tool) -> Any:
    async def handle(request: AnyRequest) -> Response[bytes]:
        given = await gateway.body(request, dict[str, Any])
        if not tool.is_read_only and (key := requests.idempotency_key(request, given.get("idempotency_key"))):
            given["idempotency_key"] = key
        return json_response(await gateway.call(request, partial(tool.run, given)))

    return post(f"{_PREFIX}/{tool.name}", name=f"coze.{tool.name}", status_code=200, include_in_schema=False)(handle)


def _operation(tool: Tool) -> dict[str, Any]:
    return {
        "operationId": tool.name,
        "summary": tool.description,  # Coze shows its model the summary
        "requestBody": {"required": True, "content": _content(tool.arguments)},
        "responses": {"200": {"description": "The result.", "content": _content(tool.result)}},
    }


def _content(shape: type[Struct]) -> dict[str, Any]:
    return {"application/json": {"schema": schema_of(shape)}}
