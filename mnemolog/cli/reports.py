"""`mnemolog audit person` and the other reports. Each command is made from its entry in the registry."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import mnemolog
from mnemolog.cli.call import NO_EMBEDDER, CommandCall
from mnemolog.cli.commands import Command, Commands
from mnemolog.cli.folders import output_file
from mnemolog.cli.parameters import Style, offers
from mnemolog.cli.tables import Table, as_csv, print_fields, print_table
from mnemolog.cli.text import counted, json_document
from mnemolog.operations.reports.registry import REPORTS
from mnemolog.operations.reports.report import Definition, Report

Format = Literal["table", "json", "csv", "parquet"]
_SCOPE = ("user", "project", "agent")  # options of every command
_SEAL_BYTES = 2**16
_SUFFIXES: dict[str, Format] = {".json": "json", ".csv": "csv", ".parquet": "parquet"}
_Format = Annotated[Format | None, typer.Option(help="Default: by the name of --output, or else a table.")]
_Output = Annotated[Path | None, typer.Option(metavar="FILE", help="Write to this new file.")]
_EXAMPLES = {
    "person": "--user ada",
    "export": "--user ada --output ada.json",
    "erased": '"request 17" --user ada',
    "seen": "5f1c0a7e9b3d4c2a8e6f0b1d.4",
    "beliefs": "--at 2026-01-31 --user ada",
    "restricted": "--since 2026-01-01 --format csv",
    "completeness": "--since 2026-01-01 --until 2026-04-01",
    "approvals": "--output approvals.parquet",
}

commands = Commands()


def _command(definition: Definition) -> Command:
    def command(call: CommandCall, format: _Format = None, output: _Output = None, **given: Any) -> None:
        chosen = _format(call, format, output)
        arguments = _scope(call, definition) | given
        with call.using(embedder=NO_EMBEDDER).store() as store:
            if output and os.path.lexists(output):
                raise mnemolog.Conflict(f"{output} exists. Choose another --output.")
            report = store.audit.report(definition.name, **arguments)
        _deliver(call, report, chosen, output)
        if report.summary.get("ok") is False:
            raise typer.Exit(1)

    scope = [f"--{p.name}: {p.help}" for p in definition.parameters if p.name in _SCOPE]
    command.__doc__ = "\n\n".join([definition.question, *scope])
    own = [p for p in definition.parameters if p.name not in _SCOPE]
    usage = " ".join(p.name.upper() if p.required else f"--{p.name}" for p in own)
    seal = Style(type=Path, convert=_seal, parser=None, metavar="FILE", help="A seal that was kept elsewhere.")
    return offers(f"reports.{definition.name}", usage, against=seal)(command)


def _scope(call: CommandCall, definition: Definition) -> dict[str, Any]:
    names, takes = call.options.names(), {parameter.name: parameter for parameter in definition.parameters}
    for name in _SCOPE:
        if name in names and name not in takes:
            raise typer.BadParameter(f"the {definition.name} report can't be narrowed by --{name}. Leave it out.")
        if name not in names and name in takes and takes[name].required:
            raise typer.BadParameter(f"the {definition.name} report needs --{name}.")
    return {key: name for key, name in names.items() if key in ("tenant", "actor", *_SCOPE)}


def _seal(path: Path, flag: str) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_SEAL_BYTES)
    except OSError as error:
        raise mnemolog.Invalid(f"The seal {path} can't be read ({error.strerror}). Check the path.") from error


def _format(call: CommandCall, format: Format | None, output: Path | None) -> Format:
    if output is None:
        if format == "parquet":
            raise typer.BadParameter("Parquet can't be printed. Give --output FILE.")
        if call.out.json and format == "csv":
            raise typer.BadParameter("give --json or --format csv, not both.")
        return "json" if call.out.json else format or "table"
    chosen = format or _SUFFIXES.get(output.suffix.lower())
    if chosen is None or chosen == "table":
        raise typer.BadParameter("a file is JSON, CSV or Parquet. Give --format, or end its name with one of them.")
    return chosen


def _deliver(call: CommandCall, report: Report, format: Format, output: Path | None) -> None:
    if output:
        with output_file(output) as file:
            file.write(_parquet(report) if format == "parquet" else _text(report, format).encode())
        call.out.say(f"Wrote {counted(len(report.rows), 'row')} to {output}.")
        call.out.data({"path": str(output), "format": format, "rows": len(report.rows), "summary": report.summary})
    elif format != "table":
        call.out.write(_text(report, format))
        return
    else:
        call.out.say(report.question, "bold")
        _print_rows(call, report)
    if not call.out.json:
        call.out.say()
        print_fields(call.out, report.summary)


def _print_rows(call: CommandCall, report: Report) -> None:
    """For people, a column that is empty in every row is left out."""
    if not report.rows:
        return call.out.say("No rows.")
    used = [i for i in range(len(report.columns)) if any(row[i] not in (None, [], {}) for row in report.rows)]
    rows = [[None if row[i] in ([], {}) else row[i] for i in used] for row in report.rows]
    return print_table(call.out, Table([report.columns[i] for i in used], rows))


def _text(report: Report, format: Format) -> str:
    return as_csv(Table(report.columns, report.rows)) if format == "csv" else json_document(report.document()) + "\n"


def _parquet(report: Report) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    buffer = pa.BufferOutputStream()
    pq.write_table(report.arrow(), buffer, compression="zstd")
    return bytes(buffer.getvalue())


for _report in REPORTS.values():
    _example = f"audit {_report.name} {_EXAMPLES.get(_report.name, '')}".rstrip()
    commands.add(_report.name, example=f"{_example} --tenant acme")(_command(_report))
