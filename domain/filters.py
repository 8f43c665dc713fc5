"""Metadata filters: `{"topic": "billing", "priority": {"$gte": 2}}`."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from mnemolog.domain.errors import Invalid
from mnemolog.domain.values import check_json

Filter = Callable[[dict[str, Any]], bool]
_ABSENT = object()


class Compiled(NamedTuple):
    """A `where` that is a test already. It is for our own routes, whose conditions come in another language."""

    test: Filter


def _same(value: object, wanted: object) -> bool:
    return value == wanted and isinstance(value, bool) == isinstance(wanted, bool)


def _ordered(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def test(value: object, bound: object) -> bool:
        comparable = isinstance(value, str) if isinstance(bound, str) else type(value) in (int, float)
        return comparable and compare(value, bound)

    return test


_OPERATORS: dict[str, tuple[Callable[[Any, Any], bool], tuple[type, ...]]] = {
    "$eq": (_same, (object,)),
    "$ne": (lambda value, wanted: not _same(value, wanted), (object,)),
    "$gt": (_ordered(operator.gt), (str, int, float)),
    "$gte": (_ordered(operator.ge), (str, int, float)),
    "$lt": (_ordered(operator.lt), (str, int, float)),
    "$lte": (_ordered(operator.le), (str, int, float)),
    "$in": (lambda value, options: any(_same(value, option) for option in options), (list,)),
    "$contains": (lambda value, wanted: isinstance(value, list) and any(_same(v, wanted) for v in value), (object,)),
    "$exists": (lambda value, wanted: (value is not _ABSENT) == wanted, (bool,)),
}


def compile_filter(where: object) -> Filter | None:
    """A test on an item's metadata that holds when every condition does; None if there are no conditions."""
    if where is None:
        return None
    if isinstance(where, Compiled):
        return where.test
    if not isinstance(where, dict):
        raise Invalid(f"where must be a dict of metadata keys and values, not {type(where).__name__}.")
    check_json(where, "where")
    tests = [(key, *_condition(name, operand)) for key, spec in where.items() for name, operand in _operators(spec)]
    if not tests:
        return None
    return lambda metadata: all(test(metadata.get(key, _ABSENT), operand) for key, test, operand in tests)


def _operators(spec: object) -> list[tuple[str, Any]]:
    if isinstance(spec, dict) and any(key.startswith("$") for key in spec):
        return list(spec.items())
    return [("$eq", spec)]


def _condition(name: str, operand: object) -> tuple[Callable[[Any, Any], bool], object]:
    if name not in _OPERATORS:
        raise Invalid(f"where has an unknown operator {name[:40]!r}. Use one of {', '.join(_OPERATORS)}.")
    test, takes = _OPERATORS[name]
    if not isinstance(operand, takes):
        raise Invalid(f"{name} takes {' or '.join(kind.__name__ for kind in takes)}, not {type(operand).__name__}.")
    return test, operand
