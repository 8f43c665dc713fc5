"""`mnemolog refinements`"""

from collections.abc import Sequence
from typing import Any

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import offers, prints
from mnemolog.cli.tables import print_fields
from mnemolog.operations.refinements.results import Refinement, TrialEvidence

commands = Commands("refinements", "Try changes to an agent's instructions.", example="refinements list")

_ID = "5f0c9a3e7b1d2c4a6e8f0b1d"


@commands.add("propose", example='refinements propose "Check the date first." --task-type booking')
@prints(
    "refinements.propose", "TEXT|PATTERN:source --text --task-type --domain --scope --max-episodes --idempotency-key"
)
def propose(call: CommandCall, made: mnemolog.Refinement) -> None:
    """Put an instruction on trial."""
    _print(call, made)


@commands.add("assign", example="refinements assign --task-type booking --json")
@prints("refinements.assign", "--task-type --domain --idempotency-key")
def assign(call: CommandCall, drawn: mnemolog.Assignment) -> None:
    """Draw one task's instructions. Prints the assignment's id, for its episode, and then the instructions."""
    for line in (drawn.id, *drawn.instructions):
        call.out.say(line)


@commands.add("list", example="refinements list --status adopted")
@offers("refinements.list", "--status --task-type --domain")
def list_(call: CommandCall, **given: Any) -> None:
    """Count new outcomes, and list refinements with their evidence."""
    with call.memory() as memory:
        memory.refinements.review()
        found = memory.refinements.list(**given)
    call.out.data(found)
    _show_all(call, found)


@commands.add("history", example=f"refinements history {_ID}")
@prints("refinements.history", "ID")
def history(call: CommandCall, found: list[mnemolog.Refinement]) -> None:
    """Show each change of status, with the evidence at that moment."""
    _show_all(call, found)


@commands.add("instructions", example="refinements instructions --domain airline --task-type booking")
@prints("memory.instructions", "--task-type --domain --known-at")
def instructions(call: CommandCall, found: list[str]) -> None:
    """Print what has been adopted for such a task."""
    if not found:
        call.found_nothing("instructions for such a task")
    for text in found:
        call.out.say(text)


@commands.add("adopt", example=f"refinements adopt {_ID} --actor lead")
@prints("refinements.adopt", "ID --idempotency-key")
def adopt(call: CommandCall, made: mnemolog.Refinement) -> None:
    """Adopt a refinement by hand, as untested."""
    _print(call, made)


@commands.add("approve", example=f"refinements approve {_ID} --actor lead")
@prints("refinements.approve", "ID --idempotency-key")
def approve(call: CommandCall, made: mnemolog.Refinement) -> None:
    """Adopt a refinement that is awaiting approval."""
    _print(call, made)


@commands.add("withdraw", example=f"refinements withdraw {_ID} --actor lead")
@prints("refinements.withdraw", "ID --idempotency-key")
def withdraw(call: CommandCall, made: mnemolog.Refinement) -> None:
    """End a trial, refuse an approval, or take an adopted refinement back."""
    _print(call, made)


@commands.add("apply", example=f"refinements apply {_ID} --domain rail --trial")
@prints("refinements.apply", "ID --domain --trial --idempotency-key")
def apply(call: CommandCall, made: mnemolog.Refinement) -> None:
    """Carry an adopted refinement to another domain."""
    _print(call, made)


def _show_all(call: CommandCall, found: Sequence[Refinement]) -> None:
    if not found:
        call.found_nothing("refinements")
    for number, refinement in enumerate(found):
        if number:
            call.out.say()
        _print(call, refinement)


def _print(call: CommandCall, r: Refinement) -> None:
    status = r.status.replace("_", " ") + (", untested" if r.status == "adopted" and not r.tested else "")
    fields = {
        "id": r.id,
        "text": r.text,
        "status": status,
        "since": r.since,
        "by": "the test" if r.by_test else r.actor,
        "task type": r.task_type,
        "domain": r.domain,
        "pattern": r.pattern,
        "applies": r.applies,
        "trial": _rates(r.trial),
        "watch": _rates(r.watch),
    }
    print_fields(call.out, {name: value for name, value in fields.items() if value})


def _rates(evidence: TrialEvidence) -> str:
    arms = ((evidence.given_rate, evidence.given, "with"), (evidence.withheld_rate, evidence.withheld, "without"))
    return ", ".join(f"{rate:.0%} of {count} succeeded {side} it" for rate, count, side in arms if rate is not None)
