"""What the reader of another system's export gives, and functions that read and check that system's fields."""

from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from mnemolog.domain.errors import Invalid
from mnemolog.formats.source import located
from mnemolog.formats.times import Times
from mnemolog.operations.records.record_import import ForeignRecord


class ForeignMessage(NamedTuple):
    row: dict[str, Any]
    """The message, as `import_messages` takes it."""
    origin: tuple[dict[str, Any], ...]
    """The source's objects that it came from. A field of one of them may name its user."""


class ForeignFormat(NamedTuple):
    name: str
    title: str
    detect: Callable[[Path], bool]
    read: Callable[[Path], Iterator[ForeignRecord | ForeignMessage]]
    group_field: str | None = None
    """A field that divides the source's memories, often by user."""


def text_in(row: dict[str, Any], field: str) -> str:
    value = row.get(field)
    if not isinstance(value, str) or not value.strip():
        raise Invalid(f'"{field}" is missing, empty or not text. Correct it, or export the file again.')
    return value


def name_in(row: dict[str, Any], field: str) -> str:
    return str(row[field]) if type(row.get(field)) is int else text_in(row, field)


def time_in(row: dict[str, Any], field: str) -> datetime | None:
    if row.get(field) in (None, ""):
        return None
    with located(f'"{field}"'):
        return Times(None, None, survey=tuple).read(row[field])


def objects_in(row: dict[str, Any], field: str) -> list[dict[str, Any]]:
    value = row.get(field) or []
    if not isinstance(value, list) or not all(isinstance(one, dict) for one in value):
        raise Invalid(f'"{field}" is not a list of objects. Correct it, or export the file again.')
    return value


def kept(row: dict[str, Any], *fields: str) -> dict[str, Any]:
    """Return those of the named fields that have a value."""
    return {field: row[field] for field in fields if row.get(field) not in (None, "", [], {})}
