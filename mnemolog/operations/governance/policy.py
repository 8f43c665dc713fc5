"""Reading and changing a tenant's policy."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import asdict, replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance import control, targets
from mnemolog.domain.governance.control import PolicySet, RetainedKind, Rule, Rules, Secrets
from mnemolog.domain.governance.retention import KINDS, SCOPES_OF
from mnemolog.domain.labels import CLASSIFICATIONS, SCOPES, Classification, Scope
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.governance.arguments import Name, acting, optional_reason

_MOST_RULES = 200  # more than there are different ones
_LONGEST_DAYS = 365_000
_DESTRUCTIVE = frozenset({"retention", "floor_micros", "ceiling_micros"})


class RetentionRule(Struct, frozen=True):
    """How long to keep what matches. None matches anything."""

    keep: timedelta
    kind: RetainedKind | None = None
    scope: Scope | None = None
    classification: Classification | None = None


class Policy(Struct, frozen=True):
    promotion_needs_approval: bool
    secrets: Secrets
    retention: tuple[RetentionRule, ...]
    floor: timedelta | None
    """Retention removes nothing younger, whatever a rule says."""
    ceiling: timedelta | None
    """Retention removes everything older, with or without a rule."""
    refinement_needs_approval: bool = False


@operation("memory.policy", "inspect", rights=(), also="store")
def policy(handle: Handle, /, *, tenant: Name = OMITTED) -> Policy:
    """The tenant's policy as it stands."""
    return policy_of(acting(handle, tenant).admitted().rules)


@operation("memory.set_policy", "govern", rights=("grant",), also="store")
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
    """Change what is given, and nothing else. `retention` replaces all rules; None removes a floor or a ceiling."""
    changes = _changes(
        promotion_needs_approval=promotion_needs_approval, secrets=secrets, retention=retention, floor=floor,
        ceiling=ceiling, refinement_needs_approval=refinement_needs_approval,
    )  # fmt: skip
    why = optional_reason(reason)

    def decide(batch: Batch, access: Access) -> None:
        targets.require_whole_tenant(access)
        if not _DESTRUCTIVE.isdisjoint(changes):
            access.demand("erase")
        control.set_rules(batch, access.origin, replace(access.rules, **changes), why)

    events, _ = acting(handle, tenant, actor).write(decide, idempotency_key, (changes, why))
    return policy_of(next(e.envelope.facts.rules for e in events if isinstance(e.envelope.facts, PolicySet)))


def policy_of(rules: Rules) -> Policy:
    retention = tuple(
        RetentionRule(timedelta(microseconds=rule.keep_micros), rule.kind, rule.scope, rule.classification)
        for rule in rules.retention
    )
    floor, ceiling = (timedelta(microseconds=m) if m else None for m in (rules.floor_micros, rules.ceiling_micros))
    return Policy(
        rules.promotion_needs_approval, rules.secrets, retention, floor, ceiling, rules.refinement_needs_approval
    )


def _changes(**given: object) -> dict[str, Any]:
    changes = {_FIELDS[key][0]: _FIELDS[key][1](value, key) for key, value in given.items() if value is not OMITTED}
    if not changes:
        raise Invalid(f"Say what to change: any of {', '.join(_FIELDS)}.")
    return changes


def _flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise Invalid(f"{what} must be True or False.")
    return value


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
    "promotion_needs_approval": ("promotion_needs_approval", _flag),
    "refinement_needs_approval": ("refinement_needs_approval", _flag),
    "secrets": ("secrets", lambda value, what: check_choice(value, what, get_args(Secrets))),
    "retention": ("retention", _rules),
    "floor": ("floor_micros", _bound),
    "ceiling": ("ceiling_micros", _bound),
}
