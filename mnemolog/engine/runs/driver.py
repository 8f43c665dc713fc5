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
from mnemolog.domain.runs import failures, typed
from mnemolog.domain.runs.lifecycle import LeaseLost, Status
from mnemolog.domain.runs.steps import CheckpointTaken, Result, StepFinished, StepRetried, StepStarted
from mnemolog.domain.runs.withheld import with_originals
from mnemolog.domain.runs.within import Within
from mnemolog.domain.secrets import Screen
from mnemolog.domain.values import check_name
from mnemolog.engine.runs import frames, journal, values
from mnemolog.engine.runs.exposure import Exposure
from mnemolog.engine.runs.journal import Draft, Journal
from mnemolog.engine.runs.port import Hold
from mnemolog.engine.runs.step import Answer, Options, Prices, Step
from mnemolog.engine.transport import Transport
from mnemolog.replay.runs.fork import Borrowed, Fork
from mnemolog.replay.runs.playback import Call, Playback
from mnemolog.replay.runs.recording import Recorded, Recording

_INSTANT = ("read", "value", "checkpoint")  # harmless to repeat, so start and end are one commit
_CATCHABLE_HALTS = 10
_POLL_SECONDS = 0.1


class Halted(BaseException):
    """Gets past an agent that catches every `Exception` and tries again. The run turns it back into its cause."""


class Unfinished(Exception):
    """A replay has come to a step that never ended: the run was killed there, or the step was cancelled."""

    def __init__(self, step: Recorded) -> None:
        self.step = step


class Driver:
    def __init__(
        self,
        transport: Transport,
        within: Within,
        recording: Recording,
        link: Hold | None,
        fork: Fork | None,
        prices: Prices,
    ) -> None:
        """With no link, this is a replay."""
        self.transport = transport
        self.within = within
        self.recording = recording
        self.link = link
        self.fork = fork
        self.prices = prices
        self.lane = frames.lane()
        self.run: Any = None  # the public `Run` that was entered
        self.outer: frames.Frame | None = None  # for a child: where in its parent it was opened
        self.closed = False
        self.exposure = _exposure_around(transport)
        if recording.events:
            self.exposure.add_recorded(next(reversed(recording.events.values())).envelope.facts)
        self._playback = Playback(recording, resuming=link is not None)
        self._journal = Journal(link.append, recording, lambda: link.secrets) if link else None
        recordings = (recording, fork.recording) if fork else (recording,)
        self._fingerprints = {step.fingerprint for known in recordings for step in known.steps.values()}
        self._lock = threading.Lock()
        self._deciding = threading.Lock()  # a run waits for one decision at a time
        self._halt: Error | None = None
        self._halts = 0
        self._was_refused = False  # an erasure kept a step out of the journal, which a resume may get past

    def prepare(self, name: object, inputs: Any, options: Options) -> Step:
        """The part of beginning that reads the caller's context and values. It touches no storage."""
        checked = check_name(name, "A step's name")
        what = f"The input of step {checked!r}"
        tree = values.encoder(what, modules=False).tree(inputs)
        text, fingerprint = values.text_of(tree, what), typed.fingerprint(tree)
        if fingerprint not in self._fingerprints and (clean := self._redacted(tree, options, what)) is not None:
            tree, text, fingerprint = clean, values.text_of(clean, what), typed.fingerprint(clean)
        if options.kind == "model" and self._fingerprints and fingerprint not in self._fingerprints:
            fingerprint = self._fingerprint_with_credentials(inputs, what) or fingerprint
        frame, previous = frames.frame_of(self), frames.PREVIOUS.get()
        call = Call(
            checked, options.kind, tree, text, fingerprint,
            follows=previous.number if previous and previous._driver is self else 0,
            concurrent=frames.lane() != self.lane, detached=frame is None,
        )  # fmt: skip
        step = Step(self, call, options, frame.step if frame else None)
        frames.PREVIOUS.set(step)
        return step

    def waiting(self, name: str, inputs: Any) -> Recorded | None:
        """The recorded step of this name and these inputs that the calling code has yet to take, if there is one."""
        if not self._fingerprints:
            return None
        tree = values.encoder(f"The input of step {name!r}", modules=False).tree(inputs)
        if (fingerprint := typed.fingerprint(tree)) not in self._fingerprints:
            fingerprint = typed.fingerprint(Screen("redact", passes_unreadable=True).value(tree, tagged=True))
        parent = frame.step if (frame := frames.frame_of(self)) else None
        with self._lock:
            inherited = self.fork.waiting(parent._inherited if parent else 0, name, fingerprint) if self.fork else None
            return inherited or self._playback.waiting(parent.number if parent else 0, name, fingerprint)

    @property
    def secrets(self) -> Secrets:
        return self.link.secrets if self.link else "allow"

    def begin(self, step: Step) -> None:
        """Afterwards the step is either `recorded`, or must be run and ended."""
        self._require_going(step)
        with self._halting(step):
            own, borrowed = self._match(step)
            if own is not None and own.finished is not None:
                step._answer = Answer(self.recording.text(own.finished), own.finished.envelope.facts.raised)
            elif own is not None and self.link is None:
                raise Unfinished(own)
            elif own is not None:
                self._resume(step, own)
            elif borrowed is not None and borrowed.answers:
                self._borrow(step, borrowed.step)
            elif step._call.kind not in _INSTANT:
                # If a power cut loses the start of a step that may be retried, it is only run again, with the same key.
                self._write(step, [], durable=step._options.in_doubt == "stop")
        step._began = time.perf_counter_ns()

    def end(self, step: Step, ending: Draft) -> None:
        if step._halted and self._halt:
            raise self._halt
        checkpoint = [Draft(CheckpointTaken("public"))] if step._call.kind == "checkpoint" else []
        with self._halting(step):
            # A memory write is on disk already, and its key keeps a retry from repeating it.
            self._write(step, [ending, *checkpoint], durable=step._call.kind != "write")

    def approve(self, step: Step, wait_seconds: float) -> None:
        """Give an approval's step its answer, or stop the run until someone has decided."""
        with self._halting(step):
            decided = self._decision(step, "paused", 0, wait_seconds).envelope.reference
            self._settle(step, Answer(values.text_of(typed.tagged(values.ITEM, decided), "A decision"), False))

    def diverge(self, step: Step, unfinished: Unfinished) -> None:
        with self._halting(step):
            raise Diverged(f"The recording of run {self.recording.name!r} has no end for {unfinished.step}.")

    def close(self, error: BaseException | None) -> Error | None:
        """End the run as the code left it. Gives what must be raised instead of the code's own ending, if anything."""
        self.closed = True
        died = _is_death(error)
        verdict = self._halt or (None if died else self._playback.missing())
        if self.link is not None:
            stopped = died or verdict is not None or isinstance(error, Unavailable | Paused)
            status: Status = "interrupted" if stopped else "completed" if error is None else "failed"
            if isinstance(verdict, Erased) and not died and not self._was_refused:
                status, error = "failed", verdict  # a part of the recording is gone, so no resume could ever succeed
            try:
                self.link.leave(status, failures.describe(error) if error and status == "failed" else None)
            except LeaseLost as lost:
                verdict = verdict or lost
        if self.outer is not None and isinstance(verdict, Diverged | Paused | Unavailable):
            self.outer.driver.halt(self.outer.step, verdict)
        return None if died else verdict

    def halt(self, step: Step | None, error: Error) -> None:
        """Stop the run, leaving this step and those around it unfinished."""
        self._halt = self._halt or error
        _mark_halted(step)

    def _redacted(self, tree: typed.Tree, options: Options, what: str) -> typed.Tree:
        """The inputs without their secrets, if they have any and are, or would be, recorded so; else None.

        A recording is matched in the form that it was made in, whatever the policy has become since.
        """
        if self.secrets == "allow" and not self._fingerprints:
            return None
        screen = Screen("redact", what, passes_unreadable=self.secrets == "allow")
        clean = screen.value(tree, tagged=True)
        if not screen.changed:
            return None
        if typed.fingerprint(clean) in self._fingerprints:
            return clean
        if self.secrets == "refuse" and options.kind not in ("read", "write"):  # a memory call applies its own rule
            Screen("refuse", what).value(tree, tagged=True)
        return None if self.secrets == "allow" else clean

    def _fingerprint_with_credentials(self, inputs: Any, what: str) -> str | None:
        """The fingerprint of a recorded step that holds the credentials which these inputs withhold, or None."""
        tree = values.encoder(what, modules=False).tree(with_originals(inputs))
        if (fingerprint := typed.fingerprint(tree)) not in self._fingerprints:
            fingerprint = typed.fingerprint(Screen("redact", passes_unreadable=True).value(tree, tagged=True))
        return fingerprint if fingerprint in self._fingerprints else None

    def _require_going(self, step: Step) -> None:
        if self._halt is not None:
            self._halts += 1
            _mark_halted(step)
            raise self._halt if self._halts < _CATCHABLE_HALTS else Halted()
        if self.closed:
            raise Conflict(f"Run {self.recording.name!r} is over. Take steps only inside its `with` block.")

    @contextmanager
    def _halting(self, step: Step) -> Iterator[None]:
        """Whatever goes wrong in the run's own machinery stops the run, even if the agent catches it."""
        try:
            yield
        except Error as error:
            self.halt(step, error)
            raise

    def _match(self, step: Step) -> tuple[Recorded | None, Borrowed | None]:
        call, parent = step._call, step._parent
        with self._lock:
            own = self._playback.take(call, parent.number if parent else 0)
            try:
                borrowed = self.fork.take(call, parent._inherited if parent else 0) if self.fork else None
            except Diverged:
                if own is None or own.finished is None:
                    raise
                borrowed = None
            step._inherited = borrowed.step.number if borrowed else None
            if own is not None:
                step.number, step.attempt, step.idempotency_key = own.number, own.attempts, own.key
            else:
                scope = parent.idempotency_key if parent else ""
                step.idempotency_key = self.recording.keys.next(scope, call.name, call.fingerprint)
        return own, borrowed

    def _resume(self, step: Step, own: Recorded) -> None:
        if step._call.kind == "approval":
            return None
        if step._options.in_doubt == "stop":
            decided = self._decision(step, "in_doubt", own.retried_at, 0)
            remark = body_of(decided)
            if not decided.envelope.facts.approved:
                refusal = Denied(f"Step {step.name!r} was in doubt, and running it again was rejected.")
                tree = failures.tree_of(refusal, values.encoder("The refusal"))
                return self._settle(step, Answer(values.text_of(tree, "The refusal"), True), failures.describe(refusal))
            if remark is not None and remark.result is not None:
                return self._settle(step, Answer(remark.result.encode(), False), None, decided.envelope.reference)
        step.attempt += 1
        return self._write(step, [Draft(StepRetried("public"))], durable=step._options.in_doubt == "stop")

    def _decision(self, step: Step, status: Status, after_position: int, wait_seconds: float) -> Event:
        assert self.link is not None
        with self._deciding:
            if self._halt is not None:
                raise self._halt
            deadline = time.monotonic() + wait_seconds
            if (decided := self.link.decision(step.number, after_position)) is None:
                self.link.pause(status, step.number)
            while decided is None and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                decided = self.link.decision(step.number, after_position)
        if decided is None:
            why = "needs approval" if status == "paused" else "began and never finished, so it may have happened"
            raise Paused(
                f"Run {self.recording.name!r} has stopped: step {step.number} ({step.name!r}) {why}. "
                "Decide with mem.runs.approve() or reject(), then run it again."
            )
        return decided

    def _settle(self, step: Step, answer: Answer, error: str | None = None, *sources: str) -> None:
        facts = StepFinished("public", raised=answer.raised, failed=answer.raised, live=False)
        self._write(step, [Draft(facts, Result([], None, error), answer.text, sources)], durable=True)
        step._answer = answer

    def _borrow(self, step: Step, recorded: Recorded) -> None:
        """The fork keeps a copy, so that it replays by itself. Nothing was spent on it."""
        assert self.fork is not None and recorded.finished is not None
        text, was = self.fork.recording.text(recorded.finished), recorded.finished.envelope
        facts = StepFinished(was.facts.classification, raised=was.facts.raised, failed=was.facts.failed, live=False)
        facts = replace(facts, purposes=was.facts.purposes)
        self.exposure.add_recorded(facts)
        ending = Draft(facts, replace(body_of(recorded.finished), value=[]), text, (was.reference,))
        checkpoint = [Draft(CheckpointTaken("public"))] if step._call.kind == "checkpoint" else []
        self._write(step, [ending, *checkpoint], durable=False)
        step._answer = Answer(text, was.facts.raised)

    def _write(self, step: Step, drafts: list[Draft], *, durable: bool) -> None:
        """Journal a step's events, after its start if that is not there yet."""
        assert self._journal is not None
        if not step.number:
            call, parent = step._call, step._parent.number if step._parent else 0
            facts = StepStarted("public", 0, call.kind, parent, call.follows, call.concurrent, call.detached)
            drafts = [journal.started(facts, call.name, call.fingerprint, call.text), *drafts]
        drafts = [draft._replace(facts=self.exposure.label(draft.facts)) for draft in drafts]
        try:
            step.number = self._journal.write(step.number, drafts, durable=durable)
        except Erased:
            self._was_refused = True
            raise


def _exposure_around(transport: Transport) -> Exposure:
    """That of the run inside which another is being opened. Purposes are ids, which mean nothing to another tenant."""
    frame = frames.FRAME.get()
    if frame is not None and not frame.driver.closed and transport.shares_tenant_with(frame.driver.transport):
        return frame.driver.exposure
    return Exposure()


def _is_death(error: BaseException | None) -> bool:
    """Whether the process or task is being stopped, as by Ctrl-C or a cancellation."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_death, error.exceptions))
    return error is not None and not isinstance(error, Exception | Halted)


def _mark_halted(step: Step | None) -> None:
    while step is not None:
        step._halted, step = True, step._parent
