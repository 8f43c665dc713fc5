"""Finds a run's folder, unpacks its archive, and decodes its files."""

import gzip
import json
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TypeVar

import msgspec

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid
from mnemolog.formats.source import BAD_INPUT, located
from mnemolog.formats.tandem.schema import OWN_FILES, STATE
from mnemolog.infrastructure import private_files

T = TypeVar("T")
_FILE_BYTES = 256 * 2**20
_ARCHIVE_BYTES = 4 * 2**30
_ARCHIVE_MEMBERS = 100_000
_READ_BYTES = 4 * 2**20  # above what a file's content is copied in


def is_tandem(path: str | os.PathLike[str]) -> bool:
    """Whether this is a run's folder, or is named like the archive of one.

    Args:
        path: The folder or file to test.
    """
    return Path(path, STATE).is_file() or (Path(path).is_file() and os.fspath(path).endswith(".tar.gz"))


@contextmanager
def opened(path: Path) -> Iterator[Path]:
    if not is_tandem(path):
        raise Invalid(f"there is no {STATE} here. Give the folder of one run, or its .tar.gz archive.")
    if path.is_dir():
        yield path.resolve()
        return
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        try:
            _unpack(path, root)
        except (tarfile.TarError, OSError, EOFError, ValueError, zlib.error) as error:
            raise Invalid(f"the archive can't be unpacked ({error}). Copy it again.") from None
        found = list(root.glob(STATE)) or list(root.glob(f"*/{STATE}"))
        if len(found) != 1:
            raise Invalid(f"the archive holds {len(found)} files named {STATE}. It must hold one run.")
        yield found[0].parent


def artifact_in(folder: Path, path: str) -> Path | None:
    """Find an artifact's file. It must be in the folder, and not one of Tandem's own, which hold lease tokens."""
    try:
        file = (folder / path).resolve()
        return file if file.is_file() and file.relative_to(folder).parts[0] not in OWN_FILES else None
    except (OSError, ValueError, RuntimeError):
        return None


def read_json(folder: Path, name: str, kind: type[T]) -> T:
    return _decoded(_content(folder, name), kind, name)


def read_lines(folder: Path, name: str, kind: type[T]) -> list[T]:
    lines = _content(folder, name).split("\n") if (folder / name).exists() else []
    return [_decoded(line, kind, f"{name}, line {number}") for number, line in enumerate(lines, 1) if line.strip()]


@contextmanager
def within(place: object) -> Iterator[None]:
    """Like `located`, but it also turns a failure to decode into `Invalid`."""
    try:
        with located(str(place), BAD_INPUT):
            yield
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Invalid(f"{place}: {error}. Repair it, and import again.") from None


def _content(folder: Path, name: str) -> str:
    file = folder / name
    if not file.is_file():
        raise Invalid(f"{name} is not a plain file. Replace it with one.")
    try:
        limits.enforce(name, file.stat().st_size, _FILE_BYTES, "bytes", "Import a shorter run.")
        content = file.read_bytes()
    except OSError as error:
        raise Invalid(f"{name} can't be read ({error.strerror}). Check its permissions.") from None
    with within(name):
        return content.decode(json.detect_encoding(content))


def _decoded(text: str, kind: type[T], place: str) -> T:
    with within(place):
        return msgspec.json.decode(text, type=kind)


class _Archive(gzip.GzipFile):
    """`tarfile` reads a long name or an extended header in one call, whatever size it claims to have."""

    def read(self, size: int | None = -1) -> bytes:
        limits.enforce("A header of the archive", size or 0, _READ_BYTES, "bytes", "Pack the folder again.")
        return super().read(size)


def _unpack(path: Path, root: Path) -> None:
    """Only plain files are written, so no link can lead a later one out of `root`."""
    size = 0
    with _Archive(path) as packed, tarfile.open(fileobj=packed, mode="r:") as archive:
        for count, member in enumerate(archive, 1):
            size += member.size
            limits.enforce("The archive", count, _ARCHIVE_MEMBERS, "files", "Unpack it, and import the folder.")
            limits.enforce("The archive", size, _ARCHIVE_BYTES, "bytes", "Unpack it, and import the folder.")
            target = root / member.name
            if ".." in PurePosixPath(member.name).parts or not target.resolve().is_relative_to(root):
                raise Invalid(f"the archive's file {member.name!r} lies outside it. Pack the folder again.")
            if member.isfile() and (source := archive.extractfile(member)):
                private_files.make_folder(target.parent)
                with source, private_files.replacing(target, durable=False) as copy:
                    shutil.copyfileobj(source, copy)
