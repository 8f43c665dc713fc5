"""Dify's External Knowledge API: `POST /retrieval`."""

from functools import partial
from typing import Annotated, Any

import msgspec
from litestar import Response, post
from msgspec import Meta, Struct

from mnemolog.api.generated.memory import Memory
from mnemolog.client import problems
from mnemolog.domain import limits
from mnemolog.domain.errors import Denied, NotFound
from mnemolog.domain.results import Artifact, Hit, Record
from mnemolog.engine.transport import Transport
from mnemolog.server.dify_conditions import Conditions, filter_of
from mnemolog.server.gateway import Gateway
from mnemolog.server.requests import AnyRequest
from mnemolog.server.responses import json_response

_KINDS = {
    "memory": None,
    "records": ["record"],
    "messages": ["message"],
    "documents": ["document"],
    "summaries": ["summary"],
    "artifacts": ["artifact"],
}
_BAD_HEADER, _BAD_KEY, _NO_KNOWLEDGE = 1001, 1002, 2001


class Setting(Struct):
    top_k: Annotated[int, Meta(ge=1, le=limits.HITS)]
    score_threshold: Annotated[float, Meta(ge=0, le=1)] | None = None


class Retrieval(Struct):
    knowledge_id: str
    query: str
    retrieval_setting: Setting
    metadata_condition: Conditions | None = None


class Chunk(Struct):
    content: str
    score: float
    title: str
    metadata: dict[str, Any]


def routes(gateway: Gateway) -> list[Any]:
    @post("/retrieval", name="dify.retrieval", status_code=200, include_in_schema=False)
    async def handle(request: AnyRequest) -> Response[bytes]:
        try:
            given = await gateway.body(request, Retrieval)
            return json_response({"records": await gateway.call(request, partial(_retrieve, given))})
        except NotFound as error:
            return _refusal(error, 404, _NO_KNOWLEDGE)
        except Denied as error:
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and token.strip():
                return _refusal(error, 403, _BAD_KEY)  # when Dify tests a new key, it takes only 403 as a refusal
            return _refusal(error, 401, _BAD_HEADER)

    return [handle]


def _retrieve(given: Retrieval, transport: Transport) -> list[Chunk]:
    if given.knowledge_id not in _KINDS:
        raise NotFound(f"There is no such knowledge. Set the External Knowledge ID to one of {', '.join(_KINDS)}.")
    setting = given.retrieval_setting
    where: Any = filter_of(given.metadata_condition)  # the public signature shows only dicts
    hits = Memory(transport).search(
        given.query,
        setting.top_k,
        kinds=_KINDS[given.knowledge_id],
        where=where,
        min_score=setting.score_threshold or 0.0,
    )
    return [_chunk(hit) for hit in hits]


def _chunk(hit: Hit) -> Chunk:
    item = hit.item
    name = item.name if isinstance(item, Artifact) else item.key if isinstance(item, Record) else item.session
    own = {"mnemolog_id": hit.id, "mnemolog_kind": hit.kind, "mnemolog_trust": hit.trust}
    return Chunk(hit.text, min(1.0, max(0.0, hit.score)), name or hit.kind, hit.metadata | own)


def _refusal(error: Denied | NotFound, status: int, code: int) -> Response[bytes]:
    """The usual problem, with Dify's two members added."""
    problem = msgspec.to_builtins(problems.problem_of(error, status)) | {"error_code": code, "error_msg": str(error)}
    response = json_response(problem, status, problems.MEDIA_TYPE)
    if status == 401:
        response.set_header("WWW-Authenticate", "Bearer")
    return response
