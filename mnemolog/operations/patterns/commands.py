"""`mem.patterns`: what recurs in a handle's episodes."""

import builtins
from datetime import timedelta
from typing import Any, get_args

from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid
from mnemolog.domain.labels import SCOPES, Scope
from mnemolog.domain.learning.patterns import Kind
from mnemolog.domain.results import Record
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice, check_count, check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.forming.model_calls import Model, name_of
from mnemolog.operations.patterns import learner, pruner, queries
from mnemolog.operations.patterns.pruner import Pruning
from mnemolog.operations.patterns.queries import Pattern
from mnemolog.operations.records.versions import PROMOTE, write_record
from mnemolog.operations.search.retrieval import check_query

RECALLED_WITHIN = timedelta(days=30)


def _model_named(*, model: Model | None = None, **others: Any) -> Any:
    return None if model is None else name_of(model)


@operation("patterns.learn", "write", identify=_model_named)
def learn(
    handle: Handle, /, *, model: Model | None = None, idempotency_key: str | None = None
) -> builtins.list[Pattern]:
    """Find patterns in this scope's own episodes, bring the known ones up to date, and list them all.

    With `all_users` it also publishes to the project those that three users share. A `model` only rewords them.
    """
    _model_named(model=model)
    key = None if idempotency_key is None else check_name(idempotency_key, "idempotency_key")
    learner.learn(handle, model, key, publish=handle.address.all_users)
    return list_patterns(handle)


@operation("patterns.list", "read", action="patterns")
def list_patterns(
    handle: Handle, /, *, kind: Kind | None = None, task_type: str | None = None, limit: int | None = None
) -> builtins.list[Pattern]:
    """The patterns that this handle can see, best supported first."""
    kinds = get_args(Kind) if kind is None else (check_choice(kind, "kind", get_args(Kind)),)
    wanted = None if task_type is None else check_name(task_type, "task_type")
    most = arguments.optional_count(limit, "limit")

    def query(access: Access) -> Reading[builtins.list[Pattern]]:
        every = queries.patterns_in(handle, access)
        found = [(item, p) for item, p in every if p.kind in kinds and wanted in (None, p.task_type)][:most]
        return Reading([pattern for _, pattern in found], [item for item, _ in found])

    return handle.read(query)[0]


@operation("patterns.get", "read", action="patterns")
def get(handle: Handle, /, id: str) -> Pattern:
    def query(access: Access) -> Reading[Pattern]:
        item, pattern = queries.pattern_by_id(handle, access, id)
        return Reading(pattern, [item])

    return handle.read(query)[0]


@operation("patterns.match", "read", action="patterns")
def match(handle: Handle, /, query: str, k: int = 5) -> builtins.list[Pattern]:
    """The patterns that bear on a task or an error, best first. It gives none rather than irrelevant ones."""
    text, most = check_query(query), check_count(k, "k", 1)

    def read(access: Access) -> Reading[builtins.list[Pattern]]:
        found = queries.matching(handle, access, text, most)
        return Reading([pattern for _, pattern in found], [item for item, _ in found], query=text)

    return handle.read(read)[0]


@operation("patterns.promote", "write", action=PROMOTE)
def promote(handle: Handle, /, id: str, *, scope: Scope = "project", idempotency_key: str | None = None) -> Record:
    """Copy a pattern to a wider scope. Where the policy asks for approval, this gives a `Proposal`."""
    change = records.Change(scope=check_choice(scope, "scope", SCOPES))
    return write_record(handle, _plan_promote, (check_name(id, "id"), change), idempotency_key)


@operation("patterns.prune", "write")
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

    It is safe to repeat as it is, so the key is accepted and not stored.
    """
    if not isinstance(dry_run, bool):
        raise Invalid("dry_run must be True or False.")
    if idempotency_key is not None:
        check_name(idempotency_key, "idempotency_key")
    ages = duration_micros(older_than, "older_than"), duration_micros(recalled_within, "recalled_within")
    return pruner.prune(handle.inspecting() if dry_run else handle, *ages, dry_run)


def _plan_promote(batch: Batch, access: Access, id: str, change: records.Change) -> records.Write:
    if getattr(access.require(batch.streams, id, "pattern").envelope.facts, "form", None) != "pattern":
        raise access.not_found(id, "pattern")
    return records.plan_promote(batch, access, id, change)
