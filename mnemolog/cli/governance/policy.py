"""`mnemolog policy` and `retention`"""

from datetime import timedelta
from typing import Annotated, Any

import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.governance.erasures import print_outcome
from mnemolog.cli.governance.group import commands, names
from mnemolog.cli.options import duration_option
from mnemolog.cli.parameters import offers
from mnemolog.cli.tables import Table, print_fields, print_table
from mnemolog.cli.terminal import Terminal
from mnemolog.domain.governance.control import RetainedKind
from mnemolog.domain.labels import Classification, Scope
from mnemolog.operations.governance.policy import Policy, RetentionRule

_SETTINGS = (
    "--approval/--no-approval:promotion_needs_approval "
    "--refinement-approval/--no-refinement-approval:refinement_needs_approval --secrets --floor --ceiling --reason"
)
Matching = tuple[RetainedKind | None, Scope | None, Classification | None]


@commands.add("policy", example="policy --tenant acme --keep 90d --kind message")
@offers("memory.set_policy", _SETTINGS)
def policy(
    call: CommandCall,
    reason: str | None = None,
    keep: Annotated[timedelta | None, duration_option("Add or replace a retention rule, such as 90d.")] = None,
    drop_rule: Annotated[bool, typer.Option("--drop-rule", help="Remove a retention rule.")] = False,
    kind: Annotated[RetainedKind | None, typer.Option(help="The rule's kind.")] = None,
    scope: Annotated[Scope | None, typer.Option(help="The rule's scope.")] = None,
    classification: Annotated[Classification | None, typer.Option(help="The rule's classification.")] = None,
    no_floor: Annotated[bool, typer.Option("--no-floor", help="Remove the floor.")] = False,
    no_ceiling: Annotated[bool, typer.Option("--no-ceiling", help="Remove the ceiling.")] = False,
    **given: Any,
) -> None:
    """Show a tenant's policy, after changing what is given."""
    tenant, matching = names(call, "tenant"), (kind, scope, classification)
    if ("floor" in given and no_floor) or ("ceiling" in given and no_ceiling) or (keep and drop_rule):
        raise typer.BadParameter("one setting is both given and removed. Choose.")
    if any(matching) and not (keep or drop_rule):
        raise typer.BadParameter("--kind, --scope and --classification describe a rule. Give --keep or --drop-rule.")
    changes: dict[str, Any] = given | {
        key: None for key, removed in (("floor", no_floor), ("ceiling", no_ceiling)) if removed
    }
    with call.store() as store:
        found = store.policy(**tenant)
        changes |= {"retention": _with_rule(found, matching, keep)} if keep or drop_rule else {}
        if changes:
            found = store.set_policy(**names(call, "tenant", "actor"), **changes, reason=reason)
    call.out.data(found)
    _print_policy(call.out, tenant.get("tenant", "default"), found)


@commands.add("retention", example="retention --dry-run")
@offers("memory.apply_retention", "--dry-run")
def retention(call: CommandCall, dry_run: bool) -> None:
    """Destroy what has been kept for longer than the policy allows: in --tenant, or in all tenants."""
    scope = names(call, "tenant", "actor")
    with call.store() as store:
        receipts = store.apply_retention(**scope, dry_run=dry_run)
    call.out.data(receipts)
    print_outcome(call.out, receipts, dry_run)


def _with_rule(current: Policy, matching: Matching, keep: timedelta | None) -> list[RetentionRule]:
    others = [rule for rule in current.retention if (rule.kind, rule.scope, rule.classification) != matching]
    if keep is None and len(others) == len(current.retention):
        raise mnemolog.NotFound("No rule has just this kind, scope and classification. `mnemolog policy` lists them.")
    return [*others, RetentionRule(keep, *matching)] if keep else others


def _print_policy(out: Terminal, tenant: str, found: Policy) -> None:
    held = {"promotion": found.promotion_needs_approval, "refinement": found.refinement_needs_approval}
    approvals = {what: "needs approval" if needs else "needs no approval" for what, needs in held.items()}
    bounds = {"floor": _period(found.floor), "ceiling": _period(found.ceiling)}
    print_fields(out, {"tenant": tenant, **approvals, "secrets": found.secrets, **bounds})
    rows = [(r.kind or "any", r.scope or "any", r.classification or "any", _period(r.keep)) for r in found.retention]
    if rows:
        out.say()
        print_table(out, Table(("kind", "scope", "classification", "kept for"), rows))


def _period(period: timedelta | None) -> str:
    return "none" if period is None else str(period).removesuffix(", 0:00:00")
