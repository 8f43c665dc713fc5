"""The operations that read patterns."""

from typing import get_args

from mnemolog.domain.access import Access
from mnemolog.domain.learning.patterns import Kind
from mnemolog.domain.values import check_choice, check_count, check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.patterns import results
from mnemolog.operations.patterns.results import Pattern
from mnemolog.operations.search.retrieval import check_query


@operation("patterns.list", "read", action="patterns")
def list_patterns(
    handle: Handle, /, *, kind: Kind | None = None, task_type: str | None = None, limit: int | None = None
) -> list[Pattern]:
    """List the patterns that this handle can see, best supported first.

    Args:
        kind: Only patterns of this kind: `error`, `blind_spot`, `strategy` or `risky_step`.
        task_type: Only patterns of this task type.
        limit: The most patterns to return. By default there is no limit.
    """
    kinds = get_args(Kind) if kind is None else (check_choice(kind, "kind", get_args(Kind)),)
    wanted = None if task_type is None else check_name(task_type, "task_type")
    most = arguments.optional_count(limit, "limit")

    def query(access: Access) -> Reading[list[Pattern]]:
        every = results.patterns_in(handle, access)
        found = [(item, p) for item, p in every if p.kind in kinds and wanted in (None, p.task_type)][:most]
        return Reading([pattern for _, pattern in found], [item for item, _ in found])

    return handle.read(query)[0]


@operation("patterns.get", "read", action="patterns")
def get(handle: Handle, /, id: str) -> Pattern:
    """Get a pattern, with the ids of the episodes behind it.

    Args:
        id: The pattern's id.

    Raises:
        NotFound: This handle can see no pattern with this id, or its episodes no longer bear it out.
    """

    def query(access: Access) -> Reading[Pattern]:
        item, pattern = results.pattern_by_id(handle, access, id)
        return Reading(pattern, [item])

    return handle.read(query)[0]


@operation("patterns.match", "read", action="patterns")
def match(handle: Handle, /, query: str, k: int = 5) -> list[Pattern]:
    """Find the patterns that share words with a task or an error, best first. There may be none.

    Args:
        query: A description of the task, or the text of the error.
        k: The most patterns to return.
    """
    text, most = check_query(query), check_count(k, "k", 1)

    def read(access: Access) -> Reading[list[Pattern]]:
        found = results.matching(handle, access, text, most)
        return Reading([pattern for _, pattern in found], [item for item, _ in found], query=text)

    return handle.read(read)[0]
