"""`mnemolog demo`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.demo.folder import demo_folder
from mnemolog.cli.demo.steps import STEPS
from mnemolog.cli.demo.suggestions import command_line, console_lines, server_install_line
from mnemolog.cli.demo.tour import INDENT, Tour
from mnemolog.cli.options import name_option
from mnemolog.formats.foreign.importing import KNOWN
from mnemolog.formats.messages import MessageFile

commands = Commands()
_EXAMPLE = Path(__file__).parents[1] / "example.jsonl"


@commands.add("demo", example='demo chats.jsonl --ask "where does she live?"')
def demo(
    call: CommandCall,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Your messages. Default: an example.")] = None,
    ask: Annotated[str | None, name_option("The question to search for.", "QUESTION")] = None,
) -> None:
    """Take a tour: import, ask, replay, learn, audit, rebuild, erase and verify.

    It leaves its store in ./mnemolog-demo, or in --store, and never touches a store that it didn't make.
    """
    source = MessageFile(file or _EXAMPLE, user=call.options.user, other_kinds=KNOWN)
    user = call.options.user or next(iter(source)).get("user")
    with (
        demo_folder(call.options.store) as folder,
        Tour(call.using(store=str(folder), user=user), source, file is None, ask) as tour,
    ):
        results = {}
        for number, step in enumerate(STEPS, 1):
            call.out.say(f"{number}. {step.title}", "bold")
            results[step.name] = step.run(tour)
            call.out.say()
    suggestions = [command_line(tour.call, *suggestion) for suggestion in tour.suggestions]
    console = console_lines(tour.call)
    call.out.data(
        {"ok": tour.ok, "store": str(folder), "user": user, **results, "next": suggestions, "console": console}
    )
    _offer(call, f"The store is in {folder}. Try next:", suggestions)
    call.out.say()
    _offer(call, "To see it in the console, make a token, start the server, and sign in with the token:", console)
    if find_spec("litestar") is None:
        call.out.say()
        _offer(call, "The server needs an extra, so first, in a clone of Mnemolog:", [server_install_line()])
    if not tour.ok:
        raise typer.Exit(1)


def _offer(call: CommandCall, heading: str, lines: list[str]) -> None:
    call.out.say(heading, "bold")
    for line in lines:
        call.out.line(" " * INDENT + line)
