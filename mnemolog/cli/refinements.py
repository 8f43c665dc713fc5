"""`mnemolog refinements`"""

from collections.abc import Sequence
from typing import Annotated

import typer

from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import KnownAt, name_option
from mnemolog.cli.records import Once
from mnemolog.cli.tables import print_fields
from mnemolog.domain.labels import Scope
from mnemolog.domain.learning.refinements import Status
from mnemolog.domain.learning.sequential import DEFAULT_EPISODES
from mnemolog.operations.refinements.results import Refinement, TrialEvidence

commands = Commands("refinements", "Try changes to an agent's instructions.", example="refinements list")

Id = Annotated[str, typer.Argument(metavar="ID", help="The refinement's id.")]
TaskType = Annotated[str | None, name_option("The type of task.")]
Domain = Annotated[str | None, name_option("The domain.")]
_ID = "5f0c9a3e7b1d2c4a6e8f0b1d"


@commands.add("propose", example='refinements propose "Check the date first." --task-type booking')
def propose(
    call: Call,
    source: Annotated[str, typer.Argument(metavar="TEXT|PATTERN", help="An instruction, or a pattern's id.")],
    text: Annotated[str | None, name_option("Your own wording for the pattern.", "TEXT")] = None,
    task_type: TaskType = None,
    domain: Domain = None,
    scope: Annotated[Scope | None, typer.Option(help="Whose tasks it is for.")] = None,
    max_episodes: Annotated[int, typer.Option(metavar="N", help="End undecided after this many.")] = DEFAULT_EPISODES,
    idempotency_key: Once = None,
) -> None:
    """Put an instruction on trial."""
    with call.memory() as memory:
        made = memory.refinements.propose(
            source, text=text, task_type=task_type, domain=domain, scope=scope, max_episodes=max_episodes,
            idempotency_key=idempotency_key,
        )  # fmt: skip
    _show(call, made)


@commands.add("assign", example="refinements assign --task-type booking --json")
def assign(call: Call, task_type: TaskType = None, domain: Domain = None, idempotency_key: Once = None) -> None:
    """Draw one task's instructions. Prints the assignment's id, for its episode, and then the instructions."""
    with call.memory() as memory:
        drawn = memory.refinements.assign(task_type=task_type, domain=domain, idempotency_key=idempotency_key)
    call.out.data(drawn)
    for line in (drawn.id, *drawn.instructions):
        call.out.say(line)


@commands.add("list", example="refinements list --status adopted")
def list_(
    call: Call,
    status: Annotated[Status | None, typer.Option(help="Only these.")] = None,
    task_type: TaskType = None,
    domain: Domain = None,
) -> None:
    """Count new outcomes, and list refinements with their evidence."""
    with call.memory() as memory:
        memory.refinements.review()
        found = memory.refinements.list(status=status, task_type=task_type, domain=domain)
    if not found:
        call.found_nothing("refinements", memory)
    _show_all(call, found)


@commands.add("history", example=f"refinements history {_ID}")
def history(
    call: Call, id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this one.")] = None
) -> None:
    """Show each change of status, with the evidence at that moment."""
    with call.memory() as memory:
        found = memory.refinements.history(id)
    if not found:
        call.found_nothing("refinements", memory)
    _show_all(call, found)


@commands.add("instructions", example="refinements instructions --domain airline --task-type booking")
def instructions(call: Call, task_type: TaskType = None, domain: Domain = None, known_at: KnownAt = None) -> None:
    """Print what has been adopted for such a task."""
    with call.memory() as memory:
        found = memory.instructions(task_type=task_type, domain=domain, known_at=known_at)
    call.out.data(found)
    if not found:
        call.found_nothing("instructions for such a task", memory)
    for text in found:
        call.out.say(text)


@commands.add("adopt", example=f"refinements adopt {_ID} --actor lead")
def adopt(call: Call, id: Id, idempotency_key: Once = None) -> None:
    """Adopt a refinement by hand, as untested."""
    with call.memory() as memory:
        _show(call, memory.refinements.adopt(id, idempotency_key=idempotency_key))


@commands.add("approve", example=f"refinements approve {_ID} --actor lead")
def approve(call: Call, id: Id, idempotency_key: Once = None) -> None:
    """Adopt a refinement that is awaiting approval."""
    with call.memory() as memory:
        _show(call, memory.refinements.approve(id, idempotency_key=idempotency_key))


@commands.add("withdraw", example=f"refinements withdraw {_ID} --actor lead")
def withdraw(call: Call, id: Id, idempotency_key: Once = None) -> None:
    """End a trial, refuse an approval, or take an adopted refinement back."""
    with call.memory() as memory:
        _show(call, memory.refinements.withdraw(id, idempotency_key=idempotency_key))


@commands.add("apply", example=f"refinements apply {_ID} --domain rail --trial")
def apply(
    call: Call,
    id: Id,
    domain: Annotated[str, name_option("The other domain.")],
    trial: Annotated[bool, typer.Option("--trial", help="Test it there first.")] = False,
    idempotency_key: Once = None,
) -> None:
    """Carry an adopted refinement to another domain."""
    with call.memory() as memory:
        _show(call, memory.refinements.apply(id, domain=domain, trial=trial, idempotency_key=idempotency_key))


def _show(call: Call, refinement: Refinement) -> None:
    call.out.data(refinement)
    _print(call, refinement)


def _show_all(call: Call, found: Sequence[Refinement]) -> None:
    call.out.data(found)
    for number, refinement in enumerate(found):
        if number:
            call.out.say()
        _print(call, refinement)


def _print(call: Call, r: Refinement) -> None:
    status = r.status.replace("_", " ") + (", untested" if r.status == "adopted" and not r.tested else "")
    fields = {
        "id": r.id, "text": r.text, "status": status, "since": r.since, "by": "the test" if r.by_test else r.actor,
        "task type": r.task_type, "domain": r.domain, "pattern": r.pattern, "applies": r.applies,
        "trial": _rates(r.trial), "watch": _rates(r.watch),
    }  # fmt: skip
    print_fields(call.out, {name: value for name, value in fields.items() if value})


def _rates(evidence: TrialEvidence) -> str:
    arms = ((evidence.given_rate, evidence.given, "with"), (evidence.withheld_rate, evidence.withheld, "without"))
    return ", ".join(f"{rate:.0%} of {count} succeeded {side} it" for rate, count, side in arms if rate is not None)
