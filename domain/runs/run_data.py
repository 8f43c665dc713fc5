"""A run as plain data, which means the same in any store."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec import Struct

from mnemolog.domain.labels import Classification
from mnemolog.domain.runs.lifecycle import Outcome, Status
from mnemolog.domain.runs.steps import Kind
from mnemolog.domain.runs.typed import Encoder, Tree


class StepData(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One step. Steps are numbered from 1 in the order given, which is the order that they began."""

    name: str
    kind: Kind = "step"
    inputs: Tree = None
    """A JSON tree (see `tree_of`). For `run.step(name, f, a, b=1)` it is `{"args": [a], "kwargs": {"b": 1}}`."""
    result: Tree = None
    """A JSON tree: what was returned or, if `raised`, the exception."""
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
    """The step before it in its own thread or task."""
    concurrent: bool = False
    detached: bool = False
    ends_after: int | None = None
    """The last step that had begun when this one ended. By default, the last of those inside it."""


class RunData(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """All of a run but its steps. The fields are the arguments of `Runs.add`."""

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
    run: RunData
    steps: Iterator[StepData]


class AddedRuns(Struct, frozen=True):
    added: tuple[str, ...]
    duplicates: tuple[str, ...]
    """The names of the runs that were there already."""


def tree_of(value: Any, what: str = "The value") -> Tree:
    """The JSON tree of any value that a step can return. Plain JSON is its own tree, unless it has a key "$"."""
    return Encoder(what, lambda value, encoder: None).tree(value)
