"""Cutting a blob into parts of one size, and reading those as one file, for places that store small objects."""

import io
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from mnemolog.domain.errors import Unavailable


def split(chunks: Iterable[bytes], part_bytes: int) -> Iterator[bytes]:
    """Yield whole parts, and then a shorter one, which may be empty."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= part_bytes:
            yield bytes(memoryview(held)[:part_bytes])
            del held[:part_bytes]
    yield bytes(held)


def joined(parts: Iterator[bytes]) -> BinaryIO:
    """Return a file that fetches each part when the reader reaches it."""
    return io.BufferedReader(_Joined(parts))


class _Joined(io.RawIOBase):
    def __init__(self, parts: Iterator[bytes]) -> None:
        self._parts = parts
        self._part = io.BytesIO()
        self._failure: Unavailable | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._failure:  # the parts have stopped, which must not pass for the end of the blob
            raise self._failure
        try:
            while not (count := self._part.readinto(buffer)) and (part := next(self._parts, None)) is not None:
                self._part = io.BytesIO(part)
        except Unavailable as error:
            self._failure = error
            raise
        return count
