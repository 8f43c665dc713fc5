"""All that a run asks of a handle. The rest of a worker is the same whether the store is here or behind a server."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from mnemolog.domain.events import Event
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.labels import Classification, Purposes
from mnemolog.domain.operations import Operation
from mnemolog.domain.runs.lifecycle import RunBody, RunStarted, Status
from mnemolog.domain.runs.steps import Entry
from mnemolog.domain.runs.within import Within
from mnemolog.replay.runs.recording import Recording


class Plan(Struct, frozen=True):
    """A run to start or to resume."""

    body: RunBody
    lease_micros: int
    classification: Classification = "internal"
    subjects: tuple[str, ...] = ()
    session: str | None = None
    parent: str | None = None
    cut: int | None = None
    private: bool = False
    purposes: tuple[str, ...] = ()


class Loaded(NamedTuple):
    id: str
    parent: str
    status: Status
    recording: Recording


class Seen(NamedTuple):
    """What a run's step must know about the memory call that it made."""

    classification: Classification
    receipt: str | None = None
    purposes: Purposes = ()


class Calling(NamedTuple):
    """A memory call that a run is making."""

    within: Within | None  # None if the run is another tenant's
    saw: Callable[[Seen], None] | None
    classification: Classification = "public"  # what a write inherits, if the run is another tenant's
    watch: Callable[[Seen], None] | None = None  # on a server, for a call that is not a step of the client's run
    watching: str = ""  # the id of that run, unless it is another tenant's


CALL: ContextVar[Calling | None] = ContextVar("mnemolog_call", default=None)


class Hold(Protocol):
    """One worker's hold on one run."""

    id: str
    holder: str
    started: RunStarted
    resumed: bool
    secrets: Secrets
    cites_other_tenants: bool

    def append(self, entries: Sequence[Entry], durable: bool) -> int:
        """Gives the journal's new version. `Stale`, once, if the entries must be made again, referring to nothing."""

    def pause(self, status: Status, step: int) -> None: ...

    def decision(self, step: int, after_position: int) -> Event | None:
        """The latest decision on a step, if one has been made since that position."""

    def leave(self, status: Status, error: str | None) -> None: ...


class RunStore(Protocol):
    def link(self, plan: Plan) -> Hold: ...

    def load(self, name: str, operation: Operation) -> Loaded:
        """A run with its whole journal. This is a read of every step."""

    def items(self, within: Within | None, references: Sequence[str]) -> list[Any]:
        """Messages, records and decisions, as they were when a step referred to them. This is a read of each."""


class InTenant(Protocol):
    """A transport or a handle."""

    @property
    def tenant_key(self) -> Hashable: ...


@contextmanager
def inside(
    within: Within | None,
    saw: Callable[[Seen], None] | None = None,
    classification: Classification = "public",
    watch: Callable[[Seen], None] | None = None,
    watching: str = "",
) -> Iterator[None]:
    """Make reads and writes those of a run. `saw` is told how sensitive each was. See `Calling` for the rest."""
    token = CALL.set(Calling(within, saw, classification, watch, watching))
    try:
        yield
    finally:
        CALL.reset(token)


def is_inside_a_call() -> bool:
    return CALL.get() is not None
