"""`mnemolog audit`"""

from typing import Annotated

import typer

from mnemolog.cli import reports
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import offers
from mnemolog.cli.tables import FormatOption, Table, print_fields, print_report, print_table
from mnemolog.cli.text import counted

# The tables of the summary, over `activity`. Writes are grouped, or one import would fill the list.
_ACTIVITY = """
WITH everything AS (
    SELECT position, recorded_at, 'reads' AS kind, operation AS action, items, {who} FROM reads
    UNION ALL SELECT position, recorded_at, 'refusals', 'refused ' || operation, NULL, {who} FROM refusals
    UNION ALL SELECT position, recorded_at, 'writes', CASE WHEN cause IN (SELECT id FROM imports) THEN 'import'
        ELSE type END, 1, {who} FROM writes
), activity AS (SELECT * FROM everything WHERE {condition})
"""
_COLUMNS = ("tenant", "project", "user", "agent", "actor")
_TOTALS = """
SELECT tenant, project, count(DISTINCT "user") AS users, count(*) FILTER (kind = 'writes') AS writes,
    count(*) FILTER (kind = 'reads') AS reads, count(*) FILTER (kind = 'refusals') AS refusals
FROM activity GROUP BY ALL ORDER BY max(position) DESC LIMIT $most
"""
_RECENT = """
SELECT max(recorded_at) AS time, action, sum(items)::BIGINT AS items, tenant, "user", actor FROM activity
GROUP BY action, tenant, project, "user", actor, CASE WHEN kind <> 'writes' THEN position END, recorded_at
ORDER BY max(position) DESC LIMIT $most
"""


def summary(
    call: CommandCall, limit: Annotated[int, typer.Option(min=1, metavar="N", help="Rows in each table.")] = 15
) -> None:
    names = {column: name for column, name in call.options.names().items() if column in _COLUMNS}
    condition = " AND ".join(f'"{column}" = ${column}' for column in names) or "true"
    activity = _ACTIVITY.format(who=", ".join(f'"{column}"' for column in _COLUMNS), condition=condition)
    with call.store() as store:
        totals, recent = (Table.of(store.audit.sql(activity + q, {**names, "most": limit})) for q in (_TOTALS, _RECENT))
    call.out.data({"totals": totals.objects(), "recent": recent.objects()})
    if not recent.rows:
        scope = "".join(f", {column} {name!r}" for column, name in names.items())
        call.out.remark(f"No activity in {store.path}{scope}.")
        return
    print_table(call.out, totals)
    call.out.say("\nRecent activity, newest first (UTC):")
    print_table(call.out, recent)
    call.out.say("\nFor more: mnemolog audit tables, mnemolog audit sql QUERY", "dim")


commands = Commands(
    "audit",
    "Who wrote and read what. Alone, a summary of recent activity.",
    example="audit --tenant acme",
    bare=summary,
)
commands.include(reports.commands)


@commands.add("sql", example='audit sql "select type, count(*) from events group by 1"')
@offers("audit.sql", "QUERY")
def sql(call: CommandCall, query: str, format: FormatOption = "table") -> None:
    """Query the audit tables. They cover the whole store."""
    with call.store() as store:
        table = Table.of(store.audit.sql(query))
    if ignored := [f"--{name}" for name in call.options.names() if name in _COLUMNS]:
        call.out.warn(
            f"The query covers the whole store, whatever {' and '.join(ignored)} may say. Narrow it with WHERE."
        )
    print_report(call.out, table, format)
    if not table.rows and format == "table":
        call.out.remark(f"No rows in the audit tables of {store.path}.")


@commands.add("export-events", example="audit export-events s3://lake/mnemolog")
@offers("audit.export_events", "PLACE:destination")
def export_events(call: CommandCall, destination: str) -> None:
    """Bring a Parquet copy of every tenant's envelopes up to date, for Spark or Trino."""
    with call.whole_store().store() as store, call.out.progress() as progress:
        done = store.audit.export_events(destination, progress=progress)
    call.out.data(done)
    call.out.say(f"Added {counted(done.events, 'event')} to {done.destination}, which now holds {done.position:,}.")


@commands.add("tables", example="audit tables")
def tables(call: CommandCall) -> None:
    """List the audit tables and their columns."""
    with call.store() as store, store.audit.connect() as db:
        columns = {
            table: {name: type for name, type, *_ in db.execute(f'DESCRIBE "{table}"').fetchall()}
            for table in store.audit.tables()
        }
    call.out.data([{"name": table, "columns": types} for table, types in columns.items()])
    print_fields(call.out, {table: ", ".join(types) for table, types in columns.items()})
