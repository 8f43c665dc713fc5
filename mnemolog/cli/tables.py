"""Prints rows and columns for people, as JSON or as CSV. Every report prints through here."""

import csv
import io
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

import rich.table
import typer
from rich.cells import cell_len
from rich.text import Text

from mnemolog.cli.terminal import Terminal
from mnemolog.cli.text import as_text, moment, visible

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

Format = Literal["table", "csv", "json"]
FormatOption = Annotated[Format, typer.Option(help="How to print the rows.")]
_GAP = 2
_NARROWEST_WRAP = 24
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def of(cls, result: "DuckDBPyRelation") -> Self:
        return cls(result.columns, [tuple(map(_in_utc, row)) for row in result.fetchall()])

    def objects(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def print_report(out: Terminal, table: Table, format: Format) -> None:
    """Print a table that is the command's whole result."""
    if out.json and format == "csv":
        raise typer.BadParameter("give --json or --format csv, not both.")
    if out.json or format == "json":
        Terminal(json=True).data(table.objects())
    elif format == "csv":
        out.write(as_csv(table))
    else:
        print_table(out, table)


def print_table(out: Terminal, table: Table, *, indent: int = 0) -> None:
    """Nothing is ever cut off. The last column wraps, and if the others don't fit, each row is printed as fields."""
    if out.json:
        return
    lines = [[_cell(value) for value in row] for row in (table.columns, *table.rows)]
    *leading, last = (max(map(cell_len, column)) for column in zip(*lines, strict=True))
    room = (out.width or sys.maxsize) - indent - sum(leading) - _GAP * len(leading)
    if table.rows and room < min(last, _NARROWEST_WRAP):
        for number, row in enumerate(table.objects()):
            if number:
                out.say()
            print_fields(out, row, indent=indent)
        return
    numeric = [any(_is_number(row[index]) for row in table.rows) for index in range(len(table.columns))]
    out.render(_grid(lines, numeric, first_style="bold"), indent)


def print_fields(out: Terminal, fields: Mapping[str, Any], *, indent: int = 0) -> None:
    """Print the fields of one thing, a line for each. Those without a value are left out."""
    lines = [(visible(name), _cell(value)) for name, value in fields.items() if value not in (None, "", {})]
    out.render(_grid(lines, [False, False]), indent)


def _grid(lines: Sequence[Sequence[str]], numeric: list[bool], first_style: str = "") -> rich.table.Table:
    grid = rich.table.Table.grid(padding=(0, _GAP, 0, 0))
    for number, is_numeric in enumerate(numeric, 1):
        grid.add_column(justify="right" if is_numeric else "left", no_wrap=number < len(numeric), overflow="fold")
    for number, cells in enumerate(lines):
        grid.add_row(*map(Text, cells), style="" if number else first_style)  # rich would read a plain str as markup
    return grid


def as_csv(table: Table) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in (table.columns, *table.rows))
    return text.getvalue()


def _in_utc(value: object) -> object:
    # The audit tables' times are UTC but carry no zone, and a program would take such a time for local.
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) and not value.tzinfo else value


def _csv_cell(value: object) -> str:
    # Names come from outside, and a spreadsheet would run one that looks like a formula.
    text = visible(as_text(value), keep="\n")
    return f"'{text}" if not _is_number(value) and text.lstrip().startswith(_FORMULA_STARTS) else text


def _cell(value: object) -> str:
    return moment(value) if isinstance(value, datetime) else visible(as_text(value))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)
