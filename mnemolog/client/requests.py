"""Sending a call to its operation's plain JSON route."""

from typing import Any

from mnemolog.client.arguments import sendable
from mnemolog.client.connection import Connection
from mnemolog.client.routes import Route, hints_of, route_of
from mnemolog.client.shapes import RESULTS
from mnemolog.domain.errors import Invalid
from mnemolog.domain.ids import new_id
from mnemolog.engine.operation import Call
from mnemolog.engine.table import OPERATIONS

_PAGE = 1000
# Operations that are unsafe to retry, and take no idempotency key.
_ONCE = frozenset({"memory.apply_retention"})


def request(connection: Connection, call: Call[Any]) -> Any:
    route = route_of(call.operation)
    return _ask(connection, route, _body_of(route, call))


def ask(connection: Connection, name: str, **body: Any) -> Any:
    """Send a body that is ready to be encoded to the route of the operation with this name."""
    return _ask(connection, route_of(OPERATIONS[name]), body)


def _ask(connection: Connection, route: Route, body: dict[str, Any]) -> Any:
    if "idempotency_key" in route.request.__struct_fields__ and not body.get("dry_run"):
        body["idempotency_key"] = key_or_new(body.get("idempotency_key"))
    most = body.get("limit")
    if route.is_paged and most is None and body.get("last") is None:
        body["limit"] = _PAGE
    answer: Any = connection.post(route.path, body, route.response, repeatable=route.operation.name not in _ONCE)
    result = answer.result
    while (last := body.get("last")) is not None and answer.next is not None and len(result) < last:
        answer = connection.post(route.path, body | {"before": answer.next, "last": last - len(result)}, route.response)
        result = answer.result + result
    while route.is_paged and last is None and answer.next is not None and (most is None or len(result) < most):
        rest = {"after": answer.next} | ({} if most is None else {"limit": most - len(result)})
        answer = connection.post(route.path, body | rest, route.response)
        result += answer.result
    return RESULTS[route.result].from_sent(result) if route.result in RESULTS else result


def key_or_new(key: str | None) -> str:
    """With a key, a write whose answer was lost can be sent again."""
    return new_id() if key is None else key


def given_arguments(call: Call[Any]) -> dict[str, Any]:
    """The arguments that the caller gave, without those that were left at their defaults."""
    parameters = call.operation.parameters
    return {name: call.arguments[name] for name in parameters if call.arguments[name] is not parameters[name].default}


def _body_of(route: Route, call: Call[Any]) -> dict[str, Any]:
    operation, hints = call.operation, hints_of(call.operation)
    body: dict[str, Any] = {operation.target: call.target} if operation.target else {}
    for name, value in given_arguments(call).items():
        if name == "progress" and callable(value):  # the server does the work in one go, with nothing to report
            continue
        if name not in route.request.__struct_fields__:
            raise needs_the_store(f"{operation.name}({name}=...)")
        shape = route.shapes.get(name)
        body[name] = shape.to_sent(value) if shape else sendable(value, hints[name], name)
    if operation.extra and (extra := {k: v for k, v in call.arguments.items() if k not in operation.parameters}):
        body[operation.extra] = sendable(extra, hints[operation.extra], operation.extra)
    return body


def needs_the_store(what: str) -> Invalid:
    return Invalid(
        f"{what} needs a function of yours, which can't be sent to a server. "
        "Call it where the store is, on a handle from mnemolog.open."
    )
