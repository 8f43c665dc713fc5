"""A file of messages, in any format that `mnemolog import` reads, as one stream of uniform rows."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Error, Invalid
from mnemolog.domain.owners import NO_FIELD, Owners
from mnemolog.domain.results import Imported
from mnemolog.formats.csv_rows import read_table
from mnemolog.formats.fields import Conversation, Entry, Rows, accept_plain, canonical
from mnemolog.formats.json_rows import read_document, read_lines
from mnemolog.formats.json_text import Cursor
from mnemolog.formats.source import Source, size_of
from mnemolog.formats.times import Times
from mnemolog.replay.loop import Progress, quiet

_REPORT_ROWS = 5000
_READERS: dict[str, Callable[[Source], Iterator[Entry]]] = {
    "jsonl": read_lines,
    "json": read_document,
    "csv": read_table,
}
_JSON = re.compile(r'\[\s*(?:[\[\]{"]|$)|\{')  # a table's title may start with a bracket too
# Two lines that each start an object, the first not ending mid-structure.
_JSON_LINES = re.compile(r"\{[^\n]*(?:[^\[{:,\s]|\},)[ \t]*\n\s*\{")


class MessageFile:
    """Iterate to get each message as a dict with `session`, `role`, `content` and whatever else it has.

    Every failure is a Mnemolog error that names the file and the line.

    Args:
        path: A JSON Lines, JSON or CSV file.
        format: `jsonl`, `json` or `csv`. By default it is detected.
        session: The session of rows that name none.
        user: The user of rows that name none. A row's user is settled here, where its conversation is still known.
        user_field: The field that names each row's user, by default `user` or `user_id`, or else `none`.
        shared: Whether rows that name no user may belong to the whole project.
        date_order: How to read a date such as 01/02/2026.
        timezone: The zone of times that have no offset, by default UTC.
        encoding: The encoding of the text, which is detected by default.
        other_kinds: Advice to add if the very first message can't be read, since the file may be of another kind.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        session: str | None = None,
        user: str | None = None,
        user_field: str | None = None,
        shared: bool = False,
        date_order: str | None = None,
        timezone: str | None = None,
        encoding: str | None = None,
        other_kinds: str = "",
    ) -> None:
        _check_options(format, session, user)
        self._path = Path(path)
        self._advice = other_kinds and f" If the file is of another kind: {other_kinds}"
        self._format = format
        self._owners = partial(Owners, user, user_field, shared)
        self._shared = shared
        times = Times(date_order, timezone, survey=self._all_times)
        may_lack_user = user is not None or shared or user_field not in (None, NO_FIELD)
        self._rows = Rows(session=session, may_lack_user=may_lack_user, times=times, name_session=self._name_session)
        self._source = Source(self._path, encoding)
        self.size_bytes = size_of(self._path)
        self.without_user = 0
        """How many of the messages that `import_into` read belong to no user."""

    @property
    def bytes_read(self) -> int:
        return self._source.bytes_read

    def import_into(self, memory: Memory, progress: Progress = quiet) -> Imported:
        def rows() -> Iterator[dict[str, Any]]:
            for number, row in enumerate(self):
                if not number % _REPORT_ROWS:
                    progress("Checking", self.bytes_read, self.size_bytes)
                self.without_user += "user" not in row
                yield row
            progress("Checking", self.size_bytes, self.size_bytes)

        return memory.import_messages(
            rows(), locate=self.place, progress=progress, user_field=NO_FIELD, shared=self._shared
        )

    def place(self) -> str:
        """Say where the row last yielded came from: "chat.jsonl, line 12"."""
        return self._source.place()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._source = self._source.again()
        finish, owners, empty = self._rows.finish, self._owners(), True
        try:
            for row, conversation in self._entries(self._source):
                if conversation is not None or not accept_plain(row):
                    row = finish(row, conversation)
                places = (row, conversation.fields) if conversation and conversation.fields else (row,)
                if user := owners.user_of(row.get("user"), *places):
                    row["user"] = user
                empty = False
                yield row
        except Error as error:
            advice = self._advice if empty and isinstance(error, Invalid) else ""
            raise type(error)(f"{self.place()}: {error}{advice}") from None
        if empty:
            raise Invalid(
                f"{self._path.name} holds no messages. Check that it is the right file, and complete.{self._advice}"
            )

    def _entries(self, source: Source) -> Iterator[Entry]:
        self._format = self._format or _detect(source)
        source.bytes_read = 0
        return _READERS[self._format](source)

    def _look_ahead(self) -> Iterator[Entry]:
        with suppress(Error):  # the main pass reports a fault when it gets there, with its own line
            yield from self._entries(self._source.again())

    def _all_times(self) -> Iterator[object]:
        for row, _ in self._look_ahead():
            with suppress(Invalid):
                yield canonical(row).get("at") if isinstance(row, dict) else None

    @cached_property
    def _holds_several(self) -> bool:
        return any(conversation and conversation.ordinal > 1 for _, conversation in self._look_ahead())

    def _name_session(self, conversation: Conversation) -> str:
        return f"{self._stem}-{conversation.ordinal}" if self._holds_several else self._stem

    @cached_property
    def _stem(self) -> str:
        return self._path.stem


def import_file(
    memory: Memory, path: str | os.PathLike[str], *, progress: Progress = quiet, **options: Any
) -> Imported:
    """Import a file of messages, by default for the memory's user. The options are those of `MessageFile`."""
    return MessageFile(path, **{"user": memory.transport.address.user, **options}).import_into(memory, progress)


def _check_options(format: str | None, session: str | None, user: str | None) -> None:
    if format is not None and format not in _READERS:
        raise Invalid(f"{format!r} is not a format. Give --format jsonl, json or csv, or leave it out.")
    for option, name in (("--session", session), ("--user", user)):
        if name is not None and not name.strip():
            raise Invalid(f"{option} is empty. Give it a name, or leave it out.")


def _detect(source: Source) -> str:
    """Choose a reader from the first text. The document reader takes JSON Lines too, only more slowly."""
    cursor = Cursor(source)
    cursor.peek()
    head = cursor.buffered()
    if head and not _JSON.match(head):
        return "csv"
    return "jsonl" if _JSON_LINES.match(head) else "json"
