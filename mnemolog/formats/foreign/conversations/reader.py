"""What the readers of other products' conversations share."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from mnemolog.domain.errors import Error, Invalid
from mnemolog.formats.foreign.notes import Message
from mnemolog.formats.source import Source, size_of
from mnemolog.formats.times import Times

T = TypeVar("T")
Fields = dict[str, Any]
_TIMES = Times(None, None, survey=tuple)
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


class File(Source):
    """A source whose reader may name the place itself, where a line number would not help."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        super().__init__(path, encoding)
        self.path = path
        self.within: str | None = None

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
    """The source's objects that it came from, in which a field may name its user."""


@dataclass(frozen=True, slots=True)
class Reader:
    name: str
    title: str
    recognise: Callable[[File], bool]
    turns: Callable[[File], Iterator[Turn]]

    def detect(self, path: str | os.PathLike[str], *, encoding: str | None = None) -> bool:
        """Judge by the start of the file. One that can't be read is left for the importer to report."""
        try:
            size_of(Path(path))
            return self.recognise(File(Path(path), encoding))
        except Error:
            return False

    def read(self, path: str | os.PathLike[str], *, encoding: str | None = None) -> "Reading":
        size_of(Path(path))
        return Reading(self, File(Path(path), encoding))

    def messages(self, path: Path) -> Iterator[Message]:
        """Like `read`, with each message's origin."""
        size_of(path)
        return _rows(self, File(path))


class Reading(Iterator[Fields]):
    """Messages for `import_messages`, whose `locate` can be this object's `place`."""

    def __init__(self, reader: Reader, file: File) -> None:
        self.place = file.place
        self._rows = _rows(reader, file)

    def __next__(self) -> Fields:
        return next(self._rows).row


def _rows(reader: Reader, file: File) -> Iterator[Message]:
    empty = True
    try:
        for turn in reader.turns(file):
            empty = False
            yield Message(_row(reader.name, turn), turn.origin)
    except Error as error:
        raise type(error)(f"{file.place()}: {error}") from None
    if empty:
        raise Invalid(f"{file.path.name} holds no messages ({reader.title}). Check that it is the right file.")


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
