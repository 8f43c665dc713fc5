"""`mnemolog runs import` and `mnemolog runs export`"""

import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mnemolog.cli.call import NO_EMBEDDER, CommandCall
from mnemolog.cli.options import name_option
from mnemolog.cli.parameters import Style, offers
from mnemolog.cli.runs.group import commands
from mnemolog.cli.text import counted
from mnemolog.domain.errors import Invalid
from mnemolog.formats import tandem
from mnemolog.formats.runs import export_run, import_runs

_NAMES_SHOWN = 5


@commands.add("import", example="runs import incident.jsonl --user ada")
@offers(import_runs, "--name --encoding --user-field", user_field=Style(metavar="FIELD"))
def import_(
    call: CommandCall,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A file of runs, or a Tandem folder.")],
    **given: Any,
) -> None:
    """Store runs from a run file, tau-bench, SWE-agent, an OpenAI-style transcript or Tandem.

    A bad file stores nothing. Runs that are already there are left out, so it is safe to run again.
    """
    with call.using(embedder=NO_EMBEDDER).memory(create=True) as memory:
        if tandem.is_tandem(path):
            stored = tandem.read_folder(memory, path, given.get("name"), user_field=given.get("user_field"))
            call.out.say(f"Imported {path} as run {stored!r}.")
            return call.out.data({"added": [stored]})
        done = import_runs(memory, path, **given)
    call.out.say(f"Stored {counted(len(done.added), 'run')}; {len(done.duplicates):,} already there.")
    more = len(done.added) - _NAMES_SHOWN
    for line in [*done.added[:_NAMES_SHOWN], *([f"and {more:,} more"] if more > 0 else [])]:
        call.out.say(line, indent=2)
    return call.out.data(done)


@commands.add("export", example="runs export refund-17 incident.jsonl --user ada")
def export(
    call: CommandCall,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The run's name or id.")],
    path: Annotated[Path, typer.Argument(metavar="PATH", help="The file; for Tandem, the folder to make one in.")],
    format: Annotated[Literal["mnemolog", "tandem"], typer.Option(help="Only the first replays exactly.")] = "mnemolog",
    redact: Annotated[str | None, name_option("Pass every string through this function.", "MODULE:FUNCTION")] = None,
) -> None:
    """Write a run to a file that replays elsewhere, or to a Tandem folder."""
    if redact and format == "tandem":
        raise typer.BadParameter("--redact works only with --format mnemolog.")
    with call.using(embedder=NO_EMBEDDER).memory() as memory:
        if format == "tandem":
            path = tandem.write_folder(memory, name, path)
        else:
            export_run(memory, name, path, _function(redact) if redact else None)
    call.out.say(f"Wrote {path}.")
    call.out.data({"run": name, "path": str(path), "format": format, "redacted": bool(redact)})


def _function(name: str) -> Callable[[str], str]:
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))  # as `python -m` would
    try:
        function: Callable[[str], str] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise Invalid(f"--redact {name} can't be loaded: {error}. Write it as module:function.") from None
    return function
