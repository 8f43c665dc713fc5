"""The requests of a run's remote worker, which is not trusted. Nothing is kept between two, and each may come twice.

No class has these operations as methods. They exist for their routes, whose answers are not wrapped in `result`.
"""

from hashlib import sha256
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import asdict

from mnemolog.domain import limits
from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.runs import lifecycle, steps, within, worker_reach
from mnemolog.domain.runs import worker_protocol as protocol
from mnemolog.domain.runs.actions import REPLAY, RUN, STEP
from mnemolog.domain.runs.journal_checks import JournalChecks
from mnemolog.domain.runs.lifecycle import REMOTE, LeaseLost
from mnemolog.domain.runs.run_data import AddedRuns, RunData, StepData
from mnemolog.domain.runs.start import Opened, Plan, checked_plan
from mnemolog.domain.runs.steps import ERROR_CHARACTERS, ResendEntries, Terms
from mnemolog.domain.runs.within import Within
from mnemolog.domain.runs.worker_protocol import Appended, Done, SentEvent
from mnemolog.domain.values import check_name
from mnemolog.engine.handle import Handle
from mnemolog.engine.runs.local_runs import LocalRuns, leave_run, open_run
from mnemolog.engine.table import operation
from mnemolog.operations.runs import run_dump, transfer

Count = Annotated[int, Meta(ge=0, le=2**53)]
_MOST_ITEMS = 10 * limits.SELECTED_ITEMS


@operation("worker.where", "inspect", action=RUN)
def where(handle: Handle, /, run: str | None = None) -> protocol.Whereabouts:
    """Get the store's id and clock, and the token's tenant.

    Args:
        run: The id of a run. The answer says whether the token can see it.
    """
    stream = parse_reference(run or "")[0]
    sees_run = bool(stream) and handle.can_see(stream)
    return protocol.Whereabouts(*handle.tenant_key, handle.now(), sees_run)


@operation("worker.open", "inspect", action=RUN)
def open_(handle: Handle, /, plan: Plan, nonce: Annotated[str, Meta(min_length=16, max_length=64)]) -> Opened:
    """Start a run, or take one that is unfinished and that no other worker holds.

    Args:
        plan: The run to start or to resume.
        nonce: Random text. A request that is sent again with the same nonce gets the same lease.
    """
    holder = REMOTE + sha256(f"{handle.address.grant} {nonce}".encode()).hexdigest()[:24]
    return open_run(handle, checked_plan(plan), holder)


@operation("worker.load", "inspect", action=REPLAY)
def load(handle: Handle, /, name: str, operation: protocol.LoadReason = "replay") -> protocol.SentRecording:
    """Read a run's whole journal.

    Args:
        name: The name or id of the run.
        operation: What it is read for, which the read's receipt records.
    """
    run = LocalRuns(handle).load(check_name(name, "A run's name"), operation)
    events = list(map(SentEvent.of, run.events))
    return protocol.SentRecording(run.id, run.name, run.journal, run.parent, run.status, run.by_order, events)


@operation("worker.append", "inspect", action=STEP)
def append(
    handle: Handle,
    /,
    run: str,
    holder: str,
    after: Count,
    control_version: Count,
    entries: Annotated[list[protocol.SentEntry], Meta(min_length=1, max_length=3)],
    durable: bool = True,
) -> Appended:
    """Add one step's events to the journal of a run that this worker holds.

    Args:
        run: The id of the run.
        holder: The holder of the lease, as `open` gave it.
        after: The version of the journal, as the worker knows it.
        control_version: That of the terms under which the entries were made.
        entries: The events, in order.
        durable: Whether to wait until they are on disk.
    """
    given = [entry.entry() for entry in entries]
    access, checks = _require_lease(handle, run, holder)

    def command(batch: Batch, access: Access) -> None:
        if batch.version(lifecycle.require_lease(batch, run, holder).facts.journal) == after:
            lifecycle.require_unerased(batch.streams, run)
            steps.append_as_worker(batch, access, run, holder, control_version, given)

    written = []
    try:
        # The journal only grows, so entries that are not checked here are not written either.
        if checks.version == after:
            checks.check(given, control_version)
            written = handle.write(command, durable=durable)[0]
    except ResendEntries as resend:
        return Appended(None, resend.terms)
    except Refusal as refusal:
        raise handle.refused(refusal) from None
    if not written and not checks.is_repeat(after, given):
        raise Conflict("The journal is not at the version that this worker knows. Resume the run.")
    return Appended(after + len(given), Terms.of(access))


@operation("worker.pause", "inspect", action=STEP)
def pause(handle: Handle, /, run: str, holder: str, status: Literal["paused", "in_doubt"], step: Count) -> Done:
    """Say that an unfinished step is waiting for a decision.

    Args:
        run: The id of the run.
        holder: The holder of the lease, as `open` gave it.
        status: "paused" if the step is an approval, or "in_doubt" if it may have happened.
        step: The number of the step.
    """
    _require_lease(handle, run, holder)[1].require_unfinished(step)
    handle.under(RUN).write(lambda batch, access: lifecycle.pause(batch, access, run, holder, status, step))
    return Done()


@operation("worker.decision", "inspect", action=STEP)
def decision(handle: Handle, /, run: str, holder: str, step: Count, after_position: Count = 0) -> protocol.Decided:
    """Get the latest decision on a step, if one has been made.

    Args:
        run: The id of the run.
        holder: The holder of the lease, as `open` gave it.
        step: The number of the step.
        after_position: A decision counts only if it comes after this position of the log.
    """
    _require_lease(handle, run, holder)
    event = lifecycle.decision_on(handle.log, run, step, after_position)
    return protocol.Decided(SentEvent.of(event) if event else None)


@operation("worker.leave", "inspect", action=RUN)
def leave(
    handle: Handle,
    /,
    run: str,
    holder: str,
    status: Literal["completed", "failed", "interrupted"],
    error: Annotated[str, Meta(max_length=ERROR_CHARACTERS)] | None = None,
) -> Done:
    """Give up the lease, finishing the run or leaving it to be resumed.

    Args:
        run: The id of the run.
        holder: The holder of the lease, as `open` gave it.
        status: How the run ended. An "interrupted" run can be resumed.
        error: Why it failed.
    """
    admit(handle, run, holder)
    try:
        leave_run(handle, run, holder, status, error)
    except LeaseLost:
        if not lifecycle.has_left(handle.log, run, holder, status):
            raise
    return Done()


@operation("worker.items", "inspect", action=REPLAY)
def items(handle: Handle, /, references: list[str], run: str | None = None) -> protocol.Items:
    """Read the messages, records and decisions that a step refers to, as they were then.

    Args:
        references: The references that the step's value holds.
        run: The id of the step's run, unless that is another tenant's.
    """
    limits.enforce("references", len(references), _MOST_ITEMS, "entries", "Ask for fewer.")
    found = LocalRuns(handle).items(None if run is None else admit(handle, run, ""), references)
    return protocol.Items([protocol.SentItem(type(item).__name__, item) for item in found])


@operation("worker.add", "inspect", action="import")
def add(
    handle: Handle,
    /,
    run: RunData,
    steps: list[StepData],
    idempotency_key: str | None = None,
    user_field: str | None = None,
) -> protocol.Added:
    """Store a run that happened elsewhere, whole or not at all.

    Args:
        run: All of the run but its steps.
        steps: Its steps, in the order that they began.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing.
        user_field: The field of the run's metadata that names its user, or "none" if no field does.
    """
    stored = transfer.add(handle, **asdict(run), steps=steps, user_field=user_field, idempotency_key=idempotency_key)
    return protocol.Added(stored)


@operation("worker.add_all", "inspect", action="import")
def add_all(
    handle: Handle, /, runs: list[protocol.SentRun], idempotency_key: str | None = None, user_field: str | None = None
) -> AddedRuns:
    """Store many runs in one transaction, leaving out those that this route has stored before.

    Args:
        runs: Each run with its steps.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing.
        user_field: The field of a run's metadata that names its user, or "none" if no field does.
    """
    pairs = [(one.run, one.steps) for one in runs]
    return transfer.add_all(handle, pairs, user_field=user_field, idempotency_key=idempotency_key)


@operation("worker.dump", "inspect", action="export")
def dump(handle: Handle, /, name: str) -> protocol.SentRun:
    """Read a run's header and steps, with the items that its results refer to copied in.

    Args:
        name: The name or id of the run.
    """
    run, taken = run_dump.dump(handle, name)
    return protocol.SentRun(run, list(taken))


def admit(handle: Handle, run: str, holder: str) -> Within:
    """Check the run that a request says it is part of, and record a refusal."""
    try:
        return worker_reach.admit(handle.log, handle.access(), run, holder)
    except Refusal as refusal:
        raise handle.refused(refusal) from None


def _require_lease(handle: Handle, run: str, holder: str) -> tuple[Access, JournalChecks]:
    """Return the access of the run's own calls, and the checks on its journal. A write checks the lease again."""
    access = within.enter(handle.log, handle.admitted(), admit(handle, run, holder))
    return access, JournalChecks(
        handle.log, access, run, lifecycle.require_lease(handle.log, run, holder).facts.journal
    )
