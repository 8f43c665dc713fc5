"""The operations by which someone other than its worker acts on a run."""

from collections.abc import Callable
from typing import Any, get_args

from mnemolog.domain.access import Access
from mnemolog.domain.actions import Action
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid
from mnemolog.domain.learning import run_episodes
from mnemolog.domain.runs import lifecycle, typed
from mnemolog.domain.runs.lifecycle import Outcome, Remark
from mnemolog.domain.runs.tree_checks import checked_text
from mnemolog.domain.values import check_choice, check_json, check_name, check_text
from mnemolog.engine.arguments import OMITTED, optional_count
from mnemolog.engine.handle import Handle
from mnemolog.engine.runs import values
from mnemolog.engine.table import operation
from mnemolog.engine.wire import Shape

_APPROVE = Action("approve", ("approve",))


def _from_sent(tree: typed.Tree) -> values.Encoded | None:
    checked_text(tree, "result")
    return None if tree is None else values.Encoded(tree)


# A result may be any value that a step can return, so it travels as its tree.
_STEP_RESULT = Shape(Any, lambda value: values.encoder("result").tree(value), _from_sent)


@operation("runs.approve", "write", action=_APPROVE, shapes={"result": _STEP_RESULT})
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
    """Let a waiting run go on, the next time that it is run.

    Args:
        name: The name or id of the run.
        note: A remark to keep with the decision.
        step: The number of the step that you mean to decide on, to be sure that the run is still waiting there.
        result: What a step in doubt really returned. Without this, the step is run again.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The run is not waiting, or is waiting at another step.
    """
    text = None if result is OMITTED else typed.text_of(values.encoder("result").tree(result), "result").decode()
    _decide(handle, name, step, True, Remark(_note(note), text), idempotency_key)


@operation("runs.reject", "write", action=_APPROVE)
def reject(
    handle: Handle,
    /,
    name: str,
    *,
    note: str | None = None,
    step: int | None = None,
    idempotency_key: str | None = None,
) -> None:
    """Refuse what a run is waiting for.

    Its `approval` then returns this decision, and a step that was in doubt raises `Denied`.

    Args:
        name: The name or id of the run.
        note: A remark to keep with the decision.
        step: The number of the step that you mean to decide on, to be sure that the run is still waiting there.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The run is not waiting, or is waiting at another step.
    """
    _decide(handle, name, step, False, Remark(_note(note)), idempotency_key)


@operation("runs.cancel", "write")
def cancel(handle: Handle, /, name: str, *, note: str | None = None, idempotency_key: str | None = None) -> None:
    """Finish a run from outside. Its worker's next step or write raises `Conflict`.

    Args:
        name: The name or id of the run.
        note: Why it is cancelled. It becomes the run's `error`.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The run has already finished.
    """
    inputs = (check_name(name, "A run's name"), _note(note))
    _judge(handle, lifecycle.cancel, inputs, idempotency_key)


@operation("runs.set_outcome", "write", action="outcome")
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
    """Say how well a run did its job. This can be done at any time, and a completed run can still be a failure.

    Args:
        name: The name or id of the run.
        outcome: How well it did. It replaces any earlier outcome.
        score: A number that goes with the outcome, on a scale of your own.
        note: A remark to keep with the outcome.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    if score is not None and (isinstance(score, bool) or not isinstance(score, int | float) or abs(score) > 1e18):
        raise Invalid("score must be a number.")
    check_json(score, "score")
    chosen: Outcome = check_choice(outcome, "outcome", get_args(Outcome))
    inputs = (check_name(name, "A run's name"), chosen, None if score is None else float(score), _note(note))
    _judge(handle, lifecycle.set_outcome, inputs, idempotency_key)


def _judge(handle: Handle, act: Callable[..., None], inputs: tuple[Any, ...], key: str | None) -> None:
    def command(batch: Batch, access: Access) -> None:
        act(batch, access, *inputs)
        run_episodes.follow(batch, access)

    handle.write(command, key, inputs)


def _decide(handle: Handle, name: str, step: int | None, approved: bool, remark: Remark, key: str | None) -> None:
    inputs = (check_name(name, "A run's name"), optional_count(step, "step"), approved, remark)
    handle.write(lambda batch, access: lifecycle.decide(batch, access, *inputs), key, inputs)


def _note(note: object) -> str | None:
    return None if note is None else check_text(note, "note")
