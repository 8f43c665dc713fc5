"""The runs of a store that is open in this process."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.actions import Action
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased, Invalid
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance import holds
from mnemolog.domain.governance.proposals import ProposalMade, ProposalReviewed
from mnemolog.domain.ids import new_id, spans_of
from mnemolog.domain.labels import Labelled, strictest
from mnemolog.domain.learning import run_episodes
from mnemolog.domain.ports import read_stream
from mnemolog.domain.results import Decision
from mnemolog.domain.runs import lifecycle, steps
from mnemolog.domain.runs.actions import REPLAY, RUN, STEP
from mnemolog.domain.runs.lifecycle import RunDecided, RunStarted, Status
from mnemolog.domain.runs.start import Opened, Plan, start_or_resume
from mnemolog.domain.runs.steps import Entry
from mnemolog.domain.runs.within import Within
from mnemolog.domain.runs.worker_protocol import LoadReason
from mnemolog.domain.timeline import has_expired
from mnemolog.domain.times import EARLIEST, to_datetime
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.presenter import Presenter
from mnemolog.engine.runs.call_context import CallContext, inside
from mnemolog.engine.runs.held_runs import HeldRuns
from mnemolog.engine.runs.run_store import LeasedRun, StoredRun
from mnemolog.projections.items.rows import items_of


class LocalRuns:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def open(self, plan: Plan) -> LeasedRun:
        handle, holder = self._handle.under(RUN), new_id()
        release = handle.engine.presence.hold(holder)
        try:
            return _LocalLeasedRun(handle, open_run(handle, plan, holder), release)
        except BaseException:
            release()
            raise

    def load(self, name: str, reason: LoadReason) -> StoredRun:
        return load_run(self._handle.under(Action(reason)), name)

    def items(self, within: Within | None, references: Sequence[str]) -> list[Any]:
        handle = self._handle.under(REPLAY)
        with inside(CallContext(within)):
            return handle.read(lambda access: _read_items(handle, access, references))[0]


class _LocalLeasedRun(LeasedRun):
    def __init__(self, handle: Handle, opened: Opened, release: Callable[[], None]) -> None:
        """`release` drops the file lock that tells other processes that this worker is alive."""
        super().__init__(opened)
        self._handle = handle
        self._held = (opened.run, opened.holder)
        self._release = release

    def append(self, entries: Sequence[Entry], durable: bool) -> int:
        def command(batch: Batch, access: Access) -> None:
            steps.append_as_worker(batch, access, *self._held, self.terms.control_version, entries)

        return self._handle.under(STEP).write(command, durable=durable)[0][-1].envelope.version

    def pause(self, status: Status, step: int) -> None:
        self._handle.write(lambda batch, access: lifecycle.pause(batch, access, *self._held, status, step))

    def decision(self, step: int, after_position: int) -> Event | None:
        return lifecycle.decision_on(self._handle.log, self.opened.run, step, after_position)

    def leave(self, status: Status, error: str | None) -> None:
        try:
            leave_run(self._handle, *self._held, status, error)
        finally:
            self._release()


def open_run(handle: Handle, plan: Plan, holder: str) -> Opened:
    decided: list[Opened] = []
    is_gone = handle.engine.presence.is_gone
    handle.write(lambda batch, access: decided.append(start_or_resume(batch, access, plan, holder, is_gone)))
    return decided[-1]


def leave_run(handle: Handle, run: str, holder: str, status: Status, error: str | None) -> None:
    def command(batch: Batch, access: Access) -> None:
        lifecycle.require_unerased(batch.streams, run)
        lifecycle.leave(batch, access, run, holder, status, error)
        run_episodes.follow(batch, access)

    with suppress(Erased):  # There is no run left to end, and ending it would bind its user's name again.
        handle.write(command)


def load_run(handle: Handle, name: str) -> StoredRun:
    def query(access: Access) -> Reading[StoredRun]:
        head = lifecycle.find(handle.log, access, name)
        started = handle.log.event(head.stream, 1)
        if started is None or started.payload is None:
            raise Erased(f"Run {name!r} has been erased.")
        facts: RunStarted = started.envelope.facts
        called, events = body_of(started).name, list(read_stream(handle.log, facts.journal))
        run = StoredRun(head.stream, called, facts.journal, facts.parent, head.facts.status, facts.by_order, events)
        spans = ((head.stream, 1, 1), *([(facts.journal, 1, len(events))] if events else []))
        return Reading(run, spans=spans, classification=(events or [started])[-1].envelope.facts.classification)

    return handle.read(query)[0]


def _read_items(handle: Handle, access: Access, references: Sequence[str]) -> Reading[list[Any]]:
    events = [_event(handle, access, reference) for reference in references]
    read = [event.envelope for event in events]
    _require_held(handle, access, [envelope for envelope in read if has_expired(envelope, access.clock)])
    present = handle.present(replace(access, clock=EARLIEST))  # A run under a legal hold may see what has expired.
    levels = (envelope.facts.classification for envelope in read if isinstance(envelope.facts, Labelled))
    spans = spans_of((envelope.stream, envelope.version) for envelope in read)
    items = [_presented(present, event) for event in events]
    return Reading(items, spans=spans, classification=strictest("public", *levels))


def _event(handle: Handle, access: Access, reference: str) -> Event:
    event = access.require(handle.log, reference, "item")
    if event.envelope.body_hash and event.payload is None:
        raise Erased(f"The run read {reference}, which has since been erased or has passed its retention.")
    return event


def _require_held(handle: Handle, access: Access, expired: list[Envelope[Any]]) -> None:
    """What is past its ttl comes back only to a run that refers to it and is under a hold."""
    if not expired:
        return
    held = HeldRuns(handle.log, handle.derived.lineage, holds.in_force(handle.log, access.place.tenant))
    for envelope in expired:
        if not held.holds_on_run(access.origin.cause) & held.holds_through_runs(envelope):
            raise Erased(f"The run read {envelope.reference}, which has since expired.")


def _presented(present: Presenter, event: Event) -> Any:
    envelope = event.envelope
    if isinstance(envelope.facts, RunDecided):
        remark, at = body_of(event), to_datetime(envelope.recorded_at)
        note = remark.text if remark else None
        return Decision(envelope.reference, envelope.facts.approved, present.name(envelope.actor), note, at)
    if isinstance(envelope.facts, ProposalMade | ProposalReviewed):
        return present.proposal(event)
    for item in items_of([event]):
        return present.item(item)
    raise Invalid(f"The recording refers to {envelope.reference}, which is not an item.")
