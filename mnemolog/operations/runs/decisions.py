"""The methods of `Runs` by which someone other than its worker acts on a run."""

from collections.abc import Callable
from typing import Any, get_args

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid
from mnemolog.domain.learning import run_episodes
from mnemolog.domain.operations import Operation
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.lifecycle import Outcome, Remark
from mnemolog.domain.values import check_choice, check_json, check_name, check_text
from mnemolog.engine.arguments import OMITTED, optional_count
from mnemolog.engine.handle import Handle
from mnemolog.engine.runs import values
from mnemolog.engine.table import operation


@operation("runs.approve", "write")
def approve(
    handle: Handle,
    /,
    name: str,
    *,
    note: str | None = None,
    step: int | None = None,
    result: Any = OMITTED,
    idempotency_key: str | None = None,
) -> None:
    """Let a waiting run go on. A step in doubt is run again, unless you give the `result` that it really had.

    With `step`, this is a `Conflict` if the run is by now waiting at another.
    """
    text = None if result is OMITTED else values.text_of(values.encoder("result").tree(result), "result").decode()
    _decide(handle, name, step, True, Remark(_note(note), text), idempotency_key)


@operation("runs.reject", "write")
def reject(
    handle: Handle,
    /,
    name: str,
    *,
    note: str | None = None,
    step: int | None = None,
    idempotency_key: str | None = None,
) -> None:
    """Refuse what a run is waiting for. Its approval returns that decision; a step in doubt raises `Denied`."""
    _decide(handle, name, step, False, Remark(_note(note)), idempotency_key)


@operation("runs.cancel", "write")
def cancel(handle: Handle, /, name: str, *, note: str | None = None, idempotency_key: str | None = None) -> None:
    """Finish a run from outside. Its worker's next step or write is a `Conflict`."""
    inputs = (check_name(name, "A run's name"), _note(note))
    _judge(handle, "cancel", lifecycle.cancel, inputs, idempotency_key)


@operation("runs.set_outcome", "write")
def set_outcome(
    handle: Handle,
    /,
    name: str,
    outcome: Outcome,
    *,
    score: float | None = None,
    note: str | None = None,
    idempotency_key: str | None = None,
) -> None:
    """Say how well a run did its job, at any time. A run can complete and still be a failure."""
    if score is not None and (isinstance(score, bool) or not isinstance(score, int | float) or abs(score) > 1e18):
        raise Invalid("score must be a number.")
    check_json(score, "score")
    chosen: Outcome = check_choice(outcome, "outcome", get_args(Outcome))
    inputs = (check_name(name, "A run's name"), chosen, None if score is None else float(score), _note(note))
    _judge(handle, "outcome", lifecycle.set_outcome, inputs, idempotency_key)


def _judge(
    handle: Handle, operation: Operation, act: Callable[..., None], inputs: tuple[Any, ...], key: str | None
) -> None:
    def command(batch: Batch, access: Access) -> None:
        act(batch, access, *inputs)
        run_episodes.follow(batch, access)

    handle.under(operation).write(command, key, inputs)


def _decide(handle: Handle, name: str, step: int | None, approved: bool, remark: Remark, key: str | None) -> None:
    inputs = (check_name(name, "A run's name"), optional_count(step, "step"), approved, remark)
    handle.under("approve").write(lambda batch, access: lifecycle.decide(batch, access, *inputs), key, inputs)


def _note(note: object) -> str | None:
    return None if note is None else check_text(note, "note")
