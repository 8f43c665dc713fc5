"""`mnemolog graph`"""

from typing import Any

from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import offers
from mnemolog.cli.records import LISTED_CHARACTERS, WIDE_SCOPE
from mnemolog.cli.tables import Table
from mnemolog.cli.text import clipped

commands = Commands("graph", "Entities, and links between records.", example="graph neighbours Lisbon --user ada")
_PAIR = "5f0c9a3e7b1d2c4a6e8f0b1d 7b1d2c4a6e8f0b1d5f0c9a3e explains"


@commands.add("link", example=f"graph link {_PAIR}")
@offers("memory.link", "SOURCE TARGET TYPE --scope --idempotency-key", scope=WIDE_SCOPE)
def link(call: CommandCall, **given: Any) -> None:
    """Link one record to another."""
    with call.memory() as memory:
        made = memory.link(**given)
    call.out.data(made)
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
@offers("memory.links", "ID --type --limit --valid-at --known-at")
def links(call: CommandCall, **given: Any) -> None:
    """List the links from and to a record."""
    with call.memory() as memory:
        found = memory.links(**given)
    rows = [(one.source, one.type, one.target, one.actor) for one in found]
    call.print_list(found, Table(("source", "type", "target", "actor"), rows), call.nothing("links", memory))


@commands.add("entities", example="graph entities --user ada")
@offers("memory.entities", "--limit --valid-at --known-at")
def entities(call: CommandCall, **given: Any) -> None:
    """List what records name, the most named first."""
    with call.memory() as memory:
        found = memory.entities(**given)
    rows = [(one.name, one.records) for one in found]
    call.print_list(found, Table(("entity", "records"), rows), call.nothing("entities", memory))


@commands.add("neighbours", example="graph neighbours Lisbon --depth 2 --user ada")
@offers("memory.neighbours", "ENTITY_OR_ID --depth --relation --limit --valid-at --known-at")
def neighbours(call: CommandCall, **given: Any) -> None:
    """List the records around an entity or a record."""
    with call.memory() as memory:
        found = memory.neighbours(**given)
    rows = [
        (n.depth, n.record.id, n.link.type if n.link else n.entity, clipped(n.record.text or "", LISTED_CHARACTERS))
        for n in found
    ]
    call.print_list(found, Table(("depth", "id", "through", "text"), rows), call.nothing("neighbours", memory))
