"""`mnemolog artifacts`. An artifact's name is only ever a name: the caller says which file to read or write."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer
from rich.filesize import decimal

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.folders import output_file
from mnemolog.cli.options import name_option, parse_name
from mnemolog.cli.parameters import Style, offers, prints
from mnemolog.cli.records import LABELS
from mnemolog.cli.tables import Table
from mnemolog.cli.text import moment, visible
from mnemolog.domain.labels import CLASSIFICATIONS

commands = Commands("artifacts", "Files that runs produce.", example="artifacts list")


@commands.add("list", example="artifacts list --user ada --run r1")
@prints("artifacts.list", "--run --session --limit --after")
def list_(call: CommandCall, found: list[mnemolog.Artifact]) -> None:
    """List artifacts, in the order written."""
    rows = [(a.name, a.version, decimal(a.size), a.media_type, a.run, moment(a.recorded_at), a.id) for a in found]
    call.print_list(
        Table(("artifact", "version", "size", "type", "run", "recorded", "id"), rows),
        call.nothing("artifacts"),
    )


@commands.add("put", example="artifacts put report.pdf --user ada")
@offers(
    "artifacts.put",
    f"--media-type --session {LABELS} --subject:subjects --source:sources --metadata --idempotency-key",
    media_type=Style(metavar="TYPE"),
    classification=Style(type=str, parser=parse_name, metavar="LEVEL", help=f"One of {', '.join(CLASSIFICATIONS)}."),
    subjects=Style(parser=None),
    sources=Style(parser=None),
)
def put(
    call: CommandCall,
    file: Annotated[str, typer.Argument(metavar="FILE", help="The file to store, or - for standard input.")],
    name: Annotated[str | None, name_option("The artifact's name. Default: the file's.")] = None,
    **given: Any,
) -> None:
    """Store a file as the next version of its name."""
    if file == "-" and name is None:
        raise typer.BadParameter("standard input has no name. Give --name.")
    with call.memory(create=True) as memory:
        content = sys.stdin.buffer if file == "-" else Path(file)
        stored = memory.artifacts.put(name or Path(file).name, content, **given)
    call.out.data(stored)
    call.out.say(visible(f"Stored {stored.name}, version {stored.version} ({decimal(stored.size)}), as {stored.id}."))


@commands.add("get", example="artifacts get report.pdf --user ada --output copy.pdf")
@offers("artifacts.get", "NAME --version", name=Style(help="The artifact's name or id."))
def get(
    call: CommandCall,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="The file to write.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    **given: Any,
) -> None:
    """Write an artifact to a file or a pipe. With --json, print its description."""
    if output is None and not call.options.json and sys.stdout.isatty():
        raise typer.BadParameter("an artifact's bytes could upset the terminal. Give --output FILE, or use a pipe.")
    with call.memory() as memory:
        found = memory.artifacts.get(**given)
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
    """Write the file, which appears only once all of the content has matched its hash."""
    # A link is never replaced: it may be the system's own, as /dev/stdout is.
    if os.path.lexists(path) and not (force and path.is_file() and not path.is_symlink()):
        raise mnemolog.Conflict(f"{path} exists. Choose another --output, or give --force to replace a regular file.")
    with output_file(path) as file:
        shutil.copyfileobj(content, file)
