"""The reports, and SQL over the log's envelopes."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.values import check_text
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.infrastructure.destinations import destination_at
from mnemolog.infrastructure.places import place_at
from mnemolog.operations.reports.inquiry import audit_files
from mnemolog.operations.retention.enforcement import awaiting_a_sweep
from mnemolog.projections.runs import queries
from mnemolog.replay.loop import Progress, quiet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation


class ExportedEvents(msgspec.Struct, frozen=True):
    destination: str
    position: int
    """The destination now holds every event up to this one."""
    events: int
    """How many of them were added."""
    files: int
    """How many files were written."""


@operation("audit.sql", "inspect")
def sql(
    handle: Handle, /, query: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None
) -> "DuckDBPyRelation":
    """Run one SELECT. The result has DuckDB's `.fetchall()`, `.df()`, `.arrow()` and `.show()`."""
    import duckdb

    from mnemolog.projections.audit import learning, runs

    query = check_text(query, "The query")
    db = _connect(handle, confined=True, with_runs=runs.mentioned_in(query), with_learning=learning.mentioned_in(query))
    try:
        statements = db.extract_statements(query)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise Invalid("The audit tables can only be read. Give exactly one SELECT statement.")
        # Run now, so that any error is raised here, and the result stays as it is whatever happens to the files.
        return db.from_arrow(db.sql(query, params=parameters).to_arrow_table())
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise Unavailable(f"The audit query could not finish: {error}") from None
    except duckdb.Error as error:
        raise Invalid(f"{error}\nThe audit tables are: {', '.join(tables(handle))}.") from None


@operation("audit.connect", "inspect")
def connect(handle: Handle, /) -> "DuckDBPyConnection":
    """A private in-memory DuckDB with the audit tables as they stand now, for joining them to your own data."""
    return _connect(handle, confined=False, with_runs=True, with_learning=True)


def _connect(handle: Handle, *, confined: bool, with_runs: bool, with_learning: bool) -> "DuckDBPyConnection":
    from mnemolog.projections.audit import learning, runs, tables

    segments, tail = audit_files(handle.engine)
    names = handle.engine.log.names_of_kinds(tables.NAME_KINDS + (runs.NAME_KINDS if with_runs else ()))
    labels = handle.engine.derived.runs.query(queries.labels) if with_runs else None
    learnt = handle.engine.derived.items.query(learning.labels) if with_learning else None
    if (with_runs or with_learning) and (overdue := awaiting_a_sweep(handle.engine)):
        names = [row for row in names if row[-1] not in overdue]
        labels = labels and queries.Labels(
            [run for run in labels.runs if run[0] not in overdue],
            [step for step in labels.steps if step[0] not in overdue],
        )
        learnt = learnt and {item: texts for item, texts in learnt.items() if item not in overdue}
    return tables.connect(segments, tail, names, labels, confined=confined, learnt=learnt)


@operation("audit.tables", "inspect")
def tables(handle: Handle, /) -> tuple[str, ...]:
    from mnemolog.projections.audit.tables import TABLES

    return TABLES


@operation("audit.export_events", "inspect")
def export_events(
    handle: Handle, /, destination: str | os.PathLike[str], *, progress: Progress = quiet
) -> ExportedEvents:
    """Bring a Parquet copy of every tenant's envelopes up to date, in a folder or at `s3://bucket/prefix`."""
    from mnemolog.replay.audit_export import Exporter

    place = place_at(destination, "The destination")
    exporter = Exporter(handle.engine.log, destination_at(place))
    try:
        exporter.run(handle.engine.derived.audit, progress)
    except OSError as error:
        raise Unavailable(f"The audit segments can't be used ({error}). Check the disk.") from error
    return ExportedEvents(str(place), exporter.position, exporter.events, exporter.files)
