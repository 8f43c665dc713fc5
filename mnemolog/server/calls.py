"""A JSON route for each operation in the table that is served."""

from functools import partial
from typing import Any

from litestar import Response
from msgspec import UNSET

from mnemolog.client import routes as table
from mnemolog.server import openapi, requests
from mnemolog.server.gateway import Gateway
from mnemolog.server.requests import AnyRequest
from mnemolog.server.responses import json_response


def routes(gateway: Gateway) -> list[Any]:
    return [_served(gateway, route) for route in table.routes()]


def _served(gateway: Gateway, route: table.Route) -> Any:
    takes_a_key = "idempotency_key" in route.operation.parameters
    perform = gateway.write if route.operation.always_commits else gateway.call

    async def handle(request: AnyRequest) -> Response[bytes]:
        given: Any = await gateway.body(request, route.request)
        if takes_a_key and (key := requests.idempotency_key(request, given.idempotency_key)) is not None:
            given.idempotency_key = key
        if route.is_paged and getattr(given, "last", None) in (None, UNSET):
            given.limit = gateway.limits.page(None if given.limit is UNSET else given.limit)
        elif route.is_paged:
            given.last = gateway.limits.page(given.last)
        return json_response(await perform(request, partial(route.invoke, request=given)))

    described = openapi.described(route.operation.description, route.request, route.response)
    return openapi.post_route(route.path, handle, described)
