"""`mnemolog records`"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import name_option
from mnemolog.cli.parameters import FREE_TEXT, Style, offers, prints
from mnemolog.cli.tables import Table, print_fields, print_table
from mnemolog.cli.text import clipped
from mnemolog.domain.results import Similar

commands = Commands("records", "Read and write what is remembered.", example="records list --user ada")
LISTED_CHARACTERS = 300

LABELS = "--classification --for-purpose:purposes --trust"
_FIELDS = (
    f"{LABELS} --subject:subjects --source:sources --valid-from --valid-until --ttl --metadata --importance --triple "
    "--entity:entities --expected-version --idempotency-key"
)
WIDE_SCOPE = Style(type=Literal["user", "agent", "project", "global"])
"""For what can't belong to a session."""


@commands.add("list", example="records list --user ada --where topic=travel")
@prints("memory.records", "--where --scope --min-trust --valid-at --known-at --limit --after")
def list_(call: CommandCall, found: list[mnemolog.Record]) -> None:
    """List current records, in the order written."""
    rows = [(r.id, r.scope, r.user, r.key, clipped(r.text or "", LISTED_CHARACTERS)) for r in found]
    call.print_list(Table(("id", "scope", "user", "key", "text"), rows), call.nothing("records"))


@commands.add("get", example="records get --key city --user ada")
@offers("memory.get", "ID --key --valid-at --known-at")
def get(call: CommandCall, **given: Any) -> None:
    """Show a record, by its id or its key."""
    if ("id" in given) == ("key" in given):
        raise typer.BadParameter("give a record's id or --key, and not both.")
    with call.memory() as memory:
        record = memory.get(**given)
    call.out.data(record)
    lists = {
        "subjects": ", ".join(record.subjects),
        "sources": " ".join(record.sources),
        "purposes": ", ".join(record.purposes),
        "triple": " | ".join(record.triple or ()),
        "entities": ", ".join(record.entities),
        "supersedes": " ".join(record.supersedes),
    }
    fields = {**msgspec.structs.asdict(record), **lists}
    print_fields(call.out, {name: fields[name] for name in fields if name not in ("because", "reason", "similar")})


@commands.add("history", example="records history 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
@prints("memory.history", "ID --known-at")
def history(call: CommandCall, found: list[mnemolog.Record]) -> None:
    """Show every version of a record, with its time, actor and cause."""
    rows = [(r.version, r.change, r.recorded_at, r.actor, r.text or _cause(r)) for r in found]
    print_table(call.out, Table(("version", "change", "recorded", "actor", "text"), rows))


@commands.add("remember", example='records remember "Ada lives in Lisbon" --key city --user ada')
@offers("memory.remember", f"TEXT --key --scope {_FIELDS} --supersedes --check")
def remember(
    call: CommandCall,
    session: Annotated[str | None, name_option("Write it at this session's scope.")] = None,
    **given: Any,
) -> None:
    """Write a record, or the next version of its key."""
    with call.memory(create=True) as memory:
        record = (memory.session(session) if session else memory).remember(**given)
    call.out.data(record)
    report(call, "Remembered", record)
    if record.similar:
        print_table(call.out, similar_table(record.similar))


@commands.add("revise", example='records revise 5f0c9a3e7b1d2c4a6e8f0b1d "Ada lives in Porto" --user ada')
@prints("memory.revise", f"ID TEXT {_FIELDS}")
def revise(call: CommandCall, record: mnemolog.Record) -> None:
    """Write a record's next version, keeping what isn't given."""
    report(call, "Revised", record)


@commands.add("forget", example="records forget 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
@prints("memory.forget", "ID --because --reason --expected-version --idempotency-key", reason=FREE_TEXT)
def forget(call: CommandCall, record: mnemolog.Record) -> None:
    """Retract a record. Its history stays."""
    report(call, "Forgot", record)


@commands.add("promote", example="records promote 5f0c9a3e7b1d2c4a6e8f0b1d --scope project --user ada")
@prints("memory.promote", f"ID --scope --text --key {LABELS} --ttl --idempotency-key", text=FREE_TEXT)
def promote(call: CommandCall, record: mnemolog.Record) -> None:
    """Make a record of a message, or copy one to a wider scope."""
    report(call, "Promoted to", record)


def similar_table(found: Sequence[Similar]) -> Table:
    rows = [(s.verdict, f"{s.score:.2f}", s.record.id, clipped(s.record.text or "", LISTED_CHARACTERS)) for s in found]
    return Table(("verdict", "score", "id", "text"), rows)


def _cause(entry: mnemolog.Record) -> str | None:
    lead = "by" if entry.change == "superseded" else "because of"
    causes = " ".join((lead, *entry.because)) if entry.because else None
    return "; ".join(filter(None, (entry.reason, causes))) or None


def report(call: CommandCall, verb: str, record: mnemolog.Record) -> None:
    if record.change == "proposed":
        call.out.say(f"Proposed as {record.id} ({record.scope} scope). It waits for `mnemolog reviews approve`.")
    else:
        call.out.say(f"{verb} {record.id} (version {record.version}, {record.scope} scope).")
