"""BM25 among a few texts that are not in the index."""

from collections import Counter
from collections.abc import Sequence
from math import log

from mnemolog.projections.items.terms import spaced_terms

_K1, _B = 1.2, 0.75


def scores(terms: Sequence[str], texts: Sequence[str]) -> list[float]:
    """Score each text for these terms. The best scores 1, unless no text has any of them."""
    counts = [Counter(spaced_terms(text).split()) for text in texts]
    mean_length = max(1.0, sum(count.total() for count in counts) / max(1, len(counts)))
    having = {term: sum(term in count for count in counts) for term in terms}
    rarity = {term: log(1 + (len(counts) - n + 0.5) / (n + 0.5)) for term, n in having.items() if n}
    found = []
    for count in counts:
        damping = _K1 * (1 - _B + _B * count.total() / mean_length)
        found.append(sum(weight * count[term] / (count[term] + damping) for term, weight in rarity.items()))
    best = max(found, default=0) or 1
    return [score / best for score in found]
