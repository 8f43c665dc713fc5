"""An artifact's bytes on their way in and out: hashed as they pass, and never held whole."""

import codecs
import hashlib
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO

from mnemolog.domain.artifacts import INDEXED_BYTES
from mnemolog.domain.errors import Corrupt, Invalid, Unavailable
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.secrets import Screen
from mnemolog.domain.values import check_name, check_text

Content = bytes | bytearray | memoryview | str | os.PathLike[str] | IO[bytes] | Iterable[bytes | str]
CHUNK_BYTES = 2**20
IN_MEMORY = (bytes, bytearray, memoryview, str)
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", re.ASCII)
_NEVER_TEXT = ("image/", "audio/", "video/", "application/pdf")
_WIDE = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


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


def check_media_type(media_type: object) -> str:
    text = check_name(media_type, "media_type")
    if not _MEDIA_TYPE.fullmatch(text):
        raise Invalid(f"media_type must look like 'text/csv'; got {text[:60]!r}.")
    return text


@cache
def _media_types() -> dict[str, str]:
    """Python's own table, not the machine's, which differs from one to the next."""
    import mimetypes

    return {**mimetypes.MimeTypes().types_map[True], ".md": "text/markdown"}


class Intake:
    """Learns what a registration needs from the chunks that pass through it."""

    def __init__(self, content: object, name: str, media_type: str | None, secrets: Secrets) -> None:
        self._content = content
        self._media_type = media_type or _media_types().get(PurePosixPath(name).suffix.lower())
        lowered = (self._media_type or "").lower()
        self._is_text = isinstance(content, str) or lowered.startswith("text/")
        self._is_media = lowered.startswith(_NEVER_TEXT)
        self.secrets = secrets
        self._head = bytearray()
        self.hash = hashlib.sha256()
        self.size = 0

    def __iter__(self) -> Iterator[bytes]:
        chunks = chunks_of(self._content)
        for chunk in chunks if self.secrets == "allow" else self._screened(chunks):
            self.hash.update(chunk)
            self.size += len(chunk)
            self._head += chunk[: INDEXED_BYTES - len(self._head)]
            yield chunk

    def describe(self) -> tuple[str, str]:
        """The media type, guessed if none was given, and the text to index."""
        media_type, is_text, text = self._media_type, self._is_text, ""
        if is_text or not (self._is_media or 0 in self._head):
            decoder = codecs.getincrementaldecoder("utf-8-sig")("replace" if is_text else "strict")
            try:
                text = decoder.decode(self._head, final=self.size <= INDEXED_BYTES)
            except UnicodeDecodeError:
                text = ""
        return media_type or ("text/plain" if text or is_text else "application/octet-stream"), text

    def _screened(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        head = bytearray()
        while len(head) < INDEXED_BYTES and (chunk := next(chunks, None)) is not None:
            head += chunk
        whole = chain([bytes(head)], chunks)
        wide = next((name for mark, name in _WIDE.items() if head.startswith(mark)), None)
        if not self._is_text and (self._is_media or (not wide and 0 in head[:INDEXED_BYTES])):
            yield from whole
            return
        # Secrets are ASCII, so Latin-1 finds them in UTF-8 and the older encodings alike, and alters no other byte.
        encoding = wide or "latin-1"
        try:
            for text in Screen(self.secrets, "The artifact").stream(
                codecs.iterdecode(whole, encoding, "surrogatepass")
            ):
                yield text.encode(encoding, "surrogatepass")
        except UnicodeDecodeError:
            raise Invalid(
                f"The artifact starts as {encoding} text but is not, so it can't be checked for secrets. Save it again."
            ) from None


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
