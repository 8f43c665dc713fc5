"""What the readers of other products' conversations share."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from mnemolog.domain.errors import Error, Invalid
from mnemolog.formats.foreign.entries import ForeignFormat, ForeignMessage
from mnemolog.formats.source import Source, located, size_of
from mnemolog.formats.times import Times

T = TypeVar("T")
Fields = dict[str, Any]
_TIMES = Times(None, None, survey=tuple)
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


class File(Source):
    """A source whose reader can set `within` to name the place, where a line number would not help."""

    within: str | None = None

    def place(self) -> str:
        return super().place() if self.within is None else ", ".join(filter(None, (self.path.name, self.within)))


@dataclass(frozen=True, slots=True)
class Turn:
    session: str
    id: str
    at: object
    message: Fields
    details: Fields | None = None
    origin: tuple[Fields, ...] = ()
    """The source's objects that it came from. A field of one of them may name its user."""


def conversation_format(
    name: str, title: str, recognise: Callable[[File], bool], turns: Callable[[File], Iterator[Turn]]
) -> ForeignFormat:
    """Make a format from a function that recognises the start of a file, and one that reads its turns."""

    def detect(path: Path) -> bool:
        with suppress(Error):  # the importer reports a file that can't be read
            size_of(path)
            return recognise(File(path))
        return False

    def messages(file: File) -> Iterator[ForeignMessage]:
        turn = None
        with located(file.place):
            for turn in turns(file):
                yield ForeignMessage(_row(name, turn), turn.origin)
        if turn is None:
            raise Invalid(f"{file.path.name} holds no messages ({title}). Check that it is the right file.")

    def read(path: Path) -> Iterator[ForeignMessage]:
        size_of(path)
        return messages(File(path))

    return ForeignFormat(name, title, detect, read)


def _row(format: str, turn: Turn) -> Fields:
    details = {key: value for key, value in (turn.details or {}).items() if value is not None}
    row = {"session": turn.session, **turn.message, "metadata": {"source": {"format": format, "id": turn.id}} | details}
    if turn.at is not None:
        row["at"] = time_of(turn.at)
    return row


def time_of(value: object) -> datetime:
    try:
        return _TIMES.read(value).astimezone(UTC)
    except Invalid:  # its advice names options that only plain files take
        raise Invalid(f"{value!r:.100} is not a clear time. Write it like 2024-01-31T09:30:00Z.") from None


def shaped(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        fault = "missing" if value is None else f"not {_KINDS[kind]}"
        raise Invalid(f"{what} is {fault}. Correct it, or export the file again.")
    return value


def required(fields: Fields, key: str, kind: type[T]) -> T:
    return shaped(fields.get(key), kind, f'"{key}"')


def optional(fields: Fields, key: str, kind: type[T]) -> T:
    """An absent or null field reads as an empty one."""
    return kind() if fields.get(key) is None else required(fields, key, kind)
