"""What a reader hands over, and the checked reading of another system's fields."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from mnemolog.domain.errors import Error, Invalid
from mnemolog.formats.times import Times


class Note(Struct, frozen=True):
    """A record to be."""

    place: str
    id: str
    """The source's. It finds the record again in a later import, unless `file` is set."""
    text: str
    user: str | None = None
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    metadata: dict[str, Any] = {}
    triple: tuple[str, str, str] | None = None
    file: str | None = None
    """For an entry with no lasting id, which is known by its file and its words."""
    origin: tuple[dict[str, Any], ...] = ()
    """The source's objects that it came from, in which a field may name its user."""


class Message(NamedTuple):
    row: dict[str, Any]
    """As `import_messages` takes it."""
    origin: tuple[dict[str, Any], ...]
    """As for a note."""


class Format(NamedTuple):
    name: str
    title: str
    detect: Callable[[Path], bool]
    read: Callable[[Path], Iterator[Note | Message]]
    group_field: str | None = None
    """A field that divides the source's memories, often by user."""


@contextmanager
def located(place: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"{place}: {error}") from None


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
    return {field: row[field] for field in fields if row.get(field) not in (None, "", [], {})}
