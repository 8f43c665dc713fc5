"""The signals, and how much each counts."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

# How much each signal counts. A caller's weight multiplies these.
STRENGTHS = {"keywords": 3.3, "meaning": 1.9, "phrase": 1.1, "exact": 2.5}
STRENGTHS |= {"nearby_words": 3.0, "reply": 1.25, "neighbours": 1.8, "session": 3.0}
STRENGTHS |= {"date": 4.6, "speaker": 2.0, "time_words": 2.1, "statement": 1.2, "opening": 0.9, "brevity": 2.0}
STRENGTHS |= {"trust": 1.5, "record": 1.5, "newer": 1.0, "reranker": 3.0, "links": 1.0}
STRENGTHS |= {"recency": 3.0, "importance": 3.0, "strength": 3.0}
DEFAULT_WEIGHTS = {name: float(name not in ("recency", "importance", "strength")) for name in STRENGTHS}
# Whoever looks a word up wants the items that have it, and not the talk around them.
_OF_A_CONVERSATION = ("nearby_words", "reply", "neighbours", "session", "statement", "opening", "brevity")

Reranker = Callable[[str, list[str]], Sequence[float]]
"""A function that takes a query and some texts, and returns a number for each text. Higher means more relevant."""


class Options(Struct, frozen=True):
    k: int
    weights: dict[str, float]
    now: int
    half_life: int
    min_score: float = 0.0
    reranker: Reranker | None = None
    expand: int = 0

    def for_a_lookup(self) -> "Options":
        """Return the options for a query of a few bare words, in which the conversation around a hit doesn't count."""
        return replace(self, weights=self.weights | dict.fromkeys(_OF_A_CONVERSATION, 0.0))

    def by_keywords_if_nothing_else(self) -> "Options":
        """Return the options for a search that has no vectors, in which keywords must count."""
        return replace(self, weights={**self.weights, "keywords": self.weights["keywords"] or 1.0})
