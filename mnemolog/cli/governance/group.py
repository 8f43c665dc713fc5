"""What the governance commands share."""

from typing import Any

import typer

from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands

commands = Commands()


def names(call: CommandCall, *wanted: str) -> dict[str, Any]:
    """Return the wanted common options, and refuse any other scope. Ignoring it would act more widely than asked."""
    given = call.options.names()
    if unused := [key for key in ("project", "user", "agent") if key in given and key not in wanted]:
        raise typer.BadParameter(f"this command can't be narrowed by --{unused[0]}. Leave it out.")
    return {key: name for key, name in given.items() if key in wanted}
