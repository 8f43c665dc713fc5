"""The list of items to review, as an erasure draws it up."""

from collections.abc import Callable
from typing import Any

from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.erasures import Doubt, ToReview, item_of
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.runs.steps import StepEvent, StepStarted

# A step of these kinds holds a time or a random number, or repeats an item that is judged by itself.
_UNLISTED_STEPS = ("value", "write")


class Doubts:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._entries: dict[int, tuple[Envelope[Any], Doubt]] = {}
        self._starts: dict[str, dict[int, Envelope[StepStarted]]] = {}

    def add(self, envelope: Envelope[Any], doubt: Doubt) -> None:
        if isinstance(envelope.facts, StepEvent):
            start = self._start_of(envelope)
            if start is None or start.facts.kind in _UNLISTED_STEPS:
                return
            envelope = start
        self._entries.setdefault(envelope.position, (envelope, doubt))

    def listed(self, is_taken: Callable[[Envelope[Any]], bool]) -> tuple[ToReview, ...]:
        """One entry for each item, oldest first, without those that the erasure came to take after all."""
        items: dict[str, Doubt] = {}
        for _, (envelope, doubt) in sorted(self._entries.items()):
            event = None if is_taken(envelope) else self._streams.event(envelope.stream, envelope.version)
            if event and event.payload is not None:
                items.setdefault(item_of(envelope), doubt)
        return tuple(ToReview(item, doubt) for item, doubt in items.items())

    def _start_of(self, step: Envelope[StepEvent]) -> Envelope[StepStarted] | None:
        """A step goes by the id of its start, and erasing that takes its result too."""
        if step.facts.step not in self._starts.get(step.stream, ()):
            envelopes = (event.envelope for event in read_stream(self._streams, step.stream))
            self._starts[step.stream] = {e.facts.step: e for e in envelopes if isinstance(e.facts, StepStarted)}
        return self._starts[step.stream].get(step.facts.step)
