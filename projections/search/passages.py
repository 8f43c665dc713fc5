"""Choosing the part of a long text to show for a query."""

from collections import Counter
from math import log

from mnemolog.projections.items.terms import query_terms, spaced_terms
from mnemolog.projections.search.chunks import chunks


def best_passage(text: str, query: str) -> str:
    """Return the first chunk that has the most of the terms. A term that is rare in this text counts for more."""
    passages, wanted = chunks(text), set(query_terms(query))
    found = [sorted(wanted.intersection(spaced_terms(passage).split())) for passage in passages]
    counts = Counter(term for present in found for term in present)
    scores = [sum(log(1 + len(passages) / counts[term]) for term in present) for present in found]
    return passages[scores.index(max(scores))] if passages else ""
