"""What the governance commands share."""

from typing import Annotated, Any

import typer

from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import name_option

commands = Commands()
Reason = Annotated[str | None, name_option("Why, or a reference. It is kept.", "TEXT")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")]


def names(call: Call, *wanted: str) -> dict[str, Any]:
    """The common options that a command takes. Ignoring a scope would make it act more widely than was asked."""
    given = call.options.names()
    if unused := [key for key in ("project", "user", "agent") if key in given and key not in wanted]:
        raise typer.BadParameter(f"this command can't be narrowed by --{unused[0]}. Leave it out.")
    return {key: name for key, name in given.items() if key in wanted}
