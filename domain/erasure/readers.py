"""What was written by someone who had seen erased text: answers that cite a read of it, and the later work of runs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from mnemolog.domain.erasure.lineage import Relation, started_as
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.erasures import Doubt
from mnemolog.domain.imports import ImportStarted
from mnemolog.domain.labels import Labelled
from mnemolog.domain.ports import read_stream
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs.lifecycle import RunStarted


class Output(NamedTuple):
    """An event that may repeat erased text, and the read receipt or the run through which its writer saw that text."""

    envelope: Envelope[Any]
    reader: str
    doubt: Doubt | None  # None if the event matters only as a copy, and otherwise needs no review


class Readers:
    def __init__(self, reach: Reach) -> None:
        self._streams, self._links, self._taken = reach.log, reach.links, reach.streams
        self._first = cache(lambda stream: reach.log.event(stream, 1))
        self._receipts: set[str] = set()
        # For each run, and each kind of doubt that it gives rise to, the position from which it had the text.
        self._since: defaultdict[str, dict[Doubt | None, int]] = defaultdict(dict)
        self._unvisited: dict[str, None] = {}
        self._outputs: dict[int, Output] = {}

    def note_read(self, receipt: Envelope[ItemsRead]) -> None:
        if receipt.stream not in self._receipts:
            self._receipts.add(receipt.stream)
            self._unvisited[receipt.stream] = None
            self.note_run(receipt.cause, receipt.position, "read")

    def note_run(self, run: str, since: int, doubt: Doubt | None) -> None:
        """Note that a run has had erased text since a position. `run` may be the cause of any event."""
        started = self._first(run) if run else None
        if started is None or not isinstance(facts := started.envelope.facts, RunStarted):
            return
        if since < self._since[run].get(doubt, since + 1):
            self._since[run][doubt] = since
            self._unvisited[run] = None
            if facts.cut is None:  # a child hands its results to its parent, and a fork doesn't
                self.note_run(facts.parent, since, doubt and "read")

    def note_new(self, envelope: Envelope[Any]) -> None:
        """Take account of an event that was appended after its run or its receipt was visited."""
        facts = envelope.facts
        cause = self._first(envelope.cause) if getattr(facts, "imported", False) and envelope.cause else None
        importer = cause.envelope.cause if cause else ""
        for reader in {envelope.cause, importer, *(getattr(facts, name, "") for name in ("receipt", "run", "parent"))}:
            if reader in self._receipts or reader in self._since:
                self._unvisited[reader] = None

    def has_seen(self, run: str) -> bool:
        return run in self._since

    def outputs(self) -> list[Output]:
        """Return all that the readers known so far have written since they read, oldest first."""
        while self._unvisited:
            reader, _ = self._unvisited.popitem()
            if reader in self._receipts:
                for event in self._linked_events(reader):
                    self._add(event, reader, "read")
            else:
                self._visit_run(reader)
        return [self._outputs[position] for position in sorted(self._outputs)]

    def read_by(self, reader: str) -> Iterator[Event]:
        """Yield all the events that a read receipt lists, or that any read receipt of a run does."""
        traces = (link.stream for link in self._links(reader, Relation.TRACE))
        receipts = filter(None, (started_as(self._streams, stream, ItemsRead) for stream in (reader, *traces)))
        for stream, first, last in {span for receipt in receipts for span in receipt.facts.spans}:
            yield from self._streams.read(stream, after=first - 1, limit=last - first + 1)

    def _visit_run(self, run: str) -> None:
        events = list(self._linked_events(run))
        events += [message for event in events for message in self._imported_by(event.envelope)]
        for link in self._links(run, Relation.RUN, Relation.PART) if run not in self._taken else ():
            first = self._first(link.stream)
            if first and isinstance(facts := first.envelope.facts, RunStarted):
                self._pass_on(run, link.stream, facts)
            elif link.stream not in self._taken:
                events += read_stream(self._streams, link.stream)
        # A child that was opened later can have the text in its name, objective, tags or metadata.
        events += read_stream(self._streams, run)
        for doubt, since in list(self._since[run].items()):
            for event in events:
                if event.envelope.position > since:
                    self._add(event, run, doubt)

    def _pass_on(self, parent: str, child: str, started: RunStarted) -> None:
        """A child can be handed anything that its parent has, and a fork has what came before its cut."""
        for doubt, since in list(self._since[parent].items()):
            if started.cut is None or since <= started.cut_position:
                self.note_run(child, since, doubt)

    def _linked_events(self, reader: str) -> Iterator[Event]:
        wanted = (link for link in self._links(reader, Relation.OUTPUT) if link.stream not in self._taken)
        return filter(None, (self._streams.event(link.stream, link.version) for link in wanted))

    def _imported_by(self, started: Envelope[Any]) -> Iterator[Event]:
        """An import's messages name the import as their cause, and lie between its two events."""
        if isinstance(started.facts, ImportStarted):
            finished = self._streams.event(started.stream, 2)
            end = finished.envelope.position if finished else self._streams.end().position
            for events in self._streams.between(started.position, end):
                yield from (event for event in events if event.envelope.cause == started.stream)

    def _add(self, event: Event, reader: str, doubt: Doubt | None) -> None:
        envelope, known = event.envelope, self._outputs.get(event.envelope.position)
        has_content = isinstance(envelope.facts, Labelled) and event.payload not in (None, b"{}")
        # The episode that a run's end makes cites each step that it repeats, so it shares their fate.
        is_own_words = has_content and not getattr(envelope.facts, "ends_run", False)
        if is_own_words and (known is None or known.doubt is None or doubt == "run"):
            self._outputs[envelope.position] = Output(envelope, reader, doubt)
