"""Reading and changing a tenant's policy."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import asdict, replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.actions import Action
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance import control, targets
from mnemolog.domain.governance.control import PolicySet, RetainedKind, Rule, Rules, Secrets
from mnemolog.domain.governance.retention import KINDS, SCOPES_OF
from mnemolog.domain.labels import CLASSIFICATIONS, SCOPES, Classification, Scope
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice, check_flag
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.handle import Handle
from mnemolog.engine.shared_shapes import RETENTION_RULES
from mnemolog.engine.table import operation
from mnemolog.operations.governance.arguments import Name, acting, optional_reason

POLICY = Action("policy", (), sweep="none")
_MOST_RULES = 200  # there are fewer combinations of kind, scope and classification than this
_LONGEST_DAYS = 365_000
_DESTRUCTIVE = frozenset({"retention", "floor_micros", "ceiling_micros"})


class RetentionRule(Struct, frozen=True):
    """How long to keep the items that match. Of the rules that match an item, the one with most conditions decides.

    Args:
        keep: How long an item is kept after it was last written to.
        kind: The kind that matches: `message`, `record`, `run`, `artifact` or `query`. None matches any.
        scope: The scope that matches. None matches any.
        classification: The classification that matches. None matches any.
    """

    keep: timedelta
    kind: RetainedKind | None = None
    scope: Scope | None = None
    classification: Classification | None = None


class Policy(Struct, frozen=True):
    """A tenant's policy. `set_policy` explains each setting."""

    promotion_needs_approval: bool
    secrets: Secrets
    retention: tuple[RetentionRule, ...]
    floor: timedelta | None
    """Retention removes nothing younger, whatever a rule says."""
    ceiling: timedelta | None
    """Retention removes everything older, with or without a rule."""
    refinement_needs_approval: bool = False


@operation("memory.policy", "inspect", action=POLICY, also="store")
def policy(handle: Handle, /, *, tenant: Name = OMITTED) -> Policy:
    """Return the tenant's policy as it stands.

    Args:
        tenant: The tenant to act in. A store uses its default tenant unless one is named, and a `Memory` its own.
    """
    return _presented(acting(handle, tenant).admitted().rules)


@operation(
    "memory.set_policy", "govern", rights=("grant",), sweep="none", also="store", shapes={"retention": RETENTION_RULES}
)
def set_policy(
    handle: Handle,
    /,
    *,
    tenant: Name = OMITTED,
    promotion_needs_approval: bool | Omitted = OMITTED,
    refinement_needs_approval: bool | Omitted = OMITTED,
    secrets: Secrets | Omitted = OMITTED,
    retention: Sequence[RetentionRule | Mapping[str, Any]] | Omitted = OMITTED,
    floor: timedelta | Omitted | None = OMITTED,
    ceiling: timedelta | Omitted | None = OMITTED,
    reason: str | None = None,
    actor: Name = OMITTED,
    idempotency_key: str | None = None,
) -> Policy:
    """Change the settings of the tenant's policy that are given, and leave the others as they are.

    A token needs the `grant` right for the whole tenant, and `erase` too to change `retention`, `floor` or `ceiling`.

    Args:
        tenant: The tenant to act in. A store uses its default tenant unless one is named, and a `Memory` its own.
        promotion_needs_approval: Whether a promotion waits until a second actor approves it.
        refinement_needs_approval: Whether a refinement is adopted only by a second actor.
        secrets: What happens to keys, tokens and card numbers before they reach the log: `allow`, `redact` or `refuse`.
        retention: The rules for how long items are kept, which replace all the present ones. Each is a `RetentionRule`
            or a dict of its fields. They also cover what is already stored.
        floor: The age below which retention destroys nothing, whatever a rule says. None removes the floor.
        ceiling: The age at which retention destroys everything, with or without a rule. None removes the ceiling.
        reason: Why the policy changes, which is kept, and repeated in the governance receipt.
        actor: Who changes it, for the audit tables. Under a token the actor comes from the grant.
        idempotency_key: A name for this call. Repeating the call with the same key changes nothing, and gives the first
            result.

    Returns:
        The whole policy after the change.
    """
    changes, why = _changes(locals()), optional_reason(reason)

    def decide(batch: Batch, access: Access) -> None:
        targets.require_whole_tenant(access)
        if not _DESTRUCTIVE.isdisjoint(changes):
            access.demand("erase")
        control.set_rules(batch, access.origin, replace(access.rules, **changes), why)

    events, _ = acting(handle, tenant, actor).write(decide, idempotency_key, (changes, why))
    return _presented(next(e.envelope.facts.rules for e in events if isinstance(e.envelope.facts, PolicySet)))


def _presented(rules: Rules) -> Policy:
    retention = tuple(
        RetentionRule(timedelta(microseconds=rule.keep_micros), rule.kind, rule.scope, rule.classification)
        for rule in rules.retention
    )
    floor, ceiling = (timedelta(microseconds=m) if m else None for m in (rules.floor_micros, rules.ceiling_micros))
    return Policy(
        rules.promotion_needs_approval, rules.secrets, retention, floor, ceiling, rules.refinement_needs_approval
    )


def _changes(given: Mapping[str, object]) -> dict[str, Any]:
    """Check the settings among the arguments of `set_policy`, and return them as fields of `Rules`."""
    changes = {field: check(given[key], key) for key, (field, check) in _FIELDS.items() if given[key] is not OMITTED}
    if not changes:
        raise Invalid(f"Say what to change: any of {', '.join(_FIELDS)}.")
    return changes


def _period(value: object, what: str) -> int:
    micros = duration_micros(value, what)
    limits.enforce(what, timedelta(microseconds=micros).days, _LONGEST_DAYS, "days", "Leave it out for no limit.")
    return micros


def _bound(value: object, what: str) -> int | None:
    return None if value is None else _period(value, what)


def _rules(given: object, what: str) -> tuple[Rule, ...]:
    if not isinstance(given, list | tuple):
        raise Invalid(f"{what} must be a list of rules, such as [{{'kind': 'message', 'keep': timedelta(days=90)}}].")
    limits.enforce(what, len(given), _MOST_RULES, "rules", "Use broader ones.")
    rules = tuple(_rule(entry, f"Retention rule {number}") for number, entry in enumerate(given, 1))
    if len({(rule.kind, rule.scope, rule.classification) for rule in rules}) < len(rules):
        raise Invalid("Two retention rules have the same kind, scope and classification. Keep one of them.")
    return rules


def _rule(entry: object, what: str) -> Rule:
    fields = asdict(entry) if isinstance(entry, RetentionRule) else entry
    # A misspelt condition must not leave a rule that matches everything.
    if not isinstance(fields, Mapping) or not set(fields) <= set(RetentionRule.__struct_fields__):
        raise Invalid(f"{what} must be a RetentionRule, or a dict of keep and any of kind, scope and classification.")
    choices = {"kind": KINDS, "scope": SCOPES, "classification": CLASSIFICATIONS}
    named = {k: check_choice(fields[k], f"{what}'s {k}", choices[k]) for k in choices if fields.get(k) is not None}
    rule = Rule(_period(fields.get("keep"), f"{what}'s keep"), **named)
    if rule.kind and rule.scope and rule.scope not in (scopes := SCOPES_OF[rule.kind]):
        raise Invalid(f"{what} would match nothing: the scope of every {rule.kind} is {' or '.join(scopes)}.")
    return rule


# For each argument of `set_policy`, its field of `Rules` and its check.
_FIELDS: dict[str, tuple[str, Callable[[object, str], object]]] = {
    "promotion_needs_approval": ("promotion_needs_approval", check_flag),
    "refinement_needs_approval": ("refinement_needs_approval", check_flag),
    "secrets": ("secrets", lambda value, what: check_choice(value, what, get_args(Secrets))),
    "retention": ("retention", _rules),
    "floor": ("floor_micros", _bound),
    "ceiling": ("ceiling_micros", _bound),
}
