"""Copies of erased text in the steps, boards and notes of runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

from mnemolog.domain.erasure.boundary import Boundary
from mnemolog.domain.erasure.copies import LONG_WORDS, SHORT_WORDS, Copies, is_distinctive
from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.erasure.quotations import copies_of
from mnemolog.domain.erasure.readers import Links, Readers
from mnemolog.domain.erasure.texts import TextReader
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.steps import StepEvent
from mnemolog.replay.runs.recording import Recording

Version = tuple[str, int]


class StepCopies:
    """It looks through every run of a partition that held or read the text, since code can read outside its run."""

    def __init__(
        self,
        streams: Streams,
        links: Links,
        readers: Readers,
        boundary: Boundary,
        is_taken: Callable[[str], bool],
        texts: TextReader,
    ) -> None:
        self._streams = streams
        self._links = links
        self._readers = readers
        self._boundary = boundary
        self._is_taken = is_taken
        self._texts = texts
        self._exposed: defaultdict[str, set[Version]] = defaultdict(set)
        self._scanned: dict[tuple[str, str], tuple[int, int, bool]] = {}
        self._home_of = cache(self._partition_of_run)

    def expose(self, by: Envelope[Any], stream: str, versions: Iterable[int]) -> None:
        """`by` wrote or read these versions. A run can use any handle, so its own partition may be another."""
        for partition in {by.partition, self._home_of(by.cause)}:
            if partition and not self._is_taken(partition):
                self._exposed[partition].update((stream, version) for version in versions)

    def find(self, is_erased: Callable[[Event], bool]) -> Iterator[Envelope[Any]]:
        """The events with a copy. A stream is read again only if it, or what is looked for, has grown."""
        for partition, items in list(self._exposed.items()):
            runs = [] if self._is_taken(partition) else self._links(partition, Relation.RUN, Relation.RUN)
            originals = cache(partial(self._originals, items, is_erased))
            is_a_users = bool(self._boundary.owner_of(partition).person)
            for run in (link.stream for link in runs if not self._is_taken(link.stream)):
                has_seen = self._readers.has_seen(run)
                for stream in (run, *(link.stream for link in self._links(run, Relation.PART, Relation.PART))):
                    state = (len(items), self._streams.version(stream), has_seen)
                    if self._scanned.get((partition, stream)) != state and not self._is_taken(stream):
                        self._scanned[partition, stream] = state
                        copies = originals(SHORT_WORDS if has_seen else LONG_WORDS)
                        yield from self._scan(stream, copies, any_match=has_seen or is_a_users)

    def _originals(self, items: set[Version], is_erased: Callable[[Event], bool], run_words: int) -> Copies:
        events = filter(None, (self._streams.event(*item) for item in items))
        return copies_of(filter(is_erased, events), run_words)

    def _scan(self, stream: str, copies: Copies, any_match: bool) -> Iterator[Envelope[Any]]:
        """Unless `any_match`, the run may be anyone's, and its "thank you" is not taken for a copy."""
        events = list(read_stream(self._streams, stream)) if copies else []
        journal = Recording("", stream, events) if events and isinstance(events[0].envelope.facts, StepEvent) else None
        for event in events:
            if event.payload is None:
                continue
            texts = self._texts.step(journal, event) if journal else self._texts.body(event)
            quotations = (words for text in texts for words in copies.quotations_in(text))
            if any(map(copies.found_in, texts)) if any_match else any(map(is_distinctive, quotations)):
                yield event.envelope

    def _partition_of_run(self, cause: str) -> str:
        started = self._streams.event(cause, 1) if cause else None
        return started.envelope.partition if started and isinstance(started.envelope.facts, RunStarted) else ""
