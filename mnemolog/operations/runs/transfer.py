"""The operations that store whole runs which happened elsewhere."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid
from mnemolog.domain.labels import Classification
from mnemolog.domain.owners import RunOwners
from mnemolog.domain.runs.lifecycle import Outcome, RunStarted, Status
from mnemolog.domain.runs.run_data import AddedRuns, RunData, StepData
from mnemolog.domain.runs.whole_run import STORED_BYTES, WholeRun, header_of
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation


@operation("runs.add", "write", action="import", identify=lambda name, **arguments: name, served=False)
def add(
    handle: Handle,
    /,
    name: str,
    steps: Iterable[StepData],
    *,
    objective: str | None = None,
    tags: Sequence[str] = (),
    metadata: dict[str, Any] | None = None,
    status: Status = "completed",
    error: str | None = None,
    outcome: Outcome | None = None,
    score: float | None = None,
    started_at: datetime | None = None,
    ended_at: datetime | None = None,
    by_order: bool = False,
    classification: Classification = "internal",
    subjects: Sequence[str] = (),
    purposes: Sequence[str] = (),
    user_field: str | None = None,
    idempotency_key: str | None = None,
) -> str:
    """Store a run that happened elsewhere, whole or not at all.

    Args:
        name: A name that none of the user's other runs has.
        steps: Its steps, in the order that they began.
        objective: What the run was meant to do.
        tags: Words by which `runs.list` can find it.
        metadata: JSON values of your own to keep with it.
        status: How it ended, or where it stopped.
        error: Why it failed or was cancelled.
        outcome: How well it did its job.
        score: A number that goes with the outcome.
        started_at: When it began. By default, this is when it is added.
        ended_at: When it ended. By default, this is when it is added.
        by_order: Whether a replay matches steps by their order and their tools' names, and not by their inputs.
        classification: How sensitive it is.
        subjects: The people whom it is about. Erasing one of them erases it.
        purposes: The purposes for which it may be read. By default it may be read for any.
        user_field: The field of a run's metadata that names its user, or "none" if no field does. By default, fields
            such as `user_id` are taken to name one.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The id of the run.

    Raises:
        Conflict: The name is taken.
        Invalid: The metadata names a user other than this handle's.
    """
    prepared = WholeRun(header_of(locals()), steps, handle.admitted().rules.secrets)
    RunOwners(handle.address.user, user_field).require_own(metadata or {})
    events, _ = handle.write(prepared.add, idempotency_key, prepared.digest)
    return next(event.envelope.stream for event in events if isinstance(event.envelope.facts, RunStarted))


@operation("runs.add_all", "write", action="import", identify=lambda **arguments: None, served=False)
def add_all(
    handle: Handle,
    /,
    runs: Iterable[tuple[RunData, Iterable[StepData]]],
    *,
    user_field: str | None = None,
    idempotency_key: str | None = None,
) -> AddedRuns:
    """Store many runs in one transaction, leaving out those that this method has stored before.

    Args:
        runs: Each run's header and steps.
        user_field: The field of a run's metadata that names its user, or "none" if no field does. By default, fields
            such as `user_id` are taken to name one.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: A different run has one of the names.
        Invalid: A run's metadata names a user other than this handle's.
    """
    owners = RunOwners(handle.address.user, user_field)
    prepared: dict[str, WholeRun] = {}
    room, secrets = STORED_BYTES, handle.admitted().rules.secrets
    for run, steps in runs:
        one = WholeRun(run, steps, secrets, room)
        owners.require_own(run.metadata or {})
        if prepared.setdefault(run.name, one) is not one:
            raise Invalid(f"Two runs are named {run.name!r}. Give each its own name.")
        room = one.room_bytes
    added: list[str] = []

    def command(batch: Batch, access: Access) -> None:
        added[:] = [name for name, one in prepared.items() if not one.was_imported(batch, access)]
        for name in added:
            prepared[name].add(batch, access, marked=True)

    handle.write(command, idempotency_key, [one.digest for one in prepared.values()])
    new = set(added)
    return AddedRuns(tuple(added), tuple(name for name in prepared if name not in new))
