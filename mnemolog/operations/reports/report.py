"""What every report gives back, and how one is described to whoever serves it."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from mnemolog.engine.wire import RESULTS, Shape

ColumnType = Literal["text", "integer", "boolean", "time", "list", "json"]
ParameterType = Literal["name", "time", "classification", "seal"]


class Report(Struct, frozen=True):
    name: str
    question: str
    columns: tuple[str, ...]
    types: tuple[ColumnType, ...]
    """Of each column. A `list` is of texts, and any cell may be None."""
    rows: list[tuple[Any, ...]]
    summary: dict[str, Any]
    receipt: str | None = None

    def __repr__(self) -> str:
        return f"<Report {self.name}: {len(self.rows):,} rows, {self.summary}>"

    def objects(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def document(self) -> dict[str, Any]:
        """The whole report, in the shape that it has as JSON."""
        head = {"name": self.name, "question": self.question, "summary": self.summary, "receipt": self.receipt}
        return {**head, "columns": dict(zip(self.columns, self.types, strict=True)), "rows": self.objects()}

    def to_json(self) -> str:
        return msgspec.json.encode(self.document()).decode()

    def arrow(self) -> Any:
        """A pyarrow table, with the same schema whatever the rows. A `json` cell is its text."""
        import pyarrow as pa

        kinds = {
            "text": pa.string(), "integer": pa.int64(), "boolean": pa.bool_(), "time": pa.timestamp("us", "UTC"),
            "list": pa.list_(pa.string()), "json": pa.string(),
        }  # fmt: skip
        arrays = [
            pa.array([_json(row[index]) if kind == "json" else row[index] for row in self.rows], kinds[kind])
            for index, kind in enumerate(self.types)
        ]
        about = {"report": self.name, "summary": _json(self.summary), "receipt": self.receipt or ""}
        return pa.table(arrays, names=self.columns, metadata=about)

    def df(self) -> Any:
        """A pandas DataFrame."""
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
    required: bool = False


class Findings(Struct, frozen=True):
    rows: list[tuple[Any, ...]]
    summary: dict[str, Any]


class Definition(Struct, frozen=True):
    name: str
    question: str
    parameters: tuple[Parameter, ...]
    columns: Mapping[str, ColumnType]
    find: Callable[..., Findings]
    """Takes an `Inquiry`, and the parameters that were given."""
    appends: bool = True
    """Whether it leaves a receipt. Nothing should be added to a log that is suspected of damage."""
    sweeps: bool = True
    """Whether overdue content is destroyed first. Only a report that shows no content may do without."""


def _json(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()
