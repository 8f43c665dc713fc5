"""Reads JSON values from a string or from a stream, and refuses the same things in both.

The standard library's parser is used because it says where a value ends and where a fault lies.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, LimitExceeded
from mnemolog.formats.source import BLANKS, ROW_CHARACTERS, Source, too_long

# Between messages, a comment or a Markdown fence runs to the end of its line and can hold no data.
REMARKS = ("//", "#", "```")
_NOT_BLANK = re.compile(f"[^{BLANKS}]")
_LINE_END = re.compile("\n")
# A token cut off by the end of the buffer (-Infinity, an escaped surrogate pair, 1.5e) goes wrong this near to it.
_TOKEN_CHARACTERS = 16


def _refuse_number(text: str) -> NoReturn:
    raise Invalid(f"{text[:40]} is not a number that JSON can hold. Write null, or put it in quotes.")


def _finite(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _refuse_number(text)


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_refuse_number)


def _decode(text: str, start: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        raise LimitExceeded(f"the JSON nests more than {limits.NESTING_DEPTH} levels deep. Flatten it.") from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise LimitExceeded("a number has thousands of digits. Put it in quotes.") from None


def _malformed(cause: str) -> Invalid:
    cause = cause.removesuffix(" at").removesuffix(" starting")
    return Invalid(f"the JSON is malformed ({cause[0].lower()}{cause[1:]}). Correct it, or export the file again.")


def parse(text: str) -> Any:
    try:
        value, end = _decode(text, 0)
    except json.JSONDecodeError as error:
        raise _malformed(f"{error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    if end < len(text):
        raise _malformed(f"more text follows the value, at character {end + 1}")
    return value


class Cursor:
    """Moves forward through a JSON text of any size, holding one value at a time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._chunks = source.chunks()
        self._text = ""
        self._at = 0
        self._dropped = 0
        self._ended = False
        self.line = 1

    @property
    def offset(self) -> int:
        return self._dropped + self._at

    def skip_to(self, offset: int) -> None:
        while offset > self._dropped + len(self._text) and not self._ended:
            self._move(len(self._text))
            self._read(1)
        self._move(offset - self._dropped)

    def peek(self) -> str:
        """Move to the next character that isn't blank and return it, or "" at the end."""
        while (character := self._seek(_NOT_BLANK)) and character in "/#`":
            if self._near_end(self._at):
                self._read(_TOKEN_CHARACTERS)
            if not self._text.startswith(REMARKS, self._at):
                break
            self._seek(_LINE_END)
        return character

    def buffered(self) -> str:
        return self._text[self._at :]

    def glimpse(self) -> tuple[Any, int] | None:
        """Return the next value and the offset of its end if it is sound and already buffered. Don't move."""
        try:
            value, end = _decode(self._text, self._at)
        except (json.JSONDecodeError, Invalid, LimitExceeded):
            return None
        return value, self._dropped + end

    def value(self) -> Any:
        self.peek()
        self._source.line = self.line
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not self._near_end(len(self._text) if error.msg.startswith("Unterminated") else error.pos):
                    self._move(error.pos)
                    self._fail(error.msg)
            else:
                if not self._near_end(end):
                    self._move(end)
                    return value
            self._grow()

    def elements(self) -> Iterator[int]:
        """Enter an array and stop before each element, which the caller must consume."""
        return self._items("[", "]")

    def entries(self) -> Iterator[int]:
        """Stop before each top-level value, or each element of one that is an array. The caller must consume it."""
        while opening := self.peek():
            yield from self.elements() if opening == "[" else (1,)

    def members(self) -> Iterator[str]:
        """Enter an object and yield each key, stopping before its value, which the caller must consume."""
        for _ in self._items("{", "}"):
            if self.peek() != '"':
                self._fail("expecting a key in double quotes")
            key = self.value()
            self._expect(":")
            yield key

    def _seek(self, pattern: re.Pattern[str]) -> str:
        while not (found := pattern.search(self._text, self._at)):
            self._move(len(self._text))
            if self._ended:
                return ""
            self._read(1)
        self._move(found.start())
        return found.group()

    def _items(self, opening: str, closing: str) -> Iterator[int]:
        self._expect(opening)
        count = 0
        while self.peek() != closing:
            count += 1
            yield count
            if self.peek() != closing:
                self._expect(",", f"',' or '{closing}'")
        self._at += 1

    def _expect(self, character: str, wanted: str = "") -> None:
        if (found := self.peek()) != character:
            self._fail(f"expecting {wanted or repr(character)}" + ("" if found else ", but the file ends"))
        self._at += 1

    def _fail(self, cause: str) -> NoReturn:
        self._source.line = self.line
        raise _malformed(cause) from None

    def _near_end(self, index: int) -> bool:
        return not self._ended and index > len(self._text) - _TOKEN_CHARACTERS

    def _move(self, index: int) -> None:
        self.line += self._text.count("\n", self._at, index)
        self._at = index

    def _grow(self) -> None:
        """Double what is buffered, so that parsing a long value again and again stays linear."""
        held = len(self._text) - self._at
        if held > ROW_CHARACTERS:
            raise too_long("a value", 'Split the message, or put a list of messages under the key "messages".')
        self._read(min(held, ROW_CHARACTERS - held) + 1)

    def _read(self, characters: int) -> None:
        pieces = [self._text[self._at :]]
        while characters > 0 and not self._ended:
            chunk = next(self._chunks, None)
            self._ended = chunk is None
            pieces.append(chunk or "")
            characters -= len(pieces[-1])
        self._dropped += self._at
        self._text, self._at = "".join(pieces), 0
