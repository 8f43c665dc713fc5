"""Which versions of records and proposals are past their `ttl`, and may be destroyed."""

from collections.abc import Iterator
from functools import partial

from mnemolog.domain.access import Access
from mnemolog.domain.carried_keys import has_a_version
from mnemolog.domain.governance.proposals import ProposalMade
from mnemolog.domain.ids import reference
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.ports import Log, read_stream
from mnemolog.engine.runs.held_runs import HeldRuns
from mnemolog.operations.retention.overdue_items import Due
from mnemolog.projections.ages import lifetimes
from mnemolog.projections.ages.lifetimes import Lifetime
from mnemolog.projections.ages.queries import Age
from mnemolog.replay.views import View


class Expired:
    """A lifetime belongs to one version. A record goes whole only when every version that it has left is due."""

    def __init__(self, log: Log, view: View, lineage: View, access: Access, holds: tuple[str, ...]) -> None:
        self._log = log
        self._view = view
        self._lineage = lineage
        self._access = access
        self._holds = holds
        self._floor_micros = access.rules.floor_micros or 0
        self.rows_read = 0

    def pages(self, partition: str | None = None) -> Iterator[Iterator[Due]]:
        """Reads a page at a time, so the caller may purge as it goes."""
        tenant, now = self._access.place.tenant, self._access.clock
        given: set[str] = set()
        after = None
        while rows := self._view.query(
            partial(lifetimes.expired, tenant=tenant, partition=partition, now=now, after=after)
        ):
            items = dict.fromkeys(row.item for row in rows if self._is_due(row) and row.item not in given)
            given.update(items)
            self.rows_read += len(rows)
            yield filter(None, map(partial(self._judged, HeldRuns(self._log, self._lineage, self._holds)), items))
            after = rows[-1]

    def _due_at(self, version: Lifetime) -> int:
        return max(version.expires_at, version.recorded_at + self._floor_micros)

    def _is_due(self, version: Lifetime) -> bool:
        return self._due_at(version) <= self._access.clock

    def _judged(self, protection: HeldRuns, item: str) -> Due | None:
        seen = self._log.end().position
        due = list(filter(self._is_due, self._view.query(partial(lifetimes.versions_of, item=item))))
        if not due:
            return None  # another process has purged it
        outlived = has_a_version(self._log, item, {version.position for version in due})
        events = read_stream(self._log, item) if self._holds else ()
        holds = tuple(sorted({hold for event in events for hold in protection.holds_on(event.envelope)}))
        only = tuple(reference(item, version.version) for version in due) if outlived else ()
        return Due(self._age(due[-1]), self._due_at(due[-1]), seen, len(due), "hold" if holds else None, holds, only)

    def _age(self, version: Lifetime) -> Age:
        (event,) = self._log.read(version.item, after=version.version - 1, limit=1)
        facts = event.envelope.facts
        return Age(
            position=version.position,
            item=version.item,
            tenant=version.tenant,
            kind="record",
            scope=facts.scope,
            level=LEVEL[facts.classification],
            at=version.recorded_at,
            parent="",
            events=1,
            unfinished=0,
            last=version.position,
            partition=version.partition,
            form=facts.form or "record",
            agent="",
            proposed=isinstance(facts, ProposalMade),
        )
