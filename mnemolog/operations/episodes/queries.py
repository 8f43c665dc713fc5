"""The operations that read episodes."""

import contextvars
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import limits, timeline
from mnemolog.domain.access import Access
from mnemolog.domain.errors import NotFound
from mnemolog.domain.filters import compile_filter
from mnemolog.domain.labels import Trust
from mnemolog.domain.learning.episodes import OUTCOMES, Episode, Outcome
from mnemolog.domain.values import check_choice, check_count, check_name, check_names
from mnemolog.engine import arguments, pipeline
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import composite, operation
from mnemolog.engine.transport import Transport
from mnemolog.operations.episodes.finder import Criteria, Finder, patterns_for
from mnemolog.operations.episodes.recall_requests import understood
from mnemolog.operations.patterns.results import Pattern
from mnemolog.operations.search import retrieval

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

RECENCY = 0.2
_PREFETCHING_THREADS = 4


class Recall(Struct, frozen=True):
    """What `recall` found. It is a sequence of the episodes, best first."""

    episodes: list[Episode]
    scores: list[float]
    """From 0 to 1. Episodes that were listed rather than ranked all have 1."""
    patterns: list[Pattern]
    receipt: str | None
    warning: str | None

    def __iter__(self) -> Iterator[Episode]:
        return iter(self.episodes)

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, index: int) -> Episode:
        return self.episodes[index]


@operation("episodes.get", "read", action="episodes")
def get(handle: Handle, /, id: str, *, known_at: datetime | None = None) -> Episode:
    """Get an episode, with its evaluations.

    Args:
        id: The episode's id.
        known_at: Answer as the store would have at this time, without later evaluations.

    Raises:
        NotFound: This handle can see no episode with this id, or it has been forgotten, pruned or erased.
    """
    criteria = Criteria(arguments.selection(known_at=known_at))

    def query(access: Access) -> Reading[Episode]:
        stream = access.require(handle.log, id, "episode").envelope.stream
        for found in Finder(handle, access, criteria).one(stream):
            return Reading(found.episode, [found.item])
        raise NotFound(f"{id} is not an episode, or it has been forgotten, pruned or erased. Check the id.")

    return handle.read(query)[0]


@operation("episodes.list", "read", action="episodes")
def list_episodes(
    handle: Handle,
    /,
    *,
    outcome: Outcome | None = None,
    failure: str | None = None,
    task_type: str | None = None,
    domain: str | None = None,
    role: str | None = None,
    where: dict[str, Any] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    known_at: datetime | None = None,
    limit: int | None = None,
    after: Episode | str | None = None,
) -> list[Episode]:
    """List episodes, newest first.

    Args:
        outcome: Only episodes whose present outcome is this.
        failure: Only episodes with this class of failure.
        task_type: Only episodes of this task type.
        domain: Only episodes in this domain.
        role: Only episodes in this role.
        where: A filter on an episode's fields and its metadata, written as for a search.
        since: Only episodes that happened at this time or later.
        until: Only episodes that happened before this time.
        known_at: Answer as the store would have at this time, without later episodes and evaluations.
        limit: The most episodes to return. By default there is no limit.
        after: The last episode of the previous page, or its id.
    """
    criteria, most = _criteria(locals()), arguments.optional_count(limit, "limit")

    def query(access: Access) -> Reading[list[Episode]]:
        before = None if after is None else _place(handle, access, getattr(after, "id", after))
        found = Finder(handle, access, criteria).newest(most, before=before)
        return Reading([one.episode for one in found], [one.item for one in found])

    return handle.read(query)[0]


@operation("episodes.recall", "read", action="episodes")
def recall(
    handle: Handle,
    /,
    query: str = "",
    k: int = 5,
    *,
    outcome: Outcome | None = None,
    failure: str | None = None,
    task_type: str | None = None,
    domain: str | None = None,
    role: str | None = None,
    where: dict[str, Any] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    known_at: datetime | None = None,
    min_trust: Trust | None = None,
    exclude: Sequence[str] = (),
    recency: float = RECENCY,
    min_score: float = 0.1,
    patterns: int = 3,
) -> Recall:
    """Find the episodes that are most like a task, and the patterns that match it.

    Args:
        query: A description of the task, or a request such as "the last five failures with ambiguous requirements". If
            it is empty, the answer is the newest episodes.
        k: The most episodes to return. A number in a request replaces it.
        outcome: Only episodes whose present outcome is this.
        failure: Only episodes with this class of failure.
        task_type: Only episodes of this task type.
        domain: Only episodes in this domain.
        role: Only episodes in this role.
        where: A filter on an episode's fields and its metadata, written as for a search.
        since: Only episodes that happened at this time or later.
        until: Only episodes that happened before this time.
        known_at: Answer as the store would have at this time, without later episodes and evaluations.
        min_trust: Only episodes and patterns that are trusted at least this much.
        exclude: The ids of episodes to leave out.
        recency: The part of a score, from 0 to 1, that halves every 30 days.
        min_score: Ranked episodes that score less than this are dropped.
        patterns: The most patterns to return.

    Returns:
        A sequence of episodes, best first, that also has `scores`, `patterns`, `receipt` and `warning`.
    """
    asked = understood(retrieval.check_query(query))
    criteria = _criteria(locals() | {"outcome": outcome or asked.outcome})
    most, most_patterns = asked.most or check_count(k, "k", 1), check_count(patterns, "patterns")
    limits.enforce("The recall", max(most, most_patterns), limits.HITS, "results", "Page through list() instead.")
    shares = arguments.share(recency, "recency"), arguments.share(min_score, "min_score")

    def read(access: Access) -> Reading[Recall]:
        finder = Finder(handle, access, criteria, most)
        found = finder.answer(asked, most, *shares)
        matched = patterns_for(handle, access, asked.topic or task_type or "", most_patterns, criteria)
        episodes, scores = [one.episode for one in found], [one.score for one in found]
        answer = Recall(episodes, scores, [pattern for _, pattern in matched], None, finder.warning)
        return Reading(answer, [one.item for one in found] + [item for item, _ in matched], query=query)

    answer, receipt = handle.read(read)
    return replace(answer, receipt=receipt)


@composite("episodes.prefetch")
def prefetch(transport: Transport, /, query: str = "", k: int = 5, **options: Any) -> "Future[Recall]":
    """Start `recall` on another thread. In a run it is a recorded read, so take its result before the run ends.

    Args:
        query: A description of the task, or a request such as "the last five failures with ambiguous requirements". If
            it is empty, the answer is the newest episodes.
        k: The most episodes to return. A number in a request replaces it.
        **options: The other arguments of `recall`.

    Returns:
        A future whose `result()` returns what `recall` found, or raises its error.
    """
    call = recall.bind(query, k, **options)
    return _workers(os.getpid()).submit(contextvars.copy_context().run, pipeline.run, transport, call)


@functools.cache
def _workers(process: int) -> "ThreadPoolExecutor":
    """Each process gets a pool of its own, because threads don't survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_PREFETCHING_THREADS, "mnemolog-prefetch")


def _criteria(given: Mapping[str, Any]) -> Criteria:
    """Make the criteria from the arguments of `list` or `recall`."""
    named = (name for name in ("failure", "task_type", "domain", "role") if given[name] is not None)
    filters = compile_filter({name: check_name(given[name], name) for name in named}), compile_filter(given["where"])
    return Criteria(
        arguments.selection(**{name: given.get(name) for name in ("since", "until", "known_at", "min_trust")}),
        None if given["outcome"] is None else check_choice(given["outcome"], "outcome", OUTCOMES),
        tuple(filter(None, filters)),
        check_names(given.get("exclude", ()), "exclude"),
    )


def _place(handle: Handle, access: Access, episode: object) -> tuple[int, int]:
    """The time and position of an episode, which is where the next page starts."""
    envelope = timeline.require_current(handle.log, access, episode, "episode", access.now)
    if getattr(envelope.facts, "form", None) != "episode":
        raise access.not_found(episode, "episode")
    return timeline.start(envelope), envelope.position
