"""From another system's export to a memory."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.owners import NO_FIELD, Owners
from mnemolog.engine.twins import twin
from mnemolog.formats.foreign.conversations import READERS
from mnemolog.formats.foreign.folders import MEMORY_FOLDER
from mnemolog.formats.foreign.graphiti import GRAPHITI
from mnemolog.formats.foreign.letta import LETTA
from mnemolog.formats.foreign.mem0 import MEM0
from mnemolog.formats.foreign.notes import Format, Message, Note, located
from mnemolog.formats.foreign.record_import import RecordImport
from mnemolog.formats.messages import MessageFile
from mnemolog.formats.source import size_of
from mnemolog.replay.loop import Progress, quiet

PLAIN = ("jsonl", "json", "csv")
_CONVERSATIONS = tuple(Format(reader.name, reader.title, reader.detect, reader.messages) for reader in READERS)
FORMATS = {format.name: format for format in (MEM0, LETTA, GRAPHITI, MEMORY_FOLDER, *_CONVERSATIONS)}
KNOWN = (
    f"Mnemolog reads files of messages ({', '.join(PLAIN)}), Markdown and text documents, "
    + ", ".join(f"{format.title} [{format.name}]" for format in FORMATS.values())
    + "."
)


class ImportedMemories(Struct, frozen=True):
    format: str
    records: int
    """Written: new ones, and new versions of those that changed at the source."""
    messages: int
    duplicates: int
    """Records and messages that were already there."""
    without_user: int
    """Those in the file that belong to no user, so that the whole project can read them."""


def import_memories(
    memory: Memory,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    user_field: str | None = None,
    shared: bool = False,
    progress: Progress = quiet,
) -> ImportedMemories:
    """Import what another system exported, or a plain file of messages. The format is detected unless it is named.

    Everything is checked before anything is stored, and what is already there is left out. Each item goes to the
    user that it names; `user_field` and `shared` are as in `Memory.import_messages`.
    """
    path = Path(path)
    own = memory.transport.address.user
    foreign = choose(path, format)
    chosen = foreign or _plain(path, format, own, user_field, shared)
    # A plain file's reader has settled its rows' users already.
    owners = Owners(own, user_field if foreign else NO_FIELD, shared, group=chosen.group_field)
    notes, without_user, count = RecordImport(memory, chosen.name), 0, 0

    def user_of(place: str, stated: str | None, origin: tuple[dict[str, Any], ...]) -> str | None:
        with located(place):
            user = owners.user_of(stated, *origin)
            owners.require_alike(user)
        return user

    def messages() -> Iterator[dict[str, Any]]:
        nonlocal without_user, count
        for item in _items(chosen, path):
            if isinstance(item, Note):
                notes.check(replace(item, user=user_of(item.place, item.user, item.origin)))
                continue
            count += 1
            user = user_of(f"{path.name}, message {count}", item.row.get("user"), item.origin)
            without_user += user is None
            yield item.row if user is None else {**item.row, "user": user}

    # This reads to the end before it stores a message, so by then the notes have been checked too.
    done = memory.import_messages(
        messages(),
        user_field=NO_FIELD,
        shared=shared,
        locate=lambda: f"{path.name}, message {count}",
        progress=progress,
    )
    stored = notes.store(progress)
    duplicates = done.duplicates + notes.total - stored
    return ImportedMemories(chosen.name, stored, done.stored, duplicates, without_user + notes.without_user)


aimport_memories = twin(import_memories)


def choose(path: Path, name: str | None) -> Format | None:
    """The foreign format that is named or detected. None leaves the path to the plain readers."""
    if name in PLAIN:
        return None
    if name is not None and name not in FORMATS:
        raise Invalid(f"{name!r} is not a format. {KNOWN}")
    if not os.path.isdir(path):  # noqa: PTH112 - it never raises
        size_of(path)
    return FORMATS[name] if name else next((format for format in FORMATS.values() if format.detect(path)), None)


def plain_rows(file: MessageFile) -> Iterator[dict[str, Any]]:
    """A file that fails at its first message may be of another kind altogether, so the error lists those we read."""
    rows = iter(file)
    try:
        first = next(rows, None)
    except Invalid as error:
        raise Invalid(f"{error} If the file is of another kind: {KNOWN}") from None
    if first is not None:
        yield first
        yield from rows


def _plain(path: Path, name: str | None, user: str | None, user_field: str | None, shared: bool) -> Format:
    if path.is_dir():
        raise Invalid(f"{path} is in no format that is known. For documents, use import_documents(). {KNOWN}")
    file = MessageFile(path, format=name, user=user, user_field=user_field, shared=shared)
    rows = iter(file) if name else plain_rows(file)
    return Format(name or "messages", "messages", Path.is_file, lambda _: (Message(row, ()) for row in rows))


def _items(format: Format, path: Path) -> Iterator[Note | Message]:
    try:
        yield from format.read(path)
    except OSError as error:
        raise Unavailable(f"{error.filename or path} can't be read: {error.strerror}. Check its permissions.") from None
