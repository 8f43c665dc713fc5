"""Reads Google-style docstrings, for the OpenAPI document and the command line's help."""

import inspect
import re
from typing import NamedTuple

_ARGS_SECTION = re.compile(r"^Args:\n((?:(?: .*)?(?:\n|\Z))*)", re.MULTILINE)
_ENTRY_START = re.compile(r"^ {4}\*{0,2}(\w+):", re.MULTILINE)


class Docstring(NamedTuple):
    summary: str
    """The first paragraph, on one line."""
    description: str
    """The whole text except the `Args:` section."""
    help: dict[str, str]
    """Each entry of `Args:` on one line, by the name of its parameter. `**fields` is under "fields"."""


def docstring_of(documented: object) -> Docstring:
    text = inspect.getdoc(documented) or ""
    section = _ARGS_SECTION.search(text)
    _, *parts = _ENTRY_START.split(section[1] if section else "")
    entries = {name: _one_line(entry) for name, entry in zip(parts[::2], parts[1::2], strict=True)}
    description = _ARGS_SECTION.sub("", text).strip()
    return Docstring(_one_line(description.partition("\n\n")[0]), description, entries)


def _one_line(text: str) -> str:
    return " ".join(text.split())
