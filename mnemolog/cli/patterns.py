"""`mnemolog patterns`"""

from typing import Annotated, Any

import typer
from rich.filesize import decimal

import mnemolog
from mnemolog.api.jobs import learning_job, pruning_job
from mnemolog.cli import formation, records
from mnemolog.cli.backups import keep_maintaining
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import offers, prints
from mnemolog.cli.tables import Table, print_fields
from mnemolog.cli.text import counted
from mnemolog.operations.patterns.results import Pattern

commands = Commands("patterns", "Learn what recurs in episodes, and prune the repeats.", example="patterns learn")
_ID = "5f0c9a3e7b1d2c4a6e8f0b1d"


@commands.add("learn", example="patterns learn --user ada")
@offers("patterns.learn", "--idempotency-key")
@formation.model_options
def learn(
    call: CommandCall,
    reword: Annotated[bool, typer.Option("--reword", help="Have a model word the lessons.")] = False,
    every: formation.Every = None,
    **given: Any,
) -> None:
    """Find patterns in the scope's episodes."""
    chat = formation.take_model(given) if reword or given.keys() & {"base_url", "model"} else None
    with call.store() as store:
        memory = call.scope(store)
        if every:
            jobs: list[Any] = [learning_job(memory, model=chat)]
            keep_maintaining(call, store, jobs, {"learning": every})
        else:
            found = memory.patterns.learn(model=chat, idempotency_key=given.get("idempotency_key"))
            call.out.data(found)
            _print(call, found)


@commands.add("list", example="patterns list --user ada --kind error")
@prints("patterns.list", "--kind --task-type --limit")
def list_patterns(call: CommandCall, found: list[mnemolog.Pattern]) -> None:
    """List patterns, best supported first."""
    _print(call, found)


@commands.add("show", example=f"patterns show {_ID} --user ada")
@prints("patterns.get", "ID")
def show(call: CommandCall, found: mnemolog.Pattern) -> None:
    """Show a pattern, its strategy and the episodes behind it."""
    fields = {
        "pattern": found.text,
        "strategy": found.strategy,
        "support": f"{counted(found.support, 'time')} in {counted(found.episode_count, 'episode')}",
        "failure rate": f"{_percent(found.failure_rate)} against {_percent(found.base_rate)}",
        "latest episodes": " ".join(found.episodes[-10:]),
    }
    print_fields(call.out, fields)


@commands.add("promote", example=f"patterns promote {_ID} --scope project --user ada")
@prints("patterns.promote", "ID --scope --idempotency-key")
def promote(call: CommandCall, record: mnemolog.Record) -> None:
    """Copy a pattern to a wider scope."""
    records.report(call, "Promoted", record)


@commands.add("prune", example="patterns prune --older-than 90d --user ada --dry-run")
@offers("patterns.prune", "--older-than --recalled-within --dry-run")
def prune(call: CommandCall, dry_run: bool, every: formation.Every = None, **given: Any) -> None:
    """Destroy the content of old episodes that repeat a newer one."""
    if every and dry_run:
        raise typer.BadParameter("a dry run can't be scheduled. Leave one of them out.", param_hint="--every")
    with call.store() as store:
        memory = call.scope(store)
        if every:
            jobs: list[Any] = [pruning_job(memory, **given)]
            keep_maintaining(call, store, jobs, {"pruning": every})
            return
        done = memory.patterns.prune(dry_run=dry_run, **given)
    call.out.data(done)
    verb = "Would prune" if dry_run else "Pruned"
    call.out.say(f"{verb} {counted(done.pruned, 'episode')} ({decimal(done.freed_bytes)}) in {memory}.")
    call.out.say(
        f"Kept: {counted(done.representatives, 'representative')}, {done.recalled:,} recalled, {done.held:,} held."
    )


def _print(call: CommandCall, found: list[Pattern]) -> None:
    rows = [(p.id, p.support, p.episode_count, _percent(p.failure_rate), _percent(p.base_rate), p.text) for p in found]
    table = Table(("id", "support", "episodes", "fail", "base", "pattern"), rows)
    call.print_list(table, call.nothing("patterns"))


def _percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.0%}"
