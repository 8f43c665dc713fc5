"""The operations that query and export the envelopes of the log."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.values import check_text
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.infrastructure.destinations import destination_at
from mnemolog.infrastructure.places import place_at
from mnemolog.operations.retention.enforcement import awaiting_a_sweep
from mnemolog.projections.runs import queries
from mnemolog.replay.derived import Derived
from mnemolog.replay.loop import Progress, quiet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation


class ExportedEvents(msgspec.Struct, frozen=True):
    """What `export_events` added to a Parquet copy of the envelopes."""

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
    """Run one SELECT statement on the audit tables of every tenant. It can't open other files.

    Args:
        query: The statement, in DuckDB's SQL.
        parameters: The values for its placeholders, as a list for `?` or a mapping for `$name`.

    Returns:
        A DuckDB relation, which has `.fetchall()`, `.df()`, `.arrow()` and `.show()`.
    """
    import duckdb

    query = check_text(query, "The query")
    db = _connect(handle, query)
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
    """Return a private in-memory DuckDB with the audit tables as they stand now, to join them to your own data."""
    return _connect(handle, None)


def _connect(handle: Handle, query: str | None) -> "DuckDBPyConnection":
    """Open a confined connection with the tables that one query needs or, without a query, a free one with all."""
    from mnemolog.projections.audit import learning, runs, tables, texts

    with_runs, with_learning = (query is None or texts.is_mentioned(part.TABLES, query) for part in (runs, learning))
    segments, tail = _files(handle.derived)
    names = handle.log.names_of_kinds(tables.NAME_KINDS + (runs.NAME_KINDS if with_runs else ()))
    labels = handle.derived.runs.query(queries.labels) if with_runs else None
    learnt = handle.derived.items.query(learning.labels) if with_learning else None
    if (with_runs or with_learning) and (overdue := awaiting_a_sweep(handle.engine)):
        names = [row for row in names if row[-1] not in overdue]
        labels = labels and queries.Labels(
            [run for run in labels.runs if run[0] not in overdue],
            [step for step in labels.steps if step[0] not in overdue],
        )
        learnt = learnt and {item: own for item, own in learnt.items() if item not in overdue}
    return tables.connect(segments, tail, names, labels, confined=query is not None, learnt=learnt)


@operation("audit.tables", "inspect")
def tables(handle: Handle, /) -> tuple[str, ...]:
    """Return the names of the audit tables."""
    from mnemolog.projections.audit.tables import TABLES

    return TABLES


@operation("audit.export_events", "inspect")
def export_events(
    handle: Handle, /, destination: str | os.PathLike[str], *, progress: Progress = quiet
) -> ExportedEvents:
    """Bring a Parquet copy of every tenant's envelopes up to date.

    Args:
        destination: The folder or the `s3://bucket/prefix` URL that holds the copy.
        progress: A function that is called with the task, how much of it is done, and how much there is.
    """
    from mnemolog.replay.audit_export import Exporter

    place = place_at(destination, "The destination")
    exporter = Exporter(handle.log, destination_at(place))
    try:
        exporter.run(handle.derived.audit, progress)
    except OSError as error:
        raise Unavailable(f"The audit segments can't be used ({error}). Check the disk.") from error
    return ExportedEvents(str(place), exporter.position, exporter.events, exporter.files)


def open_envelopes(derived: Derived) -> "DuckDBPyConnection":
    """Open a DuckDB that has only the `envelopes` view, as it stands now. The caller must close it."""
    from mnemolog.projections.audit.tables import envelopes

    return envelopes(*_files(derived))


def _files(derived: Derived) -> tuple[list[Path], Any]:
    try:
        segments, tail = derived.audit.current()
    except OSError as error:
        raise Unavailable(f"The audit segments can't be written ({error}). Check the disk.") from error
    return [segment.path for segment in segments], tail
