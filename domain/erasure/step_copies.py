"""Copies of erased text in the steps, boards and notes of runs."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cache, partial
from itertools import filterfalse
from typing import Any

from mnemolog.domain.erasure.copies import LONG_WORDS, SHORT_WORDS, Copies, is_distinctive
from mnemolog.domain.erasure.lineage import Relation, started_as
from mnemolog.domain.erasure.quotations import copies_of
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.erasure.readers import Readers
from mnemolog.domain.events import Envelope
from mnemolog.domain.ports import read_stream
from mnemolog.domain.runs.journal_values import JournalValues
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.steps import StepEvent

Version = tuple[str, int]


class StepCopies:
    """Searches every run of a partition that held or read the text, since a run's code can read outside its steps."""

    def __init__(self, reach: Reach, readers: Readers) -> None:
        self._reach, self._streams, self._taken = reach, reach.log, reach.streams
        self._readers = readers
        self._exposed: defaultdict[str, set[Version]] = defaultdict(set)
        self._scanned: dict[tuple[str, str], tuple[int, int, bool]] = {}
        self._home_of = cache(self._partition_of_run)

    def expose(self, by: Envelope[Any], stream: str, versions: Iterable[int]) -> None:
        """Note that the event `by` wrote or read these versions of a stream.

        A run can use any handle, so the partition of the run behind the event is searched too.
        """
        for partition in {by.partition, self._home_of(by.cause)}:
            if partition and partition not in self._taken:
                self._exposed[partition].update((stream, version) for version in versions)

    def find(self, erased: Container[int]) -> Iterator[Envelope[Any]]:
        """Yield the events that have not been reached, and that hold a copy of the text at the `erased` positions.

        A stream is read again only if it has grown, or if there is more to look for.
        """
        for partition, items in list(self._exposed.items()):
            runs = [] if partition in self._taken else self._reach.links(partition, Relation.RUN)
            originals = cache(partial(self._originals, items, erased))
            is_a_users = bool(self._reach.boundary.owner_of(partition).person)
            for run in (link.stream for link in runs if link.stream not in self._taken):
                has_seen = self._readers.has_seen(run)
                for stream in (run, *(link.stream for link in self._reach.links(run, Relation.PART))):
                    state = (len(items), self._streams.version(stream), has_seen)
                    if self._scanned.get((partition, stream)) != state and stream not in self._taken:
                        self._scanned[partition, stream] = state
                        copies = originals(SHORT_WORDS if has_seen else LONG_WORDS)
                        yield from filterfalse(self._reach.has, self._scan(stream, copies, has_seen or is_a_users))

    def _originals(self, items: set[Version], erased: Container[int], run_words: int) -> Copies:
        events = filter(None, (self._streams.event(*item) for item in items))
        return copies_of((event for event in events if event.envelope.position in erased), run_words)

    def _scan(self, stream: str, copies: Copies, any_match: bool) -> Iterator[Envelope[Any]]:
        """Without `any_match` the run may be anyone's, so everyday words such as "thank you" don't count as a copy."""
        events = list(read_stream(self._streams, stream)) if copies else []
        journal = JournalValues(events) if events and isinstance(events[0].envelope.facts, StepEvent) else None
        for event in events:
            if event.payload is None:
                continue
            texts = self._reach.texts.step(journal, event) if journal else self._reach.texts.body(event)
            quotations = (words for text in texts for words in copies.quotations_in(text))
            if any(map(copies.found_in, texts)) if any_match else any(map(is_distinctive, quotations)):
                yield event.envelope

    def _partition_of_run(self, cause: str) -> str:
        started = started_as(self._streams, cause, RunStarted)
        return started.partition if started else ""
