"""Choosing the newest or the most relevant episodes, inside a read that is already open."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

import apsw
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.filters import Filter
from mnemolog.domain.learning.episodes import Episode, Outcome
from mnemolog.engine.handle import Handle
from mnemolog.operations.episodes.recall_requests import RecallRequest
from mnemolog.operations.episodes.results import presented
from mnemolog.operations.patterns import results as lessons
from mnemolog.operations.patterns.results import Pattern
from mnemolog.operations.search import retrieval
from mnemolog.projections.items import episodes, queries
from mnemolog.projections.items.gate import Gate, Selection
from mnemolog.projections.items.rows import Item
from mnemolog.projections.items.terms import query_terms
from mnemolog.projections.search import details
from mnemolog.projections.search.options import DEFAULT_WEIGHTS

_PAGE = 200
_SHORTLIST = 30
_DETAIL_CHARACTERS = 20_000
_DETAILS_WEIGHT = 1.0
# The signals left at 0 are about conversations, or about facts that replace one another.
_WEIGHTS = dict.fromkeys(DEFAULT_WEIGHTS, 0.0) | dict.fromkeys(("keywords", "meaning", "exact", "reranker"), 1.0)


class Criteria(NamedTuple):
    selection: Selection = Selection()
    outcome: Outcome | None = None
    filters: tuple[Filter, ...] = ()  # they test an episode as callers see it, with its present outcome and class
    exclude: tuple[str, ...] = ()

    def fit(self, episode: Episode) -> bool:
        if not self.filters:
            return True
        fields = ((name, getattr(episode, name)) for name in Episode.__struct_fields__)
        given = {name: list(v) if isinstance(v, tuple) else v for name, v in fields if v is not None}
        return all(test(given | episode.metadata) for test in self.filters)


class EpisodeHit(NamedTuple):
    item: Item
    episode: Episode
    score: float = 1.0


class Finder(retrieval.Retrieval):
    def __init__(self, handle: Handle, access: Access, criteria: Criteria, k: int = 1) -> None:
        options = retrieval.options(min(max(k, _SHORTLIST), limits.HITS), _WEIGHTS)
        super().__init__(handle, access, replace(criteria.selection, kinds=("episode",)), options)
        self._criteria, self._present, self._now = criteria, handle.present(access), access.now
        episodes.narrow(self._gate, criteria.outcome, criteria.exclude)

    def one(self, stream: str) -> list[EpisodeHit]:
        def query(db: apsw.Connection) -> list[EpisodeHit]:
            item = queries.record(db, self._gate, stream)
            return self._found(db, [item] if item else [])

        return self._derived.items.query(query)

    def newest(
        self, most: int | None, test: Callable[[Episode], bool] | None = None, before: tuple[int, int] | None = None
    ) -> list[EpisodeHit]:
        def query(db: apsw.Connection) -> list[EpisodeHit]:
            with closing(episodes.newest_first(db, self._gate, before)) as items:
                fitting = (found for found in self._each(db, items) if test is None or test(found.episode))
                return list(islice(fitting, most))

        return self._derived.items.query(query)

    def answer(self, asked: RecallRequest, k: int, recency: float, min_score: float) -> list[EpisodeHit]:
        if not asked.topic.strip():
            return self.newest(k)
        if asked.newest or asked.failure:
            return self.newest(k, lambda episode: asked.is_about(_all_words(episode), episode.failure))
        return [found for found in self.relevant(asked.topic, recency) if found.score >= min_score][:k]

    def relevant(self, text: str, recency: float) -> list[EpisodeHit]:
        """Rank episodes for a text, best first.

        The index makes a shortlist by their tasks and errors. The words of their steps, inputs and outputs then add to
        their scores.
        """
        if not self._derived.items.query(lambda db: episodes.exist(db, self._gate.values["partitions"])):
            return []
        if self._criteria.filters:
            episodes.keep(self._gate, [found.item.position for found in self.newest(None)])
        if not (hits := self.best(text)):
            return []
        shortlist = self._derived.items.query(lambda db: presented(db, self._gate, self._present, [h[0] for h in hits]))
        by_details = details.scores(query_terms(text), [_all_words(episode) for _, episode in shortlist])
        totals = [
            (hit.score / hits[0].score + _DETAILS_WEIGHT * more) * (1 - recency + recency * self._freshness(hit.item))
            for hit, more in zip(hits, by_details, strict=True)
        ]
        scale = hits[0].score / (max(totals) or 1)
        found = [EpisodeHit(*pair, total * scale) for pair, total in zip(shortlist, totals, strict=True)]
        return sorted(found, key=lambda one: (-one.score, -one.item.at, -one.item.position))

    def _freshness(self, item: Item) -> float:
        return float(0.5 ** (max(0, self._now - item.at) / self._options.half_life))

    def _each(self, db: apsw.Connection, items: Iterator[Item]) -> Iterator[EpisodeHit]:
        """Present items in pages that start small and grow, since most callers want only the first few."""
        size = 8
        while page := list(islice(items, size)):
            yield from self._found(db, page)
            size = min(2 * size, _PAGE)

    def _found(self, db: apsw.Connection, items: list[Item]) -> list[EpisodeHit]:
        pairs = presented(db, self._gate, self._present, items)
        return [EpisodeHit(*pair) for pair in pairs if self._criteria.fit(pair[1])]


def _all_words(e: Episode) -> str:
    notes = [evaluation.note for evaluation in e.evaluations]
    parts = (e.task, e.task_type, e.domain, e.role, e.failure, e.errors, e.surprises, notes, e.decisions, e.reasoning)
    texts, room = [], _DETAIL_CHARACTERS
    for text in _strings((*parts, e.output, e.steps, e.input)):
        texts.append(text[:room])
        if (room := room - len(text) - 1) <= 0:
            break
    return " ".join(texts)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


def patterns_for(handle: Handle, access: Access, text: str, k: int, criteria: Criteria) -> list[tuple[Item, Pattern]]:
    """The patterns that match a text, and that pass the caller's `known_at`, trust and metadata filter."""
    gate, items = Gate(access, replace(criteria.selection, since=None, until=None)), handle.derived.items
    if not k or not items.query(lambda db: episodes.exist(db, gate.values["partitions"], "pattern")):
        return []
    matched = lessons.matching(handle, access, text, k) if text.strip() else []
    admitted = items.query(lambda db: gate.admit(db, [item.position for item, _ in matched], k))
    return [pair for pair in matched if pair[0].position in admitted]
