"""A run that a step's exception ends keeps that exception's text as its own error, so the two are erased together."""

from typing import Any

from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.runs.lifecycle import RunEnded
from mnemolog.domain.runs.steps import StepFinished


def endings_that_repeat(streams: Streams, event: Event) -> list[Envelope[Any]]:
    """Find the ending of a failed step's run, if it holds the step's message, perhaps inside another exception's."""
    facts = event.envelope.facts
    if not (isinstance(facts, StepFinished) and facts.failed and (error := body_of(event).error)):
        return []
    message = (error.partition(": ")[2] if facts.raised else "") or error
    endings = (e for e in read_stream(streams, event.envelope.cause) if isinstance(e.envelope.facts, RunEnded))
    return [ending.envelope for ending in endings if ending.payload and message in (body_of(ending).text or "")]
