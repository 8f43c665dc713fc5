"""The SQL that the reports run on the envelopes. Each query is about one tenant, and returns ids and no names."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mnemolog.domain.access import Access

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PERIOD = "epoch_us(recorded_at) >= $since AND epoch_us(recorded_at) < $until"
_SPANS = """unnest(from_json(coalesce(facts -> 'spans', '[]'), '[["VARCHAR"]]'))"""
_SENSITIVE = f"""
WITH sensitive AS MATERIALIZED (
    FROM envelopes WHERE tenant = $tenant
        AND list_contains($levels, coalesce(classification_of(type, facts), facts ->> 'classification'))
), calls AS (
    FROM sensitive WHERE type IN ('items.read', 'access.refused') AND {_PERIOD}
), returned AS (
    SELECT r.position, list(i.stream || '.' || i.version ORDER BY i.position) AS items
    FROM (SELECT position, {_SPANS} AS span FROM calls) r
    JOIN sensitive i ON i.stream = r.span[1] AND i.version BETWEEN r.span[2]::BIGINT AND r.span[3]::BIGINT
    GROUP BY r.position
)
SELECT position, epoch_us(recorded_at), stream, partition, actor, "grant", cause, facts ->> 'operation',
    facts ->> 'reason', facts ->> 'purpose', facts ->> 'classification',
    CASE type WHEN 'access.refused' THEN [facts ->> 'item'] ELSE coalesce(items, []) END
FROM calls LEFT JOIN returned USING (position) ORDER BY position
"""
_DAILY_COUNTS = """
SELECT (epoch_us(recorded_at) - $since) // 86400000000 AS day,
    CASE WHEN type = 'items.read' THEN 'reads' WHEN type = 'access.refused' THEN 'refusals'
         WHEN type = 'run.started' THEN 'runs' WHEN type = 'erasure.started' THEN 'erasures'
         WHEN split_part(type, '.', 1) IN ('message', 'record', 'link', 'artifact', 'episode', 'proposal') THEN 'writes'
    END AS kind, count(*)
FROM envelopes
WHERE tenant = $tenant AND epoch_us(recorded_at) >= $since
    AND ($whole OR partition IN (SELECT unnest($partitions::VARCHAR[])))
GROUP BY ALL
"""


class Period(NamedTuple):
    """The time from `since`, up to but not including `until`, in microseconds."""

    since: int
    until: int


class SensitiveCall(NamedTuple):
    position: int
    at: int
    stream: str
    partition: str
    actor: str
    grant: str
    cause: str
    operation: str
    refusal: str | None
    purpose: str | None
    classification: str
    items: list[str]


class Extent(NamedTuple):
    events: int
    first: int | None
    last: int | None


def positions(db: "DuckDBPyConnection", tenant: str, types: Sequence[str], period: Period) -> list[int]:
    return _positions(db, f"list_contains($types, type) AND {_PERIOD}", tenant, types=list(types), **period._asdict())


def unfinished_imports(db: "DuckDBPyConnection", tenant: str, period: Period) -> list[int]:
    finished = "SELECT stream FROM envelopes WHERE type = 'import.finished'"
    condition = f"type = 'import.started' AND {_PERIOD} AND stream NOT IN ({finished})"
    return _positions(db, condition, tenant, **period._asdict())


def sensitive_calls(
    db: "DuckDBPyConnection", tenant: str, levels: Sequence[str], period: Period
) -> list[SensitiveCall]:
    """Return the reads that returned an item of these classifications, and the refusals of one."""
    rows = db.execute(_SENSITIVE, {"tenant": tenant, "levels": list(levels), **period._asdict()}).fetchall()
    return list(map(SensitiveCall._make, rows))


def refusals_without_item(db: "DuckDBPyConnection", tenant: str, period: Period) -> list[int]:
    """Return the positions of the refusals of a token or a right, which came before any item was looked at."""
    condition = f"type = 'access.refused' AND {_PERIOD} AND (facts ->> 'reason') IN ('token', 'right')"
    return _positions(db, condition, tenant, **period._asdict())


def read_by_runs(db: "DuckDBPyConnection", tenant: str) -> list[tuple[str, int, str, int]]:
    """Return each version that a run read and that is not its record's last, as stream, version, run and position.

    The position is that of the run's first read of it.
    """
    sql = f"""
    WITH changed AS (
        SELECT stream, max(version) AS last FROM envelopes
        WHERE tenant = $tenant AND type LIKE 'record.%' AND version > 1 GROUP BY stream
    ), spans AS (
        SELECT position, cause, {_SPANS} AS span FROM envelopes
        WHERE tenant = $tenant AND type = 'items.read' AND cause <> ''
    ), versions AS (
        SELECT stream, unnest(generate_series(span[2]::BIGINT, least(span[3]::BIGINT, last - 1))) AS version,
            cause, position
        FROM spans JOIN changed ON stream = span[1]
    )
    SELECT stream, version, cause, min(position) AS first FROM versions GROUP BY ALL ORDER BY first"""
    return db.execute(sql, {"tenant": tenant}).fetchall()


def extent(db: "DuckDBPyConnection", tenant: str, period: Period) -> Extent:
    sql = f"SELECT count(*), min(position), max(position) FROM envelopes WHERE tenant = $tenant AND {_PERIOD}"
    return Extent(*db.execute(sql, {"tenant": tenant, **period._asdict()}).fetchall()[0])


def daily_counts(db: "DuckDBPyConnection", access: Access, since: int) -> Counter[tuple[int, str]]:
    """Count the events of each kind on each day, numbered from `since`, within the reach of a grant."""
    own = [partition for partition in access.partitions if not access.is_above_its_grant(partition)]
    values = {"since": since, "tenant": access.place.tenant, "whole": access.is_tenant_wide, "partitions": own}
    return Counter({(day, kind): count for day, kind, count in db.execute(_DAILY_COUNTS, values).fetchall()})


def _positions(db: "DuckDBPyConnection", condition: str, tenant: str, **values: Any) -> list[int]:
    sql = f"SELECT position FROM envelopes WHERE tenant = $tenant AND {condition} ORDER BY position"
    return [position for (position,) in db.execute(sql, {"tenant": tenant, **values}).fetchall()]
