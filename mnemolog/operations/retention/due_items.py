"""Finding what a tenant has kept for longer than a `ttl`, its policy or a contract allows."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from mnemolog.domain.access import Access
from mnemolog.domain.carried_keys import has_a_version
from mnemolog.domain.governance import holds, retention
from mnemolog.domain.governance.deadlines import Age, Deadlines, Obstacle, Reset
from mnemolog.domain.governance.erasures import events_of
from mnemolog.domain.governance.retention import Category
from mnemolog.domain.ids import reference
from mnemolog.engine.engine import Engine
from mnemolog.engine.runs.held_runs import HeldRuns
from mnemolog.projections.ages import lifetimes, queries
from mnemolog.projections.ages.lifetimes import Lifetime
from mnemolog.projections.ages.queries import Pager


class Due(NamedTuple):
    item: str
    position: int
    category: Category
    written_at: int
    due_at: int
    seen: int  # the log had come at least this far when the item was judged
    events: int  # about how many events would go with it
    obstacle: Obstacle | None
    holds: tuple[str, ...]
    versions: tuple[str, ...] = ()  # set if only these versions of a record are due, and the record stays

    @property
    def targets(self) -> tuple[str, ...]:
        return self.versions or (self.item,)


class DueItems:
    """Searches under the policy, contracts and legal holds that the tenant had when this was made.

    It reads a page at a time, so that the caller can purge as it goes. Use each page up before asking for the next.
    """

    def __init__(self, engine: Engine, access: Access) -> None:
        self._log, self._derived, self._access = engine.log, engine.derived, access
        self.holds = holds.in_force(engine.log, access.place.tenant)
        self.deadlines = Deadlines(engine.log, access, self._resets_of)
        self.rows_read = 0
        self.not_yet: dict[int, int] = {}
        """For the position of each item that was looked at and is not due now, when it will be."""

    def everything(self) -> Iterator[Due]:
        """Yield all that is due. A record that is past both its `ttl` and a rule is yielded once."""
        return each_once(chain(self.expired(), self.among(queries.candidates(self.deadlines, self._access.clock))))

    def expired(self, partition: str | None = None) -> Iterator[Iterator[Due]]:
        """Yield pages of the records and proposals that have a version past its `ttl`."""
        tenant, now = self._access.place.tenant, self._access.clock
        query = partial(lifetimes.expired, tenant=tenant, partition=partition, now=now)
        given: set[str] = set()
        after = None
        while rows := self._derived.lifetimes.query(partial(query, after=after)):
            items = dict.fromkeys(row.item for row in rows if self._has_ended(row) and row.item not in given)
            given.update(items)
            self.rows_read += len(rows)
            yield filter(None, map(partial(self._judge_versions, self._held_runs()), items))
            after = rows[-1]

    def among(self, pagers: Iterable[Pager]) -> Iterator[Iterator[Due]]:
        """Yield pages of the items that these queries find, and that are past a rule or a contract."""
        given: set[int] = set()  # only an item that is under a contract can be found twice
        for rows, seen in self.pages(pagers):
            self.rows_read += len(rows)
            yield self._due_in(rows, seen, given)

    def pages(self, pagers: Iterable[Pager]) -> Iterator[tuple[list[Age], int]]:
        """Yield each page of these queries, with a position that the log had reached before it was read."""
        for pager in pagers:
            after = None
            while True:
                seen = self._log.end().position
                if not (rows := self._derived.ages.query(partial(pager.page, after=after))):
                    break
                yield list(filter(pager.admits, rows)), seen
                after = rows[-1]

    def _due_in(self, rows: list[Age], seen: int, given: set[int]) -> Iterator[Due]:
        held = self._held_runs()
        for row in rows:
            if row.position in given or (due_at := self.deadlines.due_at(row)) is None:
                continue
            if due_at > self._access.clock:
                self.not_yet[row.position] = due_at
                continue
            given.update([row.position] if row.agent in self.deadlines.contracts else [])
            yield self._judge(held, row, due_at, seen)

    def _judge(self, held: HeldRuns, age: Age, due_at: int, seen: int) -> Due:
        ages, is_run = self._derived.ages, age.kind == "run"
        descendants = ages.query(partial(queries.descendants, run=age.item)) if is_run else []
        is_awaited = bool(is_run and age.parent) and ages.query(partial(queries.has_unfinished_ancestor, run=age))
        keeping = self._holds_on(held, [member.item for member in (age, *descendants)])
        obstacle = "hold" if keeping else self.deadlines.obstacle_to(age, descendants, is_awaited)
        events = sum(member.events for member in (age, *descendants))
        return Due(age.item, age.position, age.category, age.at, due_at, seen, events, obstacle, keeping)

    def _judge_versions(self, held: HeldRuns, item: str) -> Due | None:
        """A lifetime belongs to one version. A record goes whole only when every version that it has left is due."""
        seen = self._log.end().position
        due = list(filter(self._has_ended, self._derived.lifetimes.query(partial(lifetimes.versions_of, item=item))))
        if not due:
            return None  # another process has purged it
        is_outlived = has_a_version(self._log, item, {version.position for version in due})
        only = tuple(reference(item, version.version) for version in due) if is_outlived else ()
        last, keeping = due[-1], self._holds_on(held, [item])
        facts = self._log.read(item, after=last.version - 1, limit=1)[0].envelope.facts
        about = (item, last.position, Category("record", facts.scope, facts.classification), last.recorded_at)
        return Due(*about, self._end_of(last), seen, len(due), "hold" if keeping else None, keeping, only)

    def _end_of(self, version: Lifetime) -> int:
        return retention.end_of_lifetime(self._access.rules, version.recorded_at, version.expires_at)

    def _has_ended(self, version: Lifetime) -> bool:
        return self._end_of(version) <= self._access.clock

    def _held_runs(self) -> HeldRuns:
        return HeldRuns(self._log, self._derived.lineage, self.holds)

    def _holds_on(self, held: HeldRuns, items: list[str]) -> tuple[str, ...]:
        """A legal hold on any version of any of the items keeps them all."""
        events = (event for item in items for event in events_of(self._log, item)) if self.holds else ()
        return tuple(sorted({hold for event in events for hold in held.holds_on(event.envelope)}))

    def _resets_of(self, agent: str, partition: str | None) -> list[Reset]:
        return self._derived.ages.query(partial(queries.resets, agent=agent, partition=partition))


def each_once(pages: Iterable[Iterator[Due]]) -> Iterator[Due]:
    """Flatten the pages, leaving out a record that an earlier entry has already settled as a whole."""
    settled: set[str] = set()
    for due in chain.from_iterable(pages):
        if due.item not in settled:
            if due.category.kind == "record" and (due.obstacle or not due.versions):
                settled.add(due.item)
            yield due
