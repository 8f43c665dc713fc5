"""`mnemolog patterns`"""

from datetime import timedelta
from typing import Annotated, Any

import typer
from rich.filesize import decimal

import mnemolog
from mnemolog.api.jobs import learning_job, pruning_job
from mnemolog.cli import formation, records
from mnemolog.cli.backups import keep_maintaining
from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import Limit, duration_option, name_option
from mnemolog.cli.tables import Table, print_fields, print_table
from mnemolog.cli.text import counted
from mnemolog.domain.labels import Scope
from mnemolog.domain.learning.patterns import Kind
from mnemolog.operations.patterns.commands import RECALLED_WITHIN
from mnemolog.operations.patterns.results import Pattern

commands = Commands("patterns", "Learn what recurs in episodes, and prune the repeats.", example="patterns learn")
_ID = "5f0c9a3e7b1d2c4a6e8f0b1d"

Id = Annotated[str, typer.Argument(metavar="ID", help="The pattern's id.")]
Every = Annotated[timedelta | None, duration_option("Repeat at this interval, until stopped.")]


@commands.add("learn", example="patterns learn --user ada")
def learn(
    call: Call,
    reword: Annotated[bool, typer.Option("--reword", help="Have a model word the lessons.")] = False,
    base_url: formation.Url = None,
    model: formation.Name = None,
    timeout: formation.Timeout = 60,
    every: Every = None,
    idempotency_key: records.Once = None,
) -> None:
    """Find patterns in the scope's episodes."""
    chat = formation._model(base_url, model, timeout) if reword or base_url or model else None
    with call.store() as store:
        memory = call.scope(store)
        if every:
            jobs: list[Any] = [learning_job(memory, model=chat)]
            keep_maintaining(call, store, jobs, {"learning": every})
        else:
            _print(call, memory, memory.patterns.learn(model=chat, idempotency_key=idempotency_key))


@commands.add("list", example="patterns list --user ada --kind error")
def list_patterns(
    call: Call,
    kind: Annotated[Kind | None, typer.Option(help="Only this kind.")] = None,
    task_type: Annotated[str | None, name_option("Only this type of task.")] = None,
    limit: Limit = None,
) -> None:
    """List patterns, best supported first."""
    with call.memory() as memory:
        _print(call, memory, memory.patterns.list(kind=kind, task_type=task_type, limit=limit))


@commands.add("show", example=f"patterns show {_ID} --user ada")
def show(call: Call, id: Id) -> None:
    """Show a pattern, its strategy and the episodes behind it."""
    with call.memory() as memory:
        found = memory.patterns.get(id)
    call.out.data(found)
    fields = {
        "pattern": found.text,
        "strategy": found.strategy,
        "support": f"{counted(found.support, 'time')} in {counted(found.episode_count, 'episode')}",
        "failure rate": f"{_percent(found.failure_rate)} against {_percent(found.base_rate)}",
        "latest episodes": " ".join(found.episodes[-10:]),
    }
    print_fields(call.out, fields)


@commands.add("promote", example=f"patterns promote {_ID} --scope project --user ada")
def promote(
    call: Call,
    id: Id,
    scope: Annotated[Scope, typer.Option(help="Who is to see it.")] = "project",
    idempotency_key: records.Once = None,
) -> None:
    """Copy a pattern to a wider scope."""
    with call.memory() as memory:
        record = memory.patterns.promote(id, scope=scope, idempotency_key=idempotency_key)
    records.report(call, "Promoted", record)


@commands.add("prune", example="patterns prune --older-than 90d --user ada --dry-run")
def prune(
    call: Call,
    older_than: Annotated[timedelta, duration_option("Only episodes recorded at least this long ago.")],
    recalled_within: Annotated[timedelta | None, duration_option("Spare those read this lately. Default: 30d.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    every: Every = None,
) -> None:
    """Destroy the content of old episodes that repeat a newer one."""
    if every and dry_run:
        raise typer.BadParameter("a dry run can't be scheduled. Leave one of them out.", param_hint="--every")
    lately = recalled_within or RECALLED_WITHIN
    with call.store() as store:
        memory = call.scope(store)
        if every:
            jobs: list[Any] = [pruning_job(memory, older_than=older_than, recalled_within=lately)]
            keep_maintaining(call, store, jobs, {"pruning": every})
            return
        done = memory.patterns.prune(older_than, recalled_within=lately, dry_run=dry_run)
    call.out.data(done)
    verb = "Would prune" if dry_run else "Pruned"
    call.out.say(f"{verb} {counted(done.pruned, 'episode')} ({decimal(done.freed_bytes)}) in {memory}.")
    call.out.say(
        f"Kept: {counted(done.representatives, 'representative')}, {done.recalled:,} recalled, {done.held:,} held."
    )


def _print(call: Call, memory: mnemolog.Memory, found: list[Pattern]) -> None:
    call.out.data(found)
    rows = [(p.id, p.support, p.episode_count, _percent(p.failure_rate), _percent(p.base_rate), p.text) for p in found]
    if rows:
        print_table(call.out, Table(("id", "support", "episodes", "fail", "base", "pattern"), rows))
    else:
        call.found_nothing("patterns", memory)


def _percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.0%}"
