"""`mnemolog hold`, `holds` and `release`"""

from typing import Annotated

import typer

from mnemolog.cli.call import Call
from mnemolog.cli.governance.erasures import print_outcome
from mnemolog.cli.governance.group import Reason, commands, names
from mnemolog.cli.governance.receipt_files import ReceiptFile, saving
from mnemolog.cli.governance.selectors import Everything, Items, ItemsFrom, Run, Session, selected
from mnemolog.cli.options import name_option
from mnemolog.cli.tables import Table, print_table


@commands.add("hold", example='hold --tenant acme --user ada --reason "case 4"')
def hold(
    call: Call,
    reason: Annotated[str, name_option("The matter's reference.", "TEXT")],
    session: Session = None,
    run: Run = None,
    item: Items = None,
    items_from: ItemsFrom = None,
    everything: Everything = False,
    receipt: ReceiptFile = None,
) -> None:
    """Keep a user, a session, a run, items or a tenant from erasure and retention."""
    chosen = selected(call, session, run, item, items_from, everything)
    with call.store() as store, saving(call, receipt) as save:
        placed = store.hold(**chosen, reason=reason)
        save(placed.receipt)
    call.out.data(placed)
    call.out.say(f"Placed hold {placed.id}.")


@commands.add("holds", example="holds --tenant acme")
def holds(call: Call) -> None:
    """List holds, who placed them and how many items they kept: of --tenant, or of all tenants."""
    scope = names(call, "tenant")
    with call.store() as store:
        found = store.holds(**scope)
    call.out.data(found)
    if not found:
        return call.out.remark("No holds.")
    rows = [
        (
            h.id, h.tenant, f"{h.selector} {h.name or ''}".strip(), h.placed_by, h.placed_at, h.released_at,
            len({item for blocked in h.blocked for item in blocked.items}), h.reason,
        )
        for h in found
    ]  # fmt: skip
    return print_table(call.out, Table(("id", "tenant", "on", "by", "placed", "released", "kept", "reason"), rows))


@commands.add("release", example='release 5f0c6e1d2a9b4c7d8e3f1a20 --reason "settled"')
def release(
    call: Call,
    hold: Annotated[str, typer.Argument(metavar="HOLD", help="The hold's id.")],
    reason: Reason = None,
    receipt: ReceiptFile = None,
) -> None:
    """End a hold. Each erasure that it blocked is then completed."""
    scope = names(call, "tenant", "actor")
    with call.store() as store, saving(call, receipt) as save:
        released = store.release(hold, **scope, reason=reason)
        save(released)
        erasures = store.erasures()
    blocked = {erasure.id for erasure in erasures if hold in erasure.kept}
    resumed = [erasure for erasure in erasures if erasure.resumes in blocked]
    call.out.data({"released": hold, "receipt": released, "erasures": resumed})
    call.out.say(f"Released hold {hold}.")
    if resumed:
        print_outcome(call.out, resumed, dry_run=False)
