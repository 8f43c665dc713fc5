"""An artifact's bytes on their way in. They are screened and hashed as they pass, and are never held whole."""

import codecs
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import PurePosixPath
from typing import IO

from mnemolog.domain.artifacts import INDEXED_BYTES
from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.secrets import Screen
from mnemolog.domain.values import check_name
from mnemolog.infrastructure.byte_streams import chunks_of

Content = bytes | bytearray | memoryview | str | os.PathLike[str] | IO[bytes] | Iterable[bytes | str]
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", re.ASCII)
_NEVER_TEXT = ("image/", "audio/", "video/", "application/pdf")
_WIDE = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def check_media_type(media_type: object) -> str:
    text = check_name(media_type, "media_type")
    if not _MEDIA_TYPE.fullmatch(text):
        raise Invalid(f"media_type must look like 'text/csv'; got {text[:60]!r}.")
    return text


@cache
def _media_types() -> dict[str, str]:
    """Use Python's own table of extensions, because the system's table differs from one machine to the next."""
    import mimetypes

    return {**mimetypes.MimeTypes().types_map[True], ".md": "text/markdown"}


class TextStream:
    """A stream of UTF-8 that is treated as a str is: indexed and checked for secrets, whatever its media type."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        return chunks_of(self._file)


class Intake:
    """Iterates over the content's chunks, and meanwhile works out its hash, its size and the text to index."""

    def __init__(self, content: object, name: str, media_type: str | None, secrets: Secrets) -> None:
        self._content = content
        self._media_type = media_type or _media_types().get(PurePosixPath(name).suffix.lower())
        lowered = (self._media_type or "").lower()
        self._is_text = isinstance(content, str | TextStream) or lowered.startswith("text/")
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
        """Return the media type, which is guessed if none was given, and the text to index."""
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
