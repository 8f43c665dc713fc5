"""`mnemolog runs fork`"""

from typing import Annotated

import typer

from mnemolog.cli.call import Call
from mnemolog.cli.options import name_option
from mnemolog.cli.runs.execution import call_option, drive
from mnemolog.cli.runs.group import RunName, commands, point
from mnemolog.cli.runs.output import print_run, print_steps
from mnemolog.cli.text import visible
from mnemolog.engine.arguments import OMITTED


@commands.add("fork", example="runs fork r1 --at 3 --live ask --call agent:main")
def fork(
    call: Call,
    name: RunName,
    target: Annotated[str, call_option("The agent, as function(run) or function(run, memory).")],
    at: Annotated[str | None, name_option("The first step to change, or a checkpoint.", "STEP")] = None,
    after: Annotated[str | None, name_option("The last step to keep.", "STEP")] = None,
    live: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A step that really runs past that point. Repeatable.")
    ] = None,
    new_name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The fork's own name.")] = None,
    write_memory: Annotated[bool, typer.Option("--write-memory", help="Let the fork change shared memory.")] = False,
) -> None:
    """Drive code with a run's results up to a step, and carry on from there as a new run."""
    if (at is None) == (after is None):
        raise typer.BadParameter("give exactly one of --at and --after.")
    with call.memory() as memory:
        run = memory.fork(
            name, OMITTED if new_name is None else new_name,
            at=point(at), after=point(after), live=live or (), write_memory=write_memory,
        )  # fmt: skip
        drive(call, target, memory, run)
        info, steps = memory.runs.get(run.id), memory.runs.steps(run.id)
    call.out.data({"run": info, "steps": steps, "differences": run.differences})
    print_run(call.out, info)
    print_steps(call.out, steps)
    for difference in run.differences:
        call.out.say()
        call.out.say(visible(f"Inherited step {difference.step} ({difference.name}) differs:"), "yellow")
        call.out.say(difference.diff, indent=2)
