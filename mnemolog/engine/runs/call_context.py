"""Tells the store's side of a memory call which run is making it, and tells that run what the call saw."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from mnemolog.domain.labels import Classification, Purposes
from mnemolog.domain.runs.within import Within


class Seen(NamedTuple):
    """What a run's step must know about the memory call that it made."""

    classification: Classification
    receipt: str | None = None
    purposes: Purposes = ()


class CallContext(NamedTuple):
    within: Within | None
    """The calling run, or None if it is another tenant's."""
    saw: Callable[[Seen], None] | None = None
    """It is told how sensitive each read and write was."""
    classification: Classification = "public"
    """What a write inherits, if the run is another tenant's."""
    watch: Callable[[Seen], None] | None = None
    """A server sets this instead of `saw`, for a call that is not a step of the client's run."""
    watching: str = ""
    """The id of that client's run, unless it is another tenant's."""


CALL: ContextVar[CallContext | None] = ContextVar("mnemolog_call", default=None)


@contextmanager
def inside(context: CallContext) -> Iterator[None]:
    """Make the reads and writes in a block those of a run."""
    token = CALL.set(context)
    try:
        yield
    finally:
        CALL.reset(token)


def is_inside_a_call() -> bool:
    return CALL.get() is not None
