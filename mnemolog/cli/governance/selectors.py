"""The options that say what to erase or hold."""

from pathlib import Path
from typing import Annotated, Any

import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.governance.group import names
from mnemolog.formats.json_text import parse
from mnemolog.formats.source import BLANKS, Source, located, size_of

_LARGEST_LIST_BYTES = 64 * 2**20

SELECTORS = "--session --run --item:items --everything"
ItemsFrom = Annotated[Path | None, typer.Option(metavar="FILE", help="A list that --json printed, or one id a line.")]


def selected(call: CommandCall, given: dict[str, Any], file: Path | None) -> dict[str, Any]:
    """Check that one thing is selected, and return all the keywords for `erase` or `hold`."""
    scope, owned = names(call, "tenant", "project", "user", "actor"), [given.get("session"), given.get("run")]
    choices = (*owned, given.get("items") or file, given["everything"], call.options.user and not any(owned))
    if sum(map(bool, choices)) != 1:
        raise typer.BadParameter("give exactly one of --user, --session, --run, --item, --items-from or --everything.")
    if given["everything"] and (not call.options.tenant or call.options.project):
        raise typer.BadParameter("--everything is a whole tenant. Give --tenant, and no --project.")
    return scope | given | ({"items": listed_ids(given.get("items"), file)} if file else {})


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
