"""Ranking inside a read that is already open. Search, context and episode recall all come through here."""

from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from math import isfinite
from typing import TYPE_CHECKING

import apsw
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.errors import Invalid
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice, check_count, check_text
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle
from mnemolog.projections.items.gate import Gate, Selection
from mnemolog.projections.items.graph import MOST_DEPTH
from mnemolog.projections.items.rows import SEARCHED_KINDS
from mnemolog.projections.items.terms import spaced_terms
from mnemolog.projections.search import speakers
from mnemolog.projections.search.options import DEFAULT_WEIGHTS, Options, Reranker
from mnemolog.projections.search.query import Query, parse, parts_of
from mnemolog.replay.embedding import EmbedderFailed

if TYPE_CHECKING:
    from mnemolog.projections.search.ranking import Ranked

HALF_LIFE = timedelta(days=30)
_MOST_WEIGHT = 1_000_000  # far from where a sum of weights would overflow
_PART_SCORE = 0.35
_MOST_PARTS = 8


def check_query(query: object) -> str:
    text = check_text(query, "The query")
    limits.enforce("The query", len(text), limits.QUERY_CHARACTERS, "characters", "Search for a part of it.")
    return text


def options(
    k: object, weights: object = None, min_score: object = 0.0, half_life: object = HALF_LIFE, expand: object = 0
) -> Options:
    most = check_count(k, "k", 1)
    limits.enforce("k", most, limits.HITS, "hits", "List records or messages instead.")
    least = arguments.share(min_score, "min_score")
    steps = check_count(expand, "expand")
    limits.enforce("expand", steps, MOST_DEPTH, "steps", "Use a smaller number.")
    return Options(most, _weights(weights), 0, duration_micros(half_life, "half_life"), least, expand=steps)


class Retrieval:
    """The caller must put what it hands on of the results in its receipt."""

    def __init__(self, handle: Handle, access: Access, selection: Selection, options: Options) -> None:
        self._derived = handle.derived
        self._gate = Gate(access, replace(selection, kinds=selection.kinds or SEARCHED_KINDS))
        reranker = handle.engine.reranker
        self._options = replace(
            options, now=self._gate.values["valid_at"], reranker=reranker and partial(self._rerank, reranker)
        )
        self.warning: str | None = None
        """Why the results are degraded, if they are."""

    def best(self, text: str) -> "list[Ranked]":
        query, options = parse(text, self._options.now), self._options
        if not query.terms or not self._gate.partitions:
            return []
        ranked = self._ranked(query, options)
        found = self._missing_parts(query, ranked) if len(ranked) == options.k > 1 else []
        return sorted([*ranked[: options.k - len(found)], *found], key=lambda hit: -hit.score) if found else ranked

    def _missing_parts(self, query: Query, ranked: "list[Ranked]") -> "list[Ranked]":
        """The best hit for each thing that the query lists, and that the others have crowded out."""
        if not (parts := parts_of(query)[:_MOST_PARTS]):
            return []
        options = replace(self._options, k=1, min_score=max(self._options.min_score, _PART_SCORE), reranker=None)
        words = [set(spaced_terms(hit.item.decoded().searchable).split()) for hit in ranked]
        found: dict[int, Ranked] = {}
        for part in (parse(text, options.now) for text in parts):
            staying = len(ranked) - len(found) - 1
            if staying > 0 and not any(
                2 * len(has.intersection(part.terms)) > len(part.terms) for has in words[:staying]
            ):
                taken = {hit.item.position for hit in ranked[:staying]}
                found |= {h.item.position: h for h in self._ranked(part, options) if h.item.position not in taken}
        return list(found.values())

    def _ranked(self, query: Query, options: Options) -> "list[Ranked]":
        from mnemolog.projections.search.pool import Meaning  # these load NumPy
        from mnemolog.projections.search.ranking import rank

        gate, items, embedding, vector = self._gate, self._derived.items, self._derived.embedding, None
        if embedding and options.weights["meaning"]:
            wording = query.text
            if options.weights["speaker"] and speakers.may_name_one(wording):
                wording = items.query(lambda db: speakers.addressed(db, gate, query.text))
            try:
                vector, warning = embedding.prepare(wording, gate.partitions)
                self.warning = self.warning or warning
            except EmbedderFailed as error:
                self.warning = f"Searched by keywords only. {error}"

        def run(db: apsw.Connection) -> "list[Ranked]":
            if embedding is None or vector is None:
                return rank(db, gate, query, None, options)
            meaning = Meaning(partial(embedding.nearest, db, gate, vector), partial(embedding.cosines, vector))
            return rank(db, gate, query, meaning, options)

        return items.query(run)

    def _rerank(self, reranker: Reranker, query: str, texts: list[str]) -> list[float]:
        try:
            scores = [float(score) for score in reranker(query, texts)]
        except Exception as error:  # noqa: BLE001 - reported in the results, without a message that may quote a text
            self.warning = f"Not reranked: the reranker raised {type(error).__name__}."
            return [0.0] * len(texts)
        if len(scores) != len(texts) or not all(map(isfinite, scores)):
            self.warning = "Not reranked: the reranker must return one finite number for each text."
            return [0.0] * len(texts)
        return scores


def _weights(given: object) -> dict[str, float]:
    if given is not None and not isinstance(given, Mapping):
        raise Invalid("weights must be a dict such as {'meaning': 2, 'recency': 1}.")
    weights = dict(DEFAULT_WEIGHTS)
    for name, weight in (given or {}).items():
        if not isinstance(weight, int | float) or not 0 <= weight <= _MOST_WEIGHT:
            raise Invalid(f"A weight must be a number from 0 to {_MOST_WEIGHT:,}.")
        weights[check_choice(name, "A weight's name", DEFAULT_WEIGHTS)] = weight
    if not weights["keywords"] and not weights["meaning"]:
        raise Invalid("At least one weight, of keywords and meaning, must be above 0.")
    return weights
