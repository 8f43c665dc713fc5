"""`mnemolog grant`, `grants`, `revoke` and `reinstate`"""

from datetime import datetime, timedelta
from typing import Annotated, Any

import typer

from mnemolog.cli.call import Call
from mnemolog.cli.governance.group import Reason, commands, names
from mnemolog.cli.governance.receipt_files import ReceiptFile, saving
from mnemolog.cli.options import duration_option, name_option, time_option
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.text import counted
from mnemolog.domain.governance.grants import RIGHTS
from mnemolog.domain.labels import Classification


@commands.add("grant", example="grant --tenant acme --user ada --rights read,write --ttl 30d")
def grant(
    call: Call,
    rights: Annotated[str, name_option(f"Some of {', '.join(RIGHTS)}, joined by commas.", "RIGHTS")] = "read",
    clearance: Annotated[Classification | None, typer.Option(help="The most it may see. Default: internal.")] = None,
    for_purpose: Annotated[list[str] | None, name_option("A purpose that it is limited to. Repeatable.")] = None,
    ttl: Annotated[timedelta | None, duration_option("How long it lasts, such as 30d.")] = None,
    expires_at: Annotated[datetime | None, time_option("When it ends.")] = None,
    holder: Annotated[str | None, name_option("Who acts under it. Default: its agent or user.")] = None,
    reason: Reason = None,
) -> None:
    """Issue a token for the scope given, and print it this once. --actor is its issuer."""
    chosen: list[Any] = [right.strip().replace("-", "_") for right in rights.split(",")]
    if not set(chosen) <= set(RIGHTS):
        raise typer.BadParameter(f"the rights are {', '.join(RIGHTS)}.", param_hint="--rights")
    chosen += ["all_users"] if call.options.all_users else []
    people = {key: name for key, name in (("actor", holder), ("issuer", call.options.actor)) if name}
    purposes = list(filter(None, (*(for_purpose or ()), call.options.purpose))) or None
    with call.store() as store:
        token = store.grant(
            **names(call, "tenant", "project", "user", "agent") | people, rights=chosen, clearance=clearance,
            purposes=purposes, ttl=ttl, expires_at=expires_at, reason=reason,
        )  # fmt: skip
    call.out.data({"token": token})
    call.out.line(token)


@commands.add("grants", example="grants --tenant acme")
def grants(call: Call) -> None:
    """List a tenant's grants, oldest first. Tokens are not kept, so none is shown."""
    scope = names(call, "tenant")
    with call.store() as store:
        found = store.grants(**scope)
    call.out.data(found)
    if not found:
        return call.out.remark(f"No grants in tenant {scope.get('tenant', 'default')!r}.")
    rows = [
        (
            g.id,
            "suspended" if g.suspended else g.active,
            g.project,
            g.user,
            g.actor,
            g.clearance,
            g.expires_at,
            " ".join(g.rights),
        )
        for g in found
    ]
    columns = ("id", "active", "project", "user", "holder", "clearance", "expires", "rights")
    return print_table(call.out, Table(columns, rows))


@commands.add("revoke", example='revoke 5f0c6e1d2a9b4c7d8e3f1a20 --reason "left the team"')
def revoke(
    call: Call,
    grant: Annotated[str, typer.Argument(metavar="GRANT", help="The grant's id, or its token.")],
    reason: Reason = None,
    receipt: ReceiptFile = None,
) -> None:
    """End a grant, and every grant that came from it."""
    scope = names(call, "tenant", "actor")
    with call.store() as store, saving(call, receipt) as save:
        revoked = store.revoke(grant, **scope, reason=reason)
        save(revoked)
    call.out.data({"revoked": True, "receipt": revoked})
    call.out.say("Revoked, with every grant that came from it.")


@commands.add("reinstate", example='reinstate --all --tenant acme --reason "checked against the register"')
def reinstate(
    call: Call,
    grant: Annotated[list[str] | None, typer.Argument(metavar="[GRANT]...", help="Grants' ids, or tokens.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every suspended grant of the tenant.")] = False,
    reason: Reason = None,
) -> None:
    """Let tokens work again that a restore suspended. First revoke any that is no longer good."""
    if bool(grant) == every:
        raise typer.BadParameter("name some grants, or give --all, but not both.")
    scope = names(call, "tenant", "actor")
    with call.store() as store:
        chosen = grant or [found.id for found in store.grants(**names(call, "tenant")) if found.suspended]
        for each in chosen:
            store.reinstate(each, **scope, reason=reason)
    call.out.data({"reinstated": len(chosen)})
    call.out.say(f"Reinstated {counted(len(chosen), 'grant')}.")
