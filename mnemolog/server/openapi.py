"""The OpenAPI document, made from the route table. A route describes itself in `opt={"openapi": ...}`."""

import re
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from typing import Any, get_origin

import msgspec
from litestar import Litestar, post
from litestar.routes import HTTPRoute

from mnemolog.client.problems import MEDIA_TYPE, Problem
from mnemolog.client.routes import PREFIX
from mnemolog.domain.limits import NAME_CHARACTERS
from mnemolog.server.requests import NARROWING

Json = dict[str, Any]
_NAME = {"type": "string", "minLength": 1, "maxLength": NAME_CHARACTERS}
# JSON Schema's own `duration` format has no fractions of a second, and has months and years, which vary in length.
_DURATION_PATTERN = r"^-?P([0-9]+D)?(T([0-9]+H)?([0-9]+M)?([0-9]+(\.[0-9]+)?S)?)?$"
_DURATION_HELP = "An ISO 8601 duration, such as P30D or PT1.5S."
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_PARAMETERS: dict[str, Json] = {
    **{
        name: {"in": "query", "schema": _NAME, "description": f"Narrows the token to one {name}."} for name in NARROWING
    },
    "all_users": {"in": "query", "schema": {"type": "boolean"}, "description": "Read across the project's users."},
    "Idempotency-Key": {"in": "header", "schema": _NAME, "description": "A repeat with this key writes nothing more."},
}
_FAILURES = {
    "400": "The request can't be accepted.",
    "401": "There is no token, or it is unknown, expired or revoked.",
    "403": "The token does not allow this.",
    "404": "There is no such thing, or the token may not know that there is.",
    "409": "The request contradicts what has been written.",
    "410": "The content has been erased.",
    "413": "The request is past a limit.",
    "429": "The grant has made too many requests. Wait for as long as Retry-After says.",
    "500": "The server failed, or its store is damaged.",
    "503": "Storage or a model failed, or stayed busy. Try again.",
}


def described(description: str, request: Any, response: Any, parameters: Iterable[Json] = ()) -> Json:
    """Describe a route. The request and the response are each a type that msgspec knows, or `bytes` for a stream."""
    own: Json = {
        "summary": " ".join(description.partition("\n\n")[0].split()).partition(". ")[0],
        "description": description,
        "parameters": list(parameters),
        "responses": {"200": {"description": "Done.", "content": _content(response)}},
    }
    if request is not None:
        fields = () if request is bytes else msgspec.structs.fields(request)
        own["requestBody"] = {"required": any(field.required for field in fields), "content": _content(request)}
        if any(field.name == "idempotency_key" for field in fields):
            own["parameters"].append(_parameter("Idempotency-Key"))
    return own


def post_route(path: str, handler: Callable[..., Any], description: Json, **options: Any) -> Any:
    """Make a POST route under /v1 that the document lists."""
    name = path.removeprefix(f"{PREFIX}/").replace("/", ".")
    return post(path, name=name, status_code=200, opt={"openapi": description}, **options)(handler)


def document(app: Litestar) -> Json:
    paths: dict[str, Json] = {}
    for path, method, own in _described_routes(app):
        paths.setdefault(path, {})[method] = _completed(path, method, own)
    content = {MEDIA_TYPE: {"schema": Problem}}
    failures = {status: {"description": text, "content": content} for status, text in _FAILURES.items()}
    types = list(_types_in([paths, failures]))
    schemas, shared = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    components = {
        "schemas": shared,
        "responses": failures,
        "parameters": {name: {"name": name, **parameter} for name, parameter in _PARAMETERS.items()},
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "From `mnemolog grant`."}},
    }
    info = {"title": "Mnemolog", "version": version("mnemolog"), "summary": "Memory for AI agents."}
    whole = {"openapi": "3.1.0", "info": info, "security": [{"token": []}], "paths": paths, "components": components}
    return dict(_resolved(whole, dict(zip(types, schemas, strict=True))))


def _described_routes(app: Litestar) -> Iterator[tuple[str, str, Json]]:
    """Yield the path, method and description of each route that has one."""
    for route in app.routes:
        for handler in route.route_handlers if isinstance(route, HTTPRoute) else ():
            if "openapi" in handler.opt:
                (method,) = handler.http_methods - {"OPTIONS"}
                yield route.path_format, method.lower(), handler.opt["openapi"]


def _completed(path: str, method: str, own: Json) -> Json:
    words = re.findall(r"\w+", path.removeprefix(PREFIX))
    usual = {"operationId": "_".join(words if method == "post" else [method, *words]), "tags": words[:1]}
    if own.get("security") == []:
        return usual | {"parameters": []} | own
    parameters = [*own["parameters"], *map(_parameter, (*NARROWING, "all_users"))]
    failures = {status: {"$ref": f"#/components/responses/{status}"} for status in _FAILURES}
    return usual | own | {"parameters": parameters, "responses": own["responses"] | failures}


def _content(kind: Any) -> Json:
    return _BYTES if kind is bytes else {"application/json": {"schema": kind}}


def _parameter(name: str) -> Json:
    return {"$ref": f"#/components/parameters/{name}"}


def _types_in(value: Any) -> Iterator[Any]:
    """Find the Python types that stand where the document needs a JSON Schema."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _types_in(part)
    elif _is_type(value):
        yield value


def _resolved(value: Any, schemas: dict[Any, Json]) -> Any:
    """Make a copy in which each type is its schema, and each duration has our pattern in place of a format."""
    if isinstance(value, dict) and value.get("format") == "duration":
        own = {"pattern": _DURATION_PATTERN, "description": f"{value.get('description', '')} {_DURATION_HELP}".lstrip()}
        return {key: part for key, part in value.items() if key != "format"} | own
    if isinstance(value, dict):
        return {key: _resolved(part, schemas) for key, part in value.items()}
    if isinstance(value, list):
        return [_resolved(part, schemas) for part in value]
    return schemas[value] if _is_type(value) else value


def _is_type(value: object) -> bool:
    return isinstance(get_origin(value) or value, type)
