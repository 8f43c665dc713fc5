"""What a remote worker and the server send each other. The calls themselves are the operations of group "worker"."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from mnemolog.domain.errors import Invalid
from mnemolog.domain.events import Envelope, Event, Facts
from mnemolog.domain.runs.lifecycle import RunDecided, Status
from mnemolog.domain.runs.run_data import RunData, StepData
from mnemolog.domain.runs.steps import CheckpointTaken, Entry, StepFinished, StepRetried, StepStarted, Terms

RUN_HEADER = "Mnemolog-Run"
"""It is `<run>` in a replay, or else `<run>:<holder>`, `<NO_RUN>:<classification>` or `<NO_STEP>:<run>`."""
SEEN_HEADER = "Mnemolog-Seen"
"""A JSON list of the labels and receipts that the calling step must carry."""
NO_RUN = "elsewhere"  # The calling run is another tenant's.
NO_STEP = "unrecorded"  # The call is made inside a run, but is not one of its steps.

LoadReason = Literal["replay", "fork", "resume"]
_FACTS: dict[str, Any] = {
    kind.TYPE: kind for kind in (StepStarted, StepRetried, StepFinished, CheckpointTaken, RunDecided)
}


class SentEntry(Struct, frozen=True, forbid_unknown_fields=True):
    """An event that a worker asks to have added to its journal."""

    type: Literal["step.started", "step.retried", "step.finished", "checkpoint.taken"]
    facts: dict[str, Any]
    body: dict[str, Any] | None = None
    sources: tuple[str, ...] = ()

    @staticmethod
    def of(entry: Entry) -> "SentEntry":
        kind: Any = entry.facts.TYPE
        return SentEntry(kind, msgspec.to_builtins(entry.facts), msgspec.to_builtins(entry.body), entry.sources)

    def entry(self) -> Entry:
        kind = _FACTS[self.type]
        try:
            return Entry(msgspec.convert(self.facts, kind), msgspec.convert(self.body, kind.BODY), self.sources)
        except msgspec.ValidationError as error:
            raise Invalid(f"An entry of type {self.type} can't be used: {error}.") from None


class SentEvent(Struct, frozen=True):
    """As much of an event as a worker needs. Who wrote it, and under which grant, is for auditors."""

    type: str
    stream: str
    version: int
    position: int
    recorded_at: int
    facts: dict[str, Any]
    body: str | None

    @staticmethod
    def of(event: Event) -> "SentEvent":
        e, body = event.envelope, None if event.payload is None else event.payload.decode()
        facts = msgspec.to_builtins(e.facts)
        return SentEvent(e.facts.TYPE, e.stream, e.version, e.position, e.recorded_at, facts, body)

    def event(self) -> Event:
        facts: Facts = msgspec.convert(self.facts, _FACTS[self.type])
        place = (facts.TOPIC, self.position, self.recorded_at, self.stream, self.version)
        envelope = Envelope(*place, False, b"", b"", "", "", "", "", "", (), (), facts)
        return Event(envelope, b"", b"", None if self.body is None else self.body.encode())


class Whereabouts(Struct, frozen=True):
    """Which store and tenant a token leads to, the store's time, and whether the token can see a run."""

    store: str
    tenant: str
    now: int
    sees_run: bool


class SentRecording(Struct, frozen=True):
    run: str
    name: str
    journal: str
    parent: str
    status: Status
    by_order: bool
    events: list[SentEvent]


class Appended(Struct, frozen=True):
    """If `version` is None, nothing was written. Send the entries again under these terms, as whole texts."""

    version: int | None
    terms: Terms


class Decided(Struct, frozen=True):
    event: SentEvent | None


class Done(Struct, frozen=True):
    """The answer to a request that has nothing to report."""


class SentItem(Struct, frozen=True):
    type: str
    item: Any


class Items(Struct, frozen=True):
    items: list[SentItem]


class SentRun(Struct, frozen=True, forbid_unknown_fields=True):
    run: RunData
    steps: list[StepData]


class Added(Struct, frozen=True):
    id: str
