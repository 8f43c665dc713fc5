"""`mnemolog runs approve`, `reject` and `cancel`"""

from typing import Any

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.parameters import offers
from mnemolog.cli.runs.group import commands

_GO_ON = "Run the agent again for it to go on, unless it is still waiting."


@commands.add("approve", example="runs approve r1 --user ada --actor grace")
@offers("runs.approve", "NAME --note --step --result")
def approve(call: CommandCall, name: str, **given: Any) -> None:
    """Let a waiting run go on."""
    with call.memory() as memory:
        memory.runs.approve(name, **given)
        _report(call, memory, name, f"Approved. {_GO_ON}")


@commands.add("reject", example='runs reject r1 --note "Too much"')
@offers("runs.reject", "NAME --note --step")
def reject(call: CommandCall, name: str, **given: Any) -> None:
    """Refuse what a run is waiting for."""
    with call.memory() as memory:
        memory.runs.reject(name, **given)
        _report(call, memory, name, f"Rejected. {_GO_ON}")


@commands.add("cancel", example="runs cancel r1")
@offers("runs.cancel", "NAME --note")
def cancel(call: CommandCall, name: str, **given: Any) -> None:
    """Finish a run from outside. Its worker stops at its next step."""
    with call.memory() as memory:
        memory.runs.cancel(name, **given)
        _report(call, memory, name, "Cancelled.")


def _report(call: CommandCall, memory: mnemolog.Memory, name: str, text: str) -> None:
    if call.out.json:
        call.out.data(memory.runs.get(name))
    call.out.say(text)
