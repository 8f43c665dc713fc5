"""`mnemolog import`"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import NO_EMBEDDER, CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.documents import NoEmbed, embed, store_documents
from mnemolog.cli.parameters import Style, offers
from mnemolog.cli.text import counted
from mnemolog.domain.owners import NO_FIELD
from mnemolog.formats.documents import MARKDOWN_SUFFIXES
from mnemolog.formats.foreign.importing import FORMATS, KNOWN, PLAIN, choose, import_memories
from mnemolog.formats.messages import MessageFile
from mnemolog.formats.source import Source
from mnemolog.operations.documents.documents import PLAIN_SUFFIXES

commands = Commands()
_FORMAT_NAMES = (*PLAIN, *FORMATS)
_STARTS_AS_JSON = re.compile(r'[\s\ufeff]*(?:\[\s*)?\{\s*"')


@commands.add("import", example="import chats.jsonl --tenant acme")
@offers(
    MessageFile,
    "--format --session --user-field --shared --date-order --timezone --encoding",
    format=Style(metavar="FORMAT", help=f"One of {', '.join(_FORMAT_NAMES)}. By default it is detected."),
    user_field=Style(metavar="FIELD"),
    date_order=Style(type=Literal["dmy", "mdy"], parser=None, metavar=None),
    timezone=Style(metavar="ZONE"),
)
def import_(
    call: CommandCall,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Messages, another system's export, Markdown, text or a folder.")
    ],
    no_embed: NoEmbed = False,
    **given: Any,
) -> None:
    """Store messages, documents or another system's memories, and index them.

    The whole file is checked first, and a bad one stores nothing. Messages that are already there are left out, so it
    is safe to run again. Markdown, plain prose and folders become documents, as with `mnemolog documents import`.
    """
    format, encoding = given.get("format"), given.get("encoding")
    if format is not None and format not in _FORMAT_NAMES:
        raise typer.BadParameter(f"{format!r} is not one of {', '.join(_FORMAT_NAMES)}.", param_hint="--format")
    if foreign := choose(file, format):
        if given.keys() & {"session", "date_order", "timezone", "encoding"}:
            raise typer.BadParameter(
                f"--session, --date-order, --timezone and --encoding don't apply to {foreign.title}. "
                "Leave them out, or name a plain format with --format."
            )
        _store_foreign(call, file, no_embed, **given | {"format": foreign.name})
    elif given.keys() <= {"shared", "encoding"} and _holds_documents(file, encoding):
        store_documents(call, no_embed, path=file, encoding=encoding)
    else:
        source = MessageFile(file, user=call.options.user, other_kinds=KNOWN, **given)
        # No model is involved until the messages are stored and indexed, so its failure can't be taken for theirs.
        with call.using(embedder=NO_EMBEDDER).store(create=True) as store:
            result = store_messages(call, call.scope(store), source)
            with call.out.progress() as progress:
                store.sync(progress=progress)
        call.out.data({**result, "embedded": not no_embed and embed(call, "messages")})


def store_messages(
    call: CommandCall, memory: mnemolog.Memory, source: MessageFile, *, indent: int = 0
) -> dict[str, Any]:
    """Import a file, and say what became of its messages."""
    with call.out.progress() as progress:
        done = source.import_into(memory, progress)
    without_user = source.without_user
    spread = counted(done.sessions, "session") + (f", {counted(done.users, 'user')}" if done.users else "")
    call.out.say(
        f"Stored {counted(done.stored, 'message')}; {done.duplicates:,} already there ({spread}).", indent=indent
    )
    if without_user:
        call.out.warn(
            f"{counted(without_user, 'message')} had no user. Such messages belong to the whole project, and all its "
            'users can read them. A "user" field or --user keeps a message to one user.'
        )
    return {**msgspec.structs.asdict(done), "without_user": without_user}


def _store_foreign(call: CommandCall, file: Path, no_embed: bool, format: str, **options: Any) -> None:
    with call.using(embedder=NO_EMBEDDER).store(create=True) as store, call.out.progress() as progress:
        done = import_memories(call.scope(store), file, format, progress=progress, **options)
        store.sync(progress=progress)
    call.out.say(
        f"{FORMATS[format].title}: stored {counted(done.records, 'record')} and {counted(done.messages, 'message')}; "
        f"{done.duplicates:,} already there."
    )
    if format == "memory-md":
        call.out.remark("Only the memory files were read. For any others, use `mnemolog documents import`.")
    if done.without_user:
        call.out.warn(
            f"{counted(done.without_user, 'item')} had no user. Such items belong to the whole project, and all its "
            "users can read them. --user keeps them to one user."
        )
    embedded = not no_embed and embed(call, "memories")
    call.out.data({**msgspec.structs.asdict(done), "embedded": embedded})


def _holds_documents(file: Path, encoding: str | None) -> bool:
    """Tell documents from messages. Text that starts as JSON counts as messages, so that its fault is reported."""
    suffix = file.suffix.lower()
    if os.path.isdir(file) or suffix in MARKDOWN_SUFFIXES:  # noqa: PTH112 - it never raises
        return True
    if suffix not in PLAIN_SUFFIXES:
        return False
    messages = MessageFile(file, session="any", user="any", user_field=NO_FIELD, date_order="dmy", encoding=encoding)
    try:
        next(iter(messages))
    except mnemolog.Invalid:
        with suppress(mnemolog.Invalid):  # the import says what is wrong with the encoding
            return not _STARTS_AS_JSON.match(next(Source(file, encoding).chunks()))
        return True
    return False
