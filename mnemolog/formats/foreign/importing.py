"""Imports what another memory system or agent has exported."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.owners import NO_FIELD, Owners
from mnemolog.engine.local_transport import local_handle
from mnemolog.engine.twins import twin
from mnemolog.formats.foreign.conversations import READERS
from mnemolog.formats.foreign.entries import ForeignFormat, ForeignMessage
from mnemolog.formats.foreign.folders import MEMORY_FOLDER
from mnemolog.formats.foreign.graphiti import GRAPHITI
from mnemolog.formats.foreign.letta import LETTA
from mnemolog.formats.foreign.mem0 import MEM0
from mnemolog.formats.messages import MessageFile
from mnemolog.formats.source import located, size_of
from mnemolog.operations.records.record_import import ForeignRecord, RecordImport
from mnemolog.replay.loop import Progress, quiet

PLAIN = ("jsonl", "json", "csv")
FORMATS = {format.name: format for format in (MEM0, LETTA, GRAPHITI, MEMORY_FOLDER, *READERS)}
KNOWN = (
    f"Mnemolog reads files of messages ({', '.join(PLAIN)}), Markdown and text documents, "
    + ", ".join(f"{format.title} [{format.name}]" for format in FORMATS.values())
    + "."
)


class ImportedMemories(Struct, frozen=True):
    format: str
    records: int
    """The records written: new ones, and new versions of those that changed at the source."""
    messages: int
    duplicates: int
    """Records and messages that were already there."""
    without_user: int
    """The items of the file that belong to no user. The whole project can read them."""


def import_memories(
    memory: Memory,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    user_field: str | None = None,
    shared: bool = False,
    progress: Progress = quiet,
) -> ImportedMemories:
    """Import what another system exported, or a plain file of messages.

    Everything is checked before anything is stored, and what is already there is left out. Each item goes to the
    user that it names.

    Args:
        memory: The memory to import into. If it has a user, items of any other user are refused.
        path: The exported file or folder.
        format: The name of the format, such as `mem0` or `jsonl`. By default it is detected.
        user_field: The field that names each item's user, or `none` if no field does.
        shared: Whether items with no user, among others that have one, go to the whole project. Otherwise they are
            refused.
        progress: A function that is told the task, how much of it is done and its total.
    """
    path = Path(path)
    own = memory.transport.address.user
    foreign = choose(path, format)
    chosen = foreign or _plain(path, format, own, user_field, shared)
    # A plain file's reader has settled its rows' users already.
    owners = Owners(own, user_field if foreign else NO_FIELD, shared, group=chosen.group_field)
    records, without_user, count = RecordImport(lambda: local_handle(memory.transport), chosen.name), 0, 0

    def user_of(place: str, stated: str | None, origin: tuple[dict[str, Any], ...]) -> str | None:
        with located(place):
            user = owners.user_of(stated, *origin)
            owners.require_alike(user)
        return user

    def messages() -> Iterator[dict[str, Any]]:
        nonlocal without_user, count
        for item in _items(chosen, path):
            if isinstance(item, ForeignRecord):
                user = user_of(item.place, item.user, item.origin)
                with located(item.place):
                    records.check(replace(item, user=user))
                continue
            count += 1
            user = user_of(f"{path.name}, message {count}", item.row.get("user"), item.origin)
            without_user += user is None
            yield item.row if user is None else {**item.row, "user": user}

    # This reads to the end before it stores a message, so by then the records have been checked too.
    done = memory.import_messages(
        messages(),
        user_field=NO_FIELD,
        shared=shared,
        locate=lambda: f"{path.name}, message {count}",
        progress=progress,
    )
    stored = records.store(progress)
    duplicates = done.duplicates + records.total - stored
    return ImportedMemories(chosen.name, stored, done.stored, duplicates, without_user + records.without_user)


aimport_memories = twin(import_memories)


def choose(path: Path, name: str | None) -> ForeignFormat | None:
    """Return the foreign format that is named or detected, or None if the path is for the plain readers."""
    if name in PLAIN:
        return None
    if name is not None and name not in FORMATS:
        raise Invalid(f"{name!r} is not a format. {KNOWN}")
    if not os.path.isdir(path):  # noqa: PTH112 - it never raises
        size_of(path)
    return FORMATS[name] if name else next((format for format in FORMATS.values() if format.detect(path)), None)


def _plain(path: Path, name: str | None, user: str | None, user_field: str | None, shared: bool) -> ForeignFormat:
    if path.is_dir():
        raise Invalid(f"{path} is in no format that is known. For documents, use import_documents(). {KNOWN}")
    file = MessageFile(
        path, format=name, user=user, user_field=user_field, shared=shared, other_kinds="" if name else KNOWN
    )
    return ForeignFormat(
        name or "messages", "messages", Path.is_file, lambda _: (ForeignMessage(row, ()) for row in file)
    )


def _items(format: ForeignFormat, path: Path) -> Iterator[ForeignRecord | ForeignMessage]:
    try:
        yield from format.read(path)
    except OSError as error:
        raise Unavailable(f"{error.filename or path} can't be read: {error.strerror}. Check its permissions.") from None
