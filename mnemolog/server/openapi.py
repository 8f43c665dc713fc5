"""The OpenAPI document, made from the route table. A route describes itself in `opt={"openapi": ...}`."""

import re
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar, post
from litestar.routes import HTTPRoute

from mnemolog.client.problems import MEDIA_TYPE, Problem
from mnemolog.client.routes import PREFIX
from mnemolog.domain.limits import NAME_CHARACTERS
from mnemolog.server.requests import NARROWING

Json = dict[str, Any]
_SCHEMAS = "#/components/schemas/"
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
    for path, method, own in _listed_routes(app):
        paths.setdefault(path, {})[method] = _copied(_completed(path, method, own))
    content = {MEDIA_TYPE: {"schema": Problem}}
    failures = _copied({status: {"description": text, "content": content} for status, text in _FAILURES.items()})
    components = {
        "schemas": _resolve_types([paths, failures]),
        "responses": failures,
        "parameters": {name: {"name": name, **parameter} for name, parameter in _PARAMETERS.items()},
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "From `mnemolog grant`."}},
    }
    info = {"title": "Mnemolog", "version": version("mnemolog"), "summary": "Memory for AI agents."}
    return {"openapi": "3.1.0", "info": info, "security": [{"token": []}], "paths": paths, "components": components}


def _listed_routes(app: Litestar) -> Iterator[tuple[str, str, Json]]:
    for route in app.routes:
        if isinstance(route, HTTPRoute):
            for handler in route.route_handlers:
                if "openapi" in handler.opt or route.path.startswith(f"{PREFIX}/"):
                    for method in sorted(handler.http_methods - {"OPTIONS"}):
                        yield route.path_format, method.lower(), handler.opt.get("openapi", {})


def _completed(path: str, method: str, own: Json) -> Json:
    words = re.findall(r"\w+", path.removeprefix(PREFIX))
    usual = {
        "operationId": "_".join(words if method == "post" else [method, *words]),
        "summary": " ".join(words).capitalize(),
        "tags": words[:1],
    }
    parameters = list(own.get("parameters", ()))
    named = {parameter.get("name") for parameter in parameters}
    if own.get("security") != []:
        parameters += [_parameter(name) for name in (*NARROWING, "all_users") if name not in named]
    statuses = _FAILURES if own.get("security") != [] else ()
    failures = {status: {"$ref": f"#/components/responses/{status}"} for status in statuses}
    responses = {"200": {"description": "Done."}} | failures | own.get("responses", {})
    return usual | own | {"parameters": parameters, "responses": responses}


def _content(kind: Any) -> Json:
    return _BYTES if kind is bytes else {"application/json": {"schema": kind}}


def _parameter(name: str) -> Json:
    return {"$ref": f"#/components/parameters/{name}"}


def _copied(value: Any) -> Any:
    """Make a deep copy, in which each duration has our pattern in place of JSON Schema's format."""
    if isinstance(value, dict) and value.get("format") == "duration":
        own = {"pattern": _DURATION_PATTERN, "description": f"{value.get('description', '')} {_DURATION_HELP}".lstrip()}
        return {key: part for key, part in value.items() if key != "format"} | own
    if isinstance(value, dict):
        return {key: _copied(part) for key, part in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value


def _resolve_types(tree: Any) -> Json:
    """Put a JSON Schema in each type's place, and return the schemas that those refer to."""
    holders = list(_holders(tree))
    schemas, shared = msgspec.json.schema_components(
        [_describable(holder["schema"]) for holder in holders], schema_hook=_anything, ref_template=_SCHEMAS + "{name}"
    )
    for holder, schema in zip(holders, schemas, strict=True):
        holder["schema"] = _copied(schema)
    return dict(_copied(shared))


def _describable(kind: Any) -> Any:
    """msgspec encodes some unions that it can't describe, such as a duration or a word."""
    try:
        msgspec.json.Decoder(kind)
    except TypeError:
        return object
    return kind


def _anything(kind: type) -> Json:
    if kind is not object:
        raise NotImplementedError
    return {"description": "Any value."}


def _holders(tree: Any) -> Iterator[Json]:
    if isinstance(tree, dict) and not isinstance(tree.get("schema", {}), dict | bool):
        yield tree
    elif isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _holders(part)
