"""When an item falls due, by its tenant's rules and its agent's contracts, and where to look for those that have."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache, partial
from typing import NamedTuple

from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Event
from mnemolog.domain.governance import retention
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.learning import contracts
from mnemolog.domain.learning.contracts import RECORD_KINDS, Clause, Kind
from mnemolog.domain.ports import Log, read_stream
from mnemolog.domain.record_events import RecordBody
from mnemolog.domain.times import EARLIEST
from mnemolog.projections.ages import queries
from mnemolog.projections.ages.queries import Age, Reset
from mnemolog.replay.views import View

_CACHED = 2048


class Pager(NamedTuple):
    page: Callable[..., list[Age]]  # of a connection and `after`
    admits: Callable[[Age], bool] = bool


def events_of(log: Log, age: Age) -> Iterable[Event]:
    stream, version = parse_reference(age.item)
    return read_stream(log, stream) if version is None else filter(None, [log.event(stream, version)])


class Terms:
    def __init__(self, log: Log, ages: View, access: Access) -> None:
        self.versions = contracts.in_force(log, access.place.tenant)
        self._log = log
        self._ages = ages
        self._access = access
        self._clauses = cache(lambda stream, version: contracts.clauses_in(log.event(stream, version)))
        self._keep = cache(partial(retention.keep_micros, access.rules))
        self._category = lru_cache(_CACHED)(self._read_category)
        self._resets = lru_cache(_CACHED)(self._read_resets)

    def due_at(self, age: Age) -> int | None:
        """None if it is kept for ever, as things stand."""
        version = self.versions.get(age.agent)
        governing = self._governing(self._clauses(*version), age) if version else []
        keep = self._keep(age.category, next((c.keep for c in governing if c.keep is not None), None))
        earliest = age.at + floor if (floor := self._access.rules.floor_micros) else EARLIEST
        resets = self._resets(age.agent, age.partition) if version else ()
        # A trigger that is in the log has fired, even if the log's time is ahead of the clock.
        times = [max(min(reset.at, self._access.clock), earliest) for reset in resets if self._takes(reset, age)]
        return min(times if keep is None else [*times, age.at + keep], default=None)

    def candidates(self, by: int, partition: str | None = None) -> Iterator[Pager]:
        """Together they give every item that is due by a time, and few that are not: anywhere, or in one partition."""
        tenant = self._access.place.tenant
        for category, keep in retention.limited(self._access.rules):
            yield Pager(partial(queries.page, tenant=tenant, partition=partition, category=category, upto=by - keep))
        for agent, version in sorted(self.versions.items()):
            for kind, keep in self._shortest(self._clauses(*version)).items():
                yield Pager(partial(queries.written_by, agent=agent, partition=partition, form=kind, upto=by - keep))
            yield from self.reset_by(self._read_resets(agent, partition))

    def shortest_period(self) -> int | None:
        """Nothing falls due sooner than this after it is written, except by a trigger. None if nothing ever does."""
        ruled = (keep for _, keep in retention.limited(self._access.rules))
        agreed = (keep for at in self.versions.values() for keep in self._shortest(self._clauses(*at)).values())
        return min((*ruled, *agreed), default=None)

    def reset_by(self, resets: Iterable[Reset]) -> Iterator[Pager]:
        """Just the items that some triggers take."""
        for reset in resets:
            page = partial(queries.written_by, agent=reset.facts.agent, partition=reset.partition, upto=reset.at)
            for kind in dict.fromkeys(kind for clause in self._fired(reset) for kind in _kinds(clause)):
                yield Pager(partial(page, form=kind), partial(self._takes, reset))

    def _shortest(self, clauses: Iterable[Clause]) -> dict[Kind, int]:
        shortest: dict[Kind, int] = {}
        for clause in clauses:
            if isinstance(clause.keep, int) and (keep := retention.bounded(self._access.rules, clause.keep)):
                shortest |= {kind: min(keep, shortest.get(kind, keep)) for kind in _kinds(clause)}
        return shortest

    def _fired(self, reset: Reset) -> list[Clause]:
        clauses = self._clauses(reset.facts.contracts, reset.facts.version)
        return [clause for index, clause in enumerate(clauses) if index in reset.facts.fired]

    def _takes(self, reset: Reset, age: Age) -> bool:
        facts = reset.facts
        if age.last > reset.position or age.level > LEVEL[facts.clearance]:
            return False
        if (age.kind, age.scope) == ("record", "project") and not facts.project_records:
            return False
        governing = self._governing(self._clauses(facts.contracts, facts.version), age)
        if not governing or governing[0] not in self._fired(reset):
            return False
        if facts.purposes is None:
            return True
        labels = (getattr(event.envelope.facts, "purposes", ()) for event in events_of(self._log, age))
        return all(not label or not set(label).isdisjoint(facts.purposes) for label in labels)

    def _governing(self, clauses: tuple[Clause, ...], age: Age) -> list[Clause]:
        matters = age.kind == "record" and any(clause.category for clause in clauses)
        return contracts.governing(clauses, age.form, self._category(age) if matters else None)

    def _read_category(self, age: Age) -> str | None:
        """From the newest version that is left. It is a caller's text, so the index can't hold it."""
        for version in range(self._log.version(age.item), 0, -1):
            event = self._log.event(age.item, version)
            if event and isinstance(body := body_of(event), RecordBody):
                category = body.metadata.get("category")
                return category if isinstance(category, str) else None
        return None

    def _read_resets(self, agent: str, partition: str | None) -> list[Reset]:
        return self._ages.query(partial(queries.resets, agent=agent, partition=partition))


def _kinds(clause: Clause) -> tuple[Kind, ...]:
    return (clause.kind,) if clause.kind else RECORD_KINDS
