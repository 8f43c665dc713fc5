"""Imports Markdown and text files as documents."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec import Struct

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.documents import CHARACTERS
from mnemolog.domain.errors import Error, Invalid, LimitExceeded
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.domain.values import check_name
from mnemolog.engine import arguments
from mnemolog.engine.twins import twin
from mnemolog.formats.charsets import check_encoding
from mnemolog.formats.source import Source, size_of
from mnemolog.operations.documents.documents import PLAIN_SUFFIXES, DocumentChange
from mnemolog.replay.loop import Progress, quiet

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
_SUFFIXES = (*MARKDOWN_SUFFIXES, *PLAIN_SUFFIXES)


@recorded_as("LeftOut")
class LeftOut(Struct, frozen=True):
    path: str
    """The path within the folder."""
    reason: str


class ImportedDocuments(Struct, frozen=True):
    documents: list[DocumentChange]
    removed: list[DocumentChange]
    skipped: list[LeftOut]
    """Files that are not documents: hidden, binary, of another type, or links out of the folder."""
    failed: list[LeftOut]
    """Documents that could not be read or stored."""


class _Binary(Invalid):
    pass


def import_documents(
    memory: Memory,
    path: str | os.PathLike[str],
    *,
    name: str | None = None,
    prune: bool = False,
    encoding: str | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> ImportedDocuments:
    """Store a file as a document, or store each file of a folder as `<name>/<path within it>`.

    Args:
        memory: The memory that gets the documents.
        path: A Markdown or text file, or a folder of them.
        name: The name to store it under, by default that of the file or folder.
        prune: Whether to remove the folder's documents whose files have gone.
        encoding: The encoding of the text, which is detected by default.
        progress: A function that is told the task, the number of files done and their total.
        **options: The labels, `metadata`, `format` and `origin` of `documents.put`.

    Returns:
        What changed in each document, and the files of a folder that were skipped or failed.

    Raises:
        Conflict: No `name` is given, and the default one belongs to a different file from another place.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise Invalid("Give the path of a file or a folder. To store a text, call mem.documents.put(name, text).")
    if "idempotency_key" in options:
        raise Invalid("An import of documents is always safe to repeat. Leave idempotency_key out.")
    check_encoding(encoding)
    arguments.change(**{label: value for label, value in options.items() if label != "format"})
    source = Path(path).expanduser()
    own_name = Path(os.path.abspath(source)).name  # noqa: PTH100 - a link keeps its own name
    origin = _normal(os.path.realpath(source)) if name is None else None
    name = check_name(_normal(own_name) if name is None else name, "name")
    options.setdefault("origin", origin)
    if os.path.isdir(source):  # noqa: PTH112 - it never raises, and reading says what is wrong
        return _Folder(memory, source, name.rstrip("/"), encoding, options).put(prune, progress)
    if prune:
        raise Invalid(f"{source} is not a folder, so there is nothing to prune. Check the path.")
    options.setdefault("format", "text" if source.suffix.lower() in PLAIN_SUFFIXES else None)
    return ImportedDocuments([memory.documents.put(name, _text_of(source, encoding), **options)], [], [], [])


aimport_documents = twin(import_documents)


class _Folder:
    def __init__(self, memory: Memory, root: Path, name: str, encoding: str | None, options: dict[str, Any]) -> None:
        self._documents = memory.documents
        self._root = root.resolve()
        self._prefix = f"{name}/"
        self._encoding = encoding
        self._options = options
        self._result = ImportedDocuments([], [], [], [])

    def put(self, prune: bool, progress: Progress) -> ImportedDocuments:
        files = sorted(self._files())
        if not (files or prune or self._result.failed):
            raise Invalid(f"{self._root} holds no Markdown or text files ({', '.join(_SUFFIXES)}). Check the path.")
        for done, file in enumerate(files, 1):
            self._put(file)
            progress("Importing", done, len(files))
        if prune:
            self._prune()
        return self._result

    def _files(self) -> Iterator[Path]:
        folders = [self._root]
        while folders:
            folder = folders.pop()
            try:
                for path in sorted(folder.iterdir()):
                    if reason := self._objection(path):
                        self._result.skipped.append(LeftOut(self._within(path), reason))
                    elif path.is_dir():
                        folders.append(path)
                    else:
                        yield path
            except OSError as error:
                self._result.failed.append(LeftOut(self._within(folder), f"It can't be read: {error.strerror}."))

    def _objection(self, path: Path) -> str | None:
        if path.name.startswith("."):
            return "hidden"
        if path.is_symlink():
            target = Path(os.path.realpath(path))
            if not target.is_relative_to(self._root):
                return "a link out of the folder"
            if not target.is_file() or any(part.startswith(".") for part in target.relative_to(self._root).parts):
                return "a link to no visible file"
        is_document = path.is_file() and path.suffix.lower() in _SUFFIXES
        return None if is_document or path.is_dir() else "not Markdown or text"

    def _put(self, file: Path) -> None:
        within, result, text = self._within(file), self._result, None
        try:
            text = _text_of(file, self._encoding)
            result.documents.append(self._documents.put(self._prefix + within, text, **self._options))
        except _Binary:
            result.skipped.append(LeftOut(within, "binary"))
        except Error as error:
            if text is not None and not isinstance(error, Invalid | LimitExceeded):
                raise  # the store has failed, so the next file would fail too
            result.failed.append(LeftOut(within, str(error)))

    def _prune(self) -> None:
        """Remove the documents whose files have gone. A file or folder that was skipped or failed is still there."""
        result = self._result
        present = {change.name.removeprefix(self._prefix) for change in result.documents}
        present |= {one.path for one in (*result.skipped, *result.failed)}
        for document in self._documents.list(prefix=self._prefix, own=True):
            path = PurePosixPath(document.name.removeprefix(self._prefix))
            if present.isdisjoint(map(str, (path, *path.parents))):
                result.removed.append(self._documents.remove(document.name))

    def _within(self, path: Path) -> str:
        return _normal(path.relative_to(self._root).as_posix())


def _normal(name: str) -> str:
    """Spell a file's name the same on every system. A byte that is not part of a character becomes an escape."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _text_of(path: Path, encoding: str | None) -> str:
    size_of(path)
    source, parts, size = Source(path, encoding), [], 0
    binary = _Binary(f"{path.name} is binary data, not text. Save it as Markdown or plain text.")
    try:
        for part in source.chunks():
            parts.append(part)
            if "\0" in part:
                raise binary
            if (size := size + len(part)) > CHARACTERS:
                raise LimitExceeded(f"{path.name} has over {CHARACTERS:,} characters, the limit. Split it.")
    except Invalid as error:
        # The decoder advises saving a binary file as CSV, which suits only messages.
        raise (binary if "not text" in str(error) else Invalid(f"{source.place()}: {error}")) from None
    return "".join(parts).removesuffix("\x1a")
