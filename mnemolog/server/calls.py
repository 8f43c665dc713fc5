"""A route for each of the library's plain calls."""

from typing import Any

from litestar import Response, post
from msgspec import UNSET

from mnemolog.client.routes import Route
from mnemolog.client.routes import routes as operation_routes
from mnemolog.server import requests
from mnemolog.server.gateway import AnyRequest, Gateway, json_response
from mnemolog.server.openapi import operation


def routes(gateway: Gateway) -> list[Any]:
    return [_route(gateway, call) for call in operation_routes()]


def _route(gateway: Gateway, call: Route) -> Any:
    is_keyed = "idempotency_key" in call.request.__struct_fields__
    perform = gateway.write if call.operation.always_commits else gateway.call

    async def handle(request: AnyRequest) -> Response[bytes]:
        given: Any = await gateway.body(request, call.request)
        if is_keyed and (key := requests.idempotency_key(request, given.idempotency_key)) is not None:
            given.idempotency_key = key
        if call.is_paged and getattr(given, "last", None) in (None, UNSET):
            given.limit = gateway.limits.page(None if given.limit is UNSET else given.limit)
        elif call.is_paged:
            given.last = gateway.limits.page(given.last)
        return json_response(await perform(request, lambda memory: call.invoke(memory.transport, given)))

    described = operation(call.operation.description or call.operation.name, call.request, call.response)
    return post(call.path, name=call.operation.name, status_code=200, opt={"openapi": described})(handle)
