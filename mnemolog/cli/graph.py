"""`mnemolog graph`"""

from typing import Annotated, Literal

import typer

from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import KnownAt, Limit, ValidAt, name_option
from mnemolog.cli.records import LISTED_CHARACTERS, Id, Once
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.text import clipped

commands = Commands("graph", "Entities, and links between records.", example="graph neighbours Lisbon --user ada")
_PAIR = "5f0c9a3e7b1d2c4a6e8f0b1d 7b1d2c4a6e8f0b1d5f0c9a3e explains"

Source = Annotated[str, typer.Argument(metavar="SOURCE", help="The id of the record that the link starts at.")]
Target = Annotated[str, typer.Argument(metavar="TARGET", help="The id of the record that it points to.")]
Type = Annotated[str, typer.Argument(metavar="TYPE", help="Any name, such as 'explains'.")]


@commands.add("link", example=f"graph link {_PAIR}")
def link(
    call: Call,
    source: Source,
    target: Target,
    type: Type,
    scope: Annotated[Literal["user", "agent", "project", "global"] | None, typer.Option(help="Who sees it.")] = None,
    idempotency_key: Once = None,
) -> None:
    """Link one record to another."""
    with call.memory() as memory:
        made = memory.link(source, target, type, scope=scope, idempotency_key=idempotency_key)
    call.out.data(made)
    call.out.say(f"Linked {made.source} to {made.target}.")


@commands.add("unlink", example=f"graph unlink {_PAIR}")
def unlink(call: Call, source: Source, target: Target, type: Type, idempotency_key: Once = None) -> None:
    """Remove a link."""
    with call.memory() as memory:
        memory.unlink(source, target, type, idempotency_key=idempotency_key)
    call.out.data({"source": source, "target": target, "type": type})
    call.out.say(f"Unlinked {source} from {target}.")


@commands.add("links", example="graph links 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
def links(
    call: Call,
    id: Id,
    type: Annotated[str | None, name_option("Only links of this type.")] = None,
    limit: Limit = None,
    valid_at: ValidAt = None,
    known_at: KnownAt = None,
) -> None:
    """List the links from and to a record."""
    with call.memory() as memory:
        found = memory.links(id, type=type, limit=limit, valid_at=valid_at, known_at=known_at)
    call.out.data(found)
    if not found:
        call.found_nothing("links", memory)
        return
    rows = [(one.source, one.type, one.target, one.actor) for one in found]
    print_table(call.out, Table(("source", "type", "target", "actor"), rows))


@commands.add("entities", example="graph entities --user ada")
def entities(call: Call, limit: Limit = None, valid_at: ValidAt = None, known_at: KnownAt = None) -> None:
    """List what records name, the most named first."""
    with call.memory() as memory:
        found = memory.entities(limit=limit, valid_at=valid_at, known_at=known_at)
    call.out.data(found)
    if not found:
        call.found_nothing("entities", memory)
        return
    print_table(call.out, Table(("entity", "records"), [(one.name, one.records) for one in found]))


@commands.add("neighbours", example="graph neighbours Lisbon --depth 2 --user ada")
def neighbours(
    call: Call,
    origin: Annotated[str, typer.Argument(metavar="ENTITY_OR_ID", help="An entity's name, or a record's id.")],
    depth: Annotated[int, typer.Option(min=1, metavar="N", help="How many steps to take.")] = 1,
    relation: Annotated[str | None, name_option("Only along this relation, or type of link.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many records at most.")] = 100,
    valid_at: ValidAt = None,
    known_at: KnownAt = None,
) -> None:
    """List the records around an entity or a record."""
    with call.memory() as memory:
        found = memory.neighbours(
            origin, depth=depth, relation=relation, limit=limit, valid_at=valid_at, known_at=known_at
        )
    call.out.data(found)
    if not found:
        call.found_nothing("neighbours", memory)
        return
    rows = [
        (n.depth, n.record.id, n.link.type if n.link else n.entity, clipped(n.record.text or "", LISTED_CHARACTERS))
        for n in found
    ]
    print_table(call.out, Table(("depth", "id", "through", "text"), rows))
