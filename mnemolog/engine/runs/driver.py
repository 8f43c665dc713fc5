"""Decides, for each step that the code asks for, whether it is answered from a recording or run, and journals it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict, Denied, Diverged, Erased, Error, Paused, Unavailable
from mnemolog.domain.events import Event
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.ids import reference
from mnemolog.domain.labels import narrowest, strictest
from mnemolog.domain.runs import failures, typed
from mnemolog.domain.runs.drafts import EntryDraft
from mnemolog.domain.runs.lifecycle import LeaseLost, Status
from mnemolog.domain.runs.steps import CheckpointTaken, Inputs, Result, StepFinished, StepRetried, StepStarted
from mnemolog.domain.runs.within import Within
from mnemolog.domain.values import check_name
from mnemolog.engine.runs import frames, values
from mnemolog.engine.runs.call_context import Seen
from mnemolog.engine.runs.exposure import Exposure
from mnemolog.engine.runs.fingerprints import Fingerprints
from mnemolog.engine.runs.journal import Journal
from mnemolog.engine.runs.run_store import LeasedRun
from mnemolog.engine.runs.step_state import Answer, Prices, StepOptions, StepState
from mnemolog.engine.transport import Transport
from mnemolog.replay.runs.fork import Borrowed, Fork
from mnemolog.replay.runs.playback import Playback, StepRequest
from mnemolog.replay.runs.recording import RecordedStep, Recording

_INSTANT = ("read", "value", "checkpoint")  # These are harmless to repeat, so their start and end are one commit.
_CATCHABLE_HALTS = 10
_POLL_SECONDS = 0.1


class Halted(BaseException):
    """It gets past an agent that catches every `Exception` and tries again. The run turns it back into its cause."""


class Driver:
    def __init__(
        self, transport: Transport, within: Within, recording: Recording, lease: LeasedRun | None, fork: Fork | None
    ) -> None:
        """With no lease, this is a replay."""
        self.transport = transport
        self.within = within
        self.recording = recording
        self.lease = lease
        self.fork = fork
        self.prices: Prices = {}
        self.lane = frames.lane()
        self.owner: object = None
        """The public `Run` that entered it, whose class is in a higher layer."""
        self.outer: tuple[Driver, StepState | None] | None = None
        """For a child run, its parent and the step of the parent in which it was opened."""
        self.closed = False
        # Purposes are ids, which mean nothing to another tenant.
        around = frames.open_run()
        self.exposure: Exposure = around.exposure if around and around.shares_tenant_with(transport) else Exposure()
        if last := recording.last_event:
            self.exposure.add_recorded(last.envelope.facts)
        self._playback = Playback(recording, resuming=lease is not None)
        self._journal = Journal(lease, recording) if lease else None
        self._fingerprints = Fingerprints((recording, fork.recording) if fork else (recording,))
        self._lock = threading.Lock()
        self._deciding = threading.Lock()  # A run waits for one decision at a time.
        self._halt: Error | None = None
        self._halts = 0
        self._was_refused = False  # An erasure kept a step out of the journal, which a resume may get past.

    @property
    def secrets(self) -> Secrets:
        return self.lease.terms.secrets if self.lease else "allow"

    @property
    def is_isolated(self) -> bool:
        """Whether this is a replay or a private fork, whose code must not change memory that others see."""
        return self.lease is None or self.within.private

    def shares_tenant_with(self, other: frames.InTenant) -> bool:
        return self.transport.shares_tenant_with(other)

    def prepare(self, name: object, inputs: Any, options: StepOptions) -> StepState:
        """Do the part of beginning a step that reads the caller's context and values. It touches no storage."""
        checked = check_name(name, "A step's name")
        encoded = self._fingerprints.encode(checked, inputs, options.kind, self.secrets)
        frame, previous = frames.frame_of(self), frames.PREVIOUS.get()
        follows = previous[1].number if previous and previous[0] is self else 0
        request = StepRequest(checked, options.kind, *encoded, follows, frames.lane() != self.lane, frame is None)
        step = StepState(request, options.in_doubt, frame.step if frame else None, options.model)
        frames.PREVIOUS.set((self, step))
        return step

    def waiting(self, name: str, inputs: Any) -> RecordedStep | None:
        """Find the recorded step of this name and these inputs that the calling code has yet to take."""
        if (fingerprint := self._fingerprints.recorded(name, inputs)) is None:
            return None
        parent = frame.step if (frame := frames.frame_of(self)) else None
        with self._lock:
            inherited = self.fork.waiting(parent.inherited if parent else 0, name, fingerprint) if self.fork else None
            return inherited or self._playback.waiting(parent.number if parent else 0, name, fingerprint)

    def saw(self, step: StepState, seen: Seen) -> None:
        """Give the run and a step the labels and the receipt of the memory call that the step made."""
        self.exposure.add(seen.classification, seen.purposes)
        level = strictest(step.ending.classification, seen.classification)
        purposes = narrowest(step.ending.purposes, seen.purposes)
        step.ending = replace(step.ending, classification=level, purposes=purposes)
        step.receipts += (reference(seen.receipt, 1),) if seen.receipt else ()

    def begin(self, step: StepState) -> RecordedStep | None:
        """Begin a step. Afterwards it either has its `answer`, or must be run and then ended.

        If a replay comes to a step that never ended, because the run was killed there or the step was cancelled, that
        step is returned. The caller must then pass it to `diverge`.
        """
        self._require_going(step)
        with self._halting(step):
            own, borrowed = self._match(step)
            if own is not None and own.finished is not None:
                step.answer = Answer(self.recording.text(own.finished), own.finished.envelope.facts.raised)
            elif own is not None and self.lease is None:
                return own
            elif own is not None:
                self._resume(step, own)
            elif borrowed is not None and borrowed.answers:
                self._borrow(step, borrowed.step)
            elif step.request.kind not in _INSTANT:
                # If a power cut loses the start of a step that may be retried, it is only run again, with the same key.
                self._write(step, [], durable=step.in_doubt == "stop")
        step.began_nanos = time.perf_counter_ns()
        return None

    def end(self, step: StepState, ending: EntryDraft) -> None:
        if step.is_halted and self._halt:
            raise self._halt
        with self._halting(step):
            # A memory write is on disk already, and its key keeps a retry from repeating it.
            self._write(step, _with_checkpoint(step, ending), durable=step.request.kind != "write")

    def approve(self, step: StepState, wait_seconds: float) -> None:
        """Give an approval's step its answer, or stop the run until someone has decided."""
        with self._halting(step):
            decided = self._decision(step, "paused", 0, wait_seconds).envelope.reference
            self._settle(step, Answer(typed.text_of(typed.tagged(values.ITEM, decided), "A decision"), False))

    def diverge(self, step: StepState, never_ended: RecordedStep) -> None:
        with self._halting(step):
            raise Diverged(f"The recording of run {self.recording.name!r} has no end for {never_ended}.")

    def close(self, error: BaseException | None) -> Error | None:
        """End the run as the code left it. Return the error to raise instead of the code's own ending, if any."""
        self.closed = True
        died = _is_death(error)
        verdict = self._halt or (None if died else self._playback.missing())
        if self.lease is not None:
            stopped = died or verdict is not None or isinstance(error, Unavailable | Paused)
            status: Status = "interrupted" if stopped else "completed" if error is None else "failed"
            if isinstance(verdict, Erased) and not died and not self._was_refused:
                status, error = "failed", verdict  # A part of the recording is gone, so no resume could succeed.
            try:
                self.lease.leave(status, failures.describe(error) if error and status == "failed" else None)
            except LeaseLost as lost:
                verdict = verdict or lost
        if self.outer is not None and isinstance(verdict, Diverged | Paused | Unavailable):
            self.outer[0].halt(self.outer[1], verdict)
        return None if died else verdict

    def halt(self, step: StepState | None, error: Error) -> None:
        """Stop the run, leaving this step and those around it unfinished."""
        self._halt = self._halt or error
        if step:
            step.mark_halted()

    def _require_going(self, step: StepState) -> None:
        if self._halt is not None:
            self._halts += 1
            step.mark_halted()
            raise self._halt if self._halts < _CATCHABLE_HALTS else Halted()
        if self.closed:
            raise Conflict(f"Run {self.recording.name!r} is over. Take steps only inside its `with` block.")

    @contextmanager
    def _halting(self, step: StepState) -> Iterator[None]:
        """Whatever goes wrong in the run's own machinery stops the run, even if the agent catches it."""
        try:
            yield
        except Error as error:
            self.halt(step, error)
            raise

    def _match(self, step: StepState) -> tuple[RecordedStep | None, Borrowed | None]:
        request, parent = step.request, step.parent
        with self._lock:
            own = self._playback.take(request, parent.number if parent else 0)
            try:
                borrowed = self.fork.take(request, parent.inherited if parent else 0) if self.fork else None
            except Diverged:
                if own is None or own.finished is None:
                    raise
                borrowed = None
            step.inherited = borrowed.step.number if borrowed else None
            if own is not None:
                step.number, step.attempt, step.idempotency_key = own.number, own.row.attempts, own.idempotency_key
            else:
                scope = parent.idempotency_key if parent else ""
                step.idempotency_key = self.recording.keys.next(scope, request.name, request.fingerprint)
        return own, borrowed

    def _resume(self, step: StepState, own: RecordedStep) -> None:
        if step.request.kind == "approval":
            return None
        if step.in_doubt == "stop":
            decided = self._decision(step, "in_doubt", self.recording.last_retry_position(own), 0)
            remark = body_of(decided)
            if not decided.envelope.facts.approved:
                refusal = Denied(f"Step {step.request.name!r} was in doubt, and running it again was rejected.")
                return self._settle(step, values.raising(refusal, "The refusal"), failures.describe(refusal))
            if remark is not None and remark.result is not None:
                return self._settle(step, Answer(remark.result.encode(), False), None, decided.envelope.reference)
        step.attempt += 1
        return self._write(step, [EntryDraft(StepRetried("public"))], durable=step.in_doubt == "stop")

    def _decision(self, step: StepState, status: Status, after_position: int, wait_seconds: float) -> Event:
        assert self.lease is not None
        with self._deciding:
            if self._halt is not None:
                raise self._halt
            deadline = time.monotonic() + wait_seconds
            if (decided := self.lease.decision(step.number, after_position)) is None:
                self.lease.pause(status, step.number)
            while decided is None and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                decided = self.lease.decision(step.number, after_position)
        if decided is None:
            why = "needs approval" if status == "paused" else "began and never finished, so it may have happened"
            raise Paused(
                f"Run {self.recording.name!r} has stopped: step {step.number} ({step.request.name!r}) {why}. "
                "Decide with mem.runs.approve() or reject(), then run it again."
            )
        return decided

    def _settle(self, step: StepState, answer: Answer, error: str | None = None, *sources: str) -> None:
        facts = StepFinished("public", raised=answer.raised, failed=answer.raised, live=False)
        self._write(step, [EntryDraft(facts, Result([], None, error), answer.text, sources)], durable=True)
        step.answer = answer

    def _borrow(self, step: StepState, recorded: RecordedStep) -> None:
        """Answer from the original run. The fork keeps a copy, so that it replays by itself, but no cost."""
        assert self.fork is not None and recorded.finished is not None
        text, was = self.fork.recording.text(recorded.finished), recorded.finished.envelope
        facts = replace(was.facts, live=False, duration_micros=None, input_tokens=None, output_tokens=None, cost=None)
        self.exposure.add_recorded(facts)
        ending = EntryDraft(facts, replace(body_of(recorded.finished), value=[]), text, (was.reference,))
        self._write(step, _with_checkpoint(step, ending), durable=False)
        step.answer = Answer(text, was.facts.raised)

    def _write(self, step: StepState, drafts: list[EntryDraft], *, durable: bool) -> None:
        """Journal a step's events, after its start if that is not there yet."""
        assert self._journal is not None
        if not step.number:
            request, parent = step.request, step.parent.number if step.parent else 0
            place = (parent, request.follows, request.concurrent, request.detached)
            facts = StepStarted("public", 0, request.kind, *place)
            drafts = [EntryDraft(facts, Inputs(request.name, request.fingerprint, []), request.text), *drafts]
        drafts = [draft._replace(facts=self.exposure.label(draft.facts)) for draft in drafts]
        try:
            step.number = self._journal.write(step.number, drafts, durable=durable)
        except Erased:
            self._was_refused = True
            raise


def _with_checkpoint(step: StepState, ending: EntryDraft) -> list[EntryDraft]:
    return [ending, EntryDraft(CheckpointTaken("public"))] if step.request.kind == "checkpoint" else [ending]


def _is_death(error: BaseException | None) -> bool:
    """Whether the process or task is being stopped, as by Ctrl-C or a cancellation."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_death, error.exceptions))
    return error is not None and not isinstance(error, Exception | Halted)
