"""The operations that read records: as they are now, as they were, and version by version."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any

from mnemolog.domain import timeline
from mnemolog.domain.access import Access
from mnemolog.domain.errors import Invalid, NotFound
from mnemolog.domain.labels import Scope, Trust
from mnemolog.domain.record_events import key_name
from mnemolog.domain.results import Record
from mnemolog.domain.values import check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item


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
    """Get a record's current version, by its id or by its key.

    Args:
        id: The id of the record.
        key: The key of the record, in place of its id. The narrowest scope that has the key answers.
        valid_at: Answer with what was true at this time. By default that is now.
        known_at: Answer with only what had been recorded by this time.

    Raises:
        NotFound: This handle can see no such record, or it is not current.
    """
    if (id is None) == (key is None):
        raise Invalid("Give a record's id or its key=, and not both.")
    key = None if key is None else check_name(key, "key")
    selection = arguments.selection(valid_at=valid_at, known_at=known_at)

    def query(access: Access) -> Reading[Record]:
        if key is None:
            streams = [timeline.require_record(handle.log, access, id).stream]
        else:
            streams = [handle.log.lookup(key_name(partition, key)) for partition in access.own_partitions]
        if item := first_current(handle, Gate(access, selection), streams):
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
    """List the current records, in the order in which they were written.

    Args:
        where: Conditions on metadata, such as `{"topic": "billing", "priority": {"$gte": 2}}`.
        scope: List only the records of this scope.
        min_trust: Leave out whatever is trusted less than this.
        valid_at: Answer with what was true at this time. By default that is now.
        known_at: Answer with only what had been recorded by this time.
        limit: The most results to return. By default all are returned.
        after: The last record of the previous page, or its id.
    """
    selection = arguments.selection(where=where, scope=scope, min_trust=min_trust, valid_at=valid_at, known_at=known_at)
    most = arguments.optional_count(limit, "limit")

    def query(access: Access) -> Reading[list[Record]]:
        start = arguments.page_position(handle.log, access, after, "record")
        found = handle.derived.items.query(lambda db: queries.records(db, Gate(access, selection), start, most))
        return Reading(list(map(handle.present(access).record, found)), found)

    return handle.read(query)[0]


@operation("memory.history", "read", sweep="expired")
def history(handle: Handle, /, id: str, *, known_at: datetime | None = None) -> list[Record]:
    """List every version and retirement of a record, oldest first, each with its time, actor and cause.

    Args:
        id: The id of the record.
        known_at: Answer with only what had been recorded by this time.
    """
    selection = arguments.selection(known_at=known_at)

    def query(access: Access) -> Reading[list[Record]]:
        stream = timeline.require_record(handle.log, access, id).stream
        found = handle.derived.items.query(lambda db: queries.history(db, Gate(access, selection), stream))
        return Reading(list(map(handle.present(access).record, found)), found)

    return handle.read(query)[0]


def first_current(handle: Handle, gate: Gate, streams: Iterable[str]) -> Item | None:
    """The current version of the first of these records that has one. An empty id stands for no record."""
    queries_in_turn = (partial(queries.record, gate=gate, stream=stream) for stream in streams if stream)
    return next(filter(None, map(handle.derived.items.query, queries_in_turn)), None)
