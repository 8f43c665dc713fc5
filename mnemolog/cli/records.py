"""`mnemolog records`"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import (
    After,
    KnownAt,
    Limit,
    ValidAt,
    Where,
    name_option,
    pairs,
    pairs_option,
    time_option,
    ttl_option,
)
from mnemolog.cli.tables import Table, print_fields, print_table
from mnemolog.cli.text import clipped
from mnemolog.domain.results import Similar

commands = Commands("records", "Read and write what is remembered.", example="records list --user ada")
LISTED_CHARACTERS = 300

Id = Annotated[str, typer.Argument(metavar="ID", help="The record's id.")]
Key = Annotated[str | None, name_option("A name for the record, unique in its scope.", "KEY")]
Scope = Annotated[
    Literal["session", "user", "agent", "project", "global"] | None, typer.Option(help="Who the record belongs to.")
]
Classification = Annotated[
    Literal["public", "internal", "personal", "restricted"] | None, typer.Option(help="How sensitive it is.")
]
_Trust = Literal["untrusted", "inferred", "stated", "verified"]
Trust = Annotated[_Trust | None, typer.Option(help="How far it can be believed.")]
MinTrust = Annotated[_Trust | None, typer.Option(help="Only what is trusted at least this far.")]
Purposes = Annotated[list[str] | None, name_option("Label it: only this purpose may read it. Repeatable.")]
Subjects = Annotated[list[str] | None, name_option("A user whom it is about. Repeatable.")]
Sources = Annotated[list[str] | None, name_option("A message or record that it comes from. Repeatable.", "ID")]
ValidFrom = Annotated[datetime | None, time_option("When it became true. Default: now.")]
ValidUntil = Annotated[datetime | None, time_option("When it stops being true.")]
Ttl = Annotated[timedelta | None, ttl_option("How long to keep it, such as 30d, or forever.")]
Metadata = Annotated[list[str] | None, pairs_option("Metadata; or a JSON object. Repeatable.")]
Importance = Annotated[float | None, typer.Option(min=0, max=1, metavar="0..1", help="How much it matters.")]
Triple = Annotated[
    tuple[str, str, str] | None, typer.Option(metavar="SUBJECT RELATION OBJECT", help="The fact in three parts.")
]
Entities = Annotated[list[str] | None, name_option("Someone or something that it names. Repeatable.")]
Expected = Annotated[int | None, typer.Option(min=0, metavar="N", help="Fail unless it is at this version.")]
Once = Annotated[str | None, name_option("Repeating the call with this key writes nothing more.", "KEY")]


@commands.add("list", example="records list --user ada --where topic=travel")
def list_(
    call: Call,
    where: Where = None,
    scope: Scope = None,
    min_trust: MinTrust = None,
    valid_at: ValidAt = None,
    known_at: KnownAt = None,
    limit: Limit = None,
    after: After = None,
) -> None:
    """List current records, in the order written."""
    filters = pairs(where, "--where")
    with call.memory() as memory:
        found = memory.records(
            where=filters,
            scope=scope,
            min_trust=min_trust,
            valid_at=valid_at,
            known_at=known_at,
            limit=limit,
            after=after,
        )
    call.out.data(found)
    if not found:
        call.found_nothing("records", memory)
        return
    rows = [(r.id, r.scope, r.user, r.key, clipped(r.text or "", LISTED_CHARACTERS)) for r in found]
    print_table(call.out, Table(("id", "scope", "user", "key", "text"), rows))


@commands.add("get", example="records get --key city --user ada")
def get(
    call: Call,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The record's id.")] = None,
    key: Key = None,
    valid_at: ValidAt = None,
    known_at: KnownAt = None,
) -> None:
    """Show a record, by its id or its key."""
    if (id is None) == (key is None):
        raise typer.BadParameter("give a record's id or --key, and not both.")
    with call.memory() as memory:
        record = memory.get(id, key=key, valid_at=valid_at, known_at=known_at)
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
def history(call: Call, id: Id, known_at: KnownAt = None) -> None:
    """Show every version of a record, with its time, actor and cause."""
    with call.memory() as memory:
        found = memory.history(id, known_at=known_at)
    call.out.data(found)
    rows = [(r.version, r.change, r.recorded_at, r.actor, r.text or _cause(r)) for r in found]
    print_table(call.out, Table(("version", "change", "recorded", "actor", "text"), rows))


@commands.add("remember", example='records remember "Ada lives in Lisbon" --key city --user ada')
def remember(
    call: Call,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to remember.")],
    key: Key = None,
    scope: Scope = None,
    session: Annotated[str | None, name_option("Write it at this session's scope.")] = None,
    classification: Classification = None,
    for_purpose: Purposes = None,
    trust: Trust = None,
    subject: Subjects = None,
    source: Sources = None,
    valid_from: ValidFrom = None,
    valid_until: ValidUntil = None,
    ttl: Ttl = None,
    metadata: Metadata = None,
    importance: Importance = None,
    triple: Triple = None,
    entity: Entities = None,
    supersedes: Annotated[list[str] | None, name_option("A record that it replaces. Repeatable.", "ID")] = None,
    check: Annotated[bool, typer.Option("--check", help="Also list near-duplicates and likely conflicts.")] = False,
    expected_version: Expected = None,
    idempotency_key: Once = None,
) -> None:
    """Write a record, or the next version of its key."""
    fields = pairs(metadata, "--metadata")
    with call.memory(create=True) as memory:
        write = memory.session(session).remember if session else memory.remember
        only_if_given: dict[str, Any] = {"scope": scope} if scope else {}  # each has its own default
        record = write(
            text, key=key, classification=classification, subjects=subject, sources=source, valid_from=valid_from,
            valid_until=valid_until, ttl=ttl, metadata=fields, expected_version=expected_version,
            idempotency_key=idempotency_key, purposes=for_purpose, trust=trust, importance=importance, triple=triple,
            entities=entity, supersedes=supersedes, check=check, **only_if_given,
        )  # fmt: skip
    report(call, "Remembered", record)
    if record.similar:
        print_similar(call, record.similar)


@commands.add("revise", example='records revise 5f0c9a3e7b1d2c4a6e8f0b1d "Ada lives in Porto" --user ada')
def revise(
    call: Call,
    id: Id,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="The new text.")] = None,
    classification: Classification = None,
    for_purpose: Purposes = None,
    trust: Trust = None,
    subject: Subjects = None,
    source: Sources = None,
    valid_from: ValidFrom = None,
    valid_until: ValidUntil = None,
    ttl: Ttl = None,
    metadata: Metadata = None,
    importance: Importance = None,
    triple: Triple = None,
    entity: Entities = None,
    expected_version: Expected = None,
    idempotency_key: Once = None,
) -> None:
    """Write a record's next version, keeping what isn't given."""
    fields = pairs(metadata, "--metadata")
    with call.memory() as memory:
        record = memory.revise(
            id, text, classification=classification, subjects=subject, sources=source, valid_from=valid_from,
            valid_until=valid_until, ttl=ttl, metadata=fields, expected_version=expected_version,
            idempotency_key=idempotency_key, purposes=for_purpose, trust=trust, importance=importance, triple=triple,
            entities=entity,
        )  # fmt: skip
    report(call, "Revised", record)


@commands.add("forget", example="records forget 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
def forget(
    call: Call,
    id: Id,
    because: Annotated[
        list[str] | None, name_option("A message or record that is the cause. Repeatable.", "ID")
    ] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, in words.")] = None,
    expected_version: Expected = None,
    idempotency_key: Once = None,
) -> None:
    """Retract a record. Its history stays."""
    with call.memory() as memory:
        record = memory.forget(
            id, because=because, reason=reason, expected_version=expected_version, idempotency_key=idempotency_key
        )
    report(call, "Forgot", record)


@commands.add("promote", example="records promote 5f0c9a3e7b1d2c4a6e8f0b1d --scope project --user ada")
def promote(
    call: Call,
    id: Annotated[str, typer.Argument(metavar="ID", help="A message's or a record's id.")],
    scope: Scope = None,
    text: Annotated[str | None, typer.Option(help="Other words for the new record.")] = None,
    key: Key = None,
    classification: Classification = None,
    for_purpose: Purposes = None,
    trust: Trust = None,
    ttl: Ttl = None,
    idempotency_key: Once = None,
) -> None:
    """Make a record of a message, or copy one to a wider scope."""
    with call.memory() as memory:
        record = memory.promote(
            id, scope=scope, text=text, key=key, classification=classification, ttl=ttl, purposes=for_purpose,
            trust=trust, idempotency_key=idempotency_key,
        )  # fmt: skip
    report(call, "Promoted to", record)


def print_similar(call: Call, found: Sequence[Similar]) -> None:
    rows = [(s.verdict, f"{s.score:.2f}", s.record.id, clipped(s.record.text or "", LISTED_CHARACTERS)) for s in found]
    print_table(call.out, Table(("verdict", "score", "id", "text"), rows))


def _cause(entry: mnemolog.Record) -> str | None:
    lead = "by" if entry.change == "superseded" else "because of"
    causes = " ".join((lead, *entry.because)) if entry.because else None
    return "; ".join(filter(None, (entry.reason, causes))) or None


def report(call: Call, verb: str, record: mnemolog.Record) -> None:
    call.out.data(record)
    if record.change == "proposed":
        call.out.say(f"Proposed as {record.id} ({record.scope} scope). It waits for `mnemolog reviews approve`.")
    else:
        call.out.say(f"{verb} {record.id} (version {record.version}, {record.scope} scope).")
