"""Recognising a query that is an explicit request, such as "the last five failures with ambiguous requirements"."""

import re
from typing import NamedTuple

from mnemolog.domain.learning.episodes import Outcome
from mnemolog.domain.learning.failure_classes import named_in
from mnemolog.projections.items.terms import query_terms, spaced_terms

_COUNTING = "one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: n for n, word in enumerate(_COUNTING.split(), 1)} | {"fifteen": 15, "twenty": 20, "few": 3}
_COUNT = rf"[1-9]\d{{0,5}}|{'|'.join(_NUMBERS)}"
_NEWEST = r"last|latest|newest|most\ recent|recent|previous"
_ATTEMPT = r"episode|attempt|run|task"
_ABOUT = r"with|about|involving|due\ to|caused\ by|because\ of|from|in|on|at|for|of|where|when|while"
# A request must open the query: "my last attempt to pay failed" describes a task, and asks for nothing.
_REQUEST = re.compile(
    rf"""(?:please\ )?(?:(?:show|list|give|find|recall|get)(?:\ me)?\ |what\ (?:were|was|are|is)\ )?
    (?:(?:all\ )?(?:the|my|our|your)\ |all\ )?
    (?:(?P<before>{_COUNT})\ )?(?:(?P<newest>{_NEWEST})\ )?(?:(?P<after>{_COUNT})\ )?
    (?:(?P<failure>failure|mistake|(?:failed|unsuccessful)\ (?:{_ATTEMPT}))
      |(?P<success>success|successful\ (?:{_ATTEMPT}))
      |(?P<partial>partial\ (?:success|{_ATTEMPT}))
      |{_ATTEMPT})(?P<plural>e?s)?
    (?:\ (?:{_ABOUT})\ (?P<topic>.+))?""",
    re.VERBOSE,
)
_OUTCOMES: tuple[Outcome, ...] = ("failure", "success", "partial")
_FILLER = frozenset(query_terms("error failure problem issue"))


class RecallRequest(NamedTuple):
    topic: str
    outcome: Outcome | None = None
    most: int | None = None
    newest: bool = False
    failure: str | None = None  # the class that the topic names

    def is_about(self, text: str, failure: str | None) -> bool:
        """Whether an episode has two thirds of the topic's words. Words that name its failure class are not needed."""
        wanted = set(query_terms(self.topic)) - _FILLER
        if failure is not None and failure == self.failure:
            naming = (word for word in self.topic.split() if named_in(word) == failure)
            wanted -= {*query_terms(" ".join(naming)), *query_terms(failure)}
        return 3 * len(wanted.intersection(spaced_terms(text).split())) >= 2 * len(wanted)


def understood(query: str) -> RecallRequest:
    """Parse a request. A query that is no request becomes the topic as it stands."""
    match = _REQUEST.fullmatch(" ".join(query.lower().split()).rstrip("?.!"))
    if match is None:
        return RecallRequest(query)
    said, topic = match["before"] or match["after"], match["topic"] or ""
    outcome = next((name for name in _OUTCOMES if match[name]), None)
    if not (match["newest"] or match["plural"]):
        return RecallRequest(query)
    count = (_NUMBERS.get(said) or int(said)) if said else None if match["plural"] else 1
    return RecallRequest(topic, outcome, count, bool(match["newest"]), named_in(topic))
