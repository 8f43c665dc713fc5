"""A credential that is left out of a step's inputs, although the first release recorded it."""

from typing import Any


class Withheld(str):
    """The text that is stored. `original` is never stored; it only lets a call match a recording that holds it."""

    original: Any

    def __new__(cls, stored: str, original: Any) -> "Withheld":
        text = super().__new__(cls, stored)
        text.original = original
        return text


def with_originals(value: Any) -> Any:
    """The inputs as the first release recorded them."""
    if isinstance(value, Withheld):
        return value.original
    if type(value) is list:
        return [with_originals(item) for item in value]
    return {key: with_originals(item) for key, item in value.items()} if type(value) is dict else value
