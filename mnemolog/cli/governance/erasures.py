"""`mnemolog erase`, `erasures` and `find`"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from mnemolog.cli.call import CommandCall
from mnemolog.cli.governance.group import commands, names
from mnemolog.cli.governance.receipt_files import ReceiptFile, saving
from mnemolog.cli.governance.selectors import SELECTORS, ItemsFrom, selected
from mnemolog.cli.parameters import offers
from mnemolog.cli.tables import Table, print_fields
from mnemolog.cli.terminal import Terminal
from mnemolog.cli.text import counted
from mnemolog.operations.erasure.erasure_receipts import Erasure

_SOMETHING_STAYS = 3  # 1 is a failure, and 2 a wrong call


@commands.add("erase", example='erase --tenant acme --user ada --reason "request 17"')
@offers("memory.erase", f"{SELECTORS} --reason --dry-run")
def erase(
    call: CommandCall, dry_run: bool, items_from: ItemsFrom = None, receipt: ReceiptFile = None, **given: Any
) -> None:
    """Destroy a user, a session, a run, items or a tenant, and what was derived from them.

    It asks no question, and can't be undone. A user is erased in every project, unless --project names one. It exits
    with 3 if a hold kept something, or if items are left to review.
    """
    chosen = selected(call, given, items_from)
    if dry_run and receipt:
        raise typer.BadParameter("a dry run has no receipt. Leave --receipt or --dry-run out.")
    with call.store() as store, saving(call, receipt) as save:
        done = store.erase(**chosen, dry_run=dry_run)
        if not dry_run:
            save(done)
    call.out.data(done)
    print_outcome(call.out, [done], dry_run)
    print_fields(call.out, {"erasure": done.id, "reason": done.reason, "receipt": receipt})
    if not dry_run and (done.kept or done.to_review):
        raise typer.Exit(_SOMETHING_STAYS)


@commands.add("erasures", example='erasures "request 17"')
@offers("memory.erasures", "REFERENCE:reason")
def erasures(call: CommandCall, reason: str | None = None) -> None:
    """List erasures' receipts: of --tenant, or of all tenants."""
    scope = names(call, "tenant")
    with call.store() as store:
        found = store.erasures(reason, **scope)
    rows = [
        (e.id, e.selector, e.finished_at or "unfinished", sum(map(len, e.kept.values())), e.reason, _tally(e.counts))
        for e in found
    ]
    call.out.data(found)
    call.print_list(
        Table(("id", "of", "finished", "held", "reason", "erased"), rows),
        "No such erasure." if reason else "No erasures.",
    )


@commands.add("find", example="find Ada Lovelace --tenant acme")
@offers("memory.find", "--whole-words")
def find(
    call: CommandCall,
    terms: Annotated[list[str], typer.Argument(metavar="TERM...", help="Words, which may come in any order.")],
    phrases: Annotated[bool, typer.Option("--phrases", help="Don't split a quoted TERM at its spaces.")] = False,
    **given: Any,
) -> None:
    """List every item and step that holds all the terms, for `erase --items-from`."""
    with call.memory() as memory:
        found = memory.find(terms if phrases else " ".join(terms), **given)
    rows = [(f.id, f.kind, f.project, f.user or f.agent, f.run or f.session, f.excerpt) for f in found]
    call.out.data(found)
    call.print_list(
        Table(("id", "kind", "project", "owner", "in", "excerpt"), rows),
        f"Nothing holds all of these terms in {_scope(call)}.",
    )


def print_outcome(out: Terminal, receipts: Sequence[Erasure], dry_run: bool) -> None:
    counts = sum((Counter(receipt.counts) for receipt in receipts), Counter[str]())
    out.say(f"{'Would erase' if dry_run else 'Erased'} {_tally(counts)}.")
    for receipt in receipts:
        for hold, items in receipt.kept.items():
            out.warn(f"Hold {hold} keeps {counted(len(items), 'item')}. See `mnemolog holds`.")
        if receipt.to_review:
            listing = f" See `mnemolog to-review {receipt.id}`." if receipt.id else ""
            out.warn(f"It leaves {counted(len(receipt.to_review), 'linked item')} to review.{listing}")
        if receipt.unconfirmed:
            out.warn(f"Not yet confirmed by {', '.join(receipt.unconfirmed)}. Each purges before it serves again.")


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(counted(n, kind).replace("querys", "queries") for kind, n in sorted(counts.items())) or "nothing"


def _scope(call: CommandCall) -> str:
    given = {"tenant": "default"} | call.options.names()
    return ", ".join(f"{key} {name!r}" for key, name in given.items() if key not in ("actor", "purpose"))
