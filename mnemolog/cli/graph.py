"""`mnemolog graph`"""

from typing import Any

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import offers, prints
from mnemolog.cli.records import LISTED_CHARACTERS, WIDE_SCOPE
from mnemolog.cli.tables import Table
from mnemolog.cli.text import clipped

commands = Commands("graph", "Entities, and links between records.", example="graph neighbours Lisbon --user ada")
_PAIR = "5f0c9a3e7b1d2c4a6e8f0b1d 7b1d2c4a6e8f0b1d5f0c9a3e explains"


@commands.add("link", example=f"graph link {_PAIR}")
@prints("memory.link", "SOURCE TARGET TYPE --scope --idempotency-key", scope=WIDE_SCOPE)
def link(call: CommandCall, made: mnemolog.Link) -> None:
    """Link one record to another."""
    call.out.say(f"Linked {made.source} to {made.target}.")


@commands.add("unlink", example=f"graph unlink {_PAIR}")
@offers("memory.unlink", "SOURCE TARGET TYPE --idempotency-key")
def unlink(call: CommandCall, source: str, target: str, type: str, **given: Any) -> None:
    """Remove a link."""
    with call.memory() as memory:
        memory.unlink(source, target, type, **given)
    call.out.data({"source": source, "target": target, "type": type})
    call.out.say(f"Unlinked {source} from {target}.")


@commands.add("links", example="graph links 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
@prints("memory.links", "ID --type --limit --valid-at --known-at")
def links(call: CommandCall, found: list[mnemolog.Link]) -> None:
    """List the links from and to a record."""
    rows = [(one.source, one.type, one.target, one.actor) for one in found]
    call.print_list(Table(("source", "type", "target", "actor"), rows), call.nothing("links"))


@commands.add("entities", example="graph entities --user ada")
@prints("memory.entities", "--limit --valid-at --known-at")
def entities(call: CommandCall, found: list[mnemolog.Entity]) -> None:
    """List what records name, the most named first."""
    rows = [(one.name, one.records) for one in found]
    call.print_list(Table(("entity", "records"), rows), call.nothing("entities"))


@commands.add("neighbours", example="graph neighbours Lisbon --depth 2 --user ada")
@prints("memory.neighbours", "ENTITY_OR_ID --depth --relation --limit --valid-at --known-at")
def neighbours(call: CommandCall, found: list[mnemolog.Neighbour]) -> None:
    """List the records around an entity or a record."""
    rows = [
        (n.depth, n.record.id, n.link.type if n.link else n.entity, clipped(n.record.text or "", LISTED_CHARACTERS))
        for n in found
    ]
    call.print_list(Table(("depth", "id", "through", "text"), rows), call.nothing("neighbours"))
