"""The one loop. Catching up, rebuilding and verifying differ only in the slice of the log and in where the rows go."""

from collections.abc import Callable, Sequence
from typing import Protocol

import apsw

from mnemolog.domain.events import Event
from mnemolog.domain.ports import Log
from mnemolog.projections.projector import Projector

Progress = Callable[[str, int, int], None]
"""A function that is told what is being done, how much of it is done, and how much there is."""


def quiet(task: str, done: int, total: int) -> None:
    """Report no progress. This is the default for every `progress=`."""


class Sink(Protocol):
    """Whatever the loop feeds events to. `skips` are the topics that it has no use for."""

    @property
    def skips(self) -> frozenset[str]: ...

    def apply(self, events: list[Event]) -> None: ...


class Tables:
    """A projector, and the database that it folds into."""

    def __init__(self, projector: Projector, db: apsw.Connection) -> None:
        self.skips = projector.skips
        self._projector = projector
        self._db = db

    def apply(self, events: list[Event]) -> None:
        self._projector.apply(self._db, events)


def feed(
    log: Log, sinks: Sequence[Sink], after: int, upto: int, advance: Callable[[int], None] = lambda position: None
) -> None:
    """Give each sink the events after one position and up to another, in order.

    `advance` is told each position reached.
    """
    skips = frozenset.intersection(*(sink.skips for sink in sinks))
    for events in log.between(after, upto, skips):
        for sink in sinks:
            sink.apply(events)
        advance(events[-1].envelope.position)
    advance(upto)
