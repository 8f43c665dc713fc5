"""The list of items to review, as an erasure draws it up."""

from collections import defaultdict
from typing import Any

from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.erasures import Doubt, ToReview, item_of
from mnemolog.domain.ids import split_reference
from mnemolog.domain.ports import read_stream
from mnemolog.domain.runs.steps import StepEvent, StepStarted


class ReviewList:
    def __init__(self, reach: Reach) -> None:
        self._reach, self._streams = reach, reach.log
        self._entries: dict[int, tuple[Envelope[Any], Doubt]] = {}
        self._starts: dict[str, dict[int, Envelope[StepStarted]]] = {}
        self._written: defaultdict[int, set[str]] = defaultdict(set)  # what each write step cites, by its position

    def add(self, envelope: Envelope[Any], doubt: Doubt) -> None:
        if isinstance(envelope.facts, StepEvent):
            start = self._start_of(envelope)
            if start is None or start.facts.kind == "value":  # a time or a random number holds nobody's text
                return
            if start.facts.kind == "write":
                self._written[start.position].update(envelope.sources)
            envelope = start
        self._entries.setdefault(envelope.position, (envelope, doubt))

    def listed(self) -> tuple[ToReview, ...]:
        """Return one entry for each item, oldest first, leaving out those that the erasure took after all."""
        items: dict[str, Doubt] = {}
        doubted = {item_of(e) for e, _ in self._entries.values() if not isinstance(e.facts, StepEvent)}
        for position, (envelope, doubt) in sorted(self._entries.items()):
            cited = self._written.get(position, ())
            if any(source in doubted or split_reference(source)[0] in doubted for source in cited):
                continue  # the step repeats an item that is listed, and is erased with that item
            event = None if self._reach.has(envelope) else self._streams.event(envelope.stream, envelope.version)
            if event and event.payload is not None:
                items.setdefault(item_of(envelope), doubt)
        return tuple(ToReview(item, doubt) for item, doubt in items.items())

    def _start_of(self, step: Envelope[StepEvent]) -> Envelope[StepStarted] | None:
        """Return a step's start. A step is listed by the id of its start, and erasing that takes its result too."""
        if step.facts.step not in self._starts.get(step.stream, ()):
            envelopes = (event.envelope for event in read_stream(self._streams, step.stream))
            self._starts[step.stream] = {e.facts.step: e for e in envelopes if isinstance(e.facts, StepStarted)}
        return self._starts[step.stream].get(step.facts.step)
