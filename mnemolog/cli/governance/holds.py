"""`mnemolog hold`, `holds` and `release`"""

from typing import Any

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.governance.erasures import print_outcome
from mnemolog.cli.governance.group import commands, names
from mnemolog.cli.governance.receipt_files import ReceiptFile, saving
from mnemolog.cli.governance.selectors import SELECTORS, ItemsFrom, selected
from mnemolog.cli.parameters import Style, offers
from mnemolog.cli.tables import Table


@commands.add("hold", example='hold --tenant acme --user ada --reason "case 4"')
@offers("memory.hold", f"--reason {SELECTORS}")
def hold(call: CommandCall, items_from: ItemsFrom = None, receipt: ReceiptFile = None, **given: Any) -> None:
    """Keep a user, a session, a run, items or a tenant from erasure and retention."""
    chosen = selected(call, given, items_from)
    with call.store() as store, saving(call, receipt) as save:
        placed = store.hold(**chosen)
        save(placed.receipt)
    call.out.data(placed)
    call.out.say(f"Placed hold {placed.id}.")


@commands.add("holds", example="holds --tenant acme")
def holds(call: CommandCall) -> None:
    """List holds, who placed them and how many items they kept: of --tenant, or of all tenants."""
    scope = names(call, "tenant")
    with call.store() as store:
        found = store.holds(**scope)
    rows = [_row(hold) for hold in found]
    call.out.data(found)
    call.print_list(Table(("id", "tenant", "on", "by", "placed", "released", "kept", "reason"), rows), "No holds.")


@commands.add("release", example='release 5f0c6e1d2a9b4c7d8e3f1a20 --reason "settled"')
@offers("memory.release", "HOLD --reason", hold=Style(help="The hold's id."))
def release(call: CommandCall, hold: str, receipt: ReceiptFile = None, **given: Any) -> None:
    """End a hold. Each erasure that it blocked is then completed."""
    scope = names(call, "tenant", "actor")
    with call.store() as store, saving(call, receipt) as save:
        released = store.release(hold, **scope, **given)
        save(released)
        erasures = store.erasures()
    blocked = {erasure.id for erasure in erasures if hold in erasure.kept}
    resumed = [erasure for erasure in erasures if erasure.resumes in blocked]
    call.out.data({"released": hold, "receipt": released, "erasures": resumed})
    call.out.say(f"Released hold {hold}.")
    if resumed:
        print_outcome(call.out, resumed, dry_run=False)


def _row(hold: mnemolog.Hold) -> tuple[object, ...]:
    on, kept = f"{hold.selector} {hold.name or ''}".strip(), {item for one in hold.blocked for item in one.items}
    return hold.id, hold.tenant, on, hold.placed_by, hold.placed_at, hold.released_at, len(kept), hold.reason
