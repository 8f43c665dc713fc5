"""Routes about the token itself, and about the log that all tenants share: its seals, key and soundness."""

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from litestar import Response, get
from msgspec import Meta, Struct
from msgspec.structs import asdict

from mnemolog.api.generated.memory import Memory
from mnemolog.client.routes import PREFIX
from mnemolog.domain.access import Refusal
from mnemolog.domain.actions import AUTHORIZE
from mnemolog.domain.errors import Denied
from mnemolog.domain.governance.grants import Right
from mnemolog.domain.labels import Classification
from mnemolog.domain.values import check_name
from mnemolog.engine.local_transport import LocalTransport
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


class Nothing(Struct, forbid_unknown_fields=True):
    pass


class SealRequest(Struct, forbid_unknown_fields=True):
    idempotency_key: str | None = None


class SealsRequest(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1)] | None = None
    after: int | None = None


class SealsResponse(Struct):
    result: list[Seal]
    next: int | None


class VerifyRequest(Struct, forbid_unknown_fields=True):
    against: str | None = None
    key: str | None = None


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

    return [
        me,
        _route(gateway, _seal, SealRequest, Answer[Seal]),
        _route(gateway, _seals, SealsRequest, SealsResponse),
        # A verification reads the whole log. They take turns, so that several can't occupy every worker thread.
        _route(gateway, _verify, VerifyRequest, Answer[Verdict], turns=asyncio.Lock()),
        _route(gateway, _public_key, Nothing, Answer[str]),
        _route(gateway, _status, Nothing, Answer[LogStatus]),
    ]


def _route(
    gateway: Gateway,
    work: Callable[[Gateway, LocalTransport, Any], object],
    shape: type[Struct],
    response: Any,
    turns: asyncio.Lock | None = None,
) -> Any:
    async def handle(request: AnyRequest) -> Response[bytes]:
        given = await gateway.body(request, shape)
        if isinstance(given, SealRequest):
            given.idempotency_key = requests.idempotency_key(request, given.idempotency_key)
        async with turns or nullcontext():
            return json_response(await gateway.call(request, lambda caller: work(gateway, _auditor(caller), given)))

    path = f"{PREFIX}/store/{work.__name__.lstrip('_')}"
    return openapi.post_route(path, handle, openapi.described(work.__doc__ or "", shape, response))


def _me(caller: LocalTransport) -> Me:
    grant, access = own_grant(caller.handle), caller.handle.under(AUTHORIZE).admitted()
    of_the_grant = {name: getattr(grant, name) for name in ("actor", "rights", "clearance", "purposes", "expires_at")}
    return msgspec.convert(asdict(caller.address) | of_the_grant | {"tenant_wide": access.is_tenant_wide}, Me)


def _auditor(caller: LocalTransport) -> LocalTransport:
    """Require a token that may audit its whole tenant."""
    handle = caller.handle.under("report")
    if not handle.inspecting().admitted().is_tenant_wide:
        error = Denied("This needs a token for the whole tenant, with the 'audit' and 'all_users' rights.")
        raise handle.refused(Refusal(error, "right"))
    return caller


def _seal(gateway: Gateway, caller: LocalTransport, given: SealRequest) -> Answer[Seal]:
    """Sign the log's root. Keep the seal's text somewhere else."""
    key = given.idempotency_key
    if key is not None:  # the store has one set of keys, and a tenant must not be given the seal of another's
        key = hashlib.sha256(repr((caller.address.tenant, check_name(key, "idempotency_key"))).encode()).hexdigest()
    return Answer(gateway.store.seal(idempotency_key=key))


def _seals(gateway: Gateway, caller: LocalTransport, given: SealsRequest) -> SealsResponse:
    """List the seals that the log records, oldest first."""
    later = [seal for seal in gateway.store.seals() if seal.size > (given.after or 0)]
    page = later[: gateway.limits.page(given.limit or gateway.limits.max_page_size)]
    return SealsResponse(page, page[-1].size if len(page) < len(later) else None)


def _verify(gateway: Gateway, caller: LocalTransport, given: VerifyRequest) -> Answer[Verdict]:
    """Check the log, against a seal's text if one is given. Faults in other tenants' events are not described."""
    options = {name: value for name, value in asdict(given).items() if value is not None}
    report = Memory(caller).reports.integrity(**options)
    problems = [Fault(position, text) for finding, position, text in report.rows if finding == "problem"]
    caveats = [text for finding, _, text in report.rows if finding == "caveat"]
    summary = report.summary
    return Answer(Verdict(summary["ok"], summary["events"], problems, caveats, summary["sealed"]))


def _public_key(gateway: Gateway, caller: LocalTransport, given: Nothing) -> Answer[str]:
    """Get the Ed25519 key that signs seals, in base64."""
    return Answer(gateway.store.public_key())


def _status(gateway: Gateway, caller: LocalTransport, given: Nothing) -> Answer[LogStatus]:
    """Get the log's position, and how far each view is behind it."""
    status = gateway.store.status()
    views = [ViewLag(view.name, view.position, view.lag) for view in status.views]
    sweep_failing = status.sweep_error is not None
    return Answer(LogStatus(status.log_id, status.format, status.position, views, status.embedder, sweep_failing))
