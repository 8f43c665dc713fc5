"""Each signal's value, from 0 to 1, for every item of a pool."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from mnemolog.domain.labels import TRUST_LEVEL
from mnemolog.projections.items.rows import MESSAGE, RECORD, Item
from mnemolog.projections.items.terms import spaced_terms
from mnemolog.projections.search.dates import DAY_MICROS
from mnemolog.projections.search.matches import Matches
from mnemolog.projections.search.options import Options
from mnemolog.projections.search.pool import DAYS_AFTER, DAYS_BEFORE, REACH
from mnemolog.projections.search.query import Query
from mnemolog.projections.search.traits import traits_of

Values = dict[str, Any]
_LENDER_WORDS = 120  # a longer turn matches too much to say what its neighbours are about
_BRIEF_WORDS = 50
_BORROWED = {-1: 0.56, 1: 0.5, -2: 0.4, 2: 0.3}
_BORROWED_FROM_A_QUESTION = 0.9
_COSINE_RANK = 100  # the cosine at this rank counts as unrelated
_COSINE_SPREAD = 0.15
_RELEVANT = 0.3  # below this an item's priors fade, so that they never lift what matches nothing
_PHRASE_ITEMS = 30
_TRAIT_TYPES = (np.float64, np.bool_, np.float64, np.bool_, np.int64, np.int64)


class Signals:
    def __init__(
        self, items: list[Item], query: Query, matches: Matches, cosines: dict[int, float] | None, options: Options
    ) -> None:
        self.items, self._query, self._options = items, query, options
        positions = [item.position for item in items]
        self.weights = matches.weights_at(np.array(positions, np.int64))  # a row for each term of the query
        self._rarity = matches.rarity
        self._cosines = cosines
        self.cosines = np.array([cosines.get(at, 0.0) for at in positions]) if cosines else np.zeros(len(items))
        traits: list[Any] = list(map(np.array, zip(*map(traits_of, items), strict=True), _TRAIT_TYPES))
        words, self._asks, self._statement, self._tells_time, self._roles, self._speakers = traits
        self._words = words
        self._lends = np.minimum(1, _LENDER_WORDS / words) ** 2
        self._is_turn = np.array([item.kind == MESSAGE for item in items])
        self._at = np.array([item.at for item in items], np.float64)
        self._versions = np.array([item.version for item in items])
        streams: dict[str, int] = {}
        self._streams = np.array([streams.setdefault(item.stream, len(streams)) for item in items])
        self._beside = _neighbouring_slots(self._streams << 40 | self._versions, self._is_turn)

    def values(self) -> Values:
        found = self._matching()
        match = self._match(found)
        date = self._date()
        relevance = np.maximum.reduce([found["keywords"] + found["nearby_words"], match, date])
        fade = np.minimum(1, relevance / _RELEVANT)
        priors = {"session": self._session(match), **self._priors(), **self._optional()}
        return found | self._neighbours(match) | {"date": date} | {name: fade * v for name, v in priors.items()}

    def coverage(self) -> Any:
        """Return the share of the query that each item has, itself or in the turns beside it. Rare terms count more."""
        return self._rarity @ (self._window > 0) / (self._rarity.sum() or 1)

    @cached_property
    def _window(self) -> Any:
        """Each term's weight in each item, or the share of it that the item borrows from a turn nearby."""
        lent = self.weights * self._lends
        shares = {**_BORROWED, -1: np.where(self._from(self._asks, -1), _BORROWED_FROM_A_QUESTION, _BORROWED[-1])}
        borrowed = [share * self._from(lent, step) for step, share in shares.items()]
        return np.maximum.reduce([self.weights, *(borrowed if self._options.weights["nearby_words"] else ())])

    def _from(self, values: Any, step: int) -> Any:
        """Return for each item the value of the turn that is `step` away from it, or 0 if that is not in the pool."""
        return values[..., self._beside[step]] * (self._beside[step] >= 0)

    def _matching(self) -> Values:
        own, window = self.weights.sum(axis=0), self._window.sum(axis=0)
        best = window.max() or 1
        found = {"keywords": own / best, "nearby_words": (window - own) / best, **self._phrases(own)}
        if self._cosines is not None:
            ranked = sorted(self._cosines.values(), reverse=True) or [0.0]
            floor = ranked[_COSINE_RANK - 1] if len(ranked) >= _COSINE_RANK else 0
            floor = max(0, min(floor, ranked[0] - _COSINE_SPREAD))
            found["meaning"] = ((self.cosines - floor) / max(ranked[0] - floor, _COSINE_SPREAD)).clip(0, 1)
        return found

    def _match(self, found: Values) -> Any:
        """Return how well each item matches by itself, from its keywords and its meaning."""
        parts = {"keywords": found["keywords"] / (found["keywords"].max() or 1), "meaning": found.get("meaning")}
        shares = {name: self._options.weights[name] for name, value in parts.items() if value is not None}
        return sum(share * parts[name] for name, share in shares.items()) / (sum(shares.values()) or 1)

    def _phrases(self, own: Any) -> Values:
        query, telling = self._query, set(self._query.terms)
        pairs = {f" {a} {b} " for a, b in pairwise(query.sequence.split()) if a in telling and b in telling}
        phrase, exact = np.zeros(len(own)), np.zeros(len(own))
        matched = (self.weights > 0).sum(axis=0)
        for slot in np.argsort(-own, kind="stable")[:_PHRASE_ITEMS].tolist():
            if matched[slot] >= (2 if pairs else max(1, len(telling))):
                terms = spaced_terms(self.items[slot].decoded().searchable) + " "
                phrase[slot] = sum(pair in terms for pair in pairs) / (len(pairs) or 1)
                exact[slot] = query.sequence in terms
        return {"phrase": phrase, "exact": exact}

    def _neighbours(self, match: Any) -> Values:
        """Return what each turn gains from the matches of those around it.

        A reply is about what its question was about, and a long answer shows what a short request meant.
        """
        lent = match * self._lends
        around = 0.5 * self._from(lent, -2) + 0.28 * self._from(lent, 1) + 0.5 * self._from(match - lent, 1)
        return {"reply": self._from(lent * self._asks, -1), "neighbours": around}

    def _session(self, match: Any) -> Any:
        """Score each item by its session's best match, and by how much of the query that session has.

        A record counts as a session of its own.
        """
        session = self._streams
        best = np.zeros((session.max() + 1, len(self.weights) + 1))
        np.maximum.at(best, session, np.vstack([match, self.weights]).T)
        words = best[:, 1:].sum(axis=1)
        return (0.83 * best[:, 0] + 0.17 * words / (words.max() or 1))[session]

    def _date(self) -> Any:
        nearness = np.zeros(len(self.items))
        for period in self._query.periods:
            early, late = (period.start - self._at) / DAYS_BEFORE, (self._at - period.end) / DAYS_AFTER
            nearness = np.maximum(nearness, (1 - np.maximum(early, late) / DAY_MICROS).clip(0, 1))
        return nearness

    def _priors(self) -> Values:
        place = (self._versions - 2).clip(0)  # a session's first event is its start
        trust = np.array([TRUST_LEVEL["stated"] if item.kind == MESSAGE else item.trust for item in self.items])
        return {
            "speaker": self._speaker(),
            "time_words": self._tells_time * float(self._query.asks_when),
            "statement": self._statement,
            "opening": np.where(self._is_turn, 1 / (1 + place / 2), 1),
            "brevity": (1 - np.log(np.maximum(self._words, _BRIEF_WORDS) / _BRIEF_WORDS) / 3).clip(0),
            "trust": trust / max(TRUST_LEVEL.values()),
            "record": np.array([item.kind == RECORD for item in self.items]) * self.coverage(),
        }

    def _speaker(self) -> Any:
        """Return 1 for each item that was said by the person whom the query is about.

        An item that is not a turn has no speaker. It counts if it names that person, or if the query is about the user.
        """
        query, present = self._query, set(self._speakers.tolist())
        named = [row for row, term in enumerate(query.terms) if hash(term) in present]
        if len(named) == 1:
            spoke = self._speakers == hash(query.terms[named[0]])
            return np.where(self._is_turn, spoke, self.weights[named[0]] > 0) * 1.0
        if named or query.voice is None:
            return np.zeros(len(self.items))
        return np.where(self._is_turn, self._roles == hash(query.voice), query.voice == "user") * 1.0

    def _optional(self) -> Values:
        options, items = self._options, self.items
        values: Values = {}
        if options.weights["recency"]:
            values["recency"] = 0.5 ** ((options.now - self._at).clip(0) / options.half_life)
        if options.weights["importance"]:
            values["importance"] = np.array([item.importance for item in items])
        if options.weights["strength"]:
            idle = np.array([options.now - (item.reinforced_at or item.recorded_at) for item in items]).clip(0)
            values["strength"] = 0.5 ** (idle / options.half_life / np.array([1 + i.reinforced for i in items]))
        return values


def _neighbouring_slots(keys: Any, is_turn: Any) -> dict[int, Any]:
    """For each distance, return where in the pool each turn's neighbour is, or -1 if it is not there."""
    order, slots = keys.argsort(), {}
    for step in (step for step in range(-REACH, REACH + 1) if step):
        found = order[keys.searchsorted(keys + step, sorter=order) % len(keys)]
        slots[step] = np.where(is_turn & (keys[found] == keys + step), found, -1)
    return slots
