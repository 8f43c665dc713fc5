"""What Mem0's `get_all` returns, saved as JSON."""

from collections.abc import Iterator
from datetime import MAXYEAR, datetime, timedelta
from pathlib import Path
from typing import Any

from mnemolog.domain.errors import Invalid
from mnemolog.formats.foreign import json_files
from mnemolog.formats.foreign.entries import ForeignFormat, kept, name_in, text_in, time_in
from mnemolog.formats.source import located
from mnemolog.operations.records.record_import import ForeignRecord

_LISTS = ("results", "memories")
_OWNERS = ("agent_id", "app_id", "run_id", "actor_id", "role", "attributed_to")
_KEPT = (*_OWNERS, "categories", "created_at", "updated_at", "expiration_date")


def _read(path: Path) -> Iterator[ForeignRecord]:
    for place, _, row, wrapper in json_files.rows(path, _LISTS):
        with located(place):
            yield _record(place, row, wrapper)


def _record(place: str, row: dict[str, Any], wrapper: dict[str, Any]) -> ForeignRecord:
    theirs = row.get("metadata") or {}
    if not isinstance(theirs, dict):
        raise Invalid('"metadata" is not an object. Correct it, or export the file again.')
    starts, ends = time_in(row, "updated_at") or time_in(row, "created_at"), _end(row)
    if ends and (starts is None or ends <= starts):
        starts = ends - timedelta(microseconds=1)
    return ForeignRecord(
        place,
        name_in(row, "id"),
        text_in(row, "memory"),
        None if row.get("user_id") is None else name_in(row, "user_id"),
        starts,
        ends,
        {**theirs, "mem0": {**kept(row, *_KEPT), **kept(theirs, "source", "mem0")}},
        origin=(row, wrapper),
    )


def _end(row: dict[str, Any]) -> datetime | None:
    """Mem0 still returns a memory on its expiration date."""
    last_day = time_in(row, "expiration_date")
    return last_day + timedelta(days=1) if last_day and last_day.year < MAXYEAR else None


MEM0 = ForeignFormat(
    "mem0", "Mem0 get_all output", lambda path: json_files.starts_with(path, _LISTS, {"id", "memory"}), _read
)
