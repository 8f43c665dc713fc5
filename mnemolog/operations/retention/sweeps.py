"""One automatic sweep of a tenant or a partition. Each is a generator that pauses after a bounded amount of work."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from mnemolog.domain.errors import StartAgain
from mnemolog.domain.names import Address, name_of
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.operations.retention.due_items import Due
from mnemolog.operations.retention.enforcement import RETENTION, RetentionPass, passes
from mnemolog.projections.ages import queries
from mnemolog.projections.ages.queries import Pager

# A batch is small, because every tenant's writes and read receipts wait while it is purged.
_BATCH_EVENTS = 250
_ROWS_BETWEEN_PAUSES = 1000
_LOOKAHEAD_MICROS = 10 * 60 * 10**6
_WAITING_RUN_MICROS = 60 * 10**6

Work = Generator[None, None, None]


class Agenda(NamedTuple):
    """When the items of a tenant or a partition fall due. A change of policy, contracts or holds voids it.

    Before `valid_until`, nothing but `upcoming` can fall due, whichever process writes.
    """

    valid_until: int
    upcoming: tuple[tuple[int, int], ...]  # when each item is due, and its position; earliest first
    waiting_runs: tuple[int, ...]  # positions of overdue runs that other runs still need

    def is_clear_at(self, now: int) -> bool:
        return now < self.valid_until and not (self.upcoming and self.upcoming[0][0] <= now)


class Sweeper:
    def __init__(self, engine: Engine, finish: Callable[[str], object]) -> None:
        """`engine` must not expire anything itself. `finish` completes an erasure whose bodies have been purged."""
        self._engine = engine
        self._finish = finish

    def expired(self, tenant: str, partition: str | None) -> Work:
        """Destroy what is past its `ttl`."""
        for attempt in self._passes(tenant):
            with suppress(StartAgain):
                yield from self._destroy(attempt, attempt.due.expired(partition))
                return

    def overdue(self, tenant: str, partition: str | None, known: Agenda | None) -> Generator[None, None, Agenda]:
        """Destroy what is past a rule or a contract. While `known` is valid, only the items on it are looked at."""
        for attempt in self._passes(tenant):
            with suppress(StartAgain):
                return (yield from self._overdue(attempt, partition, known))
        return Agenda(0, (), ())

    def _overdue(
        self, attempt: RetentionPass, partition: str | None, known: Agenda | None
    ) -> Generator[None, None, Agenda]:
        now, items = attempt.access.clock, attempt.due
        pagers: Iterable[Pager]
        if known and now < known.valid_until:
            valid_until, later = known.valid_until, [entry for entry in known.upcoming if entry[0] > now]
            positions = sorted({*known.waiting_runs, *(position for at, position in known.upcoming if at <= now)})
            pagers = [Pager(partial(queries.at_positions, positions=positions))]
        else:
            valid_until, later = self._horizon(attempt), []
            pagers = queries.candidates(items.deadlines, max(now, valid_until), partition)
        waiting = yield from self._destroy(attempt, items.among(pagers))
        later += ((at, position) for position, at in items.not_yet.items() if at < valid_until)
        # A run that waits for its parent to end is released by a write, which no agenda foresees.
        valid_until = min(valid_until, now + _WAITING_RUN_MICROS) if waiting else valid_until
        return Agenda(valid_until, tuple(sorted(later)), tuple(waiting))

    def _horizon(self, attempt: RetentionPass) -> int:
        """Return a time before which nothing that has yet to be written can fall due.

        Recording times never decrease, so this is true whatever the clock of the process that writes.
        """
        log, lookahead = self._engine.log, attempt.access.clock + _LOOKAHEAD_MICROS
        if (period := attempt.due.deadlines.shortest_period()) is None:
            return lookahead
        end = log.end().position
        (last,) = next(log.between(end - 1, end))
        return min(lookahead, last.envelope.recorded_at + period)

    def _destroy(self, attempt: RetentionPass, pages: Iterable[Iterator[Due]]) -> Generator[None, None, list[int]]:
        """Purge in small batches, and return the positions of the runs that had to stay for another run's sake."""
        batch: list[Due] = []
        waiting: list[int] = []
        events = rows_at_pause = 0
        for page in pages:
            for due in page:
                if due.obstacle is None:
                    batch.append(due)
                    events += due.events
                elif due.obstacle == "needed":
                    waiting.append(due.position)
                if events >= _BATCH_EVENTS:
                    self._purge(attempt, batch)
                    batch, events = [], 0
                    yield
            if attempt.due.rows_read - rows_at_pause >= _ROWS_BETWEEN_PAUSES:
                rows_at_pause = attempt.due.rows_read
                yield
        if batch:
            self._purge(attempt, batch)
        return waiting

    def _purge(self, attempt: RetentionPass, batch: list[Due]) -> None:
        with attempt.purging(batch) as erasure:
            if erasure:
                self._finish(erasure)

    def _passes(self, tenant: str) -> Iterable[RetentionPass]:
        """A tenant that has been erased has no name, and gets no pass."""
        name = name_of(self._engine.log, tenant)
        return () if name is None else passes(Handle(self._engine, Address(name)).under(RETENTION))
