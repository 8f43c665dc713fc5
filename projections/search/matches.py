"""BM25, from the statistics of the partitions being searched and of no other."""

from collections.abc import Callable, Sequence
from math import log
from typing import Any

import apsw
import numpy as np

from mnemolog.projections.items.keywords import LENGTH_BITS, LENGTHS, statistics
from mnemolog.projections.search.postings import postings_of

_K1, _B = 0.9, 0.4
_LENGTHS = np.array(LENGTHS)
_SORTED_FIRST = 500


class Matches:
    """Every document that has one of a query's terms, with each term's part of its score."""

    def __init__(self, postings: list[tuple[Any, Any]], rarity: list[float]) -> None:
        self.rarity = np.array(rarity)
        self._postings = postings  # for each term, positions in order and their weights
        positions, weights = map(np.concatenate, zip(*postings, strict=True))
        order = positions.argsort(kind="stable")  # it merges the sorted runs
        starts = np.flatnonzero(np.diff(positions[order], prepend=-1))
        self._positions = positions[order[starts]]
        self._scores = np.add.reduceat(weights[order], starts) if len(starts) else weights
        self.best = float(self._scores.max(initial=0)) or 1.0

    def best_admitted(self, admit: Callable[[Any, int], list[int]], most: int) -> list[int]:
        """Return the best positions that `admit` lets through, with the newest first among equal scores.

        Only the highest scores are sorted, unless too few of those pass.
        """
        scores, first = self._scores, max(_SORTED_FIRST, 2 * most)
        is_high = scores >= (np.partition(scores, -first)[-first] if len(scores) > first else 0)
        found: list[int] = []
        for part in (is_high, ~is_high):
            if len(found) < most:
                slots = np.flatnonzero(part)[::-1]
                found += admit(self._positions[slots[(-scores[slots]).argsort(kind="stable")]], most - len(found))
        return found

    def scores_at(self, positions: Any) -> Any:
        return _looked_up(self._positions, self._scores, positions)

    def weights_at(self, positions: Any) -> Any:
        """Return each term's part of the score at these positions, with a row for each term."""
        return np.array([_looked_up(*posting, positions) for posting in self._postings])


def bm25(db: apsw.Connection, partitions: Sequence[str], terms: list[str], wanted: bool = True) -> Matches:
    """Match the documents of these partitions. `terms` must not be empty. If `wanted` is false, nothing matches."""
    stats = statistics(db, partitions)
    documents = sum(part.documents for part in stats)
    mean_length = max(1.0, sum(part.terms for part in stats) / max(1, documents))
    damping = _K1 * (1 - _B + _B * _LENGTHS / mean_length)
    postings, rarities = [], []
    for rowids, counts in postings_of(db, stats if wanted else [], terms):
        having = max(1, len(rowids))  # a word that is nowhere is no rarer than one that is there once
        rarities.append(log(1 + (max(documents, having) - having + 0.5) / (having + 0.5)))
        weights = rarities[-1] * (_K1 + 1) * counts / (counts + damping[rowids & (2**LENGTH_BITS - 1)])
        postings.append((rowids >> LENGTH_BITS, weights))
    return Matches(postings, rarities)


def _looked_up(keys: Any, values: Any, wanted: Any) -> Any:
    """Return the value for each wanted key, or 0 where there is none. `keys` must be sorted."""
    if not len(keys):
        return wanted * 0.0
    slots = keys.searchsorted(wanted) % len(keys)
    return values[slots] * (keys[slots] == wanted)
