"""`mnemolog to-review` and `keep`"""

from typing import Any

import typer

from mnemolog.cli.call import CommandCall
from mnemolog.cli.governance.group import commands, names
from mnemolog.cli.governance.selectors import ItemsFrom, listed_ids
from mnemolog.cli.parameters import Style, offers
from mnemolog.cli.tables import Table
from mnemolog.cli.text import counted


@commands.add("to-review", example='to-review "request 17" --tenant acme')
@offers("memory.to_review", "REFERENCE")
def to_review(call: CommandCall, reference: str) -> None:
    """List the items that an erasure left to review, for `erase --items-from` or `keep --items-from`."""
    scope = names(call, "tenant")
    with call.store() as store:
        found = store.to_review(reference, **scope)
    rows = [(f.id, f.kind, f.doubt, f.project, f.user or f.agent, f.run or f.session, f.excerpt) for f in found]
    call.out.data(found)
    call.print_list(
        Table(("id", "kind", "doubt", "project", "owner", "in", "excerpt"), rows), "Nothing is left to review."
    )


@commands.add("keep", example='keep "request 17" --item 5f0c6e1d2a9b4c7d8e3f1a20 --reason "about someone else"')
@offers("memory.keep", "REFERENCE --reason --item:items", items=Style(required=False))
def keep(call: CommandCall, items: list[str] | None = None, items_from: ItemsFrom = None, **given: Any) -> None:
    """Record why some of the items that an erasure left to review may stay."""
    if not (items or items_from):
        raise typer.BadParameter("give --item or --items-from.")
    ids, scope = listed_ids(items, items_from), names(call, "tenant", "actor")
    with call.store() as store:
        store.keep(items=ids, **scope, **given)
    call.out.data({"kept": ids})
    call.out.say(f"Recorded why {counted(len(ids), 'item')} may stay.")
