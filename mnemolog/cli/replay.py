"""`mnemolog replay`"""

from collections.abc import Iterator
from typing import Annotated

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.runs.execution import call_option, drive
from mnemolog.cli.runs.group import RunName
from mnemolog.cli.runs.output import print_run
from mnemolog.cli.terminal import Terminal
from mnemolog.cli.text import clipped, counted, visible
from mnemolog.operations.runs.info import StepDetail, StepInfo

commands = Commands()
_VALUE_CHARACTERS = 400
_PAGE_STEPS = 100


@commands.add("replay", example="replay r1 --call agent:main")
def replay(
    call: CommandCall,
    name: RunName,
    target: Annotated[str | None, call_option("Drive function(run) or function(run, memory) with it.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Print long values whole.")] = False,
) -> None:
    """Print a run's recording, or drive code with it. Code that diverges exits 1, with the difference."""
    with call.memory() as memory:
        run = memory.runs.get(name)
        if target is not None:
            _drive(call, target, memory, run.id, run.totals.steps)
            return
        print_run(call.out, run)
        steps = []
        for step in _steps(memory, run.id):
            _print_step(call.out, step, full)
            steps += [step] if call.out.json else []
    call.out.data({"run": run, "steps": steps})


def _drive(call: CommandCall, target: str, memory: mnemolog.Memory, run: str, steps: int) -> None:
    try:
        result = drive(call, target, memory, memory.replay(run))
    except mnemolog.Diverged as error:
        call.out.data({"ok": False, "divergence": str(error)})
        raise
    call.out.data({"ok": True, "steps": steps, "returned": repr(result)})
    call.out.say(f"Replayed {counted(steps, 'step')} with no divergence.", "green")
    if result is not None:
        call.out.say(f"It returned {clipped(repr(result), _VALUE_CHARACTERS)}")


def _steps(memory: mnemolog.Memory, run: str) -> Iterator[StepInfo]:
    """Read the steps in pages, because every step's inputs may hold the whole history."""
    after = 0
    while page := memory.runs.steps(run, after=after, limit=_PAGE_STEPS, values=True):
        yield from page
        after = page[-1].number


def _print_step(out: Terminal, step: StepInfo, full: bool) -> None:
    inside = f", inside step {step.parent}" if step.parent else ""
    out.say()
    out.say(visible(f"{step.number}. {step.name or '(erased)'}  ({step.kind}, {step.status}{inside})"), "cyan")
    if not isinstance(step, StepDetail):
        out.say("Its values have been erased.", indent=3)
        return
    out.say(f"in:  {_shown(step.inputs, full)}", indent=3)
    if step.status != "unfinished":
        out.say(f"out: {_shown(step.result, full)}" if step.error is None else f"error: {step.error}", indent=3)


def _shown(value: object, full: bool) -> str:
    """Show both ends of a long value, since what is new in a history is at its end."""
    text, half = msgspec.json.encode(value).decode(), _VALUE_CHARACTERS // 2
    return text if full or len(text) <= _VALUE_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
