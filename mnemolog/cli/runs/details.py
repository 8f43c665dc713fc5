"""`mnemolog runs list`, `show` and `diff`"""

from typing import Annotated

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.parameters import Style, offers, prints
from mnemolog.cli.runs.group import commands, point
from mnemolog.cli.runs.output import cost, print_run, print_steps
from mnemolog.cli.tables import Table, print_fields
from mnemolog.cli.text import counted, visible
from mnemolog.operations.runs.info import StepDetail

_COLOURS = {"changed": "yellow", "removed": "red", "added": "green"}


@commands.add("list", example="runs list --status failed --user ada")
@prints("runs.list", "--status --outcome --tag --session --parent --limit --after")
def list_(call: CommandCall, found: list[mnemolog.RunInfo]) -> None:
    """List runs, oldest first."""
    rows = [
        (r.name, r.user, r.status, r.outcome, r.totals.steps, cost(r.totals.cost), r.started_at, r.id) for r in found
    ]
    call.print_list(
        Table(("run", "user", "status", "outcome", "steps", "cost", "started", "id"), rows),
        call.nothing("runs"),
    )


@commands.add("show", example="runs show r1 --step 3")
@offers("runs.state", "NAME --at", at=Style(metavar="STEP"))
def show(
    call: CommandCall,
    name: str,
    at: str | None = None,
    step: Annotated[int | None, typer.Option(min=1, metavar="N", help="One step, with its inputs and result.")] = None,
) -> None:
    """Print a run and its steps."""
    if step and at:
        raise typer.BadParameter("give --step or --at, not both.")
    with call.memory() as memory:
        if step:
            _print_step(call, memory.runs.step(name, step))
            return
        state = memory.runs.state(name, point(at))
    call.out.data(state)
    print_run(call.out, state.run)
    if state.checkpoint:
        print_fields(call.out, {"checkpoint": state.checkpoint.name, "state": state.state})
    print_steps(call.out, state.steps)
    board = {part: held for part, held in msgspec.to_builtins(state.board).items() if held}
    if board:
        call.out.say("\nBlackboard:", "bold")
        print_fields(call.out, board, indent=2)


@commands.add("diff", example="runs diff r1 r2")
@prints("runs.diff", "A B")
def diff(call: CommandCall, found: mnemolog.RunDiff) -> None:
    """Show how two runs' steps differ."""
    for field in ("status", "outcome"):
        if (old := getattr(found.a, field)) != (new := getattr(found.b, field)):
            call.out.say(f"{field}: {old or 'none'} -> {new or 'none'}")
    for step in found.changes:
        numbers = f"{step.a or '-'} -> {step.b or '-'}"
        call.out.say(visible(f"{step.change} step {numbers}: {step.name or '(erased)'}"), _COLOURS[step.change])
        if step.diff:
            call.out.say(step.diff, indent=2)
    same = len(found.steps) - len(found.changes)
    call.out.say(f"{counted(same, 'step')} the same, {len(found.changes):,} different.")


def _print_step(call: CommandCall, step: StepDetail) -> None:
    call.out.data(step)
    fields = msgspec.structs.asdict(step)
    values = {part: fields.pop(part) for part in ("inputs", "result")}
    print_fields(call.out, fields)
    for part, value in values.items():
        if part == "inputs" or step.status != "unfinished":
            call.out.say(f"\n{part}", "bold")
            call.out.say(msgspec.json.format(msgspec.json.encode(value)).decode(), indent=2)
