"""The result that every report returns, and the description of a report in `mnemolog.REPORTS`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from mnemolog.engine.wire import RESULTS, Shape

ColumnType = Literal["text", "integer", "boolean", "time", "list", "json"]
ParameterType = Literal["name", "time", "classification", "seal"]


class Report(Struct, frozen=True):
    """The answer to one of an auditor's questions, as typed rows and a summary."""

    name: str
    question: str
    columns: tuple[str, ...]
    types: tuple[ColumnType, ...]
    """The type of each column. A `list` holds texts, and any cell may be None."""
    rows: list[tuple[Any, ...]]
    summary: dict[str, Any]
    receipt: str | None = None

    def __repr__(self) -> str:
        return f"<Report {self.name}: {len(self.rows):,} rows, {self.summary}>"

    def objects(self) -> list[dict[str, Any]]:
        """Return each row as a dictionary, with the columns' names as its keys."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def document(self) -> dict[str, Any]:
        """Return the whole report, in the shape that it has as JSON."""
        head = {"name": self.name, "question": self.question, "summary": self.summary, "receipt": self.receipt}
        return {**head, "columns": dict(zip(self.columns, self.types, strict=True)), "rows": self.objects()}

    def to_json(self) -> str:
        """Return the whole report as JSON."""
        return msgspec.json.encode(self.document()).decode()

    def arrow(self) -> Any:
        """Return a pyarrow table, whose schema is the same whatever the rows. A `json` cell holds its JSON text."""
        import pyarrow as pa

        plain = {"text": pa.string(), "integer": pa.int64(), "boolean": pa.bool_(), "time": pa.timestamp("us", "UTC")}
        kinds = plain | {"list": pa.list_(pa.string()), "json": pa.string()}
        arrays = [
            pa.array([_json(row[index]) if kind == "json" else row[index] for row in self.rows], kinds[kind])
            for index, kind in enumerate(self.types)
        ]
        about = {"report": self.name, "summary": _json(self.summary), "receipt": self.receipt or ""}
        return pa.table(arrays, names=self.columns, metadata=about)

    def df(self) -> Any:
        """Return a pandas DataFrame."""
        return self.arrow().to_pandas()


def _with_times(sent: Report) -> Report:
    """Cells and summaries have no annotations, so over HTTP their times arrive as text."""
    kinds = [datetime | None if kind == "time" else Any for kind in sent.types]
    rows = [tuple(map(msgspec.convert, row, kinds)) for row in sent.rows]
    times = {"at": msgspec.convert(sent.summary["at"], datetime | None)} if "at" in sent.summary else {}
    return msgspec.structs.replace(sent, rows=rows, summary=sent.summary | times)


RESULTS[Report] = Shape(Report, from_sent=_with_times)


class Parameter(Struct, frozen=True):
    name: str
    type: ParameterType
    help: str
    required: bool


class Definition(Struct, frozen=True):
    """A report's question, its columns, and its parameters other than `tenant` and `actor`."""

    name: str
    question: str
    parameters: tuple[Parameter, ...]
    columns: Mapping[str, ColumnType]


def _json(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()
