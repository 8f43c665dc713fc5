"""A run's journal: one stream, written only by the worker that holds the lease. Each event's cause is the run."""

from collections.abc import Sequence
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.ids import reference
from mnemolog.domain.labels import Labelled, narrowest, strictest
from mnemolog.domain.runs.lifecycle import RunEvent
from mnemolog.domain.runs.pieces import Pieces
from mnemolog.domain.values import encode

UserKind = Literal["step", "model", "tool", "user"]
Kind = Literal[UserKind, "read", "write", "value", "approval", "checkpoint"]
USER_KINDS = get_args(UserKind)


class StepEvent(Labelled, frozen=True):
    ALONE = True
    step: int = 0  # steps are numbered from 1, in the order that they began


class Inputs(Struct, frozen=True):
    name: str
    fingerprint: str
    value: Pieces


class StepStarted(StepEvent, frozen=True):
    TYPE = "step.started"
    BODY = Inputs
    kind: Kind = "step"
    parent: int = 0
    follows: int = 0  # the step before it in its own thread or task
    concurrent: bool = False  # begun in another thread or task than the run's own
    detached: bool = False  # begun in a thread that didn't inherit the run's context, so its parent is unknown
    at: int | None = None  # None: when it was recorded


class StepRetried(StepEvent, frozen=True):
    """The step was found in doubt, and is being run again."""

    TYPE = "step.retried"


class Result(Struct, frozen=True, omit_defaults=True):
    value: Pieces  # what was returned, or raised
    model: str | None = None
    error: str | None = None


class StepFinished(StepEvent, frozen=True):
    TYPE = "step.finished"
    BODY = Result
    raised: bool = False
    failed: bool = False  # it raised, or reported an error
    live: bool = True  # false when the answer came from another recording or from a decision
    duration_micros: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class Tally(Struct, frozen=True, array_like=True, gc=False):
    started: int = 0
    finished: int = 0
    failed: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def after(self, facts: StepEvent) -> "Tally":
        if isinstance(facts, StepFinished):
            tokens = self.input_tokens + (facts.input_tokens or 0), self.output_tokens + (facts.output_tokens or 0)
            return Tally(self.started, self.finished + 1, self.failed + facts.failed, *tokens)
        return replace(self, started=self.started + 1) if isinstance(facts, StepStarted) else self


class CheckpointTaken(StepEvent, frozen=True):
    """Follows the end of a checkpoint's step, with the worker's own count of the journal, to check views against."""

    TYPE = "checkpoint.taken"
    tally: Tally = Tally()


class Entry(Struct, frozen=True):
    """An event that a worker asks to have added to its journal."""

    facts: StepEvent
    body: Inputs | Result | None = None
    sources: tuple[str, ...] = ()


def append(batch: Batch, access: Access, run: str, partition: str, standing: RunEvent, entries: Sequence[Entry]) -> int:
    """Add to a journal, giving its new version. Its labels only tighten: a step may hold what any before did."""
    journal, last = standing.journal, batch.head(standing.journal)
    level = strictest(standing.classification, last.envelope.facts.classification if last else "public")
    purposes = narrowest(standing.purposes, last.envelope.facts.purposes if last else ())
    origin = replace(access.origin, cause=run)
    for entry in entries:
        level = strictest(level, entry.facts.classification)
        purposes = narrowest(purposes, entry.facts.purposes)
        payload = None if entry.body is None else encode(entry.body, "The step", 2 * limits.STEP_BYTES)
        shared = sorted({piece[0] for piece in entry.body.value if not isinstance(piece, str)}) if entry.body else ()
        sources = (*(reference(journal, version) for version in shared), *entry.sources)
        facts = replace(entry.facts, classification=level, purposes=purposes)
        batch.add(origin, partition, journal, facts, payload, (), sources)
    return batch.version(journal)
