"""JSON that a provider sent, parsed so that it can be walked and written back."""

import json
from typing import Any

from mnemolog.domain import limits


def parse_container(text: str) -> dict[str, Any] | list[Any] | None:
    """Parse the object or array in a text. Return None if there is none, or if it is too deep to walk safely."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(value, dict | list):
        return None
    return value if text.count("{") + text.count("[") <= limits.NESTING_DEPTH or _is_shallow(value) else None


def to_text(value: Any) -> str:
    """Write a value as JSON. A lone surrogate, which a provider may send as an escape, becomes that escape again."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace").decode()


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING_DEPTH):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return True
    return False
