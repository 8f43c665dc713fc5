"""`mnemolog grant`, `grants`, `revoke` and `reinstate`"""

from typing import Annotated, Any

import typer

from mnemolog.cli.call import CommandCall
from mnemolog.cli.governance.group import commands, names
from mnemolog.cli.governance.receipt_files import ReceiptFile, saving
from mnemolog.cli.options import name_option, parse_duration
from mnemolog.cli.parameters import Style, offers
from mnemolog.cli.tables import Table
from mnemolog.cli.text import counted
from mnemolog.domain.governance.grants import RIGHTS


@commands.add("grant", example="grant --tenant acme --user ada --rights read,write --ttl 30d")
@offers(
    "memory.grant",
    "--clearance --for-purpose:purposes --ttl --expires-at --reason",
    ttl=Style(parser=parse_duration, help="How long it lasts, such as 30d."),
)
def grant(
    call: CommandCall,
    rights: Annotated[str, name_option(f"Some of {', '.join(RIGHTS)}, joined by commas.", "RIGHTS")] = "read",
    holder: Annotated[str | None, name_option("Who acts under it. Default: its agent or user.")] = None,
    **given: Any,
) -> None:
    """Issue a token for the scope given, and print it this once. --actor is its issuer."""
    chosen: list[Any] = [right.strip().replace("-", "_") for right in rights.split(",")]
    if not set(chosen) <= set(RIGHTS):
        raise typer.BadParameter(f"the rights are {', '.join(RIGHTS)}.", param_hint="--rights")
    chosen += ["all_users"] if call.options.all_users else []
    given |= {key: name for key, name in (("actor", holder), ("issuer", call.options.actor)) if name}
    if call.options.purpose:
        given["purposes"] = [*given.get("purposes", ()), call.options.purpose]
    with call.store() as store:
        token = store.grant(**names(call, "tenant", "project", "user", "agent"), rights=chosen, **given)
    call.out.data({"token": token})
    call.out.line(token)


@commands.add("grants", example="grants --tenant acme")
def grants(call: CommandCall) -> None:
    """List a tenant's grants, oldest first. Tokens are not kept, so none is shown."""
    scope = names(call, "tenant")
    with call.store() as store:
        found = store.grants(**scope)
    states = ["suspended" if g.suspended else g.active for g in found]
    rows = [
        (g.id, state, g.project, g.user, g.actor, g.clearance, g.expires_at, " ".join(g.rights))
        for g, state in zip(found, states, strict=True)
    ]
    columns = ("id", "active", "project", "user", "holder", "clearance", "expires", "rights")
    call.out.data(found)
    call.print_list(Table(columns, rows), f"No grants in tenant {scope.get('tenant', 'default')!r}.")


@commands.add("revoke", example='revoke 5f0c6e1d2a9b4c7d8e3f1a20 --reason "left the team"')
@offers("memory.revoke", "GRANT --reason")
def revoke(call: CommandCall, receipt: ReceiptFile = None, **given: Any) -> None:
    """End a grant, and every grant that came from it."""
    scope = names(call, "tenant", "actor")
    with call.store() as store, saving(call, receipt) as save:
        revoked = store.revoke(**scope, **given)
        save(revoked)
    call.out.data({"revoked": True, "receipt": revoked})
    call.out.say("Revoked, with every grant that came from it.")


@commands.add("reinstate", example='reinstate --all --tenant acme --reason "checked against the register"')
@offers("memory.reinstate", "--reason")
def reinstate(
    call: CommandCall,
    grant: Annotated[list[str] | None, typer.Argument(metavar="[GRANT]...", help="Grants' ids, or tokens.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every suspended grant of the tenant.")] = False,
    **given: Any,
) -> None:
    """Let tokens work again that a restore suspended. First revoke any that is no longer good."""
    if bool(grant) == every:
        raise typer.BadParameter("name some grants, or give --all, but not both.")
    scope = names(call, "tenant", "actor")
    with call.store() as store:
        chosen = grant or [found.id for found in store.grants(**names(call, "tenant")) if found.suspended]
        for each in chosen:
            store.reinstate(each, **scope, **given)
    call.out.data({"reinstated": len(chosen)})
    call.out.say(f"Reinstated {counted(len(chosen), 'grant')}.")
