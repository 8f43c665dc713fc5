"""What a tenant has kept for longer than its policy or a contract allows, and what stands in the way of removing it."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal, NamedTuple

from mnemolog.domain.access import Access
from mnemolog.domain.ports import Log
from mnemolog.engine.runs.held_runs import HeldRuns
from mnemolog.operations.retention.terms import Pager, Terms, events_of
from mnemolog.projections.ages import queries
from mnemolog.projections.ages.queries import Age
from mnemolog.replay.views import View

Obstacle = Literal["hold", "unfinished", "needed"]


class Due(NamedTuple):
    age: Age
    due_at: int
    seen: int  # the log had come at least this far when it was judged
    events: int  # about how many would go with it
    obstacle: Obstacle | None
    holds: tuple[str, ...]
    versions: tuple[str, ...] = ()  # if only these of a record are due, and the record stays

    @property
    def targets(self) -> tuple[str, ...]:
        return self.versions or (self.age.item,)


class Search:
    def __init__(self, log: Log, ages: View, lineage: View, access: Access, holds: tuple[str, ...]) -> None:
        self.terms = Terms(log, ages, access)
        self._log = log
        self._ages = ages
        self._lineage = lineage
        self._access = access
        self._holds = holds
        self.rows_read = 0
        self.not_yet: dict[int, int] = {}
        """For the position of each item that was looked at and is not due now, when it will be."""

    def among(self, pagers: Iterable[Pager]) -> Iterator[Iterator[Due]]:
        """Reads a page at a time, so the caller may purge as it goes. Use each page up before asking for the next."""
        given: set[int] = set()  # only what is under contracts can be found twice
        for rows, seen in self.pages(pagers):
            self.rows_read += len(rows)
            yield self._due_in(rows, seen, given)

    def pages(self, pagers: Iterable[Pager]) -> Iterator[tuple[list[Age], int]]:
        """Each with a position that the log had reached before it was read."""
        for pager in pagers:
            after = None
            while True:
                seen = self._log.end().position
                if not (rows := self._ages.query(partial(pager.page, after=after))):
                    break
                yield list(filter(pager.admits, rows)), seen
                after = rows[-1]

    def _due_in(self, rows: list[Age], seen: int, given: set[int]) -> Iterator[Due]:
        protection = HeldRuns(self._log, self._lineage, self._holds)
        for row in rows:
            if row.position in given or (due_at := self.terms.due_at(row)) is None:
                continue
            if due_at > self._access.clock:
                self.not_yet[row.position] = due_at
                continue
            given.update([row.position] if row.agent in self.terms.versions else [])
            yield self._judged(row, due_at, seen, protection)

    def _past(self, age: Age) -> int | None:
        due_at = self.terms.due_at(age)
        return due_at if due_at is not None and due_at <= self._access.clock else None

    def _judged(self, age: Age, due_at: int, seen: int, protection: HeldRuns) -> Due:
        # A run's forks and children go with it, so it waits for the last of them.
        family = [age, *(self._ages.query(partial(queries.descendants, run=age.item)) if age.kind == "run" else ())]
        holds = tuple(sorted({hold for member in family for hold in self._holds_on(member, protection)}))
        obstacle: Obstacle | None = "hold" if holds else "unfinished" if age.unfinished else None
        if obstacle is None and age.kind == "run" and self._is_needed(age, family[1:]):
            obstacle = "needed"
        return Due(age, due_at, seen, sum(member.events for member in family), obstacle, holds)

    def _is_needed(self, run: Age, descendants: list[Age]) -> bool:
        if any(other.unfinished or self._past(other) is None for other in descendants):
            return True
        return bool(run.parent) and self._ages.query(partial(queries.has_unfinished_ancestor, run=run))

    def _holds_on(self, age: Age, protection: HeldRuns) -> set[str]:
        """A hold on any version keeps them all."""
        if not self._holds:
            return set()
        return {hold for event in events_of(self._log, age) for hold in protection.holds_on(event.envelope)}
