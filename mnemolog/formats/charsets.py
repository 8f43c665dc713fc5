"""Turns bytes into text. `chardet` names the encoding, and text that would decode into nonsense is refused."""

import codecs
import re
import string

from mnemolog.domain.errors import Invalid

_ADVICE = "Name the encoding with --encoding, or save the file as UTF-8."
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04")
_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # chardet gives these names only for a byte-order mark
# On a short text, a free choice among the legacy encodings is often wrong, so Windows-1252 is the only one offered.
_CANDIDATES = (*_MARKED, "utf-16-le", "utf-16-be", "ascii", "utf-8", "cp1252")
# Letters, Ctrl-Z and colour codes say nothing about the encoding, so chardet is shown none. It would take the last two
# for binary data, and a text that starts with "BMW" for a bitmap.
_MASK = bytes.maketrans(string.ascii_letters.encode() + b"\x1a\x1b", b"a" * 54)
# Nearly any bytes decode as Windows-1252. These show that it is wrong: UTF-8's accents, punctuation, emoji and
# byte-order mark, and the unbroken runs of high bytes that other scripts make.
_NOT_WESTERN = re.compile(
    rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|\xf0\x9f|\xef\xbb\xbf|(?=[\x80-\xff]{0,4}[\xc0-\xff])[\x80-\xff]{5}"
)


class Undecodable(Invalid):
    """A block can't be decoded. `lines` counts the line ends in the block before the fault."""

    def __init__(self, cause: str, lines: int = 0) -> None:
        super().__init__(cause)
        self.lines = lines


def check_encoding(name: str | None) -> None:
    try:
        if name is not None:
            "a".encode(name, "replace")  # unlike codecs.lookup, this refuses codecs that aren't for text, and idna
    except (LookupError, ValueError):
        raise Invalid(f"{name!r} is not an encoding. Give --encoding a name such as utf-8 or cp1251.") from None


class Decoder:
    """Decodes a file, given the first of its blocks that is more than plain ASCII.

    A byte-order mark overrides the encoding that the caller names.
    """

    def __init__(self, sample: bytes, named: str | None) -> None:
        import chardet  # it is slow to load, and most commands read no file

        found = chardet.detect(sample.translate(_MASK), include_encodings=_CANDIDATES, compat_names=False)
        encoding = named if named and found["encoding"] not in _MARKED else found["encoding"]
        if encoding is None or sample.startswith(_ARCHIVES):  # chardet may take a tiny archive for UTF-16
            raise Undecodable(
                "this is binary data, not text. If it is an archive or a workbook, unpack it or save it as CSV. "
                "If it is text after all, name its --encoding."
            )
        self._encoding = "utf-8" if encoding == "ascii" and not named else encoding
        self._is_guessed_western = encoding == "cp1252" and not named
        self._decoder = codecs.getincrementaldecoder(self._encoding)()

    def decode(self, block: bytes) -> str:
        """Return the text of the next block. An empty block ends the file."""
        if self._is_guessed_western and (foreign := _NOT_WESTERN.search(block)):
            # In a file that mixes the two, the fault is where the second one starts.
            valid_utf8, is_invalid, _ = block.decode("utf-8", "replace").partition("\ufffd")
            lines = max(block.count(b"\n", 0, foreign.start()), valid_utf8.count("\n") if is_invalid else 0)
            raise Undecodable(f"the text is neither UTF-8 nor Windows-1252, or mixes encodings. {_ADVICE}", lines)
        try:
            return self._decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            lines = error.object[: error.start].decode(error.encoding, "replace").count("\n")
            raise Undecodable(f"the text is not valid {self._encoding}. {_ADVICE}", lines) from None
        except UnicodeError:
            raise Undecodable(f"the text is not valid {self._encoding}. {_ADVICE}") from None
