"""Joining erasable texts to the envelopes. They are loaded into DuckDB's memory for one query, and never written."""

import re
from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa


def load(db: duckdb.DuckDBPyConnection, table: str, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Make the table `raw.<table>`. Every column holds text, except one named "step"."""
    kinds = [pa.int64() if name == "step" else pa.string() for name in names]
    columns = [pa.array([row[index] for row in rows], kind) for index, kind in enumerate(kinds)]
    db.register("texts", pa.table(columns, names=list(names)))
    db.execute(f"CREATE SCHEMA IF NOT EXISTS raw; CREATE TABLE raw.{table} AS SELECT * FROM texts")
    db.unregister("texts")


def is_mentioned(tables: Sequence[str], query: str) -> bool:
    """Return whether a query may need these tables, whose texts are costly to load.

    A query that reaches them in some other way finds no such table, and never one with its names missing.
    """
    return bool(re.search(rf"(?i)\b(?:{'|'.join(tables)}|tables|information_schema|duckdb_\w+)\b", query))
