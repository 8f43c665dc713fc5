"""Sends a call to its operation's plain JSON route, and follows the pages of the answer."""

from typing import Any

from mnemolog.client.arguments import body_of
from mnemolog.client.connection import Connection
from mnemolog.client.routes import Route, route_of
from mnemolog.domain.errors import Invalid
from mnemolog.domain.ids import new_id
from mnemolog.engine.operation import Call
from mnemolog.engine.table import OPERATIONS

_PAGE_ITEMS = 1000


def request(connection: Connection, call: Call[Any]) -> Any:
    operation = call.operation
    body = body_of(operation, call.arguments) | ({operation.target: call.target} if operation.target else {})
    if not operation.served:
        raise Invalid(f"{operation.name} works only where the store is. Call it on a handle from mnemolog.open.")
    return _ask(connection, route_of(operation), body)


def ask(connection: Connection, name: str, /, **body: Any) -> Any:
    """Send a body that is ready to be encoded to the route of the operation with this name."""
    return _ask(connection, route_of(OPERATIONS[name]), body)


def key_or_new(key: str | None) -> str:
    """Every write gets a key, so that it can be sent again if its answer is lost."""
    return new_id() if key is None else key


def _ask(connection: Connection, route: Route, body: dict[str, Any]) -> Any:
    if route.is_paged:
        return route.result.from_sent(_all_pages(connection, route, body))
    takes_a_key = "idempotency_key" in route.operation.parameters
    if takes_a_key and not body.get("dry_run"):
        body["idempotency_key"] = key_or_new(body.get("idempotency_key"))
    is_repeatable = takes_a_key or route.operation.effect != "govern"
    answer: Any = connection.post(route.path, body, route.response, repeatable=is_repeatable)
    return answer if route.is_bare else route.result.from_sent(answer.result)


def _all_pages(connection: Connection, route: Route, body: dict[str, Any]) -> list[Any]:
    """Ask until there are as many items as the caller wanted. With `last`, the pages go from newest to oldest."""
    is_backwards = body.get("last") is not None
    size, cursor = ("last", "before") if is_backwards else ("limit", "after")
    most = body.get(size, route.operation.defaults.get(size))
    items: list[Any] = []
    while True:
        body[size] = _PAGE_ITEMS if most is None else most - len(items)
        answer: Any = connection.post(route.path, body, route.response)
        start = 0 if is_backwards else len(items)
        items[start:start] = answer.result
        if answer.next is None or (most is not None and len(items) >= most):
            return items
        body[cursor] = answer.next
