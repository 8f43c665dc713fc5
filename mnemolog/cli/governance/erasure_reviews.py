"""`mnemolog to-review` and `keep`"""

from typing import Annotated

import typer

from mnemolog.cli.call import Call
from mnemolog.cli.governance.group import commands, names
from mnemolog.cli.governance.selectors import Items, ItemsFrom, listed_ids
from mnemolog.cli.options import name_option
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.text import counted

Reference = Annotated[str, typer.Argument(metavar="REFERENCE", help="The erasure's reason, or its id.")]


@commands.add("to-review", example='to-review "request 17" --tenant acme')
def to_review(call: Call, reference: Reference) -> None:
    """List the items that an erasure left to review, for `erase --items-from` or `keep --items-from`."""
    scope = names(call, "tenant")
    with call.store() as store:
        found = store.to_review(reference, **scope)
    call.out.data(found)
    if not found:
        return call.out.remark("Nothing is left to review.")
    rows = [(f.id, f.kind, f.doubt, f.project, f.user or f.agent, f.run or f.session, f.excerpt) for f in found]
    return print_table(call.out, Table(("id", "kind", "doubt", "project", "owner", "in", "excerpt"), rows))


@commands.add("keep", example='keep "request 17" --item 5f0c6e1d2a9b4c7d8e3f1a20 --reason "about someone else"')
def keep(
    call: Call,
    reference: Reference,
    reason: Annotated[str, name_option("Why the items may stay. It is kept for good.", "TEXT")],
    item: Items = None,
    items_from: ItemsFrom = None,
) -> None:
    """Record why some of the items that an erasure left to review may stay."""
    if not (item or items_from):
        raise typer.BadParameter("give --item or --items-from.")
    ids, scope = listed_ids(item, items_from), names(call, "tenant", "actor")
    with call.store() as store:
        store.keep(reference, items=ids, reason=reason, **scope)
    call.out.data({"kept": ids})
    call.out.say(f"Recorded why {counted(len(ids), 'item')} may stay.")
