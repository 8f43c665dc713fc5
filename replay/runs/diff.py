"""Where two values differ, in a few lines that a person can read, however large the values are."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from mnemolog.domain.runs.classes import is_own_module
from mnemolog.domain.runs.typed import Tree

_MOST_PLACES = 8
_AROUND_CHARACTERS = 50
_SHOWN_CHARACTERS = 300
_ABSENT = object()


def value_diff(old: Tree, new: Tree, old_label: str, new_label: str) -> str:
    """Describe where two trees differ. The text is empty if they are the same."""
    places = list(islice(_places(old, new, ""), _MOST_PLACES + 1))
    width = max(len(old_label), len(new_label)) + 1
    lines = [
        f"at {path.lstrip('.') or 'the top'}\n  - {old_label + ':':{width}} {a}\n  + {new_label + ':':{width}} {b}"
        for path, a, b in places[:_MOST_PLACES]
    ]
    return "\n".join(lines + ["and elsewhere"] * (len(places) > _MOST_PLACES))


def _places(old: Tree, new: Tree, path: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(old, dict) and isinstance(new, dict):
        if "$" in old and is_own_module(old.get("module")) and is_own_module(new.get("module")):
            new = new | {"module": old["module"]}  # The first release also named the file that held the class.
        for key in {**old, **new}:
            inner = f"{path}.{key}" if key.isidentifier() else f"{path}[{key!r}]"
            yield from _places(old.get(key, _ABSENT), new.get(key, _ABSENT), inner)
    elif isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            pair = (side[index] if index < len(side) else _ABSENT for side in (old, new))
            yield from _places(next(pair), next(pair), f"{path}[{index}]")
    elif isinstance(old, str) and isinstance(new, str):
        if old != new:
            start = _same_for(old, new)
            after = _same_for(old[start:][::-1], new[start:][::-1])
            yield path, _excerpt(old, start, len(old) - after), _excerpt(new, start, len(new) - after)
    elif type(old) is not type(new) or repr(old) != repr(new):
        yield path, _shown(old), _shown(new)


def _same_for(old: str, new: str) -> int:
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _excerpt(text: str, start: int, end: int) -> str:
    first = max(0, start - _AROUND_CHARACTERS)
    last = min(end + _AROUND_CHARACTERS, first + _SHOWN_CHARACTERS)
    return "..." * (first > 0) + repr(text[first:last]) + "..." * (last < len(text))


def _shown(value: Tree) -> str:
    text = "(nothing)" if value is _ABSENT else msgspec.json.encode(value).decode()
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
