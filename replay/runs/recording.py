"""A run's journal, read into steps."""

from collections import Counter
from collections.abc import Iterable
from hashlib import sha256
from uuid import UUID

import msgspec
from msgspec import Struct

from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased, NotFound
from mnemolog.domain.events import Event
from mnemolog.domain.runs.pieces import Joiner, Pieces
from mnemolog.domain.runs.steps import StepFinished, StepRetried, StepStarted, Tally
from mnemolog.domain.runs.typed import Tree


class Recorded(Struct, eq=False):
    """One step. Its name is None once it has been erased."""

    facts: StepStarted
    name: str | None
    fingerprint: str
    started: Event
    key: str
    attempts: int = 1
    retried_at: int = 0  # the position of its latest retry
    finished: Event | None = None

    @property
    def number(self) -> int:
        return self.facts.step

    def __str__(self) -> str:
        return f"step {self.number} ({'erased' if self.name is None else repr(self.name)})"


class Keys:
    """A step's idempotency key comes from what the step is, so it is the same even if a power cut lost its start."""

    def __init__(self, journal: str) -> None:
        self._journal = journal
        self._seen: Counter[bytes] = Counter()

    def next(self, parent_key: str, name: str | None, fingerprint: str) -> str:
        identity = sha256(f"{self._journal} {parent_key} {fingerprint} {name}".encode()).digest()
        self._seen[identity] += 1
        return str(UUID(bytes=sha256(b"%s%d" % (identity, self._seen[identity])).digest()[:16], version=4))


class Recording:
    def __init__(self, name: str, journal: str, events: Iterable[Event], by_order: bool = False) -> None:
        self.name = name
        self.journal = journal
        self.by_order = by_order
        self.steps: dict[int, Recorded] = {}
        self.keys = Keys(journal)
        self.tally = Tally()
        self.events = {event.envelope.version: event for event in events}
        self._joiner = Joiner(self._pieces)
        for event in self.events.values():
            self._fold(event)

    def text(self, event: Event) -> bytes:
        """The JSON of a step's inputs, given its start, or of its result, given its end."""
        return self._joiner.text(event.envelope.version)

    def tree(self, event: Event) -> Tree:
        return msgspec.json.decode(self.text(event))

    def find(self, step: int | str) -> Recorded:
        """A step by its number, or the first of a name. A checkpoint is a step too."""
        named = sorted((s for s in self.steps.values() if s.name == step), key=lambda s: s.facts.kind != "checkpoint")
        if found := self.steps.get(step) if isinstance(step, int) else next(iter(named), None):
            return found
        raise NotFound(f"Run {self.name!r} has no step or checkpoint {step!r}. It has {len(self.steps)} steps.")

    def _pieces(self, version: int) -> Pieces:
        event = self.events[version]
        if event.payload is None:
            raise Erased(f"Step {event.envelope.facts.step} of run {self.name!r} has been erased.")
        pieces: Pieces = body_of(event).value
        return pieces

    def _fold(self, event: Event) -> None:
        facts = event.envelope.facts
        self.tally = self.tally.after(facts)
        if isinstance(facts, StepStarted):
            body, parent = body_of(event), self.steps.get(facts.parent)
            name, fingerprint = (body.name, body.fingerprint) if body else (None, "")
            key = self.keys.next(parent.key if parent else "", name, fingerprint)
            self.steps[facts.step] = Recorded(facts, name, fingerprint, event, key)
        elif isinstance(facts, StepRetried):
            self.steps[facts.step].attempts += 1
            self.steps[facts.step].retried_at = event.envelope.position
        elif isinstance(facts, StepFinished):
            self.steps[facts.step].finished = event
