"""Prints runs and steps for people."""

from collections.abc import Sequence

from mnemolog.cli.tables import Table, print_fields, print_table
from mnemolog.cli.terminal import Terminal
from mnemolog.cli.text import clipped
from mnemolog.operations.runs.info import RunInfo, StepInfo
from mnemolog.projections.runs.queries import Totals

_ERROR_CHARACTERS = 200


def print_run(out: Terminal, run: RunInfo) -> None:
    waiting, totals = run.waiting_for, run.totals
    fields = {
        "run": run.name,
        "id": run.id,
        "objective": run.objective,
        "status": run.status,
        "waiting for": f"a decision on step {waiting.number} ({waiting.name})" if waiting else None,
        "error": run.error,
        "outcome": run.outcome,
        "score": run.score,
        "note": run.note,
        "tags": ", ".join(run.tags),
        "fork of" if run.is_fork else "parent": run.parent,
        "session": run.session,
        "user": run.user,
        "started": run.started_at,
        "ended": run.ended_at,
        "steps": f"{totals.steps:,} ({totals.failed:,} failed)",
        "tokens": tokens(totals) or "unknown",
        "cost": cost(totals.cost) or "unknown",
        "metadata": run.metadata,
    }
    print_fields(out, fields)


def print_steps(out: Terminal, steps: Sequence[StepInfo]) -> None:
    rows = [_row(step) for step in steps]
    if rows:
        out.say()
        print_table(out, Table(("step", "name", "kind", "status", "ms", "tokens", "cost", "error"), rows))


def _row(step: StepInfo) -> tuple[object, ...]:
    status = step.status if step.live else f"{step.status} (not run)"
    milliseconds = None if step.duration_seconds is None else round(step.duration_seconds * 1000)
    error = clipped(step.error or "", _ERROR_CHARACTERS)
    return step.number, step.name, step.kind, status, milliseconds, tokens(step), cost(step.cost), error


def tokens(used: Totals | StepInfo) -> str:
    sides = ((used.input_tokens, "in"), (used.output_tokens, "out"))
    return ", ".join(f"{count:,} {side}" for count, side in sides if count is not None)


def cost(amount: float | None) -> str:
    return "" if amount is None else f"{amount:.6g}"
