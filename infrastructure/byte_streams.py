"""Content as a stream of bounded chunks, and a reader that checks a stream against its hash."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from mnemolog.domain.errors import Corrupt, Invalid, Unavailable
from mnemolog.domain.values import check_text

CHUNK_BYTES = 2**20
IN_MEMORY = (bytes, bytearray, memoryview, str)


def chunks_of(content: Any) -> Iterator[bytes]:
    if isinstance(content, IN_MEMORY):
        yield from _pieces(content)
    elif isinstance(content, os.PathLike):
        try:
            with Path(content).open("rb") as file:
                yield from chunks_of(file)
        except (OSError, ValueError) as error:
            raise Invalid(f"The artifact's file can't be read ({error}). Check the path.") from error
    elif hasattr(content, "read"):
        while (chunk := content.read(CHUNK_BYTES)) not in (b"", ""):
            yield from _pieces(chunk)
    elif isinstance(content, Iterable) and not isinstance(content, Mapping):
        for chunk in content:
            yield from _pieces(chunk)
    else:
        raise _not_content(content)


def _pieces(chunk: object) -> Iterator[bytes]:
    if not isinstance(chunk, IN_MEMORY):
        raise _not_content(chunk)
    if isinstance(chunk, memoryview):
        chunk = chunk.cast("B") if chunk.c_contiguous and chunk.nbytes else chunk.tobytes()
    for start in range(0, len(chunk), CHUNK_BYTES):
        piece = chunk[start : start + CHUNK_BYTES]
        yield check_text(piece, "The artifact").encode() if isinstance(piece, str) else bytes(piece)


def _not_content(value: object) -> Invalid:
    return Invalid(
        f"An artifact can't be made of {type(value).__name__}. "
        "Give bytes, text, a Path, a binary file or an iterable of chunks."
    )


class CheckedReader(io.RawIOBase):
    """Holds back the last bytes until the hash matches, so that nobody reads a damaged blob to its end."""

    def __init__(
        self, source: BinaryIO, size: int, sha256: str, what: str, explain: Callable[[], None] = lambda: None
    ) -> None:
        """`explain` may raise a better reason than damage for content that doesn't match."""
        self._explain = explain
        self._source = source
        self._left = size
        self._expected = sha256
        self._what = what
        self._hash = hashlib.sha256()
        self._damaged = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not len(buffer):
            return 0
        try:
            data = self._source.read(min(len(buffer), self._left + 1))
            self._left -= len(data)
            self._hash.update(data)
            if self._left <= 0 or not data:
                sound = self._left == 0 and not self._source.read(1) and self._hash.hexdigest() == self._expected
                self._damaged, self._left = self._damaged or not sound, 0
        except OSError as error:
            raise Unavailable(f"{self._what} can't be read ({error.strerror}). Check the disk.") from error
        if self._damaged:
            self._explain()
            raise damaged(self._what, "has been altered")
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        whole = io.BytesIO()
        while chunk := self.read(min(CHUNK_BYTES, self._left + 1)):
            whole.write(chunk)
        return whole.getvalue()

    def close(self) -> None:
        self._source.close()
        super().close()


def damaged(what: str, how: str) -> Corrupt:
    return Corrupt(f"{what} {how}. Restore blobs/ from a backup, or put the same content again.")
