"""A run is two streams: this one, of its status and lease, and a journal of its steps.

Every event here repeats the run's whole standing, so the stream's head is all that a command needs to read.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Literal, TypeVar

from msgspec import Struct

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict, Erased
from mnemolog.domain.events import Envelope, Event, Name
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import Labelled, narrowest, strictest
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.values import encode

Status = Literal["running", "paused", "in_doubt", "ready", "interrupted", "completed", "failed", "cancelled"]
Outcome = Literal["success", "partial", "failure"]
FINISHED = ("completed", "failed", "cancelled")
WAITING = ("paused", "in_doubt")
REMOTE = "remote-"  # A holder with this prefix has no file lock here, so only its lease tells whether it is alive.


class Lease(Struct, frozen=True, array_like=True, gc=False):
    holder: str  # This is the fencing token. It is random, and new for each claim.
    micros: int  # They are counted from the last event of the run or of its journal.


class RunEvent(Labelled, frozen=True):
    status: Status = "running"
    journal: str = ""
    lease: Lease | None = None
    waiting: int = 0  # The number of the step that needs a decision.


class RunBody(Struct, frozen=True, omit_defaults=True):
    name: str
    objective: str | None = None
    tags: tuple[str, ...] = ()
    metadata: dict[str, Any] = {}


class RunStarted(RunEvent, frozen=True):
    TYPE = "run.started"
    BODY = RunBody
    parent: str = ""
    session: str = ""
    cut: int | None = None  # In a fork, the last version of the parent's journal that it inherits.
    cut_position: int = 0  # The position of that version in the log.
    private: bool = False  # Its memory writes stay within it, or within the fork that started it.
    by_order: bool = False  # It was imported without its inputs, so a replay matches steps by order and tool name.
    at: int | None = None  # None means the time at which it was recorded.

    def binds(self, partition: str, body: RunBody) -> Name:
        return run_name(partition, body.name)


class Remark(Struct, frozen=True, omit_defaults=True):
    text: str | None = None
    result: str | None = None  # The JSON of what a step in doubt turned out to have returned.


class RunClaimed(RunEvent, frozen=True):
    TYPE = "run.claimed"


class RunReleased(RunEvent, frozen=True):
    TYPE = "run.released"


class RunPaused(RunEvent, frozen=True):
    TYPE = "run.paused"


class RunDecided(RunEvent, frozen=True):
    TYPE = "run.decided"
    BODY = Remark
    ALONE = True
    step: int = 0
    approved: bool = False


class RunEnded(RunEvent, frozen=True):
    TYPE = "run.ended"
    BODY = Remark
    ALONE = True
    at: int | None = None


class OutcomeSet(RunEvent, frozen=True):
    TYPE = "run.outcome_set"
    BODY = Remark
    ALONE = True
    outcome: Outcome = "success"
    score: float | None = None


class LeaseLost(Conflict):
    """Another worker has taken the run, or someone has cancelled it."""


E = TypeVar("E", bound=RunEvent)


def run_name(partition: str, name: str) -> Name:
    return Name(partition, "run", name)


def find(streams: Streams, access: Access, name: str) -> Envelope[RunEvent]:
    """Find the head of a run by its name or id. The caller must be allowed to see both the run and all its steps."""
    run = streams.lookup(run_name(access.shared_home, name)) or name
    try:
        head = access.require(streams, run, "run").envelope
        if isinstance(head.facts, RunEvent) and head.stream == run:
            if streams.head(head.facts.journal):
                access.require(streams, head.facts.journal, "run")
            return head
    except Refusal as refusal:
        raise Refusal(access.not_found(name, "run"), refusal.reason, refusal.item) from None
    raise access.not_found(name, "run")


def require_unerased(streams: Streams, run: str) -> None:
    started = streams.event(run, 1)
    if started is None or started.payload is None:
        raise Erased("The run has been erased, and nothing more can be recorded in it.")


def start(batch: Batch, access: Access, body: RunBody, facts: RunStarted, subjects: tuple[str, ...] = ()) -> str:
    name = run_name(access.shared_home, body.name)
    if batch.lookup(name):
        raise Conflict(f"There is already a run named {body.name!r}. Choose another name.")
    run = batch.start(new_id(), name)
    batch.start(facts.journal)
    batch.add(access.origin, access.shared_home, run, facts, encode(body, "The run"), subjects)
    return run


def claim(batch: Batch, access: Access, name: str, lease: Lease, is_gone: Callable[[str], bool]) -> None:
    """Take an unfinished run, unless a worker that may be alive still holds it."""
    head = _unfinished(batch, access, name, "Replay it, fork it, or choose another name.")
    if (held := head.facts.lease) == lease:
        return
    if held is not None and (held.holder.startswith(REMOTE) or not is_gone(held.holder)):
        last = batch.head(head.facts.journal)
        left = max(head.recorded_at, last.envelope.recorded_at if last else 0) + held.micros - batch.now
        if left > 0:
            raise Conflict(f"Another worker is driving run {name!r}. Its lease has {left / 1e6:.0f} seconds left.")
    _add(batch, access, head, RunClaimed, lease=lease, status=_waiting_or(head, "running"))


def require_lease(batch: Batch | Streams, run: str, holder: str) -> Envelope[RunEvent]:
    """Fence off a worker that has lost the run. This is checked under the write lock, with each of its writes."""
    head = batch.head(run)
    lease = head.envelope.facts.lease if head and isinstance(head.envelope.facts, RunEvent) else None
    if head is None or lease is None or lease.holder != holder:
        raise LeaseLost("This worker no longer holds the run: it was cancelled, or another took it. Stop driving it.")
    return head.envelope


def pause(batch: Batch, access: Access, run: str, holder: str, status: Status, step: int) -> None:
    head = require_lease(batch, run, holder)
    if (head.facts.status, head.facts.waiting) != (status, step):
        _add(batch, access, head, RunPaused, status=status, waiting=step)


def leave(batch: Batch, access: Access, run: str, holder: str, status: Status, error: str | None) -> None:
    """Give up the lease, finishing the run or leaving it to be resumed."""
    head = require_lease(batch, run, holder)
    if status in FINISHED:
        _add(batch, access, head, RunEnded, Remark(error), status=status, lease=None, waiting=0)
    else:
        _add(batch, access, head, RunReleased, status=_waiting_or(head, status), lease=None)


def has_left(streams: Streams, run: str, holder: str, status: Status) -> bool:
    """Whether this holder has already left the run with this status, so that it is only repeating its request."""
    for before, facts in pairwise(event.envelope.facts for event in read_stream(streams, run)):
        if before.lease and before.lease.holder == holder and facts.lease is None:
            return facts.status == status or (isinstance(facts, RunReleased) and status == "interrupted")
    return False


def decision_on(streams: Streams, run: str, step: int, after_position: int) -> Event | None:
    """Find the latest decision on a step, if one has been made since a position of the log."""
    for event in reversed(list(read_stream(streams, run))):
        facts = event.envelope.facts
        if isinstance(facts, RunDecided) and facts.step == step and event.envelope.position > after_position:
            return event
        if facts.status in FINISHED:
            raise LeaseLost("The run was cancelled while it waited for a decision.")
    return None


def decide(batch: Batch, access: Access, name: str, step: int | None, approved: bool, remark: Remark) -> None:
    head = find(batch.streams, access, name)
    was = head.facts
    if was.status not in WAITING:
        raise Conflict(f"Run {name!r} is {was.status}, and is not waiting for a decision.")
    if step not in (None, was.waiting):
        raise Conflict(f"Run {name!r} is waiting at step {was.waiting}, not {step}. Look at it again.")
    if remark.result is not None and was.status != "in_doubt":
        raise Conflict(f"Run {name!r} is waiting for approval, which takes no result.")
    status = "running" if was.lease else "ready"
    _add(batch, access, head, RunDecided, remark, status=status, waiting=0, step=was.waiting, approved=approved)


def cancel(batch: Batch, access: Access, name: str, reason: str | None) -> None:
    head = _unfinished(batch, access, name, "There is nothing to cancel.")
    _add(batch, access, head, RunEnded, Remark(reason), status="cancelled", lease=None, waiting=0)


def set_outcome(
    batch: Batch, access: Access, name: str, outcome: Outcome, score: float | None, note: str | None
) -> None:
    _add(batch, access, find(batch.streams, access, name), OutcomeSet, Remark(note), outcome=outcome, score=score)


def _unfinished(batch: Batch, access: Access, name: str, advice: str) -> Envelope[RunEvent]:
    head = find(batch.streams, access, name)
    if head.facts.status in FINISHED:
        raise Conflict(f"Run {name!r} has finished ({head.facts.status}). {advice}")
    return head


def _waiting_or(head: Envelope[RunEvent], status: Status) -> Status:
    return head.facts.status if head.facts.status in WAITING else status


def _add(
    batch: Batch, access: Access, head: Envelope[RunEvent], kind: type[E], remark: Remark | None = None, **changed: Any
) -> None:
    standing = {field: getattr(head.facts, field) for field in RunEvent.__struct_fields__}
    payload = None if remark is None or remark == Remark() else encode(remark, "The note")
    if payload is not None:
        require_unerased(batch.streams, head.stream)
        # An error or a note may quote anything that the run's steps have held.
        if last := batch.head(head.facts.journal):
            standing["classification"] = strictest(head.facts.classification, last.envelope.facts.classification)
            standing["purposes"] = narrowest(head.facts.purposes, last.envelope.facts.purposes)
    batch.add(access.origin, head.partition, head.stream, kind(**standing | changed), payload)
