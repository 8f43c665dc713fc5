"""Inflates gzip and zlib, within a limit that all the archives of one body share."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

from mnemolog.domain import limits
from mnemolog.domain.encodings.encoding import Decoded

GZIP, ZLIB = 31, 15  # zlib's names for the two containers
CONTAINERS = {b"\x1f\x8b": GZIP, b"x\x01": ZLIB, b"x^": ZLIB, b"x\x9c": ZLIB, b"x\xda": ZLIB}
INFLATED_BYTES = limits.STEP_BYTES
WHY_UNREADABLE = (
    f"compressed data that is damaged, is compressed twice, or inflates to more than {INFLATED_BYTES // 2**20} MiB"
)
_GZIP_HEADER = b"\x1f\x8b\x08"
_BLOCK_BYTES = 2**12
_TELLING_BYTES = 16


class Archive(NamedTuple):
    """Compressed bytes that a decoder has met. It leaves them closed, because only its caller knows the allowance.

    `read` says what the inflated bytes hold. Its second argument is the type to give their strings.
    """

    data: bytes
    read: Callable[[bytes, Callable[[str], str]], Decoded]


class Allowance:
    """How much more may be inflated for one body, and whether any of that body has had to be left unread."""

    def __init__(self) -> None:
        self._bytes_left = INFLATED_BYTES
        self.is_unreadable = False

    def inflate(self, data: bytes) -> bytes:
        """Inflate as much as can be read. Several streams may follow one another, and bytes after the last are kept."""
        plain, start = bytearray(), 0
        while start < len(data) and not self.is_unreadable:
            if (container := CONTAINERS.get(data[start : start + 2])) is None:
                return bytes(plain) + data[start:]
            start = self._inflate_stream(data, start, container, plain)
        return bytes(plain)

    def _inflate_stream(self, data: bytes, start: int, container: int, plain: bytearray) -> int:
        """Add one stream to `plain`, and return where it ended. One that is cut short is read as far as it goes."""
        inflater = zlib.decompressobj(container)
        while start < len(data) and not (inflater.eof or self.is_unreadable):
            block = data[start : start + _BLOCK_BYTES]
            try:
                piece = inflater.decompress(block, self._bytes_left + 1)
            except zlib.error:
                self.is_unreadable = True
                break
            plain += piece
            start += len(block) - len(inflater.unused_data)
            self._bytes_left -= len(piece)
            self.is_unreadable = self._bytes_left < 0
        return start


def is_archive(data: bytes) -> bool:
    """Whether some bytes are compressed. Text and ids can start as zlib does, so the start must also inflate."""
    if CONTAINERS.get(data[:2]) != ZLIB:
        return data.startswith(_GZIP_HEADER) and data[3:4] < b"\x20"  # gzip's three highest flags are never set
    inflater = zlib.decompressobj(ZLIB)
    try:
        plain = inflater.decompress(data[:_BLOCK_BYTES], _BLOCK_BYTES)
    except zlib.error:
        return False
    # A stream that was cut short has no checksum. It is told from chance if it is not text, and inflates to some.
    is_cut_short = len(plain) >= _TELLING_BYTES and plain[:_TELLING_BYTES].isascii() and not data[2:].isascii()
    return inflater.eof or len(plain) == _BLOCK_BYTES or is_cut_short
