"""A run as plain data, which means the same in any store."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec import Struct

from mnemolog.domain.labels import Classification
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.domain.runs.lifecycle import Outcome, Status
from mnemolog.domain.runs.steps import Kind
from mnemolog.domain.runs.typed import Encoder, Tree


class StepData(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One step of a run. Steps are numbered from 1 in the order given, which is the order that they began.

    Args:
        name: The name of the step.
        kind: What kind of work it is, such as "model" or "tool".
        inputs: A JSON tree, as `tree_of` makes. For `run.step(name, f, a, b=1)` it is
            `{"args": [a], "kwargs": {"b": 1}}`.
        result: The JSON tree of what it returned or, if it `raised`, of the exception.
        parent: The number of the step that it was taken inside, or 0.
        finished: Whether it ended. If not, its result and usage are ignored.
        raised: Whether it ended in an exception. With no `result`, a replay raises a plain `Exception`.
        error: What went wrong, in words. The step then counts as failed.
        model: The name of the model that it called.
        input_tokens: How many tokens it sent to the model.
        output_tokens: How many tokens the model returned.
        cost: What it cost.
        started_at: When it began. By default, this is when the run is added.
        duration: How long it took.
        attempts: How many times it was begun.
        live: False if its answer came from another recording, or from a decision.
        follows: The number of the step before it in its own thread or task, or 0.
        concurrent: Whether it began in another thread or task than the run's own.
        detached: Whether it began in a thread that didn't inherit the run, so that its parent is unknown.
        ends_after: The number of the last step that had begun when this one ended. By default, it is the last of those
            inside it.
    """

    name: str
    kind: Kind = "step"
    inputs: Tree = None
    result: Tree = None
    parent: int = 0
    finished: bool = True
    raised: bool = False
    error: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    started_at: datetime | None = None
    duration: timedelta | None = None
    attempts: int = 1
    live: bool = True
    follows: int = 0
    concurrent: bool = False
    detached: bool = False
    ends_after: int | None = None


class RunData(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """All of a run but its steps. The fields are the arguments of `Runs.add`.

    Args:
        name: A name that none of the user's other runs has.
        objective: What the run was meant to do.
        tags: Words by which `runs.list` can find it.
        metadata: JSON values of your own to keep with it.
        status: How it ended, or where it stopped.
        error: Why it failed or was cancelled.
        outcome: How well it did its job.
        score: A number that goes with the outcome.
        started_at: When it began. By default, this is when it is added.
        ended_at: When it ended. By default, this is when it is added.
        by_order: Whether a replay matches steps by their order and their tools' names, and not by their inputs.
        classification: How sensitive it is.
        subjects: The people whom it is about. Erasing one of them erases it.
        purposes: The purposes for which it may be read. By default it may be read for any.
    """

    name: str
    objective: str | None = None
    tags: tuple[str, ...] = ()
    metadata: dict[str, Any] | None = None
    status: Status = "completed"
    error: str | None = None
    outcome: Outcome | None = None
    score: float | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    by_order: bool = False
    classification: Classification = "internal"
    subjects: tuple[str, ...] = ()
    purposes: tuple[str, ...] = ()


class Dump(NamedTuple):
    """A run's header, and an iterator over its steps."""

    run: RunData
    steps: Iterator[StepData]


@recorded_as("AddedRuns")
class AddedRuns(Struct, frozen=True):
    """The names of the runs that were added, and of the `duplicates` that were there already."""

    added: tuple[str, ...]
    duplicates: tuple[str, ...]


def tree_of(value: Any, what: str = "The value") -> Tree:
    """Make the JSON tree of any value that a step can return. Plain JSON is its own tree, unless it has a key "$".

    Args:
        value: The value.
        what: What an error calls the value, if it can't be recorded.
    """
    return Encoder(what, lambda value, encoder: None).tree(value)
