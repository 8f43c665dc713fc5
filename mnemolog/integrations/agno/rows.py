"""Agno's rows: as JSON, filtered and paged."""

import json
from typing import Any

from agno.db.in_memory.utils import apply_sorting
from agno.db.utils import CustomJSONEncoder

import mnemolog

Row = dict[str, Any]


def as_json(row: Row) -> Row:
    """Convert a row to JSON values. Dates, UUIDs and enums become what Agno's own databases make of them."""
    try:
        plain: Row = json.loads(json.dumps(row, cls=CustomJSONEncoder))
    except (TypeError, ValueError) as error:
        raise mnemolog.Invalid(f"Agno's row can't be stored ({error}). Keep only JSON values in its state.") from error
    return plain


def matching(rows: list[Row], **wanted: Any) -> list[Row]:
    given = {name: getattr(value, "value", value) for name, value in wanted.items() if value is not None}
    return [row for row in rows if all(row.get(name) == value for name, value in given.items())]


def page_of(rows: list[Row], limit: int | None, page: int | None, sort_by: str | None, order: str | None) -> list[Row]:
    if (page is not None and (limit is None or page < 1)) or (limit is not None and limit < 0):
        raise mnemolog.Invalid("Pages count from 1, and need a limit that isn't negative.")
    ordered: list[Row] = apply_sorting(rows, sort_by, order)
    if limit is None:
        return ordered
    start = ((page or 1) - 1) * limit
    return ordered[start : start + limit]
