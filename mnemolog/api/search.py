"""The methods of `Memory` that search and count."""

import functools
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec.structs import replace

from mnemolog.api import arguments, retrieval
from mnemolog.api.arguments import OMITTED, Omitted
from mnemolog.api.handle import Handle, Reading
from mnemolog.api.presenter import Presenter
from mnemolog.api.results import Artifact, Hit, Hits, Passage, Record, hit_of
from mnemolog.api.retrieval import Retrieval
from mnemolog.api.runs.recorded import recorded
from mnemolog.api.twins import twin
from mnemolog.domain import documents, reinforcement, sessions
from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.ids import split_reference
from mnemolog.domain.labels import Trust
from mnemolog.domain.values import check_names
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.terms import query_terms
from mnemolog.projections.search.passages import best_passage

if TYPE_CHECKING:
    from mnemolog.projections.search.ranking import Ranked

S = TypeVar("S", bound=Callable[..., Hits])


def _with_passages(search: S) -> S:
    """Passages are cut outside the run's step, so that a recording holds references and no copy of an artifact."""

    @functools.wraps(search)
    def call(self: "SearchMethods", *args: Any, **kwargs: Any) -> Hits:
        hits = search(self, *args, **kwargs)
        query = args[0] if args else kwargs["query"]
        return Hits([_passage(self._handle, hit, query) for hit in hits], hits.receipt, hits.scope, hits.warning)

    return cast(S, call)


class SearchMethods:
    _handle: Handle

    @_with_passages
    @recorded("memory.search", "read")
    def search(
        self,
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
        """The `k` best messages, records and artifacts, by keywords and meaning. The query is text, never syntax.

        `expand` also brings in records up to that many links or shared entities away from the best.
        """
        query, options = retrieval.check_query(query), retrieval.options(k, weights, min_score, half_life, expand)
        selection = arguments.selection(
            kinds=kinds,
            where=where,
            min_trust=min_trust,
            valid_at=valid_at,
            known_at=known_at,
            since=since,
            until=until,
        )
        session_name = arguments.optional_name(session, "session")
        handle = self._handle

        def run(access: Access) -> Reading[tuple[list[Hit], str | None]]:
            only = session_name and handle.log.lookup(sessions.session_name(access.home, session_name))
            search, present = (
                Retrieval(handle, access, replace(selection, session=only), options),
                handle.present(access),
            )
            ranked = search.best(query)
            at = min((time for time in (selection.valid_at, selection.known_at) if time is not None), default=None)
            lines_in = functools.cache(lambda outline: documents.lines_in(handle.log, outline, at))
            hits = [_hit(present, r, lines_in) for r in ranked]
            return Reading((hits, search.warning), [r.item for r in ranked], query=query)

        (hits, warning), receipt = handle.read("search", run)
        return Hits(hits, receipt, handle.address.describe(), warning)

    @recorded("memory.count", "read")
    def count(
        self,
        *,
        kinds: Sequence[str] | None = None,
        where: dict[str, Any] | None = None,
        min_trust: Trust | None = None,
        valid_at: datetime | None = None,
        known_at: datetime | None = None,
    ) -> int:
        """How many current messages, records and artifacts this handle can see."""
        selection = arguments.selection(
            kinds=kinds, where=where, min_trust=min_trust, valid_at=valid_at, known_at=known_at
        )
        items = self._handle.derived.items
        return self._handle.read(
            "count", lambda access: Reading(items.query(lambda db: queries.count(db, Gate(access, selection))))
        )[0]

    @recorded("memory.reinforce", "write")
    def reinforce(self, items: Sequence[Hit | str], *, idempotency_key: str | None = None) -> None:
        """Say that these were of use, which renews and slows their forgetting curves. Reading alone never does."""
        given = [getattr(item, "id", item) for item in items] if isinstance(items, list | tuple | Hits) else items
        ids = check_names(given, "items")
        self._handle.write("reinforce", lambda b, a: reinforcement.reinforce(b, a, ids), idempotency_key, ids)

    areinforce = twin(reinforce)
    asearch = twin(search)
    acount = twin(count)


def _hit(present: Presenter, ranked: "Ranked", lines_in: Callable[[str], dict[str, list[int]]]) -> Hit:
    """A chunk that only moved isn't written again, so its lines come from the outline, which it cites."""
    item, lines = present.item(ranked.item), None
    if isinstance(item, Record) and item.kind == "document" and item.sources:
        lines = lines_in(split_reference(item.sources[0])[0]).get(item.id)
    return hit_of(item, ranked.score, ranked.signals, lines)


def _passage(handle: Handle, hit: Hit, query: str) -> Hit:
    if not isinstance(item := hit.item, Artifact):
        return hit
    event = handle.log.event(item.id, item.version)
    body = body_of(event) if event else None
    text = best_passage(body.text if body else "", query_terms(query)) or item.name
    return Passage(hit.id, hit.kind, text, hit.score, hit.metadata, hit.explanation, item)
