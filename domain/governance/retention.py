"""How long a tenant's policy keeps each category of item."""

from collections.abc import Iterator
from itertools import product
from typing import Literal, get_args

from msgspec import Struct

from mnemolog.domain.governance.control import RetainedKind, Rule, Rules
from mnemolog.domain.labels import CLASSIFICATIONS, SCOPES, Classification, Scope

KINDS: tuple[RetainedKind, ...] = get_args(RetainedKind)
# A run, an artifact or a query is a user's or a project's.
SCOPES_OF: dict[RetainedKind, tuple[Scope, ...]] = {
    "message": ("session",),
    "record": SCOPES,
    "run": ("user", "project"),
    "artifact": ("user", "project"),
    "query": ("user", "project"),
}


class Category(Struct, frozen=True):
    """All that retention knows of an item, apart from its age."""

    kind: RetainedKind
    scope: Scope
    classification: Classification


def keep_micros(rules: Rules, item: Category, agreed: int | Literal["forever"] | None = None) -> int | None:
    """Return how long an item is kept, or None for ever.

    The rule that names the most conditions decides, and among equals the shortest. What an agent's contract has
    `agreed` takes that rule's place, but never outlasts a rule that names a classification.
    """
    binding = (rule for rule in rules.retention if agreed is None or rule.classification)
    matching = [(-len(named), rule.keep_micros) for rule in binding if (named := _met(rule, item)) is not None]
    ruled = min(matching)[1] if matching else None
    # Such a rule only caps a contract, and never at less than the tenant itself would have kept the item.
    if agreed is not None and ruled is not None:
        ruled = max(ruled, keep_micros(rules, item) or 0)
    return bounded(rules, ruled, agreed)


def end_of_lifetime(rules: Rules, recorded_at: int, expires_at: int) -> int:
    """Return when a version that has a `ttl` may be destroyed. The floor keeps it even after reads stop showing it."""
    return max(expires_at, recorded_at + (rules.floor_micros or 0))


def bounded(rules: Rules, *periods: int | Literal["forever"] | None) -> int | None:
    """Return the shortest of some periods, moved to lie between the floor and the ceiling."""
    limits = [period for period in (*periods, rules.ceiling_micros) if isinstance(period, int)]
    return max(min(limits), rules.floor_micros or 0) if limits else None


def limited(rules: Rules) -> Iterator[tuple[Category, int]]:
    """Yield each category that is not kept for ever, with how long it is kept."""
    for kind in KINDS:
        for scope, classification in product(SCOPES_OF[kind], CLASSIFICATIONS):
            category = Category(kind, scope, classification)
            if (keep := keep_micros(rules, category)) is not None:
                yield category, keep


def _met(rule: Rule, item: Category) -> list[str] | None:
    """Return the conditions that a rule names, if the item meets them all."""
    named = [field for field in Category.__struct_fields__ if getattr(rule, field) is not None]
    return named if all(getattr(rule, field) == getattr(item, field) for field in named) else None
