"""What LangGraph's filters, namespace patterns and `index=` fields mean."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from langgraph.store.base import MatchCondition
from langgraph.store.base.embed import get_text_at_path

from mnemolog import Invalid

Test = Callable[[Any], bool]
_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def value_test(wanted: Mapping[str, Any]) -> Test:
    """Build a filter's test before any read, so that a wrong operator is refused even if there are no items."""
    if not isinstance(wanted, Mapping):
        raise Invalid(f"filter must be a dict of fields, not {type(wanted).__name__}.")
    tests = {field: _test(condition) for field, condition in wanted.items()}
    return lambda value: isinstance(value, dict) and all(test(value.get(field)) for field, test in tests.items())


def fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    if condition.match_type not in ("prefix", "suffix"):
        raise Invalid(f"A namespace is matched by 'prefix' or 'suffix', not {condition.match_type!r}.")
    spare = len(namespace) - len(condition.path)
    labels = namespace[spare:] if condition.match_type == "suffix" else namespace
    return spare >= 0 and all(wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=False))


def indexed_text(value: dict[str, Any], fields: Sequence[str]) -> str:
    """Collect the text to search. `$` is every string and number, but not the keys, which all items share."""
    return "\n".join(
        text for field in fields for text in (_leaves(value) if field == "$" else get_text_at_path(value, field))
    )


def _test(condition: Any) -> Test:
    if isinstance(condition, list | tuple):
        each = [_test(part) for part in condition]
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(each)
            and all(test(part) for test, part in zip(each, value, strict=True))
        )
    if not isinstance(condition, Mapping):
        return lambda value: bool(value == condition)
    if not any(str(name).startswith("$") for name in condition):
        return value_test(condition)
    comparisons = [_comparison(name, operand) for name, operand in condition.items()]
    return lambda value: all(test(value) for test in comparisons)


def _comparison(name: str, operand: Any) -> Test:
    if name in _EQUALITIES:
        return lambda value: bool(_EQUALITIES[name](value, operand))
    if name not in _ORDERS:
        raise Invalid(f"The filter operator {name!r} is unknown. Use one of {', '.join(_EQUALITIES | _ORDERS)}.")

    def test(value: Any) -> bool:
        try:
            return bool(_ORDERS[name](float(value), float(operand)))
        except (TypeError, ValueError, OverflowError):
            return isinstance(value, str) and isinstance(operand, str) and bool(_ORDERS[name](value, operand))

    return test


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield str(value)
