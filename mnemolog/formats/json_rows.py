"""Find the messages in JSON Lines and JSON documents, and the conversation that each belongs to."""

import itertools
from collections.abc import Iterator
from typing import Any

import msgspec

from mnemolog.domain.errors import Error, Invalid
from mnemolog.formats.fields import Conversation, Entry, canonical, known_key
from mnemolog.formats.json_text import REMARKS, Cursor, parse
from mnemolog.formats.source import BLANKS, ROW_CHARACTERS, Source, too_long


def read_lines(source: Source) -> Iterator[Entry]:
    decode = msgspec.json.Decoder().decode
    ordinals = itertools.count(1)
    for number, text in source.lines():
        source.line = number
        try:
            value = decode(text)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            text = text.strip(BLANKS).removesuffix(",")
            if not text or text.startswith(REMARKS):
                continue
            value = parse(text)  # this is slower, but it gives the same errors as in every other format
        if type(value) is dict and "role" in value:
            yield value, None
        elif isinstance(value, list):
            yield from _listed(source, value, Conversation(next(ordinals), None))
        elif key := _messages_key(value):
            yield from _listed(source, value[key], Conversation(next(ordinals), canonical(value)))
        else:
            yield value, None


def _listed(source: Source, messages: list[Any], conversation: Conversation) -> Iterator[Entry]:
    for source.item, message in enumerate(messages, 1):
        yield message, conversation
    source.item = 0


def _messages_key(value: object) -> str | None:
    """Name the key that makes this a conversation. Anything with a role is a message, whatever else it holds."""
    if not isinstance(value, dict) or "role" in value:
        return None
    keys: dict[str | None, str] = {known_key(key): key for key in value}
    if "role" in keys or "messages" not in keys:
        return None
    if not isinstance(value[keys["messages"]], list):
        raise Invalid('"messages" is not a list. Write it as [{"role": ..., "content": ...}].')
    return keys["messages"]


def read_document(source: Source) -> Iterator[Entry]:
    return _Document(source).entries()


class _Document:
    """Any number of JSON values, laid out in any way. No list of messages is ever held whole."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._cursor = Cursor(source)
        # A conversation's user may be written after a million messages, so a second cursor runs ahead for it.
        self._scout_source = source.again()
        self._scout = Cursor(self._scout_source)
        self._ordinals = itertools.count(1)

    def entries(self) -> Iterator[Entry]:
        while opening := self._cursor.peek():
            yield from self._array(nested=False) if opening == "[" else self._object()

    def _array(self, *, nested: bool) -> Iterator[Entry]:
        own = None
        for _ in self._elements():
            if self._cursor.peek() == "[" and not nested:
                yield from self._array(nested=True)
                continue
            for message, conversation in self._object():
                if conversation is None:
                    own = own or Conversation(next(self._ordinals), None)
                yield message, conversation or own

    def _object(self) -> Iterator[Entry]:
        cursor = self._cursor
        if cursor.peek() != "{":
            yield cursor.value(), None
            return
        self._source.line = cursor.line
        fields, end = cursor.glimpse() or self._outline()
        if key := _messages_key(fields):
            yield from self._conversation(key, Conversation(next(self._ordinals), canonical(fields)))
        else:
            cursor.skip_to(end)
            yield fields, None

    def _conversation(self, messages_key: str, conversation: Conversation) -> Iterator[Entry]:
        for key in self._cursor.members():
            if key != messages_key:
                self._cursor.value()
                continue
            for _ in self._elements():
                yield self._cursor.value(), conversation

    def _elements(self) -> Iterator[None]:
        line = self._cursor.line
        for count in self._cursor.elements():
            self._cursor.peek()
            self._source.item = count if self._cursor.line == line else 0
            line = self._cursor.line
            yield
            self._source.item = 0

    def _outline(self) -> tuple[dict[str, Any], int]:
        """Read the object at the cursor without moving it, passing over any list of messages."""
        scout, start = self._scout, self._cursor.offset
        fields: dict[str, Any] = {}
        try:
            scout.skip_to(start)
            for key in scout.members():
                if known_key(key) == "messages" and scout.peek() == "[":
                    fields[key], before = [], scout.offset
                    for _ in scout.elements():
                        scout.value()
                    start += scout.offset - before
                else:
                    fields[key] = scout.value()
                if scout.offset - start > ROW_CHARACTERS:
                    raise too_long("the object", 'Put a list of messages under the key "messages".')
        except Error:
            self._source.line = self._scout_source.line
            raise
        if _messages_key(fields) is None and start > self._cursor.offset:  # a message with a list of its own
            fields = self._cursor.value()
        return fields, scout.offset
