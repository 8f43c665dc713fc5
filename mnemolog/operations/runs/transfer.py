"""The methods of `Runs` that take a whole run in, or give one out."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid
from mnemolog.domain.labels import Classification
from mnemolog.domain.owners import RunOwners
from mnemolog.domain.runs.lifecycle import Outcome, RunStarted, Status
from mnemolog.domain.runs.run_data import AddedRuns, Dump, RunData, StepData
from mnemolog.domain.values import check_name, check_names
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.runs import run_dump
from mnemolog.operations.runs.whole_run import STORED_BYTES, Prepared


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
    """Store a run that happened elsewhere, whole or not at all, and give its id. `Conflict` if the name is taken.

    With `by_order`, a replay matches steps by their order and their tools' names, and not by their inputs.

    A run whose metadata names a user other than this memory's, in a field such as `user_id`, is `Invalid`.
    `user_field` says which field names the user, or is "none" if no field does.
    """
    run = RunData(
        name, objective, check_names(tags, "tags"), metadata, status, error, outcome, score, started_at, ended_at,
        by_order, classification, check_names(subjects, "subjects"), check_names(purposes, "purposes"),
    )  # fmt: skip
    prepared = Prepared(run, steps, handle.admitted().rules.secrets)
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

    A run whose metadata names a user other than this memory's, in a field such as `user_id`, is `Invalid`.
    `user_field` says which field names the user, or is "none" if no field does.
    """
    owners = RunOwners(handle.address.user, user_field)
    prepared: dict[str, Prepared] = {}
    room, secrets = STORED_BYTES, handle.admitted().rules.secrets
    for run, steps in runs:
        one = Prepared(run, steps, secrets, room)
        owners.require_own(run.metadata or {})
        if prepared.setdefault(run.name, one) is not one:
            raise Invalid(f"Two runs are named {run.name!r}. Give each its own name.")
        room = one.room
    added: list[str] = []

    def command(batch: Batch, access: Access) -> None:
        added[:] = [name for name, one in prepared.items() if not one.is_there(batch, access)]
        for name in added:
            prepared[name].add(batch, access, marked=True)

    handle.write(command, idempotency_key, [one.digest for one in prepared.values()])
    new = set(added)
    return AddedRuns(tuple(added), tuple(name for name in prepared if name not in new))


@operation("runs.dump", "inspect", served=False)
def dump(handle: Handle, /, name: str) -> Dump:
    """A run's header and steps. The messages, records and decisions in results are copied in, as they were then."""
    return run_dump.dump(handle, check_name(name, "A run's name"))
