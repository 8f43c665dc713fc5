"""Routes about the token itself, and about the log that all tenants share: its seals, key and soundness."""

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar, get_type_hints

import msgspec
from litestar import Response, get
from msgspec import Meta, Struct
from msgspec.structs import asdict

from mnemolog.api.generated.memory import Memory
from mnemolog.client.routes import PREFIX, given_in, request_type
from mnemolog.domain.access import Refusal
from mnemolog.domain.actions import AUTHORIZE, REPORT
from mnemolog.domain.errors import Denied
from mnemolog.domain.governance.grants import Right
from mnemolog.domain.labels import Classification
from mnemolog.domain.values import check_name
from mnemolog.engine.arguments import OMITTED
from mnemolog.engine.local_transport import LocalTransport
from mnemolog.engine.operation import Operation
from mnemolog.operations.governance.grants import own_grant
from mnemolog.operations.seals.notes import Seal
from mnemolog.server import openapi, requests
from mnemolog.server.gateway import Gateway
from mnemolog.server.requests import AnyRequest
from mnemolog.server.responses import json_response

T = TypeVar("T")


class Answer(Struct, Generic[T]):
    result: T


class Me(Struct):
    tenant: str
    project: str | None
    user: str | None
    agent: str | None
    actor: str | None
    purpose: str | None
    all_users: bool
    grant: str
    rights: tuple[Right, ...]
    clearance: Classification
    purposes: tuple[str, ...]
    expires_at: datetime | None
    tenant_wide: bool


class SealsResponse(Struct):
    result: list[Seal]
    next: int | None


class Fault(Struct):
    position: int | None
    text: str


class Verdict(Struct):
    ok: bool
    events: int
    problems: list[Fault]
    caveats: list[str]
    sealed: int


class ViewLag(Struct):
    name: str
    position: int
    lag: int


class LogStatus(Struct):
    """The store's status, without its folder, sizes and counts, which only its operator may see."""

    log_id: str
    format: int
    position: int
    views: list[ViewLag]
    embedder: str | None
    sweep_failing: bool = False
    """Whether the server's last attempt to destroy overdue content failed. Its log says why."""


def routes(gateway: Gateway) -> list[Any]:
    described = openapi.described("Describe the token: its tenant, scope and rights.", None, Answer[Me])

    @get(f"{PREFIX}/me", opt={"openapi": described})
    async def me(request: AnyRequest) -> Response[bytes]:
        return json_response(Answer(await gateway.call(request, _me)))

    # A verification reads the whole log. They take turns, so that several can't occupy every worker thread.
    verify = _route(gateway, _verify, turns=asyncio.Lock())
    return [me, verify, *(_route(gateway, work) for work in (_seal, _seals, _public_key, _status))]


def _route(gateway: Gateway, work: Callable[..., object], turns: asyncio.Lock | None = None) -> Any:
    """Serve a function of an `_Auditor`. It is not in the table, where its name belongs to the operator's method."""
    operation: Operation[..., object] = Operation(work, f"store.{work.__name__.lstrip('_')}", "inspect", REPORT)
    shape = request_type(operation, f"{operation.method.title().replace('_', '')}Request")

    async def handle(request: AnyRequest) -> Response[bytes]:
        given = given_in(await gateway.body(request, shape))
        if "idempotency_key" in operation.parameters:
            given["idempotency_key"] = requests.idempotency_key(request, given.get("idempotency_key"))
        async with turns or nullcontext():
            return json_response(await gateway.call(request, lambda caller: work(_Auditor(gateway, caller), **given)))

    described = openapi.described(operation.description, shape, get_type_hints(work)["return"])
    return openapi.post_route(f"{PREFIX}/store/{operation.method}", handle, described)


def _me(caller: LocalTransport) -> Me:
    grant, access = own_grant(caller.handle), caller.handle.under(AUTHORIZE).admitted()
    of_the_grant = {name: getattr(grant, name) for name in ("actor", "rights", "clearance", "purposes", "expires_at")}
    return msgspec.convert(asdict(caller.address) | of_the_grant | {"tenant_wide": access.is_tenant_wide}, Me)


class _Auditor:
    """A caller whose token has been found to allow auditing its whole tenant."""

    def __init__(self, gateway: Gateway, caller: LocalTransport) -> None:
        handle = caller.handle.under(REPORT)
        if not handle.inspecting().admitted().is_tenant_wide:
            error = Denied("This needs a token for the whole tenant, with the 'audit' and 'all_users' rights.")
            raise handle.refused(Refusal(error, "right"))
        self.store, self.limits, self.transport = gateway.store, gateway.limits, caller


def _seal(auditor: _Auditor, /, idempotency_key: str | None = None) -> Answer[Seal]:
    """Sign the log's root. Keep the seal's text somewhere else.

    Args:
        idempotency_key: Any unique text. A repeat of the call with the same key returns the same seal.
    """
    key, tenant = idempotency_key, auditor.transport.address.tenant
    if key is not None:  # the store has one set of keys, and a tenant must not be given the seal of another's
        key = hashlib.sha256(repr((tenant, check_name(key, "idempotency_key"))).encode()).hexdigest()
    return Answer(auditor.store.seal(idempotency_key=key))


def _seals(
    auditor: _Auditor, /, limit: Annotated[int, Meta(ge=1)] | None = None, after: int | None = None
) -> SealsResponse:
    """List the seals that the log records, oldest first.

    Args:
        limit: The most seals to return. By default it is the largest page that the server gives.
        after: The `next` of the previous page.
    """
    later = [seal for seal in auditor.store.seals() if seal.size > (after or 0)]
    page = later[: auditor.limits.page(limit or auditor.limits.max_page_size)]
    return SealsResponse(page, page[-1].size if len(page) < len(later) else None)


def _verify(auditor: _Auditor, /, against: str | None = None, key: str | None = None) -> Answer[Verdict]:
    """Check the log. Faults in other tenants' events are not described.

    Args:
        against: The text of a seal that was kept elsewhere, to check the log against.
        key: The public key, in base64, that must have signed that seal.
    """
    report = Memory(auditor.transport).reports.integrity(against, key=OMITTED if key is None else key)
    problems = [Fault(position, text) for finding, position, text in report.rows if finding == "problem"]
    caveats = [text for finding, _, text in report.rows if finding == "caveat"]
    summary = report.summary
    return Answer(Verdict(summary["ok"], summary["events"], problems, caveats, summary["sealed"]))


def _public_key(auditor: _Auditor, /) -> Answer[str]:
    """Get the Ed25519 key that signs seals, in base64."""
    return Answer(auditor.store.public_key())


def _status(auditor: _Auditor, /) -> Answer[LogStatus]:
    """Get the log's position, and how far each view is behind it."""
    status = auditor.store.status()
    views = [ViewLag(view.name, view.position, view.lag) for view in status.views]
    sweep_failing = status.sweep_error is not None
    return Answer(LogStatus(status.log_id, status.format, status.position, views, status.embedder, sweep_failing))
