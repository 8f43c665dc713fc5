"""Counting a tenant's events by day."""

from collections import Counter
from typing import TYPE_CHECKING

from mnemolog.domain.access import Access

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_COUNTS = """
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


def daily_counts(db: "DuckDBPyConnection", access: Access, since: int) -> Counter[tuple[int, str]]:
    """How many events of each kind there were on each day, numbered from `since`, within the reach of a grant."""
    own = [partition for partition in access.partitions if not access.is_above_its_grant(partition)]
    values = {"since": since, "tenant": access.place.tenant, "whole": access.is_tenant_wide, "partitions": own}
    return Counter({(day, kind): count for day, kind, count in db.execute(_COUNTS, values).fetchall()})
