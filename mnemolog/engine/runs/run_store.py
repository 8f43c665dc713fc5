"""All that a worker asks of a store. The rest of a worker is the same whether the store is here or behind a server."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from mnemolog.domain.events import Event
from mnemolog.domain.runs.lifecycle import Status
from mnemolog.domain.runs.start import Opened, Plan
from mnemolog.domain.runs.steps import Entry
from mnemolog.domain.runs.within import Within
from mnemolog.domain.runs.worker_protocol import LoadReason


class StoredRun(NamedTuple):
    """A run, with the events of its journal."""

    id: str
    name: str
    journal: str
    parent: str
    status: Status
    by_order: bool
    events: list[Event]


class LeasedRun(ABC):
    """A run whose lease this worker holds."""

    cites_other_tenants = True

    def __init__(self, opened: Opened) -> None:
        self.opened = opened
        self.terms = opened.terms

    @abstractmethod
    def append(self, entries: Sequence[Entry], durable: bool) -> int:
        """Commit entries that were made under `terms`, and return the journal's version. May raise `ResendEntries`."""

    @abstractmethod
    def pause(self, status: Status, step: int) -> None: ...

    @abstractmethod
    def decision(self, step: int, after_position: int) -> Event | None:
        """Find the latest decision on a step, if one has been made since a position of the log."""

    @abstractmethod
    def leave(self, status: Status, error: str | None) -> None: ...


class RunStore(Protocol):
    def open(self, plan: Plan) -> LeasedRun: ...

    def load(self, name: str, reason: LoadReason) -> StoredRun:
        """Read a run and every one of its steps. The read's receipt gives the reason as its action."""

    def items(self, within: Within | None, references: Sequence[str]) -> list[Any]:
        """Read messages, records and decisions, as they were when a step referred to them."""
