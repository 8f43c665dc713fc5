"""`mnemolog runs fork`"""

from typing import Annotated, Any

import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.parameters import Style, offers
from mnemolog.cli.runs.execution import call_option, drive
from mnemolog.cli.runs.group import RunName, commands, point
from mnemolog.cli.runs.output import print_run, print_steps
from mnemolog.cli.text import visible
from mnemolog.engine.arguments import OMITTED


@commands.add("fork", example="runs fork r1 --at 3 --live ask --call agent:main")
@offers(
    mnemolog.Memory.fork,
    "--at --after --live --write-memory",
    at=Style(metavar="STEP"),
    after=Style(metavar="STEP"),
    live=Style(parser=None),
)
def fork(
    call: CommandCall,
    name: RunName,
    target: Annotated[str, call_option("The agent, as function(run) or function(run, memory).")],
    new_name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The fork's own name.")] = None,
    **given: Any,
) -> None:
    """Drive code with a run's results up to a step, and carry on from there as a new run."""
    at, after = point(given.pop("at", None)), point(given.pop("after", None))
    if (at is None) == (after is None):
        raise typer.BadParameter("give exactly one of --at and --after.")
    with call.memory() as memory:
        run = memory.fork(name, OMITTED if new_name is None else new_name, at=at, after=after, **given)
        drive(call, target, memory, run)
        info, steps = memory.runs.get(run.id), memory.runs.steps(run.id)
    call.out.data({"run": info, "steps": steps, "differences": run.differences})
    print_run(call.out, info)
    print_steps(call.out, steps)
    for difference in run.differences:
        call.out.say()
        call.out.say(visible(f"Inherited step {difference.step} ({difference.name}) differs:"), "yellow")
        call.out.say(difference.diff, indent=2)
