"""The two paths that every call takes: a command to the log, or a query through the gate and then a receipt."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Generic, Self, TypeVar

import msgspec

from mnemolog.domain import access as gate
from mnemolog.domain import idempotency, inheritance, receipts
from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.actions import AUTHORIZE, Action
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict, Unavailable
from mnemolog.domain.events import Event, Facts
from mnemolog.domain.governance import guard
from mnemolog.domain.ids import Span, spans_of
from mnemolog.domain.labels import CLASSIFICATIONS, Classification, Labelled, Purposes, narrowest, strictest
from mnemolog.domain.names import Address
from mnemolog.domain.operations import _NEEDS
from mnemolog.domain.ports import Streams
from mnemolog.domain.receipts import ItemsRead, Stale
from mnemolog.domain.runs import within as runs
from mnemolog.domain.runs.actions import RUN
from mnemolog.domain.runs.within import Within
from mnemolog.domain.secrets import Screen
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
        self.engine = engine
        self.address = address
        self.is_store = is_store
        """True for a call on a `Store`, which names its tenant in an argument."""
        self.action = AUTHORIZE
        self.log, self.derived, self.blobs, self.names = engine.parts_of(address.tenant)
        self._last_write = _LastWrite()

    def under(self, action: Action | str) -> Self:
        """The same scope, for a part of a call that has another name in receipts, or needs other rights."""
        if isinstance(action, str):  # TRANSITIONAL
            action = Action(action, _NEEDS.get(action))
        # This is on the path of every call, and `copy.copy` takes several times as long.
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, action=action)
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
        """The access of a call that is neither one command nor one query."""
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
        """Commit a command. With a key that was used before for the same inputs, give that call's events instead.

        What it writes takes the labels of the calling run. Pass `inherits=False` only if none of it is the caller's.
        """
        operation = self.action.name
        # A user's agents share the user's keys, and one must never be handed what another wrote.
        asked = (operation, self.address.agent, inputs)
        given = None if key is None else idempotency.claim_for(key, asked)
        decided: list[tuple[Access, Access, list[Event] | None]] = []
        call = CALL.get()  # the command may run on another writer's thread
        within = call.within if call else None
        inherited = run_labels.for_write(self, operation) if inherits else None

        def command(is_swept: bool, batch: Batch) -> None:
            plain = gate.to_write(batch, self.address, known=self._last_write.access)
            access = plain if within is None else runs.enter(batch.streams, plain, within)
            if inherited:
                access = msgspec.structs.replace(access, run_labels=inherited(batch.streams))
            access.demand(*self.action.needs("write"))
            if not is_swept and self.engine.expiry.must_sweep(self.action, access):
                raise SweepFirst(access)
            claim = _without_secrets(given, asked) if given and access.rules.secrets == "redact" else given
            earlier = idempotency.earlier_outcome(batch, access, claim) if claim else None
            decided.append((plain, access, earlier))
            if earlier is not None:
                _require_same_reader(batch.streams, access, earlier)
            else:
                decide(batch, access)
                inheritance.carry(batch, access)
                guard.check(batch, access)
                if within:
                    runs.check_write(batch, access, within)
                if call and call.saw:
                    _seen(batch.streams, within, (draft.facts for draft in batch.drafts))
                if claim:
                    idempotency.record_claim(batch, access, claim)

        try:
            try:
                events = self.log.write(partial(command, False), durable=durable)
            except SweepFirst as first:
                self.engine.expiry.sweep_for(self.action, first.access)
                events = self.log.write(partial(command, True), durable=durable)
        except Refusal as refusal:
            raise self.refused(refusal) from None
        self._last_write.access, access, earlier = decided[-1]
        if call and call.saw:
            with self.log.current():
                call.saw(_seen(self.log, within, (event.envelope.facts for event in earlier or events)))
        self.engine.expiry.take_turn(self.action, access.clock)
        return earlier or events, self.present(access)

    def read(self, query: Callable[[Access], Reading[T]]) -> tuple[T, str | None]:
        """Answer a query, but only once its receipt is in the log. Gives the answer and the receipt's id."""
        for _ in range(_READ_ATTEMPTS):
            try:
                with self.log.current():
                    return self._answer(query)
            except Refusal as refusal:
                raise self.refused(refusal) from None
            except Stale:
                continue
        raise Unavailable("The tenant's grants or erasures kept changing during this read. Try again.")

    def access(self) -> Access:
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
        access, operation = self.access(), self.action.name
        access.demand(*self.action.needs("read"))
        self.engine.expiry.take_turn(self.action, access.clock)
        access = self.swept(access)
        reading, call = query(access), CALL.get()
        purposes = runs.inherited(self.log, call.within, reading.labels(self.log)) if call and call.saw else ()
        receipt = self._receipt(access, reading)
        if call and call.saw:
            call.saw(Seen(reading.classification, receipt if call.within and reading.spans else None, purposes))
        elif operation in run_labels.UNRECORDED_READS and (watch := call.watch if call else run_labels.watcher(self)):
            watch(Seen(reading.classification, None, narrowest(*reading.labels(self.log))))
        return reading.answer, receipt

    def _receipt(self, access: Access, reading: Reading[T]) -> str | None:
        if not access.place.tenant:
            return None

        operation = self.action.name
        # A query is text that the calling run wrote, so it is as sensitive as that run.
        inherited = run_labels.for_write(self, operation) if reading.query and reading.spans else None

        # A read that is no step still belongs to its run, so that an erasure finds what the run made of it.
        if operation in run_labels.UNRECORDED_READS and (run := run_labels.reading_run(self)):
            access = msgspec.structs.replace(access, origin=msgspec.structs.replace(access.origin, cause=run))

        def record(batch: Batch) -> None:
            level = strictest(
                reading.classification, inherited(batch.streams).classification if inherited else "public"
            )
            receipts.record_read(batch, access, operation, reading.spans, level, reading.query)

        return self.log.write(record, durable=False)[-1].envelope.stream


def _without_secrets(claim: idempotency.Claim, inputs: object) -> idempotency.Claim:
    """A card number could be worked out from a hash, by anyone who has the rest of the text."""
    screen = Screen("redact")
    clean = screen.value(msgspec.json.decode(msgspec.json.encode(inputs)))
    return idempotency.claim_for(claim.key, clean) if screen.changed else claim


def _seen(streams: Streams, within: Within | None, written: Iterable[Facts]) -> Seen:
    labelled: list[Labelled] = []
    for facts in written:
        if isinstance(facts, Labelled):
            labelled.append(facts)
        elif isinstance(facts, ItemsRead):
            labelled += inheritance.labelled_in(streams, facts.spans)
    level = strictest("public", *(facts.classification for facts in labelled))
    return Seen(level, None, runs.inherited(streams, within, {facts.purposes for facts in labelled}))


def _require_same_reader(streams: Streams, access: Access, earlier: list[Event]) -> None:
    """A result can hold more than its inputs did, so the first caller's purposes must not serve the second."""
    for envelope in (event.envelope for event in earlier):
        popped = envelope.facts.spans if isinstance(envelope.facts, ItemsRead) else ()
        handed = [envelope.facts] if isinstance(envelope.facts, Labelled) else inheritance.labelled_in(streams, popped)
        if envelope.grant != access.origin.grant and not all(access.serves(facts.purposes) for facts in handed):
            raise Conflict("This idempotency_key was already used under another grant. Use a new key.")
