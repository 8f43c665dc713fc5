"""Ordering hits that restate each other.

Among records, or one speaker's turns, that match alike and are worded alike, the most trusted comes first, and then the
newest. This only orders hits. Nothing is retired because it resembles something else.
"""

from functools import cache
from typing import Any

import numpy as np

from mnemolog.projections.items.rows import ARTIFACT, Item
from mnemolog.projections.items.terms import spaced_terms
from mnemolog.projections.search.traits import traits_of

_LOOKED_AT = 12
_NEAR_TIE = 0.75
_SHARED_WORDS = 0.5  # the share of the shorter text that both must begin or end with
_MARGIN = 1.002


def lifts(items: list[Item], totals: Any, weights: Any) -> Any:
    """Return what must be added to each item's total to put it just above the best of those that it restates."""
    lift = np.zeros(len(items))
    best = np.argsort(-totals, kind="stable")[:_LOOKED_AT].tolist()
    slots = [slot for slot in best if items[slot].kind != ARTIFACT and not items[slot].form]
    voices = {slot: (traits_of(items[slot]).role, traits_of(items[slot]).speaker) for slot in slots}
    slots.sort(key=lambda slot: (items[slot].trust, items[slot].at, items[slot].position))
    words = cache(lambda slot: spaced_terms(items[slot].decoded().text).split())
    matched = {slot: set(np.flatnonzero(weights[:, slot]).tolist()) for slot in slots}
    total = {slot: float(totals[slot]) for slot in slots}
    for index, later in enumerate(slots):
        for earlier in slots[:index]:
            above = total[earlier] + lift[earlier]
            if (
                _NEAR_TIE * total[earlier] <= total[later] <= above
                and voices[later] == voices[earlier]
                and matched[later] >= matched[earlier]
                and _alike(words(earlier), words(later))
            ):
                lift[later] = max(lift[later], above * _MARGIN - total[later])
    return lift


def _alike(a: list[str], b: list[str]) -> bool:
    """Return whether two texts are one sentence with one stretch of words replaced.

    Words that are only added don't count: "my brother's team" is not "my team".
    """
    if a == b:
        return True
    start = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    rest = zip(a[start:][::-1], b[start:][::-1], strict=False)
    end = next((i for i, (x, y) in enumerate(rest) if x != y), min(len(a), len(b)) - start)
    return _SHARED_WORDS * min(len(a), len(b)) <= start + end < min(len(a), len(b))
