"""A run's journal: one stream, written only by the worker that holds the lease. Each event's cause is the run."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.ids import reference
from mnemolog.domain.labels import Labelled, narrowest, strictest
from mnemolog.domain.runs.lifecycle import RunEvent, require_lease, require_unerased
from mnemolog.domain.runs.pieces import Pieces
from mnemolog.domain.values import check_count, check_text, encode

UserKind = Literal["step", "model", "tool", "user"]
Kind = Literal[UserKind, "read", "write", "value", "approval", "checkpoint"]
USER_KINDS = get_args(UserKind)
ERROR_CHARACTERS = 10_000


class StepEvent(Labelled, frozen=True):
    ALONE = True
    step: int = 0  # Steps are numbered from 1, in the order that they began.


class Inputs(Struct, frozen=True):
    name: str
    fingerprint: str
    value: Pieces


class StepStarted(StepEvent, frozen=True):
    TYPE = "step.started"
    BODY = Inputs
    kind: Kind = "step"
    parent: int = 0
    follows: int = 0  # The step before it in its own thread or task.
    concurrent: bool = False  # It began in another thread or task than the run's own.
    detached: bool = False  # It began in a thread that didn't inherit the run's context, so its parent is unknown.
    at: int | None = None  # None means the time at which it was recorded.


class StepRetried(StepEvent, frozen=True):
    """The step was found in doubt, and is being run again."""

    TYPE = "step.retried"


class Result(Struct, frozen=True, omit_defaults=True):
    value: Pieces  # What the step returned or raised.
    model: str | None = None
    error: str | None = None


class StepFinished(StepEvent, frozen=True):
    TYPE = "step.finished"
    BODY = Result
    raised: bool = False
    failed: bool = False  # It raised, or it reported an error.
    live: bool = True  # It is false if the answer came from another recording, or from a decision.
    duration_micros: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None

    def with_usage(self, input_tokens: object, output_tokens: object, cost: object) -> "StepFinished":
        """Check and set what a caller says that the step used. None leaves a figure as it is."""
        counts = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        given: dict[str, Any] = {name: check_count(n, name) for name, n in counts.items() if n is not None}
        return replace(self, cost=self.cost if cost is None else check_amount(cost, "cost"), **given)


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
    """It follows the end of a checkpoint's step, and holds the worker's own count, to check the views against."""

    TYPE = "checkpoint.taken"
    tally: Tally = Tally()


class Entry(Struct, frozen=True):
    """An event that a worker asks to have added to its journal."""

    facts: StepEvent
    body: Inputs | Result | None = None
    sources: tuple[str, ...] = ()


class Terms(Struct, frozen=True):
    """The policy on secrets under which a worker makes its entries, as of a version of the tenant's control stream."""

    secrets: Secrets
    control_version: int

    @staticmethod
    def of(access: Access) -> "Terms":
        return Terms(access.rules.secrets, access.control_version)


class ResendEntries(Exception):
    """Nothing was written. The worker must make its entries again under these terms, referring to no earlier value."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms


def check_amount(amount: object, what: str) -> float:
    if isinstance(amount, bool) or not isinstance(amount, int | float) or not 0 <= amount < 1e18:  # NaN fails this too.
        raise Invalid(f"{what} must be a number, 0 or more.")
    return float(amount)


def check_error(error: object) -> str | None:
    return None if error is None else check_text(error, "error")[:ERROR_CHARACTERS]


def append_as_worker(
    batch: Batch, access: Access, run: str, holder: str, control_version: int, entries: Sequence[Entry]
) -> None:
    """Add the entries of the worker that holds the lease, unless the control stream has moved since it made them.

    It may have moved for a new policy on secrets, or for an erasure that took a value which the entries refer to.
    """
    head = require_lease(batch, run, holder)
    if access.control_version != control_version:
        require_unerased(batch.streams, run)
        raise ResendEntries(Terms.of(access))
    append(batch, access, run, head.partition, head.facts, entries)


def append(
    batch: Batch, access: Access, run: str, partition: str, standing: RunEvent, entries: Sequence[Entry]
) -> None:
    """Add entries to a journal. Its labels only ever tighten, because a step may hold whatever an earlier one held."""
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
