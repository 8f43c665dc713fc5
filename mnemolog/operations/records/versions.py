"""The methods of `Memory` that write and read records."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

from mnemolog.domain import records, timeline
from mnemolog.domain.access import Access
from mnemolog.domain.errors import Invalid, NotFound
from mnemolog.domain.governance import proposals
from mnemolog.domain.labels import Classification, Scope, Trust
from mnemolog.domain.operations import Operation
from mnemolog.domain.results import Record
from mnemolog.domain.values import check_name, check_names
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.records.similarity import checking
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import items_of


def write_record(
    handle: Handle, operation: Operation, plan: Callable[..., records.Write], inputs: tuple[Any, ...], key: str | None
) -> Record:
    events, present = handle.under(operation).write(
        lambda batch, access: proposals.submit(batch, access, plan(batch, access, *inputs)), key, inputs
    )
    held = [event for event in events if isinstance(event.envelope.facts, proposals.ProposalMade)]
    return present.proposal(held[0]) if held else present.record(items_of(events)[-1])


@operation("memory.remember", "write", around=checking)
def remember(
    handle: Handle,
    /,
    text: str,
    *,
    key: str | None = None,
    scope: Scope | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    valid_from: datetime | None = None,
    valid_until: datetime | None = None,
    ttl: timedelta | None = None,
    metadata: dict[str, Any] | None = None,
    importance: float | None = None,
    triple: Sequence[str] | None = None,
    entities: Sequence[str] | None = None,
    supersedes: Sequence[str] | None = None,
    check: bool = False,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Write a record. With a `key` that its partition already has, this is that record's next version.

    The records in `supersedes` end where this one starts. With `check`, the result's `similar` lists its likes.
    """
    change = arguments.change(
        text=arguments.record_text(text), key=key, scope=scope, classification=classification, subjects=subjects,
        sources=sources, valid_from=valid_from, valid_until=valid_until, ttl=ttl, metadata=metadata,
        expected_version=expected_version, purposes=purposes, trust=trust, importance=importance, triple=triple,
        entities=entities, supersedes=supersedes,
    )  # fmt: skip
    return write_record(handle, "remember", records.plan_remember, (change,), idempotency_key)


@operation("memory.revise", "write")
def revise(
    handle: Handle,
    /,
    id: str,
    text: str | None = None,
    *,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    valid_from: datetime | None = None,
    valid_until: datetime | None = None,
    ttl: timedelta | None = None,
    metadata: dict[str, Any] | None = None,
    importance: float | None = None,
    triple: Sequence[str] | None = None,
    entities: Sequence[str] | None = None,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Write a record's next version, keeping whatever isn't given. `triple=()` takes its triple away.

    It starts from the version that `get` gives. New text is true from now on; old text keeps its validity.
    """
    change = arguments.change(
        text=text, classification=classification, subjects=subjects, sources=sources, valid_from=valid_from,
        valid_until=valid_until, ttl=ttl, metadata=metadata, expected_version=expected_version, purposes=purposes,
        trust=trust, importance=importance, triple=triple, entities=entities,
    )  # fmt: skip
    return write_record(handle, "revise", records.plan_revise, (check_name(id, "id"), change), idempotency_key)


@operation("memory.forget", "write")
def forget(
    handle: Handle,
    /,
    id: str,
    *,
    because: Sequence[str] | None = None,
    reason: str | None = None,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Retract a record. It leaves every answer but its history; only erasure destroys it.

    `because` names the messages or records that are the cause, and `reason` says why in words.
    """
    causes = () if because is None else check_names(because, "because")
    expected = arguments.optional_count(expected_version, "expected_version")
    inputs = (check_name(id, "id"), expected, causes, arguments.reason(reason))
    return write_record(handle, "forget", records.plan_forget, inputs, idempotency_key)


@operation("memory.promote", "write")
def promote(
    handle: Handle,
    /,
    id: str,
    *,
    scope: Scope | None = None,
    text: str | None = None,
    key: str | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    ttl: timedelta | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Make a record of a message, or copy a record to a wider scope. The new record cites the original.

    Where the policy asks for approval, this gives a `Proposal`, and nothing is a record until it is reviewed.
    """
    change = arguments.change(
        scope=scope, text=text, key=key, classification=classification, ttl=ttl, purposes=purposes, trust=trust
    )
    return write_record(handle, "promote", records.plan_promote, (check_name(id, "id"), change), idempotency_key)


@operation("memory.get", "read")
def get(
    handle: Handle,
    /,
    id: str | None = None,
    *,
    key: str | None = None,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
) -> Record:
    """A record's current version, by id, or by key from the narrowest scope that has it. Else `NotFound`."""
    if (id is None) == (key is None):
        raise Invalid("Give a record's id or its key=, and not both.")
    key = None if key is None else check_name(key, "key")
    selection = arguments.selection(valid_at=valid_at, known_at=known_at)

    def query(access: Access) -> Reading[Record]:
        for stream in _streams(handle, access, id, key):
            gate = Gate(access, selection)
            if item := handle.derived.items.query(lambda db: queries.record(db, gate, stream)):  # noqa: B023
                return Reading(handle.present(access).record(item), [item])
        raise NotFound(
            f"No current record {id or key!r} in {access.address.describe()}. "
            "It may have expired. If it was forgotten, history() shows it."
        )

    return handle.read(query)[0]


@operation("memory.records", "read")
def list_records(
    handle: Handle,
    /,
    *,
    where: dict[str, Any] | None = None,
    scope: Scope | None = None,
    min_trust: Trust | None = None,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
    limit: int | None = None,
    after: Record | str | None = None,
) -> list[Record]:
    """Current records, in the order written. For the next page, pass this page's last record as `after`."""
    selection = arguments.selection(where=where, scope=scope, min_trust=min_trust, valid_at=valid_at, known_at=known_at)
    most = arguments.optional_count(limit, "limit")

    def query(access: Access) -> Reading[list[Record]]:
        start = arguments.page_position(handle.log, access, after, "record")
        found = handle.derived.items.query(lambda db: queries.records(db, Gate(access, selection), start, most))
        return Reading(list(map(handle.present(access).record, found)), found)

    return handle.read(query)[0]


@operation("memory.history", "read")
def history(handle: Handle, /, id: str, *, known_at: datetime | None = None) -> list[Record]:
    """Every version and retirement of a record, oldest first, each with its time, actor and cause."""
    selection = arguments.selection(known_at=known_at)

    def query(access: Access) -> Reading[list[Record]]:
        (stream,) = _streams(handle, access, id, None)
        found = handle.derived.items.query(lambda db: queries.history(db, Gate(access, selection), stream))
        return Reading(list(map(handle.present(access).record, found)), found)

    return handle.read(query)[0]


def _streams(handle: Handle, access: Access, record_id: str | None, key: str | None) -> list[str]:
    log = handle.log
    if key is not None:
        names = (records.key_name(partition, key) for partition in access.own_partitions)
        return list(filter(None, map(log.lookup, names)))
    return [timeline.require_record(log, access, record_id).stream]
