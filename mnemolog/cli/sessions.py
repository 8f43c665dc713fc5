"""`mnemolog sessions`"""

from typing import Annotated, Any

import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import offers, prints
from mnemolog.cli.tables import Table
from mnemolog.cli.text import moment, visible

commands = Commands("sessions", "List conversations, and read one.", example="sessions list --user ada")


@commands.add("list", example="sessions list --all-users")
@prints("memory.sessions", "--limit --after")
def list_(call: CommandCall, found: list[mnemolog.SessionInfo]) -> None:
    """List sessions, oldest first."""
    rows = [(s.name, s.user, s.messages, s.started_at.date(), "ended" if s.ended_at else "open", s.id) for s in found]
    call.print_list(Table(("session", "user", "messages", "recorded", "state", "id"), rows), call.nothing("sessions"))


@commands.add("show", example="sessions show s1 --user ada --last 20")
@offers("session.messages", "--limit --last --after")
def show(
    call: CommandCall, name: Annotated[str, typer.Argument(metavar="NAME", help="The session's name.")], **given: Any
) -> None:
    """Print a session's messages, oldest first."""
    if "limit" in given and "last" in given:
        raise typer.BadParameter("give --limit or --last, not both.")
    with call.memory() as memory:
        messages = memory.session(name).messages(**given)
    call.out.data(messages)
    for message in messages:
        call.out.say(visible(f"{message.name or message.role}  {moment(message.at)}  {message.id}"), "cyan")
        call.out.say(message.text, indent=2)
    if not messages:
        hint = " A session's name is its user's own: give --user NAME. `sessions list --all-users` shows whose it is."
        call.out.remark(f"No messages in session {name!r} of {memory}.{'' if call.options.user else hint}")
