"""`mnemolog artifacts`. An artifact's name is only ever a name: the caller says which file to read or write."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer
from rich.filesize import decimal

import mnemolog
from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import After, Limit, name_option, pairs, pairs_option
from mnemolog.cli.records import Purposes, Trust
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.text import moment, visible
from mnemolog.infrastructure import private_files

commands = Commands("artifacts", "Files that runs produce.", example="artifacts list")


@commands.add("list", example="artifacts list --user ada --run r1")
def list_(
    call: Call,
    run: Annotated[str | None, name_option("Every version that this run put.")] = None,
    session: Annotated[str | None, name_option("Every version put in this session.")] = None,
    limit: Limit = None,
    after: After = None,
) -> None:
    """List artifacts, in the order written."""
    with call.memory() as memory:
        found = memory.artifacts.list(**_given(run=run, session=session, limit=limit, after=after))
    call.out.data(found)
    if not found:
        call.found_nothing("artifacts", memory)
        return
    rows = [(a.name, a.version, decimal(a.size), a.media_type, a.run, moment(a.recorded_at), a.id) for a in found]
    print_table(call.out, Table(("artifact", "version", "size", "type", "run", "recorded", "id"), rows))


@commands.add("put", example="artifacts put report.pdf --user ada")
def put(
    call: Call,
    file: Annotated[str, typer.Argument(metavar="FILE", help="The file to store, or - for standard input.")],
    name: Annotated[str | None, name_option("The artifact's name. Default: the file's.")] = None,
    media_type: Annotated[str | None, name_option("Default: guessed from the name.", "TYPE")] = None,
    session: Annotated[str | None, name_option("The session that it belongs to.")] = None,
    classification: Annotated[str | None, name_option("public, internal, personal or restricted.", "LEVEL")] = None,
    for_purpose: Purposes = None,
    trust: Trust = None,
    subject: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A user it is about. Repeatable.")] = None,
    source: Annotated[list[str] | None, typer.Option(metavar="ID", help="An item it came from. Repeatable.")] = None,
    metadata: Annotated[list[str] | None, pairs_option("Metadata. Repeatable.")] = None,
    idempotency_key: Annotated[str | None, name_option("Makes a retry harmless.", "KEY")] = None,
) -> None:
    """Store a file as the next version of its name."""
    if file == "-" and name is None:
        raise typer.BadParameter("standard input has no name. Give --name.")
    options = _given(
        media_type=media_type, session=session, classification=classification, subjects=subject, sources=source,
        metadata=pairs(metadata, "--metadata"), idempotency_key=idempotency_key, purposes=for_purpose, trust=trust,
    )  # fmt: skip
    with call.memory(create=True) as memory:
        content = sys.stdin.buffer if file == "-" else Path(file)
        stored = memory.artifacts.put(name or Path(file).name, content, **options)
    call.out.data(stored)
    call.out.say(visible(f"Stored {stored.name}, version {stored.version} ({decimal(stored.size)}), as {stored.id}."))


@commands.add("get", example="artifacts get report.pdf --user ada --output copy.pdf")
def get(
    call: Call,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The artifact's name or id.")],
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="The file to write.")] = None,
    version: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: the latest.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write an artifact to a file or a pipe. With --json, print its description."""
    if output is None and not call.options.json and sys.stdout.isatty():
        raise typer.BadParameter("an artifact's bytes could upset the terminal. Give --output FILE, or use a pipe.")
    with call.memory() as memory:
        found = memory.artifacts.get(name, version=version)
        if output is not None:
            with memory.artifacts.open(found) as content:
                _save(content, output, force)
            call.out.say(visible(f"Wrote version {found.version} ({decimal(found.size)}) to {output}."))
        elif not call.options.json:
            with memory.artifacts.open(found) as content:
                shutil.copyfileobj(content, sys.stdout.buffer)
            sys.stdout.buffer.flush()
    call.out.data(found)


def _save(content: BinaryIO, path: Path, force: bool) -> None:
    """The file appears only once all of it has passed the check."""
    # A link is never replaced: it may be the system's own, as /dev/stdout is.
    if os.path.lexists(path) and not (force and path.is_file() and not path.is_symlink()):
        raise mnemolog.Conflict(f"{path} exists. Choose another --output, or give --force to replace a regular file.")
    try:
        with private_files.replacing(path) as file:
            shutil.copyfileobj(content, file)
    except OSError as error:
        raise mnemolog.Unavailable(f"{path} can't be written ({error.strerror}). Choose another --output.") from error


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
