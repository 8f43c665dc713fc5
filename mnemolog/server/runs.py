"""The routes that a run's worker uses, and the header by which any call becomes part of a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, get_type_hints

import msgspec
from litestar import Request, Response, post
from msgspec.structs import replace

from mnemolog.api.generated.memory import Memory
from mnemolog.client import worker
from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.values import check_choice
from mnemolog.engine.local_transport import local_handle
from mnemolog.engine.runs import port
from mnemolog.engine.runs.port import Seen
from mnemolog.server import requests
from mnemolog.server.openapi import operation
from mnemolog.server.responses import json_response
from mnemolog.server.worker import reach, service

if TYPE_CHECKING:
    from mnemolog.server.gateway import Gateway


@contextmanager
def inside(request: Request[Any, Any, Any], memory: Memory) -> Iterator[dict[str, str]]:
    """Make a call part of the run that its request names, if any. Gives the headers to answer with."""
    headers: dict[str, str] = {}
    if (named := request.headers.get(worker.RUN_HEADER)) is None:
        yield headers
        return
    seen: dict[Seen, None] = {}

    def saw(one: Seen) -> None:
        seen[one] = None
        headers[worker.SEEN_HEADER] = msgspec.json.encode(list(seen)).decode()

    handle = local_handle(memory.transport)
    run, _, rest = named.partition(":")
    if run == worker.NO_STEP:
        calling = port.inside(None, watch=saw, watching=reach.own_tenants_run(handle, rest))
    elif run == worker.NO_RUN:
        calling = port.inside(None, saw, check_choice(rest or "public", "The run's classification", CLASSIFICATIONS))
    else:
        calling = port.inside(reach.admit(handle, run, rest), saw)
    with calling:
        yield headers


def routes(gateway: "Gateway") -> list[Any]:
    return [_route(gateway, serve) for serve in service.ROUTES]


def _route(gateway: "Gateway", serve: Callable[[Memory, Any], Any]) -> Any:
    hints, name = get_type_hints(serve), serve.__name__

    async def handle(request: Request[Any, Any, Any]) -> Response[bytes]:
        asked = await gateway.body(request, hints["asked"])
        if hasattr(asked, "idempotency_key"):
            asked = replace(asked, idempotency_key=requests.idempotency_key(request, asked.idempotency_key))
        return json_response(await gateway.call(request, lambda memory: serve(memory, asked)))

    described = operation(serve.__doc__ or name, hints["asked"], hints["return"])
    return post(f"{worker.PREFIX}/{name}", name=f"worker.{name}", status_code=200, opt={"openapi": described})(handle)
