"""Reads a text file in bounded memory, and keeps track of the line, so that errors can name it."""

import io
import itertools
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mnemolog.domain import limits
from mnemolog.domain.errors import Error, Invalid, LimitExceeded, NotFound, Unavailable
from mnemolog.formats.charsets import Decoder, Undecodable, check_encoding

BLOCK_BYTES = 2**16
# JSON's \u escapes can triple a message's size; the rest is room for its other fields.
ROW_CHARACTERS = 3 * limits.MESSAGE_BYTES + 2**20
# Joined files leave byte-order marks at the start of a line, and DOS tools end a file with Ctrl-Z.
BLANKS = " \t\n\ufeff\x1a"
BAD_INPUT = (Invalid, LimitExceeded)


@contextmanager
def located(place: str | Callable[[], str], kinds: tuple[type[Error], ...] = (Error,)) -> Iterator[None]:
    """Put a place, such as "chat.csv, line 3", in front of the message of an error of these kinds."""
    try:
        yield
    except kinds as error:
        raise type(error)(f"{place() if callable(place) else place}: {error}") from None


def size_of(path: Path) -> int:
    """Return the size of a file in bytes. It raises a helpful error if the path is not a regular file."""
    try:
        status = path.stat()
    except OSError as error:
        raise _unreadable(path, error) from None
    except ValueError:
        raise Invalid(f"{str(path)!r} is not a possible file name. Check the path.") from None
    if stat.S_ISDIR(status.st_mode):
        raise Invalid(f"{path} is a directory. Name one file in it.")
    if not stat.S_ISREG(status.st_mode):
        raise Invalid(f"{path} is a pipe or a device, which can't be read twice. Save the messages to a file first.")
    return status.st_size


def _unreadable(path: Path, error: OSError) -> Error:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return NotFound(f"{path} does not exist. Check the path.")
    kind = Invalid if isinstance(error, PermissionError) else Unavailable
    return kind(f"{path} can't be read: {error.strerror}. Check the path and the file's permissions.")


class Source:
    """One pass over a file. Its errors give only their cause, so read it within `located(source.place)`."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        check_encoding(encoding)
        self.path = path
        self._encoding = encoding
        self.line = 1
        self.item = 0  # which message of a list, when the line holds more than that message
        self.bytes_read = 0

    def again(self) -> "Source":
        """Start an independent pass, to look ahead without keeping anything."""
        return Source(self.path, self._encoding)

    def place(self) -> str:
        return f"{self.path.name}, line {self.line}" + (f", message {self.item}" if self.item else "")

    def text(self) -> str:
        """Return the whole text of a file that is known to be small. Unlike the other methods, it names the place."""
        with located(self.place):
            return "".join(self.chunks())

    def chunks(self) -> Iterator[str]:
        """Yield the text in pieces of any length, with every kind of line end turned into LF."""
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        decoder, line = None, 1
        for number, (block, following) in enumerate(itertools.pairwise(itertools.chain(self._blocks(), [b""]))):
            try:
                # Plain ASCII reads the same in every encoding that is detected, so the choice waits for more.
                if decoder is None and (self._encoding or not block.isascii() or (not number and b"\0" in block)):
                    decoder = Decoder(block + following[:4], self._encoding)  # the block may end inside a character
                text = newlines.decode(decoder.decode(block) if decoder else block.decode(), final=not block)
            except Undecodable as error:
                self.line, self.item = line + error.lines, 0
                raise Invalid(str(error)) from None
            line += text.count("\n")
            yield text

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its number. The caller sets `line`, because a row may span several lines."""
        return enumerate(itertools.chain.from_iterable(self._lines_by_chunk()), 1)  # no Python frame for each line

    def _lines_by_chunk(self) -> Iterator[list[str]]:
        number, size = 1, 0
        unfinished: list[str] = []
        for chunk in self.chunks():
            *whole, rest = chunk.split("\n")
            if whole:
                whole[0] = "".join([*unfinished, whole[0]])
                unfinished, size = [], 0
                yield whole
                number += len(whole)
            unfinished.append(rest)
            size += len(rest)
            if size > ROW_CHARACTERS:
                self.line, self.item = number, 0
                raise too_long("the line", "Put one message on each line, and split any that is this long.")
        yield ["".join(unfinished)]

    def _blocks(self) -> Iterator[bytes]:
        try:
            with self.path.open("rb") as file:
                while block := file.read(BLOCK_BYTES):
                    self.bytes_read += len(block)
                    yield block
        except OSError as error:
            raise _unreadable(self.path, error) from None
        yield b""


def too_long(what: str, advice: str) -> LimitExceeded:
    return LimitExceeded(
        f"{what} has over {ROW_CHARACTERS:,} characters, and a message's limit is {limits.MESSAGE_BYTES:,} bytes. "
        + advice
    )
