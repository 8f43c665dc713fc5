"""Fusing the signals into one score, in a way that each hit can explain."""

from typing import Any, NamedTuple

import apsw
import numpy as np

from mnemolog.domain.results import Signal
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item
from mnemolog.projections.search import expansion, pool, restatements
from mnemolog.projections.search.matches import bm25
from mnemolog.projections.search.options import STRENGTHS, Options
from mnemolog.projections.search.pool import Meaning
from mnemolog.projections.search.query import Query
from mnemolog.projections.search.signals import Signals, Values

_UNRELATED_COSINE, _SAME_COSINE = 0.15, 0.85
_DATED_CONFIDENCE = 0.4
_LEAST_CONFIDENCE = 0.01
_RERANKED = 30


class Ranked(NamedTuple):
    item: Item
    score: float
    signals: dict[str, Signal]


def rank(db: apsw.Connection, gate: Gate, query: Query, meaning: Meaning | None, options: Options) -> list[Ranked]:
    """Return the best items for a query, each with its score and the signals behind it.

    The best hit's score says how well the query is matched at all, and the others' are in proportion to it.
    """
    if meaning is None:
        options = options.by_keywords_if_nothing_else()
    if query.is_lookup:
        options = options.for_a_lookup()
    matches = bm25(db, gate.partitions, query.terms, bool(options.weights["keywords"]))
    cosines = meaning.nearest(options.k) if meaning else None
    periods = query.periods if options.weights["date"] else []
    items = pool.gather(db, gate, matches, cosines or {}, periods, options)
    if not items:
        return []
    if meaning and cosines is not None:
        cosines |= meaning.of([item.position for item in items if item.position not in cosines])
    signals = Signals(items, query, matches, cosines, options)
    strengths = {name: STRENGTHS[name] * weight for name, weight in options.weights.items() if weight}
    values = {name: value for name, value in signals.values().items() if name in strengths}
    if options.reranker and "reranker" in strengths:
        values["reranker"] = _reranked(items, _total(values, strengths), query, options)
    if "newer" in strengths:
        lifts = restatements.lifts(items, _total(values, strengths), signals.weights)
        values["newer"], strengths["newer"] = lifts / (lifts.max() or 1), lifts.max()
    totals = _total(values, strengths)
    confidence = _confidence(signals, values, totals)
    raw = {"keywords": signals.weights.sum(axis=0), "meaning": signals.cosines}
    if options.expand and "links" in strengths and totals.max() > 0:
        items, lent = expansion.expanded(db, gate, items, totals, options.expand)
        values, raw = _padded(values, len(items)) | {"links": lent}, _padded(raw, len(items))
        strengths["links"] *= totals.max()
        totals = _total(values, strengths)
    # Among equal scores the newest comes first.
    best = (len(items) - 1 - np.argsort(-totals[::-1], kind="stable"))[: options.k]
    scale = confidence / (totals.max() or 1)
    shown = [slot for slot in best.tolist() if totals[slot] > 0 and totals[slot] * scale >= options.min_score]
    columns = {
        name: (raw.get(name, value)[shown].tolist(), value[shown].tolist(), float(strengths[name] * scale))
        for name, value in values.items()
    }
    return [
        Ranked(
            items[slot],
            min(1.0, float(totals[slot] * scale)),
            {name: Signal(r[i], v[i], weight) for name, (r, v, weight) in columns.items() if v[i] or name in raw},
        )
        for i, slot in enumerate(shown)
    ]


def _padded(values: Values, size: int) -> Values:
    return {name: np.pad(value, (0, size - len(value))) for name, value in values.items()}


def _total(values: Values, strengths: dict[str, float]) -> Any:
    return np.sum([strengths[name] * value for name, value in values.items()], axis=0)


def _confidence(signals: Signals, values: Values, totals: Any) -> float:
    """Judge how well the query is matched, by how much of it the first few hits have and how near they are to it."""
    first = np.argsort(-totals, kind="stable")[:3]
    words = signals.coverage()[first].max()
    near = np.clip((signals.cosines[first].max() - _UNRELATED_COSINE) / (_SAME_COSINE - _UNRELATED_COSINE), 0, 1)
    dated = _DATED_CONFIDENCE * values["date"][first].max() if "date" in values else 0
    return max(_LEAST_CONFIDENCE, float(1 - (1 - words) * (1 - near) * (1 - dated)))


def _reranked(items: list[Item], totals: Any, query: Query, options: Options) -> Any:
    """Return the reranker's verdict as one more signal.

    It does not decide alone, because it knows nothing of speakers, dates or neighbours.
    """
    assert options.reranker is not None
    best = np.argsort(-totals, kind="stable")[: max(_RERANKED, options.k)]
    scores = np.array(options.reranker(query.text, [items[slot].decoded().searchable for slot in best.tolist()]))
    values = np.zeros(len(items))
    values[best] = (scores - scores.min()) / (np.ptp(scores) or 1)
    return values * (totals > 0)
