"""The HTTP route of each operation, derived from its signature, so that the server and the client can't drift apart."""

from functools import cache
from typing import Any, NamedTuple, get_origin, get_type_hints

from msgspec import UNSET, Struct, UnsetType, defstruct

from mnemolog.client.inputs import ARGUMENTS
from mnemolog.client.shapes import RESULTS, Shape, argument_type, cursor_of
from mnemolog.domain.errors import Invalid
from mnemolog.domain.values import check_name
from mnemolog.engine import pipeline
from mnemolog.engine.operation import Call, Operation
from mnemolog.engine.table import OPERATIONS
from mnemolog.engine.transport import Transport

PREFIX = "/v1"


class Route(NamedTuple):
    operation: Operation[..., Any]
    request: type[Struct]
    response: type[Struct]  # `result`, and for a list that is paged, `next`
    result: Any  # the type that the operation returns
    is_paged: bool
    shapes: dict[str, Shape]  # of the arguments whose annotations don't say how they are sent

    @property
    def path(self) -> str:
        return f"{PREFIX}/{self.operation.group}/{self.operation.method}"

    def invoke(self, transport: Transport, request: Struct) -> Any:
        operation = self.operation
        given = {name: value for name in request.__struct_fields__ if (value := getattr(request, name)) is not UNSET}
        target = check_name(given.pop(operation.target), operation.target) if operation.target else None
        extra = given.pop(operation.extra or "", {})
        if clash := extra.keys() & {"self", *operation.parameters}:
            raise Invalid(f"{min(clash)!r} can't be a key of `{operation.extra}`. Send it beside `{operation.extra}`.")
        given |= {name: shape.from_sent(given[name]) for name, shape in self.shapes.items() if name in given}
        result = pipeline.run(transport, Call(operation, target, operation.defaults | given | extra))
        sent = RESULTS[self.result].to_sent(result) if self.result in RESULTS else result
        if self.is_paged and given.get("last") is not None:  # these pages go backwards
            return self.response(sent, cursor_of(result[0]) if result and len(result) == given["last"] else None)
        if self.is_paged:
            return self.response(sent, cursor_of(result[-1]) if result and len(result) == given.get("limit") else None)
        return self.response(sent)


def routes() -> list[Route]:
    return [route_of(operation) for _, operation in sorted(OPERATIONS.items()) if operation.served]


@cache
def hints_of(operation: Operation[..., Any]) -> dict[str, Any]:
    return get_type_hints(operation.function)


@cache
def route_of(operation: Operation[..., Any]) -> Route:
    hints, shapes = hints_of(operation), ARGUMENTS.get(operation.name, {})
    fields: list[Any] = [(operation.target, str)] if operation.target else []
    for name, parameter in operation.parameters.items():
        sent = shapes[name].sent if name in shapes else argument_type(hints[name])
        if parameter.default is parameter.empty:
            fields.append((name, sent))
        elif sent is not None:
            fields.append((name, sent if sent is Any else sent | UnsetType, UNSET))
    fields += [(operation.extra, dict[str, Any] | UnsetType, UNSET)] if operation.extra else []
    result, title = hints["return"], f"{operation.group}_{operation.method}".title().replace("_", "")
    is_paged = get_origin(result) is list and {"after", "limit"} <= hints.keys()
    answer: list[Any] = [("result", RESULTS[result].sent if result in RESULTS else result)]
    request = defstruct(f"{title}Request", fields, kw_only=True, forbid_unknown_fields=True)
    response = defstruct(f"{title}Response", answer + [("next", str | int | None)] * is_paged)
    return Route(operation, request, response, result, is_paged, shapes)
