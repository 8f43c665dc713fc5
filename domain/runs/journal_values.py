"""The inputs and results that a run's journal holds, joined from the pieces in which they are stored."""

from collections.abc import Iterable

import msgspec

from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Event
from mnemolog.domain.runs.pieces import Joiner, Pieces
from mnemolog.domain.runs.typed import Tree


class JournalValues:
    def __init__(self, events: Iterable[Event], name: str = "") -> None:
        """Take the events of a journal from its first on, and the run's name for messages."""
        self.name = name
        self.events = {event.envelope.version: event for event in events}
        self._joiner = Joiner(lambda version: pieces_of(self.events[version], name))

    def text(self, event: Event) -> bytes:
        """Return the JSON of a step's inputs, given its start, or of its result, given its end."""
        return self._joiner.text(event.envelope.version)

    def tree(self, event: Event) -> Tree:
        return msgspec.json.decode(self.text(event))


def pieces_of(event: Event, run_name: str) -> Pieces:
    if event.payload is None:
        raise Erased(f"Step {event.envelope.facts.step} of run {run_name!r} has been erased.")
    pieces: Pieces = body_of(event).value
    return pieces
