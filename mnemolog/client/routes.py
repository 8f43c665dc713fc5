"""The HTTP route of each operation, derived from its signature, so that the server and the client can't drift apart."""

import collections.abc as abc
import operator
import os
from datetime import datetime
from functools import cache, reduce
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from msgspec import UNSET, Meta, Struct, UnsetType, defstruct

from mnemolog.domain.errors import Invalid
from mnemolog.domain.values import check_name
from mnemolog.engine import pipeline
from mnemolog.engine.arguments import Omitted
from mnemolog.engine.operation import Call, Operation
from mnemolog.engine.table import OPERATIONS
from mnemolog.engine.transport import Transport
from mnemolog.engine.wire import RESULTS, Shape, id_of

PREFIX = "/v1"
LISTS = (abc.Sequence, abc.Iterable, abc.Collection, list)


class Route(NamedTuple):
    operation: Operation[..., Any]
    request: type[Struct]
    response: type[Struct]
    """It has `result` and, if the route is paged, `next`."""
    result: Shape
    is_paged: bool
    """True if the operation takes `after` and `limit`, and returns a list."""

    @property
    def path(self) -> str:
        return f"{PREFIX}/{self.operation.group}/{self.operation.method}"

    @property
    def is_bare(self) -> bool:
        """Whether the response is the result itself, as it is on the routes of a run's worker."""
        return self.response is self.result.sent

    def invoke(self, transport: Transport, request: Struct) -> Any:
        """Carry out a decoded request, and return the response."""
        call = self._call_of(request)
        result = pipeline.run(transport, call)
        if not self.is_paged:
            return result if self.is_bare else self.response(self.result.to_sent(result))
        last = call.arguments.get("last")  # with `last`, the pages go backwards
        size, edge = (call.arguments["limit"], -1) if last is None else (last, 0)
        following = id_of(result[edge]) if result and len(result) == size else None
        return self.response(self.result.to_sent(result), following)

    def _call_of(self, request: Struct) -> Call[Any]:
        operation, given = self.operation, given_in(request)
        target = check_name(given.pop(operation.target), operation.target) if operation.target else None
        extra = given.pop(operation.extra or "", {})
        if extra and (clash := extra.keys() & {"self", *operation.parameters}):
            raise Invalid(f"{min(clash)!r} can't be a key of `{operation.extra}`. Send it beside `{operation.extra}`.")
        given |= {name: shape.from_sent(given[name]) for name, shape in operation.shapes.items() if name in given}
        return Call(operation, target, operation.defaults | given | extra)


def given_in(request: Struct) -> dict[str, Any]:
    """The fields of a request that its sender set."""
    return {name: value for name in request.__struct_fields__ if (value := getattr(request, name)) is not UNSET}


def routes() -> list[Route]:
    return [route_of(operation) for _, operation in sorted(OPERATIONS.items()) if operation.served]


@cache
def route_of(operation: Operation[..., Any]) -> Route:
    returned, title = hints_of(operation)["return"], operation.name.title().replace("_", "").replace(".", "")
    result = RESULTS.get(returned) or Shape(returned)
    is_paged = _is_paged(operation)
    answer: list[Any] = [("result", result.sent), ("next", str | int | None)]
    response = returned if operation.group == "worker" else defstruct(f"{title}Response", answer[: 1 + is_paged])
    return Route(operation, request_type(operation, f"{title}Request"), response, result, is_paged)


@cache
def hints_of(operation: Operation[..., Any]) -> dict[str, Any]:
    return get_type_hints(operation.function)


def request_type(operation: Operation[..., Any], title: str, without: abc.Collection[str] = ()) -> type[Struct]:
    """Make a struct with a field for each parameter that can be sent, described by the operation's docstring."""
    hints, described = get_type_hints(operation.function, include_extras=True), _descriptions(operation)
    types = {
        name: operation.shapes[name].sent if name in operation.shapes else sent_type(hints[name])
        for name in operation.parameters
        if name not in without
    }
    if operation.target:
        types = {operation.target: str} | types
    if operation.extra:
        types[operation.extra] = dict[str, Any]
    optional = {*operation.defaults, operation.extra}
    fields = [_field(name, kind, described.get(name), name in optional) for name, kind in types.items() if kind]
    return defstruct(title, fields, kw_only=True, forbid_unknown_fields=True)


def _is_paged(operation: Operation[..., Any]) -> bool:
    return get_origin(hints_of(operation)["return"]) is list and {"after", "limit"} <= operation.parameters.keys()


def _descriptions(operation: Operation[..., Any]) -> dict[str, str]:
    """The docstring's text for each parameter, corrected where HTTP differs from the library."""
    described, hints = dict(operation.help), hints_of(operation)
    for name in described.keys() & operation.parameters.keys() - operation.shapes.keys():
        if _takes_results(hints[name]):
            described[name] += " Over HTTP, send the id or text and never the object."
    if operation.target:
        described[operation.target] = f"The name of the {operation.target}."
    if _is_paged(operation):
        described["limit"] = "The most results in this page. By default it is the server's page size."
        described["after"] = "Where this page starts: pass the `next` of the page before, until that is null."
    return described


def _takes_results(annotation: Any) -> bool:
    parts = get_args(annotation)
    return (str in parts and any(map(is_struct, parts))) or any(map(_takes_results, parts))


def _field(name: str, kind: Any, description: str | None, is_optional: bool) -> Any:
    if not is_optional:
        return name, Annotated[kind, Meta(description=description)]
    return name, Annotated[kind if kind is Any else kind | UnsetType, Meta(description=description)], UNSET


def sent_type(annotation: Any) -> Any:
    """The type that an argument has in JSON, or None for a function, which can't be sent.

    Where a parameter takes either a result or its id, only the id is sent.
    """
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is os.PathLike:
        raise TypeError("A request never names a file for the server to open.")
    if origin is abc.Callable or annotation is Omitted:
        return None
    if origin in (Union, UnionType):
        by_id = any(part in (str, int) or get_origin(part) is abc.Mapping for part in parts)
        kept = [kind for part in parts if not (by_id and is_struct(part)) and (kind := sent_type(part))]
        return None if kept in ([], [NoneType]) else Any if Any in kept else reduce(operator.or_, kept)
    if origin in LISTS:
        return list[sent_type(parts[0])]  # type: ignore[misc]
    if origin is abc.Mapping:
        return dict[parts[0], sent_type(parts[1])]  # type: ignore[valid-type,misc]
    return Annotated[datetime, Meta(tz=True)] if annotation is datetime else annotation


def is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)
