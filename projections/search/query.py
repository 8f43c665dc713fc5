"""What a query asks for, beyond its words."""

import re
from typing import Literal

from msgspec import Struct

from mnemolog.projections.items.terms import query_terms, spaced_terms
from mnemolog.projections.search.dates import Period, periods_in

FIRST_PERSON = frozenset(["i", "my", "me", "we", "our", "mine"])
_OF_THE_USER = re.compile(rf"\b(?:{'|'.join(sorted(FIRST_PERSON))})\b|我")
_OF_THE_ASSISTANT = re.compile(
    r"\b(?:did|have|had) you\b|\byou (?:said|told|suggested|recommended|gave|mentioned)\b"
    r"|^你(?!还?记得)|[，,]你(?:给|告诉)"
)
_FOR_A_TIME = re.compile(
    r"^when\b|how long|(?:what|which) (?:year|month|day|date)|how many (?:days|weeks|months|years)|什么时候|哪天|多久"
)
_BETWEEN_PARTS = re.compile(r"[,;?，；？、\n]|\b(?:and|or|plus|also|as well as)\b|以及|还有", re.IGNORECASE)
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
_LOOKUP_WORDS = 3
_PART_TERMS = 6


class Query(Struct, frozen=True):
    text: str
    terms: list[str]
    sequence: str  # all of its terms in order, stop words too, with a space on each side
    periods: list[Period]
    asks_when: bool
    voice: Literal["user", "assistant"] | None  # whose words "I" and "you" point to
    is_lookup: bool  # a few bare words, such as a name or an id, rather than a question or a sentence


def parse(text: str, now: int) -> Query:
    plain = text.lower().strip()
    voice: Literal["user", "assistant"] | None = None
    if _OF_THE_ASSISTANT.search(plain):
        voice = "assistant"
    elif _OF_THE_USER.search(plain):
        voice = "user"
    when = bool(_FOR_A_TIME.search(plain))
    terms, sequence, periods = query_terms(text), spaced_terms(text) + " ", periods_in(plain, now)
    is_bare = len(_WORD.findall(plain)) <= _LOOKUP_WORDS and not plain.endswith(("?", "？")) and not periods
    return Query(text, terms, sequence, periods, when, voice, is_bare)


def parts_of(query: Query) -> list[str]:
    """Return the things that a query lists, if it lists any. A long clause is a description, and is left out."""
    parts = [part.strip() for part in _BETWEEN_PARTS.split(query.text)]
    telling = [part for part in parts if (terms := query_terms(part)) and set(terms) <= set(query.terms)]
    return [part for part in telling if len(query_terms(part)) <= _PART_TERMS] if len(telling) > 1 else []
