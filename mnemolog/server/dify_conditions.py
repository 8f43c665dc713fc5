"""Dify's `metadata_condition`, as a filter on metadata."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from mnemolog.domain.errors import Invalid
from mnemolog.domain.filters import Compiled, Filter, compile_filter

_MOST = 100
_EXACT = {"is": "$eq", "is not": "$ne", "in": "$in"}
_NUMERIC = {"=": "$eq", "≠": "$ne", ">": "$gt", "<": "$lt", "≥": "$gte", "≤": "$lte"}
_OPPOSITES = {"not contains": "contains", "not in": "in", "not empty": "empty", "not null": "null"}
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "contains": lambda held, part: str(part) in held if isinstance(held, str) else type(held) is list and part in held,
    "start with": lambda held, start: isinstance(held, str) and held.startswith(str(start)),
    "end with": lambda held, end: isinstance(held, str) and held.endswith(str(end)),
    "empty": lambda held, _: held in (None, "", [], {}),
    "null": lambda held, _: held is None,
    "before": lambda held, bound: _seconds(held) < bound,
    "after": lambda held, bound: _seconds(held) > bound,
}


class Condition(Struct):
    name: str | Annotated[list[str], Meta(min_length=1, max_length=_MOST)]  # older versions document a list
    comparison_operator: str
    value: str | int | float | list[str | int | float] | None = None


class Conditions(Struct):
    logical_operator: Literal["and", "or"] | None = None
    conditions: Annotated[list[Condition], Meta(max_length=_MOST)] | None = None


def filter_of(given: Conditions | None) -> Compiled | None:
    """Make a filter for `where`, so that every condition applies before ranking."""
    if given is None or not given.conditions:
        return None
    tests, join = list(map(_test, given.conditions)), any if given.logical_operator == "or" else all
    return Compiled(lambda metadata: join(test(metadata) for test in tests))


def _test(condition: Condition) -> Filter:
    """With several names, one that meets the condition is enough."""
    operator = _OPPOSITES.get(condition.comparison_operator, condition.comparison_operator)
    holds, wanted = _holds(operator, condition), operator == condition.comparison_operator
    names = _listed(condition.name)
    return lambda metadata: any(holds(metadata.get(name)) == wanted for name in names)


def _holds(operator: str, condition: Condition) -> Callable[[Any], bool]:
    ours = _EXACT.get(operator) or _NUMERIC.get(operator)
    if ours and (test := compile_filter({"held": {ours: _operand(operator, condition)}})):
        return lambda held: test({"held": held})
    if operator not in _TESTS:
        known = ", ".join([*_EXACT, *_NUMERIC, *_TESTS, *_OPPOSITES])
        raise Invalid(f"metadata_condition has an unknown operator {operator[:40]!r}. Use one of {known}.")
    operand = _operand(operator, condition)
    return lambda held: _TESTS[operator](held, operand)


def _operand(operator: str, condition: Condition) -> Any:
    value: Any = condition.value
    if operator in ("empty", "null"):
        return None
    if operator == "in" and value is not None:
        return [part.strip() for part in value.split(",")] if isinstance(value, str) else _listed(value)
    needs = "one value"
    if operator in _NUMERIC:
        value, needs = _number(value), "a number"
    elif operator in ("before", "after"):
        value, needs = _seconds(value), "an ISO 8601 time or seconds since 1970"
    if value is None or isinstance(value, list) or (isinstance(value, float) and not math.isfinite(value)):
        raise Invalid(f"metadata_condition's operator {condition.comparison_operator!r} needs {needs} as its value.")
    return value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _number(value: Any) -> float:
    """Return NaN for what is not a number, since every comparison with NaN is false."""
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    try:
        return float(value) if isinstance(value, str) else math.nan
    except ValueError:
        return math.nan


def _seconds(value: Any) -> float:
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return _number(value)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
