"""The options that say what to erase or hold."""

from pathlib import Path
from typing import Annotated, Any

import typer

import mnemolog
from mnemolog.cli.call import Call
from mnemolog.cli.governance.group import names
from mnemolog.cli.options import name_option
from mnemolog.formats.json_text import parse
from mnemolog.formats.source import BLANKS, Source, located, size_of

_LARGEST_LIST_BYTES = 64 * 2**20

Session = Annotated[str | None, name_option("A session. --user and --project say whose.")]
Run = Annotated[str | None, name_option("A run. --user and --project say whose.")]
Items = Annotated[list[str] | None, name_option("An item or a step. Repeatable.", "ID")]
ItemsFrom = Annotated[Path | None, typer.Option(metavar="FILE", help="A list that --json printed, or one id a line.")]
Everything = Annotated[bool, typer.Option("--everything", help="The whole of --tenant.")]


def selected(
    call: Call, session: str | None, run: str | None, items: list[str] | None, file: Path | None, everything: bool
) -> dict[str, Any]:
    """As keywords of `erase` and `hold`."""
    given, user = names(call, "tenant", "project", "user", "actor"), call.options.user
    if sum(map(bool, (session, run, items or file, everything, user and not (session or run)))) != 1:
        raise typer.BadParameter("give exactly one of --user, --session, --run, --item, --items-from or --everything.")
    if everything and (not call.options.tenant or call.options.project):
        raise typer.BadParameter("--everything is a whole tenant. Give --tenant, and no --project.")
    chosen = {"session": session, "run": run, "items": listed_ids(items, file), "everything": everything}
    return given | {key: value for key, value in chosen.items() if value}


def listed_ids(items: list[str] | None, file: Path | None) -> list[Any]:
    return [*(items or ()), *(_ids_in(file) if file else ())]


def _ids_in(file: Path) -> list[Any]:
    if size_of(file) > _LARGEST_LIST_BYTES:
        raise mnemolog.LimitExceeded(f"{file} is too large for a list of ids. Split it.")
    text = Source(file).text().strip(BLANKS)
    with located(str(file)):
        entries = parse(text) if text.startswith("[") else text.split()
    if not entries:
        raise mnemolog.Invalid(f"{file} lists no items. Nothing was changed.")
    return [entry.get("id") if isinstance(entry, dict) else entry for entry in entries]
