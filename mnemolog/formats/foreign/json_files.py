"""Reads a JSON export: either its start, to detect the format, or all its rows, one at a time."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mnemolog.domain.errors import Error, Invalid
from mnemolog.formats.json_text import Cursor
from mnemolog.formats.source import Source, located, size_of

_OUTLINE_CHARACTERS = 2**18

Row = tuple[str, str, dict[str, Any], dict[str, Any]]


def outline(path: Path) -> dict[str, Any]:
    """Return the start of the first object, with each list cut to its first element.

    It never fails: whichever reader is chosen reports what is wrong. A plain message gives nothing.
    """
    found: dict[str, Any] = {}
    with suppress(Error):
        size_of(path)
        cursor = Cursor(Source(path))
        if cursor.peek() == "[":
            next(cursor.elements(), None)
        for key in cursor.members():
            found[key] = []
            if cursor.peek() != "[":
                found[key] = cursor.value()
                continue
            for _ in cursor.elements():
                element = cursor.value()
                found[key] = found[key] or [element]
                if cursor.offset > _OUTLINE_CHARACTERS:
                    return found
    return {} if "role" in found and "content" in found else found


def starts_with(path: Path, lists: Collection[str], fields: set[str]) -> bool:
    """Whether the first row has these fields. It may stand alone, or in one of the named lists."""
    top = outline(path)
    if len(top) == 1 and any(top.get(key) == [] for key in lists):
        return True
    rows = [top, *(row for key in lists if isinstance(top.get(key), list) for row in top[key])]
    return any(isinstance(row, dict) and fields <= row.keys() for row in rows)


def rows(path: Path, lists: Collection[str]) -> Iterator[Row]:
    """Yield each row's place, the name of its list (or ""), its fields, and the other fields beside that list.

    Several exports may follow each other.
    """
    # Those other fields are read in a pass of their own, since they may follow the list.
    wrappers = [wrapper for *_, wrapper in _rows(path, lists)]
    for (place, key, row, _), wrapper in zip(_rows(path, lists), wrappers, strict=False):
        yield place, key, row, wrapper


def _rows(path: Path, lists: Collection[str]) -> Iterator[Row]:
    source = Source(path)
    cursor = Cursor(source)
    with located(source.place):
        if not cursor.peek():
            raise Invalid("the file is empty. Export it again.")
        for _ in cursor.entries():
            for line, key, row, wrapper in _rows_of_object(cursor, source, lists):
                yield f"{path.name}, line {line}", key, row, wrapper


def _rows_of_object(
    cursor: Cursor, source: Source, lists: Collection[str]
) -> Iterator[tuple[int, str, dict[str, Any], dict[str, Any]]]:
    cursor.peek()
    line, own, wraps = cursor.line, {}, False
    for key in cursor.members():
        if key not in lists or cursor.peek() != "[":
            own[key] = cursor.value()
            continue
        wraps = True
        for _ in cursor.elements():
            row = cursor.value()
            if not isinstance(row, dict):
                raise Invalid(f'an element of "{key}" is not an object. Correct it, or export the file again.')
            yield source.line, key, row, own
    if not wraps:
        yield line, "", own, {}
