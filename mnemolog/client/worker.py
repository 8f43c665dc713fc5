"""What a run's worker and the server say to each other."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from mnemolog.domain.errors import Invalid
from mnemolog.domain.events import Envelope, Event, Facts
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.runs.lifecycle import RunDecided, Status
from mnemolog.domain.runs.run_data import RunData, StepData
from mnemolog.domain.runs.steps import CheckpointTaken, Entry, StepFinished, StepRetried, StepStarted
from mnemolog.engine.runs.port import Plan

PREFIX = "/v1/worker"
RUN_HEADER = "Mnemolog-Run"  # `<run>` in a replay, `<run>:<holder>`, `NO_RUN:<classification>`, `NO_STEP:<run>`
SEEN_HEADER = "Mnemolog-Seen"  # a JSON list of `Seen`
NO_RUN = "elsewhere"  # the calling run is another tenant's
NO_STEP = "unrecorded"  # the call is made inside a run, but is not one of its steps

Count = Annotated[int, Meta(ge=0, le=2**53)]
_ENTRIES: dict[str, Any] = {kind.TYPE: kind for kind in (StepStarted, StepRetried, StepFinished, CheckpointTaken)}
_EVENTS = {**_ENTRIES, RunDecided.TYPE: RunDecided}


class Request(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Held(Request, frozen=True):
    run: str
    holder: str


class Done(Struct, frozen=True):
    pass


class SentEntry(Request, frozen=True):
    type: Literal["step.started", "step.retried", "step.finished", "checkpoint.taken"]
    facts: dict[str, Any]
    body: dict[str, Any] | None = None
    sources: tuple[str, ...] = ()

    @staticmethod
    def of(entry: Entry) -> "SentEntry":
        kind: Any = entry.facts.TYPE
        return SentEntry(kind, msgspec.to_builtins(entry.facts), msgspec.to_builtins(entry.body), entry.sources)

    def entry(self) -> Entry:
        kind = _ENTRIES[self.type]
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
        return SentEvent(
            e.facts.TYPE, e.stream, e.version, e.position, e.recorded_at, msgspec.to_builtins(e.facts), body
        )

    def event(self) -> Event:
        facts: Facts = msgspec.convert(self.facts, _EVENTS[self.type])
        envelope = Envelope(
            facts.TOPIC, self.position, self.recorded_at, self.stream, self.version, False, b"", b"", "", "", "", "",
            "", (), (), facts,
        )  # fmt: skip
        return Event(envelope, b"", b"", None if self.body is None else self.body.encode())


class Where(Request, frozen=True):
    run: str | None = None


class Whereabouts(Struct, frozen=True):
    store: str
    tenant: str
    now: int
    sees_run: bool
    message_keep_micros: int | None = None  # the shortest time for which retention keeps any of the tenant's messages


class Open(Request, frozen=True):
    plan: Plan
    nonce: Annotated[str, Meta(min_length=16, max_length=64)]  # random. Sent again, it gives the same hold.


class Terms(Struct, frozen=True):
    """The policy on secrets, as of a version of the tenant's control stream."""

    secrets: Secrets
    control_version: int


class Opened(Struct, frozen=True):
    run: str
    holder: str
    journal: str
    parent: str
    resumed: bool
    version: int
    terms: Terms


class Load(Request, frozen=True):
    name: str
    operation: Literal["replay", "fork", "resume"] = "replay"


class SentRecording(Struct, frozen=True):
    run: str
    name: str
    journal: str
    parent: str
    status: Status
    by_order: bool
    events: list[SentEvent]


class Append(Held, frozen=True):
    after: Count  # the journal's version, as the worker knows it
    control_version: Count
    entries: Annotated[list[SentEntry], Meta(min_length=1, max_length=3)]
    durable: bool = True


class Appended(Struct, frozen=True):
    version: int | None  # None: nothing was written. Send the entries again under these terms, as whole texts.
    terms: Terms


class Pause(Held, frozen=True):
    status: Literal["paused", "in_doubt"]
    step: Count


class Ask(Held, frozen=True):
    step: Count
    after_position: Count = 0


class Decided(Struct, frozen=True):
    event: SentEvent | None


class Leave(Held, frozen=True):
    status: Literal["completed", "failed", "interrupted"]
    error: Annotated[str, Meta(max_length=10_000)] | None = None


class Wanted(Request, frozen=True):
    references: list[str]
    run: str | None = None


class SentItem(Struct, frozen=True):
    type: str
    item: Any


class Items(Struct, frozen=True):
    items: list[SentItem]


class WholeRun(Request, frozen=True):
    run: RunData
    steps: list[StepData]


class Add(WholeRun, frozen=True):
    idempotency_key: str | None = None
    user_field: str | None = None


class Added(Struct, frozen=True):
    id: str


class AddAll(Request, frozen=True):
    runs: list[WholeRun]
    idempotency_key: str | None = None
    user_field: str | None = None


class Named(Request, frozen=True):
    name: str
