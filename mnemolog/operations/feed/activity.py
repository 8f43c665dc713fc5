"""How much happened each day. It is counted from envelopes, so it shows no content and leaves no receipt."""

from collections import Counter
from contextlib import closing
from datetime import date

from msgspec import Struct

from mnemolog.domain.access import Access
from mnemolog.domain.actions import REPORT
from mnemolog.domain.errors import Invalid
from mnemolog.domain.times import to_datetime
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.audit.sql import open_envelopes
from mnemolog.projections.audit.questions import daily_counts

MOST_DAYS = 3660
_DAY_MICROS = 86_400_000_000


class ActivityDay(Struct, frozen=True):
    day: date
    writes: int
    reads: int
    refusals: int
    runs: int
    erasures: int


@operation("memory.activity", "read", action=REPORT)
def activity(handle: Handle, /, days: int = 30) -> list[ActivityDay]:
    """Count the writes, reads, refusals, runs and erasures of each day. It needs the audit right.

    Args:
        days: How many days to count.

    Returns:
        One entry for each UTC day, oldest first and ending with today.
    """
    if isinstance(days, bool) or not isinstance(days, int) or not 1 <= days <= MOST_DAYS:
        raise Invalid(f"days must be a whole number from 1 to {MOST_DAYS}.")
    access = handle.inspecting().admitted()
    since = (access.now // _DAY_MICROS - days + 1) * _DAY_MICROS
    counts, kinds = _counts(handle, access, since), ActivityDay.__struct_fields__[1:]
    return [
        ActivityDay(to_datetime(since + day * _DAY_MICROS).date(), *(counts[day, kind] for kind in kinds))
        for day in range(days)
    ]


def _counts(handle: Handle, access: Access, since: int) -> Counter[tuple[int, str]]:
    if not access.place.tenant:  # refusals of unknown tokens have no tenant either
        return Counter()
    with closing(open_envelopes(handle.derived)) as db:
        return daily_counts(db, access, since)
