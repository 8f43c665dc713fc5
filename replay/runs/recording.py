"""A run's steps, for replay, resume, fork, diff and dump. They come from the projector that builds the live view."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from uuid import UUID

import apsw
from msgspec import Struct

from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import NotFound
from mnemolog.domain.events import Event
from mnemolog.domain.runs.journal_values import JournalValues
from mnemolog.domain.runs.steps import StepRetried, StepStarted
from mnemolog.domain.runs.typed import Tree
from mnemolog.projections.runs import queries
from mnemolog.projections.runs.projector import RunsProjector
from mnemolog.projections.runs.rows import StepRow


@contextmanager
def projected(events: list[Event]) -> Iterator[apsw.Connection]:
    """Build, in memory, the runs view of a log that holds only these events."""
    projector = RunsProjector()
    with closing(apsw.Connection(":memory:")) as db:
        with db:
            db.execute(projector.schema)
            projector.apply(db, events)
        yield db


class RecordedStep(Struct, eq=False):
    """A step's row in the runs view, and the events that the row points to. Its name is None once it is erased."""

    row: StepRow
    number: int
    name: str | None
    facts: StepStarted
    fingerprint: str
    idempotency_key: str
    started: Event
    finished: Event | None
    respelled_inputs: Tree = None
    """The inputs of a memory call as they would be recorded today, if an earlier release recorded them otherwise."""

    def __str__(self) -> str:
        return f"step {self.number} ({'erased' if self.name is None else repr(self.name)})"


class IdempotencyKeys:
    """A step's key comes from what the step is, so it stays the same even if a power cut lost the step's start."""

    def __init__(self, journal: str) -> None:
        self._journal = journal
        self._seen: Counter[bytes] = Counter()

    def next(self, parent_key: str, name: str | None, fingerprint: str) -> str:
        identity = sha256(f"{self._journal} {parent_key} {fingerprint} {name}".encode()).digest()
        self._seen[identity] += 1
        return str(UUID(bytes=sha256(b"%s%d" % (identity, self._seen[identity])).digest()[:16], version=4))


class Recording(JournalValues):
    def __init__(self, name: str, journal: str, events: Iterable[Event], by_order: bool = False) -> None:
        super().__init__(events, name)
        self.by_order = by_order
        self.keys = IdempotencyKeys(journal)
        self.steps: dict[int, RecordedStep] = {}
        if self.events:
            with projected(list(self.events.values())) as db:
                for row in queries.steps(db, self.events[1].envelope.cause):
                    self.steps[row.number] = self._step_of(row)

    @property
    def last_event(self) -> Event | None:
        """Its labels are those of the whole journal, since they only ever tighten."""
        return self.events.get(len(self.events))

    def find(self, step: int | str) -> RecordedStep:
        """Find a step by its number, or the first of a name. A checkpoint comes before other steps of its name."""
        named = sorted((s for s in self.steps.values() if s.name == step), key=lambda s: s.row.kind != "checkpoint")
        if found := self.steps.get(step) if isinstance(step, int) else next(iter(named), None):
            return found
        raise NotFound(f"Run {self.name!r} has no step or checkpoint {step!r}. It has {len(self.steps)} steps.")

    def inputs(self, step: RecordedStep) -> Tree:
        """Return the inputs that a step's fingerprint stands for."""
        return self.tree(step.started) if step.respelled_inputs is None else step.respelled_inputs

    def last_retry_position(self, step: RecordedStep) -> int:
        """Return the position in the log at which a step was last begun again, or 0 if it never was."""
        envelopes = (event.envelope for event in reversed(self.events.values()))
        return next((e.position for e in envelopes if type(e.facts) is StepRetried and e.facts.step == step.number), 0)

    def _step_of(self, row: StepRow) -> RecordedStep:
        started, parent = self.events[row.started_version], self.steps.get(row.parent)
        fingerprint = "" if row.name is None else body_of(started).fingerprint
        key = self.keys.next(parent.idempotency_key if parent else "", row.name, fingerprint)
        finished = self.events[row.finished_version] if row.finished_version else None
        return RecordedStep(row, row.number, row.name, started.envelope.facts, fingerprint, key, started, finished)
