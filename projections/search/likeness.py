"""Guessing whether a record says the same as a text, or the opposite. Nothing in the product acts on the guess."""

import re
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from mnemolog.domain.record_events import RecordBody, folded
from mnemolog.projections.items.terms import spaced_terms

Verdict = Literal["duplicate", "conflict", "related"]
_COMPARED_WORDS = 400
_SAME_WORDS, _SAME_COSINE = 0.85, 0.93
_RELATED_WORDS, _RELATED_COSINE = 0.5, 0.65
_NEGATION = re.compile(r"\b(?:not|no|never|cannot)\b|n['’]t\b|[不没]", re.IGNORECASE)


class Likeness(NamedTuple):
    verdict: Verdict
    score: float


def likeness(new: RecordBody, old: RecordBody, cosine: float) -> Likeness | None:
    """Compare a new record with an old one, by their triples, words and cosine. Return None if they are unrelated."""
    a, b = spaced_terms(new.text).split(), spaced_terms(old.text).split()
    matcher = SequenceMatcher(None, a[:_COMPARED_WORDS], b[:_COMPARED_WORDS], autojunk=False)
    words = matcher.ratio()
    score = min(1.0, max(words, cosine))
    is_related = words >= _RELATED_WORDS or cosine >= _RELATED_COSINE
    if new.triple and old.triple:
        same = [folded(x) == folded(y) for x, y in zip(new.triple, old.triple, strict=True)]
        if same[0] and same[1]:
            return Likeness("duplicate", 1.0) if same[2] else Likeness("conflict", max(score, _RELATED_WORDS))
        if not same[0]:
            return Likeness("related", score) if is_related else None
    if not is_related:
        return None
    changes = [(tag, start) for tag, start, *_ in matcher.get_opcodes() if tag != "equal"]
    if len(changes) <= 2 and bool(_NEGATION.search(new.text)) != bool(_NEGATION.search(old.text)):
        return Likeness("conflict", score)
    if len(changes) == 1 and changes[0][0] == "replace" and words >= _RELATED_WORDS:
        # What a sentence begins with is mostly what it is about: two people can live in one city.
        return Likeness("conflict" if changes[0][1] else "related", score)
    is_same = a == b or (bool(changes) and (words >= _SAME_WORDS or cosine >= _SAME_COSINE))
    return Likeness("duplicate" if is_same else "related", score)
