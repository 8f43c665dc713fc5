"""Memory kept as Markdown: OpenClaw's workspace, and Hermes's `memories` folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from mnemolog.domain.errors import Invalid, LimitExceeded
from mnemolog.formats.foreign.entries import ForeignFormat
from mnemolog.formats.source import Source, size_of
from mnemolog.operations.records.record_import import ForeignRecord

_FILE_BYTES = 16 * 2**20
_CURATED = ("MEMORY", "USER")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DIVIDER = re.compile(r"^[ \t]*§[ \t]*$", re.MULTILINE)
_FRONT_MATTER = re.compile(r"---\n(?=[\w-]+:).*?\n---\n", re.DOTALL)
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s*")
_PASTED_MARKER = re.compile(r"^([ \t]*(?:[-*+]|\d+[.)]|#+))\xa0", re.MULTILINE)


def _named(folder: Path) -> list[Path]:
    """Find MEMORY.md and USER.md by exact spelling. Where names ignore case, a manual's memory.md must not match."""
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(file for file in files if file.stem in _CURATED and file.suffix.lower() == ".md")


def _files(folder: Path) -> list[Path]:
    found = [*_named(folder), *_named(folder / "memories"), *sorted((folder / "memory").rglob("*.[mM][dD]"))]
    root = folder.resolve()
    return [file for file in found if file.is_file() and file.resolve().is_relative_to(root)]


def _detect(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return path.is_dir() and any(
            file.stem == "MEMORY" or file.parent.name == "memories" or _day(file) for file in _files(path)
        )
    return False


def _read(path: Path) -> Iterator[ForeignRecord]:
    root = path if path.is_dir() else path.parent
    files = _files(path) if path.is_dir() else [path]
    if not files:
        raise Invalid(f"{path} has no MEMORY.md, USER.md or memory/*.md. Name the agent's workspace.")
    is_empty = True
    for file in files:
        text = _text(file)
        # Hermes's home and its memories folder are two ways to name the same files.
        name = file.relative_to(root).as_posix().removeprefix("memories/")
        for line, headings, entry in _divided(text) if _DIVIDER.search(text) else _blocks(text):
            is_empty = False
            words = f"{' > '.join(headings)}: {entry}" if headings else entry
            yield ForeignRecord(f"{name}, line {line}", f"{name}:{line}", words, valid_from=_day(file), file=name)
    if is_empty:
        raise Invalid(f"{path} holds no entries: its memory is empty, or has only headings. Check the path.")


def _day(file: Path) -> datetime | None:
    if found := _DAY.match(file.name):
        with suppress(ValueError):
            return datetime.fromisoformat(found[0]).replace(tzinfo=UTC)
    return None


def _text(file: Path) -> str:
    if size_of(file) > _FILE_BYTES:
        raise LimitExceeded(f"{file.name} has over {_FILE_BYTES:,} bytes. Split it.")
    return Source(file).text().replace("\ufeff", "").rstrip("\x1a")


def _divided(text: str) -> Iterator[tuple[int, list[str], str]]:
    line = 1
    for part in _DIVIDER.split(text):
        if entry := part.strip():
            blank = part.count("\n", 0, len(part) - len(part.lstrip()))
            yield line + blank, [], "\n".join(map(str.rstrip, entry.split("\n")))
        line += part.count("\n")


def _blocks(text: str) -> Iterator[tuple[int, list[str], str]]:
    """Yield the line, the headings and the text of each outermost list item, paragraph, table or code block."""
    from markdown_it import MarkdownIt

    if front := _FRONT_MATTER.match(text):
        text = "\n" * front[0].count("\n") + text[front.end() :]
    # Text pasted from a web page can have a no-break space after a marker, where Markdown wants a plain one.
    lines, tokens = text.split("\n"), MarkdownIt().disable("inline").parse(_PASTED_MARKER.sub(r"\1 ", text))
    headings: dict[int, str] = {}
    for index, token in enumerate(tokens):
        is_item = token.type == "list_item_open" and token.level == 1
        if token.map is None or (token.level and not is_item) or token.type.endswith(("list_open", "hr")):
            continue
        if token.type == "heading_open":
            level = int(token.tag[1])
            headings = {n: title for n, title in headings.items() if n < level} | {level: tokens[index + 1].content}
            continue
        entry = "\n".join(line.rstrip() for line in lines[slice(*token.map)])
        if entry := (_BULLET.sub("", entry, count=1) if is_item else entry).strip():
            yield token.map[0] + 1, list(filter(None, headings.values())), entry


MEMORY_FOLDER = ForeignFormat("memory-md", "MEMORY.md folders (OpenClaw, Hermes)", _detect, _read)
