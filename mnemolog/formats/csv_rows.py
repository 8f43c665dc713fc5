"""Find the messages in a table: its header, its separator, and the cells that hold JSON."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from mnemolog.domain.errors import Error, Invalid
from mnemolog.domain.owners import is_user_id
from mnemolog.formats.csv_cells import Splitter
from mnemolog.formats.fields import Entry, known_key
from mnemolog.formats.json_text import parse
from mnemolog.formats.source import BLANKS, Source

_SEPARATORS = ",;\t|"
_FENCE = "```"
_HEADER_LINES = 100
_HEADER_CHARACTERS = 2**16
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t ]*', re.IGNORECASE)


def read_table(source: Source) -> Iterator[Entry]:
    lines = source.lines()
    header, separator = _find_header(source, lines)
    columns = _columns(header)
    # A file that pads its header pads its cells. In any other, spaces around the content are part of it.
    splitter = Splitter(separator, lines, padded=all(name.startswith(" ") for name in header[1:] if name))
    for source.line, text in lines:
        cells = splitter.split(text.lstrip("\ufeff")) if text != _FENCE else []
        if cells != header and any(cell.strip(BLANKS) for cell in cells):  # joined files repeat their header
            yield _fields(columns, cells), None


def _find_header(source: Source, lines: Iterator[tuple[int, str]]) -> tuple[list[str], str]:
    separators, first = _SEPARATORS, 0
    filled = ((number, text.lstrip("\ufeff")) for number, text in lines if text.strip(BLANKS))
    for source.line, text in itertools.islice(filled, _HEADER_LINES):
        first = first or source.line
        if declared := _DECLARATION.fullmatch(text):
            separators = declared[1] + _SEPARATORS
        for separator in separators if len(text) < _HEADER_CHARACTERS else "":
            try:
                cells = Splitter(separator, iter(()), padded=False).split(text)
            except Error:
                continue  # a title, or the wrong separator
            if {"role", "content"} <= set(map(known_key, cells)):
                return cells, separator
    source.line = first or 1
    raise Invalid(
        'this is neither JSON nor a table whose header has "role" and "content". '
        "Start a table with a header such as session,role,content."
    )


def _columns(header: list[str]) -> list[tuple[str, bool]]:
    """Give each column's name, and whether it is a field of the message."""
    columns: dict[str, bool] = {}
    for number, cell in enumerate(header, 1):
        key = known_key(cell)
        is_field = key not in (None, "messages")
        name = key if key and is_field else cell.strip() or f"column {number}"
        if name in columns:
            raise Invalid(f"the header has two columns called {name!r}. Rename or remove one.")
        columns[name] = is_field
    return list(columns.items())


def _fields(columns: list[tuple[str, bool]], cells: list[str]) -> dict[str, Any]:
    if len(cells) > len(columns) and any(cell.strip() for cell in cells[len(columns) :]):
        raise Invalid(
            f"the row has {len(cells)} cells and the header has {len(columns)}. "
            "Put double quotes around any cell that holds the separator."
        )
    fields: dict[str, Any] = {}
    others: dict[str, str] = {}
    for index, (name, is_field) in enumerate(columns):
        text = cells[index].strip() if index < len(cells) else ""
        if name == "content" and index < len(cells):
            fields[name] = cells[index]
        elif text and not is_field:
            others[name] = text
        elif text or name == "user":  # an empty user must reach the check that refuses it
            fields[name] = _cell(name, text)
        elif is_user_id(name):
            fields.setdefault("user", "")
    if fields.get("content") == "" and fields.get("tool_calls"):
        fields["content"] = None  # a table has no null, and that is what providers send here
    if others:
        fields["metadata"] = _merged(fields.get("metadata"), others)
    return fields


def _cell(name: str, text: str) -> Any:
    if name in ("metadata", "tool_calls") or (name == "subjects" and text.startswith("[")):
        try:
            return parse(text)
        except Invalid as error:
            raise Invalid(f"in the {name} cell, {error}") from None
    if name == "subjects":
        separator = next((mark for mark in ";|\n" if mark in text), ",")
        return [subject.strip() for subject in text.split(separator) if subject.strip()]
    return text


def _merged(metadata: object, others: dict[str, str]) -> object:
    if not isinstance(metadata, dict):
        return others if metadata is None else metadata  # refused later, as in any other format
    for name, text in others.items():
        if metadata.setdefault(name, text) != text:
            raise Invalid(f"{name!r} is both a column and a key of the metadata cell. Rename one.")
    return metadata
