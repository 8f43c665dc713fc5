"""The start of an item's text, for someone who must decide about the item."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure.text_scan import Match
from mnemolog.domain.erasure.texts import TextReader
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Event
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.runs.steps import StepEvent
from mnemolog.replay.runs.recording import Recording

_CHARACTERS = 300
_OPEN_JOURNALS = 8


class Excerpts:
    def __init__(self, streams: Streams) -> None:
        self._journal = lru_cache(_OPEN_JOURNALS)(lambda stream: Recording("", stream, read_stream(streams, stream)))

    def of(self, events: Sequence[Event]) -> Match | None:
        """Make an excerpt from the start of a step, or from an item's versions, of which the newest is shown first."""
        if not events:
            return None
        if isinstance(events[0].envelope.facts, StepEvent):
            return self._of_step(events[0])
        texts = (getattr(body_of(e), "searchable", None) or TextReader().body(e)[-1] for e in events[::-1])
        return Match([event.envelope for event in events], _shortened(" ... ".join(dict.fromkeys(texts))))

    def _of_step(self, start: Event) -> Match:
        """A step is shown with its result, unless the result has stricter labels, which the caller hasn't checked."""
        journal, facts = self._journal(start.envelope.stream), start.envelope.facts
        step, shown, texts = journal.steps[facts.step], [start], []
        end = step.finished.envelope.facts if step.finished else None
        if step.finished and end and (end.classification, end.purposes) == (facts.classification, facts.purposes):
            shown.append(step.finished)
        for event in shown:
            with suppress(Erased):
                texts.append(_shortened(journal.text(event).decode()))
        return Match([event.envelope for event in shown], f"{step.name}: {' -> '.join(texts)}")


def _shortened(text: str) -> str:
    shown = " ".join(text[:_CHARACTERS].split())
    return shown if len(text) <= _CHARACTERS else f"{shown} ..."
