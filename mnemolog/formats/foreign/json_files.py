"""A JSON export: a quick look at its start, or its rows one at a time."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mnemolog.domain.errors import Error, Invalid
from mnemolog.formats.json_text import Cursor
from mnemolog.formats.source import Source, size_of

_OUTLINE_CHARACTERS = 2**18

Row = tuple[str, str, dict[str, Any], dict[str, Any]]


def outline(path: Path) -> dict[str, Any]:
    """The first object, as far as a bounded look gets, with each list cut to its first element.

    It never fails: whichever reader is chosen reports what is wrong. A plain message gives nothing.
    """
    found: dict[str, Any] = {}
    with suppress(Error):
        size_of(path)
        cursor = Cursor(Source(path, None))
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
    """Each row's place, the named list that it is in (or ""), its fields, and the other fields of its list's object.

    Several exports may follow each other.
    """
    # A pass of its own, since those other fields may follow the list.
    wrappers = [wrapper for *_, wrapper in _rows(path, lists)]
    for (place, key, row, _), wrapper in zip(_rows(path, lists), wrappers, strict=False):
        yield place, key, row, wrapper


def _rows(path: Path, lists: Collection[str]) -> Iterator[Row]:
    source = Source(path, None)
    cursor = Cursor(source)
    try:
        if not cursor.peek():
            raise Invalid("the file is empty. Export it again.")
        while start := cursor.peek():
            for _ in cursor.elements() if start == "[" else (1,):
                for line, key, row, wrapper in _rows_of_object(cursor, source, lists):
                    yield f"{path.name}, line {line}", key, row, wrapper
    except Error as error:
        raise type(error)(f"{source.place()}: {error}") from None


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
