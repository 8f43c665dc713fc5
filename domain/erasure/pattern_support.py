"""What erasing episodes does to the patterns that they support: it lowers the count, or takes the pattern too."""

from collections.abc import Iterator
from typing import Any

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.erasure.lineage import started_as
from mnemolog.domain.events import Envelope
from mnemolog.domain.learning import patterns
from mnemolog.domain.learning.patterns import Ledger
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import key_name


class PatternSupport:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._episodes: set[str] = set()
        self._partitions: set[str] = set()
        self._ledgers: dict[str, Ledger] = {}

    def lose(self, episode: Envelope[Any]) -> None:
        self._episodes.add(episode.stream)
        if episode.partition not in self._partitions:
            self._partitions.add(episode.partition)
            owner = started_as(self._streams, episode.partition, NameBound)
            if owner and owner.facts.kind == "member":
                self._partitions.add(owner.facts.parent)  # patterns across users are published in the project

    def too_thin(self) -> list[str]:
        """Return the patterns that too few episodes would still support."""
        return [ledger.head.pattern for _, ledger in self._touched() if not ledger.survives(self._episodes)]

    def withdraw(self, batch: Batch, origin: Origin) -> None:
        """Lower the counts. Call this in the transaction of the last purge, so that nothing is counted in between."""
        for partition, ledger in list(self._touched()):
            patterns.record(batch, origin, partition, ledger.withdrawing(self._episodes))

    def _touched(self) -> Iterator[tuple[str, Ledger]]:
        for partition in sorted(self._partitions):
            for pattern in self._streams.named(partition, key_name(partition, "", "pattern").kind).values():
                ledger = self._ledgers.get(pattern)
                if ledger is None or ledger.version != self._streams.version(patterns.ledger_id(pattern)):
                    ledger = self._ledgers[pattern] = Ledger(self._streams, pattern)
                if not ledger.entries.keys().isdisjoint(self._episodes):
                    yield partition, ledger
