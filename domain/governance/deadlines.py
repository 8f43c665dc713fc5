"""When an item falls due, by its tenant's rules and its agent's contracts, and what then stands in the way."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from typing import Literal, NamedTuple

from mnemolog.domain.access import Access, is_cleared, is_served
from mnemolog.domain.bodies import body_of
from mnemolog.domain.governance import retention
from mnemolog.domain.governance.control import RetainedKind
from mnemolog.domain.governance.erasures import events_of
from mnemolog.domain.governance.retention import Category
from mnemolog.domain.labels import CLASSIFICATIONS, Scope
from mnemolog.domain.learning import contracts
from mnemolog.domain.learning.contracts import RECORD_KINDS, Clause, ContractsTriggered, Kind
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import RecordBody
from mnemolog.domain.times import EARLIEST

Obstacle = Literal["hold", "unfinished", "needed"]
_CACHED = 2048


class Age(NamedTuple):
    """What retention knows of one item. The schema of the `ages` view explains each field."""

    position: int
    item: str
    tenant: str
    kind: RetainedKind
    scope: Scope
    level: int
    at: int
    parent: str
    events: int
    unfinished: int
    last: int
    partition: str
    form: str
    agent: str
    proposed: int

    @property
    def category(self) -> Category:
        return Category(self.kind, self.scope, CLASSIFICATIONS[self.level])


class Reset(NamedTuple):
    """The firing of a contract's trigger, in one of the partitions that it reaches."""

    partition: str
    facts: ContractsTriggered
    position: int
    at: int


class Deadlines:
    """A tenant's terms of retention, as they stood when this was made."""

    def __init__(self, streams: Streams, access: Access, resets_of: Callable[[str, str | None], list[Reset]]) -> None:
        """`resets_of` returns an agent's resets in one partition or, given None, in all."""
        self._streams = streams
        self.access = access
        self.resets_of = resets_of
        self.contracts = contracts.in_force(streams, access.place.tenant)
        self._clauses = cache(lambda stream, version: contracts.clauses_in(streams.event(stream, version)))
        self._keep = cache(partial(retention.keep_micros, access.rules))
        self._category = lru_cache(_CACHED)(self._read_category)
        self._resets = lru_cache(_CACHED)(resets_of)

    def due_at(self, age: Age) -> int | None:
        """Return when an item falls due, or None if it is kept for ever as things stand."""
        version = self.contracts.get(age.agent)
        governing = self._governing(self._clauses(*version), age) if version else []
        keep = self._keep(age.category, next((c.keep for c in governing if c.keep is not None), None))
        earliest = age.at + floor if (floor := self.access.rules.floor_micros) else EARLIEST
        resets = self._resets(age.agent, age.partition) if version else ()
        # A trigger that is in the log has fired, even if the log's time is ahead of the clock.
        times = [max(min(reset.at, self.access.clock), earliest) for reset in resets if self.takes(reset, age)]
        return min(times if keep is None else [*times, age.at + keep], default=None)

    def obstacle_to(self, age: Age, descendants: list[Age], has_unfinished_ancestor: bool) -> Obstacle | None:
        """Say why an overdue item that no legal hold covers must stay, if it must.

        A run's forks and children go with it, so it waits until the last of them is finished and due.
        """
        if age.unfinished:
            return "unfinished"
        waits = any(o.unfinished or (at := self.due_at(o)) is None or at > self.access.clock for o in descendants)
        return "needed" if waits or has_unfinished_ancestor else None

    def agreed_periods(self, agent: str) -> dict[Kind, int]:
        """Return the shortest period for which an agent's contracts keep each kind of item."""
        shortest: dict[Kind, int] = {}
        for clause in self._clauses(*self.contracts[agent]):
            if isinstance(clause.keep, int) and (keep := retention.bounded(self.access.rules, clause.keep)):
                shortest |= {kind: min(keep, shortest.get(kind, keep)) for kind in _kinds(clause)}
        return shortest

    def shortest_period(self) -> int | None:
        """Nothing falls due sooner than this after it is written, except by a trigger. None means that nothing does."""
        ruled = (keep for _, keep in retention.limited(self.access.rules))
        agreed = (keep for agent in self.contracts for keep in self.agreed_periods(agent).values())
        return min((*ruled, *agreed), default=None)

    def kinds_reset_by(self, reset: Reset) -> Iterable[Kind]:
        return dict.fromkeys(kind for clause in self._fired(reset) for kind in _kinds(clause))

    def takes(self, reset: Reset, age: Age) -> bool:
        """Whether a reset destroys an item. It takes only what was there before it, and what its caller could see."""
        facts = reset.facts
        if age.last > reset.position or not is_cleared(age.category.classification, facts.clearance):
            return False
        if (age.kind, age.scope) == ("record", "project") and not facts.project_records:
            return False
        governing = self._governing(self._clauses(facts.contracts, facts.version), age)
        if not governing or governing[0] not in self._fired(reset):
            return False
        events = () if facts.purposes is None else events_of(self._streams, age.item)
        return all(is_served(getattr(event.envelope.facts, "purposes", ()), facts.purposes) for event in events)

    def _fired(self, reset: Reset) -> list[Clause]:
        clauses = self._clauses(reset.facts.contracts, reset.facts.version)
        return [clause for index, clause in enumerate(clauses) if index in reset.facts.fired]

    def _governing(self, clauses: tuple[Clause, ...], age: Age) -> list[Clause]:
        matters = age.kind == "record" and any(clause.category for clause in clauses)
        return contracts.governing(clauses, age.form, self._category(age) if matters else None)

    def _read_category(self, age: Age) -> str | None:
        """Read a record's category from its newest version that is left. The view can't hold a caller's text."""
        for version in range(self._streams.version(age.item), 0, -1):
            event = self._streams.event(age.item, version)
            if event and isinstance(body := body_of(event), RecordBody):
                category = body.metadata.get("category")
                return category if isinstance(category, str) else None
        return None


def _kinds(clause: Clause) -> tuple[Kind, ...]:
    return (clause.kind,) if clause.kind else RECORD_KINDS
