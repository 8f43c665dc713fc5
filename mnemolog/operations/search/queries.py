"""The operations that search and count what a handle can see."""

import functools
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from mnemolog.domain import documents, reinforcement, sessions
from mnemolog.domain.access import Access
from mnemolog.domain.actions import AUTHORIZE
from mnemolog.domain.bodies import body_of
from mnemolog.domain.ids import split_reference
from mnemolog.domain.labels import Trust
from mnemolog.domain.results import Artifact, Hit, Hits, Passage, Record, hit_of
from mnemolog.domain.values import check_names
from mnemolog.engine import arguments, pipeline
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.operation import Call
from mnemolog.engine.presenter import Presenter
from mnemolog.engine.runs.call_context import is_inside_a_call
from mnemolog.engine.table import operation
from mnemolog.engine.transport import Transport
from mnemolog.operations.artifacts import versions as artifacts
from mnemolog.operations.search import retrieval
from mnemolog.operations.search.retrieval import Retrieval
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.search.passages import best_passage
from mnemolog.replay.loop import Progress, quiet

if TYPE_CHECKING:
    from mnemolog.projections.search.ranking import Ranked


def _with_passages(transport: Transport, call: Call[Hits], proceed: Callable[[], Hits]) -> Hits:
    """Passages are cut outside the run's step, so that a recording holds references and no copy of an artifact."""
    hits, query = proceed(), call.arguments["query"]
    if is_inside_a_call():  # a server is carrying out the step of a client's run
        return hits
    shown = [
        pipeline.run(transport, passage.bind(hit, query))
        if isinstance(hit.item, Artifact) and not isinstance(hit, Passage)
        else hit
        for hit in hits
    ]
    return Hits(shown, hits.receipt, hits.scope, hits.warning)


@operation("memory.search", "read", around=_with_passages)
def search(
    handle: Handle,
    /,
    query: str,
    k: int = 10,
    *,
    kinds: Sequence[str] | None = None,
    where: dict[str, Any] | None = None,
    min_trust: Trust | None = None,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    session: str | Omitted = OMITTED,
    weights: Mapping[str, float] | None = None,
    min_score: float = 0.0,
    half_life: timedelta = retrieval.HALF_LIFE,
    expand: int = 0,
) -> Hits:
    """Find the messages, records and artifacts that best match a query, by keywords and by meaning.

    Args:
        query: What to look for. It is plain text, and never syntax.
        k: The most hits to return.
        kinds: The kinds of item to include, such as `message`, `record`, `document`, `summary` or `artifact`.
        where: Conditions on metadata, such as `{"topic": "billing", "priority": {"$gte": 2}}`.
        min_trust: Leave out whatever is trusted less than this.
        valid_at: Answer with what was true at this time. By default that is now.
        known_at: Answer with only what had been recorded by this time.
        since: Return only what was said, or became true, at or after this time.
        until: Return only what was said, or became true, before this time.
        session: Search only the session with this name.
        weights: A factor for the strength of each named signal, such as `{"meaning": 2, "recency": 1}`.
        min_score: The lowest score to return, from 0 to 1. About 0.5 separates related items from unrelated ones.
        half_life: The time in which the `recency` and `strength` signals halve.
        expand: Also bring in records up to this many links or shared entities away from the best hits.

    Returns:
        The hits, best first. Their `receipt` is the id of the read receipt, and `warning` says why they are degraded,
        if they are.
    """
    query, options = retrieval.check_query(query), retrieval.options(k, weights, min_score, half_life, expand)
    times = {"valid_at": valid_at, "known_at": known_at, "since": since, "until": until}
    selection = arguments.selection(kinds=kinds, where=where, min_trust=min_trust, **times)
    session_name = arguments.optional_name(session, "session")

    def run(access: Access) -> Reading[tuple[list[Hit], str | None]]:
        only = session_name and handle.log.lookup(sessions.session_name(access.home, session_name))
        search = Retrieval(handle, access, replace(selection, session=only), options)
        present = handle.present(access)
        ranked = search.best(query)
        at = min((time for time in (selection.valid_at, selection.known_at) if time is not None), default=None)
        lines_in = functools.cache(lambda outline: documents.lines_in(handle.log, outline, at))
        hits = [_hit(present, r, lines_in) for r in ranked]
        return Reading((hits, search.warning), [r.item for r in ranked], query=query)

    (hits, warning), receipt = handle.read(run)
    return Hits(hits, receipt, handle.address.describe(), warning)


@operation("memory.count", "read")
def count(
    handle: Handle,
    /,
    *,
    kinds: Sequence[str] | None = None,
    where: dict[str, Any] | None = None,
    min_trust: Trust | None = None,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
) -> int:
    """Count the current messages, records and artifacts that this handle can see.

    Args:
        kinds: The kinds of item to include, such as `message`, `record`, `document`, `summary` or `artifact`.
        where: Conditions on metadata, such as `{"topic": "billing", "priority": {"$gte": 2}}`.
        min_trust: Leave out whatever is trusted less than this.
        valid_at: Answer with what was true at this time. By default that is now.
        known_at: Answer with only what had been recorded by this time.
    """
    selection = arguments.selection(kinds=kinds, where=where, min_trust=min_trust, valid_at=valid_at, known_at=known_at)
    items = handle.derived.items
    return handle.read(lambda access: Reading(items.query(lambda db: queries.count(db, Gate(access, selection)))))[0]


@operation("memory.reinforce", "write")
def reinforce(handle: Handle, /, items: Sequence[Hit | str], *, idempotency_key: str | None = None) -> None:
    """Say that some items were of use, which renews and slows their forgetting curves. Reading never does that.

    Args:
        items: Hits, or the ids of items.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    given = [getattr(item, "id", item) for item in items] if isinstance(items, list | tuple | Hits) else items
    ids = check_names(given, "items")
    handle.write(lambda batch, access: reinforcement.reinforce(batch, access, ids), idempotency_key, ids)


def _hit(present: Presenter, ranked: "Ranked", lines_in: Callable[[str], dict[str, list[int]]]) -> Hit:
    """A chunk that only moved isn't written again, so its lines come from the outline, which it cites."""
    item, lines = present.item(ranked.item), None
    if isinstance(item, Record) and item.kind == "document" and item.sources:
        lines = lines_in(split_reference(item.sources[0])[0]).get(item.id)
    return hit_of(item, ranked.score, ranked.signals, lines)


@operation("search.passage", "inspect", served=False)
def passage(handle: Handle, /, hit: Hit, query: str) -> Hit:
    """Cut the best passage from an artifact. It has no route, since it relies on the search's gate and receipt."""
    if not isinstance(item := hit.item, Artifact):
        return hit
    event = handle.log.event(item.id, item.version)
    body = body_of(event) if event else None
    text = best_passage(body.text if body else "", query) or item.name
    return Passage(hit.id, hit.kind, text, hit.score, hit.metadata, hit.explanation, item)


@operation("client.passage", "inspect")
def passage_for_client(handle: Handle, /, artifact: str, query: str) -> str:
    """Get the passage of an artifact that a search would show.

    Args:
        artifact: The artifact's id and version, joined by a dot.
        query: The text that was searched for.
    """
    return passage(handle, hit_of(artifacts.get(handle, artifact), 0, {}), retrieval.check_query(query)).text


@operation("memory.sync", "inspect", action=AUTHORIZE)
def sync(handle: Handle, /, *, progress: Progress = quiet) -> None:
    """Wait until all that this handle can see has been indexed and embedded.

    Args:
        progress: A function that is told the task, how much of it is done, and its total.

    Raises:
        Unavailable: The embedder failed.
    """
    derived = handle.derived
    derived.catch_up(progress)
    if derived.embedding:
        derived.embedding.catch_up(handle.admitted().partitions, progress)
