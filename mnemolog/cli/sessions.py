"""`mnemolog sessions`"""

from typing import Annotated

import typer

from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import After, Limit
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.text import moment, visible

commands = Commands("sessions", "List conversations, and read one.", example="sessions list --user ada")


@commands.add("list", example="sessions list --all-users")
def list_(call: Call, limit: Limit = None, after: After = None) -> None:
    """List sessions, oldest first."""
    with call.memory() as memory:
        found = memory.sessions(limit=limit, after=after)
    call.out.data(found)
    if not found:
        call.found_nothing("sessions", memory)
        return
    rows = [(s.name, s.user, s.messages, s.started_at.date(), "ended" if s.ended_at else "open", s.id) for s in found]
    print_table(call.out, Table(("session", "user", "messages", "recorded", "state", "id"), rows))


@commands.add("show", example="sessions show s1 --user ada --last 20")
def show(
    call: Call,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The session's name.")],
    limit: Limit = None,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest few.")] = None,
    after: After = None,
) -> None:
    """Print a session's messages, oldest first."""
    if limit and last:
        raise typer.BadParameter("give --limit or --last, not both.")
    with call.memory() as memory:
        messages = memory.session(name).messages(limit=limit, last=last, after=after)
    call.out.data(messages)
    for message in messages:
        call.out.say(visible(f"{message.name or message.role}  {moment(message.at)}  {message.id}"), "cyan")
        call.out.say(message.text, indent=2)
    if not messages:
        hint = " A session's name is its user's own: give --user NAME. `sessions list --all-users` shows whose it is."
        call.out.remark(f"No messages in session {name!r} of {memory}.{'' if call.options.user else hint}")
