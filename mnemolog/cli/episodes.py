"""`mnemolog episodes`"""

from collections.abc import Iterable
from typing import Annotated

import msgspec
import typer

from mnemolog.cli import records
from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import After, KnownAt, Limit, Where, name_option, pairs
from mnemolog.cli.tables import print_fields
from mnemolog.cli.text import clipped, moment
from mnemolog.domain.learning.episodes import Episode, Evaluator, Outcome

commands = Commands("episodes", "Record and recall what agents tried.", example='episodes recall "the last 5 failures"')

Id = Annotated[str, typer.Argument(metavar="ID", help="The episode's id.")]
Only = Annotated[Outcome | None, typer.Option(help="Only with this outcome.")]
Failure = Annotated[str | None, name_option("The class of failure, such as timeout.", "CLASS")]
TaskType = Annotated[str | None, name_option("The type of task.")]
Domain = Annotated[str | None, name_option("The domain.")]
Role = Annotated[str | None, name_option("The agent's role.")]


@commands.add("record", example='episodes record "Book a flight" --outcome failure --error "No seats left" --user ada')
def record(
    call: Call,
    task: Annotated[str, typer.Argument(metavar="TASK", help="What the agent was asked to do.")],
    outcome: Annotated[Outcome, typer.Option(help="How it went.")] = "unknown",
    error: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="An error that it met. Repeatable.")] = None,
    step: Annotated[list[str] | None, name_option("A step that it took. Repeatable.")] = None,
    failure: Failure = None,
    task_type: TaskType = None,
    domain: Domain = None,
    role: Role = None,
    metadata: records.Metadata = None,
    idempotency_key: records.Once = None,
) -> None:
    """Store one attempt at a task."""
    own = pairs(metadata, "--metadata")
    with call.memory(create=True) as memory:
        episode = memory.episodes.record(
            task, outcome, errors=error, steps=step, failure=failure, task_type=task_type, domain=domain, role=role,
            metadata=own, idempotency_key=idempotency_key,
        )  # fmt: skip
    call.out.data(episode)
    call.out.say(f"Recorded episode {episode.id}: {_verdict(episode)}.")


@commands.add("list", example="episodes list --outcome failure --user ada")
def list_(
    call: Call,
    outcome: Only = None,
    failure: Failure = None,
    task_type: TaskType = None,
    domain: Domain = None,
    role: Role = None,
    where: Where = None,
    known_at: KnownAt = None,
    limit: Limit = None,
    after: After = None,
) -> None:
    """List episodes, newest first."""
    with call.memory() as memory:
        found = memory.episodes.list(
            outcome=outcome, failure=failure, task_type=task_type, domain=domain, role=role,
            where=pairs(where, "--where"), known_at=known_at, limit=limit, after=after,
        )  # fmt: skip
    call.out.data(found)
    _print(call, found)
    if not found:
        call.found_nothing("episodes", memory)


@commands.add("show", example="episodes show 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
def show(call: Call, id: Id, known_at: KnownAt = None) -> None:
    """Show an episode in full, with its evaluations."""
    with call.memory() as memory:
        episode = memory.episodes.get(id, known_at=known_at)
    call.out.data(episode)
    fields = msgspec.to_builtins(episode) | {"at": episode.at, "latency": episode.latency and str(episode.latency)}
    print_fields(call.out, {name: v for name, v in fields.items() if name != "text" and (v or v == 0)})


@commands.add("evaluate", example='episodes evaluate 5f0c9a3e7b1d2c4a6e8f0b1d failure --by person --note "Wrong date"')
def evaluate(
    call: Call,
    id: Id,
    outcome: Annotated[Outcome, typer.Argument(metavar="OUTCOME", help="success, failure, partial or unknown.")],
    score: Annotated[float | None, typer.Option(metavar="NUMBER", help="On a scale of your own.")] = None,
    by: Annotated[Evaluator | None, typer.Option(help="What kind of judge this is.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")] = None,
    failure: Failure = None,
    idempotency_key: records.Once = None,
) -> None:
    """Judge an episode afterwards."""
    with call.memory() as memory:
        evaluation = memory.episodes.evaluate(
            id, outcome, score=score, by=by, note=note, failure=failure, idempotency_key=idempotency_key
        )
    call.out.data(evaluation)
    call.out.say(f"The outcome of episode {evaluation.episode} is now {evaluation.outcome}.")


@commands.add("recall", example='episodes recall "the last five failures with timeouts" --user ada')
def recall(
    call: Call,
    query: Annotated[str, typer.Argument(metavar="[QUERY]", help="A task, or a request in words.")] = "",
    k: Annotated[int, typer.Option("-k", "--k", "--limit", min=1, metavar="N", help="How many at most.")] = 5,
    outcome: Only = None,
    failure: Failure = None,
    task_type: TaskType = None,
    domain: Domain = None,
    role: Role = None,
) -> None:
    """Find the episodes most like a task, and the patterns that match it."""
    with call.memory() as memory:
        found = memory.episodes.recall(
            query, k, outcome=outcome, failure=failure, task_type=task_type, domain=domain, role=role
        )
    call.out.data(found)
    if found.warning:
        call.out.warn(found.warning)
    for pattern in found.patterns:
        call.out.line(f"{pattern.id}  pattern", "dim")
        call.out.say(pattern.text, indent=2)
    _print(call, found)
    if not found.episodes and not found.patterns:
        call.found_nothing("matching episodes", memory)


def _print(call: Call, episodes: Iterable[Episode]) -> None:
    for episode in episodes:
        call.out.line(f"{episode.id}  {moment(episode.at)}  {_verdict(episode)}", "dim")
        for text in (episode.task, *episode.errors[-1:]):
            call.out.say(clipped(text, records.LISTED_CHARACTERS), indent=2)


def _verdict(episode: Episode) -> str:
    return f"{episode.outcome} ({episode.failure})" if episode.failure else episode.outcome
