"""What the name of an imported row's field says about whose the row is."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

FieldKind = Literal["user_id", "doubtful", "description", "wrapper", "content", "other"]
"""A description is an object about its row, and a wrapper holds the row's own fields. Content says nothing of whose."""

_ID = "(?:ids?|uuid|guid|uid|pk|hash|identifier|email|phone|ref|number|handle|login)"
_QUALIFIER = "(?:external|internal|unique|hashed|public|primary|anon|anonymous|db)?"
_PERSON = (
    "(?:buyer|caller|creator|cust|customer|employee|guest|member|owner|patient|person|player|requester|requestor"
    "|student|subscriber|user|usr|visitor)"
)
# The name of one of these is often a role or a program, so only its id counts.
_PARTY = (
    "(?:account|actor|anon|anonymous|author|client|contact|distinct|from|human|participant|principal|profile|recipient"
    "|sender|speaker)"
)
# Matched against a name with nothing but its letters and digits, so that it also fits one that has no word breaks.
_DOUBTFUL_NAME = re.compile(
    rf".*(?:user|customer|owner)(?:{_ID}|key|name|no)|(?:id|uuid)(?:user|customer|owner)"
    rf"|(?:end|app)?users?|customer|owner|member|patient|requester|u(?:id|sr)"
    rf"|(?:created|owned|requested|sent|submitted)by(?:{_ID}|key|name|no)?"
)
# Matched against each run of words that ends a name: `from_user` ends in a person, and `user_agent` doesn't.
_DOUBTFUL_ENDING = re.compile(
    rf"{_PERSON}{_QUALIFIER}(?:{_ID}|name)|{_PARTY}{_QUALIFIER}{_ID}|user|customer|owner"
    r"|(?:email|phone|telephone|msisdn|ssn)(?:address|number|no|hash)?|mobile(?:number|no)"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_MEASURES = frozenset({"is", "has", "num", "count", "counts", "tokens", "usage", "per"})
_DESCRIPTIONS = frozenset(
    {"metadata", "meta", "config", "configurable", "context", "attributes", "properties", "extra", "additionalkwargs"}
)
_WRAPPERS = frozenset({"data", "payload"})
_CONTENT = re.compile(
    "content|text|parts?|mapping|tools?|functions?|calls?|args|arguments|parameters|schema|inputs?|outputs?|results?"
    "|artifact|value|usage|tokens?"
)


def kind_of(key: object) -> FieldKind:
    # A long key is content, not a field's name, and is kept out of the cache.
    return _kind_of_name(key) if isinstance(key, str) and len(key) <= 100 else "content"


def squashed(key: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", key).casefold()))


@lru_cache(maxsize=1024)
def _kind_of_name(key: str) -> FieldKind:
    name = squashed(key)
    if name in ("userid", "metadatauserid", "datauserid"):  # a flattened table has a column such as metadata.user_id
        return "user_id"
    if name in _DESCRIPTIONS:
        return "description"
    if name in _WRAPPERS:
        return "wrapper"
    words = [word.casefold() for word in _WORD.findall(unicodedata.normalize("NFKC", key))]
    endings = ("".join(words[start:]) for start in range(len(words)))
    if _DOUBTFUL_NAME.fullmatch(name) or (
        _MEASURES.isdisjoint(words) and any(map(_DOUBTFUL_ENDING.fullmatch, endings))
    ):
        return "doubtful"
    return "content" if any(map(_CONTENT.fullmatch, words)) else "other"
