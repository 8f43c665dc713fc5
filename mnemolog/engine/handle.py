"""The store's side of the pipeline. A call either commits a command, or answers a query and records its receipt."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import msgspec

from mnemolog.domain import access as gate
from mnemolog.domain import inheritance, receipts
from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.actions import AUTHORIZE, Action
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import StartAgain, Unavailable
from mnemolog.domain.events import Event
from mnemolog.domain.ids import Span, spans_of
from mnemolog.domain.labels import CLASSIFICATIONS, Classification, Purposes, narrowest, strictest
from mnemolog.domain.names import Address
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs import within as runs
from mnemolog.domain.runs.actions import PLAYBACK, RUN
from mnemolog.engine.command import Command, Outcome, seen_in
from mnemolog.engine.engine import Engine
from mnemolog.engine.expiry import NoExpiry, SweepFirst
from mnemolog.engine.presenter import Presenter
from mnemolog.engine.runs import run_labels
from mnemolog.engine.runs.call_context import CALL, Seen
from mnemolog.projections.items.rows import Item

T = TypeVar("T")
_READ_ATTEMPTS = 20


class Reading(Generic[T]):
    """An answer that has not been handed over yet, and what its receipt must say."""

    def __init__(
        self,
        answer: T,
        items: Sequence[Item] = (),
        *,
        spans: tuple[Span, ...] = (),
        classification: Classification | None = None,
        query: str | None = None,
    ) -> None:
        self.answer = answer
        self.spans = spans or spans_of((item.stream, item.version) for item in items)
        self.classification = classification or CLASSIFICATIONS[max((item.level for item in items), default=0)]
        self.query = query
        self._items = () if spans else items

    def labels(self, streams: Streams) -> set[Purposes]:
        """The purpose labels of what was read."""
        if self._items:
            return {tuple(item.purposes.split()) for item in self._items}
        return {facts.purposes for facts in inheritance.labelled_in(streams, self.spans)}


class _LastWrite:
    """The access of a scope's last write, which saves the next call from looking up its names again."""

    access: Access | None = None


class Handle:
    """What an operation works through: one scope of an open store, and the action that the caller is taking."""

    def __init__(self, engine: Engine, address: Address, *, is_store: bool = False) -> None:
        self.engine = engine = engine.for_tenant(address.tenant)
        self.address = address
        self.is_store = is_store
        """True for a call on a `Store`, which names its tenant in an argument."""
        self.action = AUTHORIZE
        self.log, self.derived, self.blobs, self.names = engine.log, engine.derived, engine.blobs, engine.names
        self._last_write = _LastWrite()

    def under(self, action: Action) -> "Handle":
        """The same scope, for a part of a call that has another name in receipts, or needs other rights."""
        other = Handle(self.engine, self.address, is_store=self.is_store)
        other.action, other._last_write = action, self._last_write
        return other

    def for_scope(self, address: Address) -> "Handle":
        """A handle on another scope of the store, for the same action."""
        return Handle(self.engine, address).under(self.action)

    def now(self) -> int:
        return self.log.now()

    @property
    def tenant_key(self) -> tuple[str, str]:
        return self.log.id, self.address.tenant

    def can_see(self, stream: str) -> bool:
        with self.log.current():
            head = self.log.head(stream)
            return head is not None and self.under(RUN).admitted().objection(head.envelope) is None

    def admitted(self) -> Access:
        """Authorize a call that is neither one command nor one query, and return its access."""
        try:
            access = self.access()
            access.demand(*self.action.needs("write"))
        except Refusal as refusal:
            raise self.refused(refusal) from None
        return self.swept(access)

    def swept(self, access: Access) -> Access:
        """Destroy whatever is overdue within a call's reach, and give the access with which the call goes on."""
        if not self.engine.expiry.must_sweep(self.action, access):
            return access
        self.engine.expiry.sweep_for(self.action, access)
        return self.access()

    def inspecting(self) -> "Handle":
        """The same handle for a call that must destroy nothing, and that shows no content."""
        return Handle(self.engine._replace(expiry=NoExpiry()), self.address).under(self.action)

    def present(self, access: Access) -> Presenter:
        return Presenter(self.names, access)

    def write(
        self,
        decide: Callable[[Batch, Access], object],
        key: object = None,
        inputs: object = None,
        *,
        durable: bool = True,
        inherits: bool = True,
    ) -> tuple[list[Event], Presenter]:
        """Commit what a decider adds to a batch, and return the events with a presenter for them.

        Args:
            decide: The decider. It runs under the write lock, and perhaps on another thread.
            key: The idempotency key. If it was used before for the same inputs, that call's events are returned.
            inputs: What a repeated call must have the same. Its hash is stored, so its form can never change.
            durable: Whether to wait until the events are on disk.
            inherits: Whether the events take the labels of the calling run. Pass False only if none is the caller's.
        """
        context, expiry = CALL.get(), self.engine.expiry
        inherited = run_labels.for_write(self, self.action.name) if inherits else None
        known = self._last_write.access
        command = Command(self.address, self.action, decide, key, inputs, context, inherited, expiry, known)
        outcomes: list[Outcome] = []

        def apply(batch: Batch) -> None:
            outcomes.append(command.apply(batch))

        try:
            try:
                events = self.log.write(apply, durable=durable)
            except SweepFirst as first:
                expiry.sweep_for(self.action, first.access)
                command.expiry = NoExpiry()
                events = self.log.write(apply, durable=durable)
        except Refusal as refusal:
            raise self.refused(refusal) from None
        outcome = outcomes[-1]
        self._last_write.access, events = outcome.outside_runs, outcome.earlier or events
        if context and context.saw:
            with self.log.current():
                context.saw(seen_in(self.log, context.within, (event.envelope.facts for event in events)))
        expiry.take_turn(self.action, outcome.access.clock)
        return events, self.present(outcome.access)

    def read(self, query: Callable[[Access], Reading[T]]) -> tuple[T, str | None]:
        """Return a query's answer and the id of its read receipt, but only once that receipt is in the log."""
        for _ in range(_READ_ATTEMPTS):
            try:
                with self.log.current():
                    return self._answer(query)
            except Refusal as refusal:
                raise self.refused(refusal) from None
            except StartAgain:
                continue
        raise Unavailable("The tenant's grants or erasures kept changing during this read. Try again.")

    def access(self) -> Access:
        """What the gate allows this scope now. It demands no right, and its `Refusal` is the caller's to record."""
        with self.log.current():
            access = gate.to_read(self.log, self.address, self.log.now(), self.log.clock(), self._last_write.access)
            call = CALL.get()
            return runs.enter(self.log, access, call.within) if call and call.within else access

    def refused(self, refusal: Refusal) -> Exception:
        """Record a refusal, and give the error to raise."""
        name = self.action.name
        self.log.write(lambda batch: receipts.record_refusal(batch, self.address, name, refusal), durable=False)
        return refusal.error

    def _answer(self, query: Callable[[Access], Reading[T]]) -> tuple[T, str | None]:
        access = self.access()
        access.demand(*self.action.needs("read"))
        self.engine.expiry.take_turn(self.action, access.clock)
        access = self.swept(access)
        reading, call = query(access), CALL.get()
        purposes = runs.inherited(self.log, call.within, reading.labels(self.log)) if call and call.saw else ()
        receipt = self._receipt(access, reading)
        if call and call.saw:
            call.saw(Seen(reading.classification, receipt if call.within and reading.spans else None, purposes))
        elif self.action.name not in PLAYBACK and (watch := call.watch if call else run_labels.watcher(self)):
            watch(Seen(reading.classification, None, narrowest(*reading.labels(self.log))))
        return reading.answer, receipt

    def _receipt(self, access: Access, reading: Reading[T]) -> str | None:
        if not access.place.tenant:
            return None

        operation = self.action.name
        # A query is text that the calling run wrote, so it is as sensitive as that run.
        inherited = run_labels.for_write(self, operation) if reading.query and reading.spans else None

        # A read that is no step still belongs to its run, so that an erasure finds what the run made of it.
        if operation not in PLAYBACK and (run := run_labels.reading_run(self)):
            access = msgspec.structs.replace(access, origin=msgspec.structs.replace(access.origin, cause=run))

        def record(batch: Batch) -> None:
            level = strictest(
                reading.classification, inherited(batch.streams).classification if inherited else "public"
            )
            receipts.record_read(batch, access, operation, reading.spans, level, reading.query)

        return self.log.write(record, durable=False)[-1].envelope.stream
