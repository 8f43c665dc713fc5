"""A run's steps refer to the items that it read and wrote, so a legal hold on it keeps those from expiry too."""

from collections import defaultdict
from functools import cache, partial
from typing import Any

from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.holds import HoldCoverage
from mnemolog.domain.ports import Log
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.steps import StepEvent
from mnemolog.projections.lineage.projector import links_to
from mnemolog.replay.views import View


class HeldRuns:
    """Finds the legal holds that protect an item. It remembers what it looks up, so make one for each page."""

    def __init__(self, log: Log, lineage: View, holds: tuple[str, ...]) -> None:
        self._log = log
        self._lineage = lineage
        self._protection = HoldCoverage(log, holds)
        self.holds_on_run = cache(self._read_holds_on_run)
        self._held_spans = cache(self._read_held_spans)

    def holds_on(self, envelope: Envelope[Any]) -> set[str]:
        """Return the holds that cover an event itself or, if none does, those that cover a run which refers to it."""
        if not self._protection:
            return set()
        return self._protection.holds_on(envelope) or self.holds_through_runs(envelope)

    def holds_through_runs(self, envelope: Envelope[Any]) -> set[str]:
        spans = self._held_spans(envelope.stream).items()
        return {hold for (first, last), holds in spans if first <= envelope.version <= last for hold in holds}

    def _read_holds_on_run(self, run: str) -> set[str]:
        started = self._log.event(run, 1) if run else None
        if started is None or started.payload is None or not isinstance(started.envelope.facts, RunStarted):
            return set()
        return self._protection.holds_on(started.envelope)

    def _read_held_spans(self, stream: str) -> dict[tuple[int, int], set[str]]:
        spans = defaultdict[tuple[int, int], set[str]](set)
        for relation in (Relation.SOURCE, Relation.READ):
            for link in self._lineage.query(partial(links_to, target=stream, first=relation, last=relation)):
                event = self._log.event(link.stream, link.version)
                is_of_a_run = event and isinstance(event.envelope.facts, StepEvent | ItemsRead)
                if event and is_of_a_run and (holds := self.holds_on_run(event.envelope.cause)):
                    spans[link.first, link.last] |= holds
        return spans
