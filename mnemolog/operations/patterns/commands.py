"""The operations that learn, promote and prune patterns."""

from datetime import timedelta
from typing import Any

from mnemolog.domain.labels import SCOPES, Scope
from mnemolog.domain.learning.patterns import plan_promote
from mnemolog.domain.record_events import Change
from mnemolog.domain.results import Record
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice, check_name
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.forming.model_calls import Model, name_of
from mnemolog.operations.patterns import learner, pruner
from mnemolog.operations.patterns.learner import LEARN
from mnemolog.operations.patterns.pruner import PRUNE, Pruning
from mnemolog.operations.patterns.queries import list_patterns
from mnemolog.operations.patterns.results import Pattern
from mnemolog.operations.records.versions import PROMOTE, write_record

RECALLED_WITHIN = timedelta(days=30)


def _model_named(*, model: Model | None = None, **others: Any) -> Any:
    """A run records only the model's name."""
    return None if model is None else name_of(model)


@operation("patterns.learn", "write", action=LEARN, identify=_model_named)
def learn(handle: Handle, /, *, model: Model | None = None, idempotency_key: str | None = None) -> list[Pattern]:
    """Find the patterns in this scope's own episodes, and bring the known ones up to date.

    A handle with `all_users` also publishes to the project the patterns that at least three users share.

    Args:
        model: A language model that rewords each pattern once. It sees only the pattern's masked text, and finds
            nothing itself.
        idempotency_key: A name for this call. Repeating the call with the same key writes no patterns again.

    Returns:
        All the patterns that this handle can see, best supported first.

    Raises:
        Denied: The handle has `all_users`, and the tenant's policy wants approval for whatever is shared.
    """
    _model_named(model=model)
    key = None if idempotency_key is None else check_name(idempotency_key, "idempotency_key")
    learner.learn(handle, model, key, publish=handle.address.all_users)
    return list_patterns(handle)


@operation("patterns.promote", "write", action=PROMOTE)
def promote(handle: Handle, /, id: str, *, scope: Scope = "project", idempotency_key: str | None = None) -> Record:
    """Copy a pattern to a wider scope. The copy shows the original's counts, and is erased with it.

    Args:
        id: The pattern's id.
        scope: Where the copy goes: `agent`, `project` or `global`.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The copy or, where the tenant's policy asks for approval, a `Proposal` that waits for review.
    """
    change = Change(scope=check_choice(scope, "scope", SCOPES))
    return write_record(handle, plan_promote, (check_name(id, "id"), change), idempotency_key)


@operation("patterns.prune", "write", action=PRUNE)
def prune(
    handle: Handle,
    /,
    older_than: timedelta,
    *,
    recalled_within: timedelta = RECALLED_WITHIN,
    dry_run: bool = False,
    idempotency_key: str | None = None,
) -> Pruning:
    """Learn, and then destroy the content of old episodes that repeat a newer one. This can't be undone.

    Patterns keep their support. Episodes that a hold, a contract or the tenant's floor protects are spared. It takes
    the `erase` right, and a handle with `all_users` prunes for every user.

    Args:
        older_than: How long ago an episode must have been recorded.
        recalled_within: Spare the episodes that were recalled, listed or fetched within this period.
        dry_run: Only count what would be pruned.
        idempotency_key: A name for this call. It is not stored, because pruning is safe to repeat without one.

    Returns:
        How many episodes were pruned and how many were spared, with the ids of the erasure receipts.
    """
    if idempotency_key is not None:
        check_name(idempotency_key, "idempotency_key")
    ages = duration_micros(older_than, "older_than"), duration_micros(recalled_within, "recalled_within")
    return pruner.prune(handle.inspecting() if dry_run else handle, *ages, dry_run)
