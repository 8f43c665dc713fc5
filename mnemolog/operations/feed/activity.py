"""How much happened each day. It is counted from envelopes, so it shows no content and leaves no receipt."""

from collections import Counter
from contextlib import closing
from datetime import date

from msgspec import Struct

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Invalid
from mnemolog.domain.times import to_datetime
from mnemolog.engine.handle import Handle
from mnemolog.operations.reports.inquiry import audit_files

MOST_DAYS = 3660
_DAY_MICROS = 86_400_000_000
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


class ActivityDay(Struct, frozen=True):
    day: date
    writes: int
    reads: int
    refusals: int
    runs: int
    erasures: int


def activity_of(handle: Handle, days: object) -> list[ActivityDay]:
    if isinstance(days, bool) or not isinstance(days, int) or not 1 <= days <= MOST_DAYS:
        raise Invalid(f"days must be a whole number from 1 to {MOST_DAYS}.")
    access = handle.inspecting().under("report").admitted()
    since = (access.now // _DAY_MICROS - days + 1) * _DAY_MICROS
    counts, kinds = _counts(handle, access, since), ActivityDay.__struct_fields__[1:]
    return [
        ActivityDay(to_datetime(since + day * _DAY_MICROS).date(), *(counts[day, kind] for kind in kinds))
        for day in range(days)
    ]


def _counts(handle: Handle, access: Access, since: int) -> Counter[tuple[int, str]]:
    from mnemolog.projections.audit.tables import envelopes

    if not access.place.tenant:  # refusals of unknown tokens have no tenant either
        return Counter()
    own = [partition for partition in access.partitions if not access.is_above_its_grant(partition)]
    values = {"since": since, "tenant": access.place.tenant, "whole": access.is_tenant_wide, "partitions": own}
    with closing(envelopes(*audit_files(handle.engine))) as db:
        return Counter({(day, kind): count for day, kind, count in db.execute(_COUNTS, values).fetchall()})
