"""`mnemolog runs approve`, `reject` and `cancel`"""

from typing import Annotated, Any

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import Call
from mnemolog.cli.runs.group import RunName, commands

Note = Annotated[str | None, typer.Option(metavar="TEXT", help="Why. It is recorded, with --actor.")]
Waiting = Annotated[int | None, typer.Option(min=1, metavar="N", help="Fail unless the run is waiting at this step.")]
_GO_ON = "Run the agent again for it to go on, unless it is still waiting."


@commands.add("approve", example="runs approve r1 --user ada --actor grace")
def approve(
    call: Call,
    name: RunName,
    note: Note = None,
    step: Waiting = None,
    result: Annotated[
        str | None, typer.Option(metavar="JSON", help="What a step in doubt really returned. It is not run again.")
    ] = None,
) -> None:
    """Let a waiting run go on."""
    given: dict[str, Any] = {} if result is None else {"result": _decoded(result)}
    with call.memory() as memory:
        memory.runs.approve(name, note=note, step=step, **given)
        _report(call, memory, name, f"Approved. {_GO_ON}")


@commands.add("reject", example='runs reject r1 --note "Too much"')
def reject(call: Call, name: RunName, note: Note = None, step: Waiting = None) -> None:
    """Refuse what a run is waiting for."""
    with call.memory() as memory:
        memory.runs.reject(name, note=note, step=step)
        _report(call, memory, name, f"Rejected. {_GO_ON}")


@commands.add("cancel", example="runs cancel r1")
def cancel(call: Call, name: RunName, note: Note = None) -> None:
    """Finish a run from outside. Its worker stops at its next step."""
    with call.memory() as memory:
        memory.runs.cancel(name, note=note)
        _report(call, memory, name, "Cancelled.")


def _report(call: Call, memory: mnemolog.Memory, name: str, text: str) -> None:
    if call.out.json:
        call.out.data(memory.runs.get(name))
    call.out.say(text)


def _decoded(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        raise typer.BadParameter("it is not JSON. Text needs its double quotes.", param_hint="--result") from None
