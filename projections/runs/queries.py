"""Queries on the runs and steps tables. A run's steps are asked for only once the run has passed the gate."""

from typing import NamedTuple

import apsw
import msgspec
from msgspec import Struct

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.projections.items.gate import CLEARED, permissions
from mnemolog.projections.runs.rows import RunRow, StepRow

_PERMITTED = f"partition IN (SELECT value FROM json_each(:partitions)) AND {CLEARED}"
_CONDITIONS = {
    "id": "id = :id",
    "status": "status = :status",
    "outcome": "outcome = :outcome",
    "tag": "EXISTS (SELECT 1 FROM json_each(tags) WHERE value = :tag)",
    "sessions": "session IN (SELECT value FROM json_each(:sessions))",
    "parent": "parent = :parent",
    "after": "position > :after",
}
# A sum that leaves out one model call would pass for the whole, so such a sum counts as unknown.
_SPENT = "live AND (kind = 'model' OR coalesce(model, input_tokens, output_tokens) IS NOT NULL)"
_KNOWN = f"CASE WHEN count({{0}}) AND NOT max({_SPENT} AND {{0}} IS NULL) THEN total({{0}}) END"
_TOTALS = f"""
SELECT count(*), count(finished_version), count(*) FILTER (WHERE failed),
    {_KNOWN.format("input_tokens")}, {_KNOWN.format("output_tokens")}, {_KNOWN.format("cost")}
FROM steps WHERE run = ?
"""


class RunFilter(Struct, frozen=True):
    """Which runs a caller asks for. A field that is None doesn't narrow them."""

    id: str | None = None
    status: str | None = None
    outcome: str | None = None
    tag: str | None = None
    sessions: list[str] | None = None
    parent: str | None = None
    after: int | None = None


@recorded_as("Totals")
class Totals(Struct, frozen=True):
    """The sums over a run's own steps.

    Tokens and cost are None if no step reported them, or if any live model step didn't.
    """

    steps: int
    finished: int
    failed: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


class Summary(NamedTuple):
    row: RunRow
    totals: Totals
    waiting: StepRow | None


def runs(db: apsw.Connection, access: Access, wanted: RunFilter, limit: int | None = None) -> list[Summary]:
    given = {name: value for name, value in msgspec.structs.asdict(wanted).items() if value is not None}
    conditions = " AND ".join(
        [_PERMITTED, *([] if wanted.id else ["name IS NOT NULL"]), *(_CONDITIONS[name] for name in given)]
    )
    values = given | {
        **permissions(access),
        "sessions": msgspec.json.encode(wanted.sessions).decode(),
        "limit": -1 if limit is None else limit,
    }
    rows = db.execute(f"SELECT * FROM runs i WHERE {conditions} ORDER BY position LIMIT :limit", values).fetchall()
    return [_summary(db, RunRow._make(row)) for row in rows]


def require_run(db: apsw.Connection, access: Access, run: str, name: str) -> Summary:
    """Apply the gate to the row itself, because a step may have raised the run's labels since its id was found."""
    for summary in runs(db, access, RunFilter(id=run)):
        return summary
    raise Refusal(access.not_found(name, "run"), "not_found")


def unguarded_run(db: apsw.Connection, run: str) -> RunRow | None:
    """Read a run's row without the gate, for a caller who has passed it on the log's own events.

    The drift check must see a row even if its partition or level is what has drifted.
    """
    rows = db.execute("SELECT * FROM runs WHERE id = ?", (run,)).fetchall()
    return RunRow._make(rows[0]) if rows else None


def steps(
    db: apsw.Connection, run: str, after: int = 0, limit: int | None = None, kind: str | None = None
) -> list[StepRow]:
    sql = "SELECT * FROM steps WHERE run = ? AND number > ? AND kind = coalesce(?, kind) ORDER BY number LIMIT ?"
    return list(map(StepRow._make, db.execute(sql, (run, after, kind, -1 if limit is None else limit))))


class Labels(NamedTuple):
    """The callers' texts in these tables, for the audit tables to join in memory."""

    runs: list[tuple[str, str | None, str | None, str | None]]  # id, name, tags as JSON, error
    steps: list[tuple[str, int, str | None, str | None, str | None]]  # run, number, name, model, error


def labels(db: apsw.Connection) -> Labels:
    return Labels(
        list(db.execute("SELECT id, name, tags, error FROM runs")),
        list(db.execute("SELECT run, number, name, model, error FROM steps")),
    )


def _summary(db: apsw.Connection, row: RunRow) -> Summary:
    started, finished, failed, *tokens, cost = db.execute(_TOTALS, (row.id,)).get
    sent, received = (None if count is None else int(count) for count in tokens)
    waiting = steps(db, row.id, row.waiting - 1, 1) if row.waiting else []
    return Summary(row, Totals(started, finished, failed, sent, received, cost), next(iter(waiting), None))
