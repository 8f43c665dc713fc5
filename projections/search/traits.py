"""What ranking knows of an item apart from any query."""

import re
from typing import NamedTuple

from mnemolog.projections.items.rows import MESSAGE, Item
from mnemolog.projections.items.terms import spaced_terms
from mnemolog.projections.search.query import FIRST_PERSON

_TIMES = """yesterday today tonight tomorrow ago last next recently since monday tuesday wednesday thursday friday
saturday sunday weekend week weeks month months year years january february march april june july august september
october november december"""
_TIME_WORDS = frozenset([*_TIMES.split(), *map(str, range(1900, 2100))])
_CHINESE_TIME = re.compile(r"[今昨明前]天|[上下]个?[周月]|\d[年月]")
_SECOND_PERSON = frozenset(["you", "your"])
_TELLING = _TIME_WORDS | FIRST_PERSON | _SECOND_PERSON
_WORD = re.compile(r"\w+")
_ASCII_GAPS = bytes(code if _WORD.match(chr(code)) else ord(" ") for code in range(256))
_HEAD_CHARACTERS = 600
_TAIL_CHARACTERS = 120
_CHARACTERS_A_WORD = 5.3
_CACHED_ITEMS = 50_000


class Traits(NamedTuple):
    """It holds only numbers, so that the cache has nothing that an erasure must reach."""

    words: float
    asks: bool  # whether it has a question near its end
    statement: float  # 1 for a turn about oneself that ends in no question
    tells_time: bool
    role: int
    speaker: int


_cache: dict[tuple[str, int], Traits] = {}


def traits_of(item: Item) -> Traits:
    """Return an item's traits. Ids are random and a version never changes, so one cache serves every store.

    The cache is a plain dict because a search asks hundreds of times, and a locked `cachetools` cache is many times
    slower. `functools` would keep the item's text as its key.
    """
    key = (item.stream, item.version)
    if (traits := _cache.get(key)) is None:
        if len(_cache) >= _CACHED_ITEMS:
            _cache.clear()
        traits = _cache[key] = _read(item)
    return traits


def _read(item: Item) -> Traits:
    body = item.decoded()
    text = body.text
    head, tail = text[:_HEAD_CHARACTERS].lower(), text[-_TAIL_CHARACTERS:].replace("？", "?").rstrip()
    words, is_ascii = max(1.0, len(text) / _CHARACTERS_A_WORD), head.isascii()
    # A search reads a hundred of these, and splitting is several times quicker than a pattern.
    first_words = head.encode().translate(_ASCII_GAPS).decode().split() if is_ascii else _WORD.findall(head)
    telling = _TELLING.intersection(first_words)
    tells_time = not _TIME_WORDS.isdisjoint(telling) or bool(not is_ascii and _CHINESE_TIME.search(head))
    if item.kind != MESSAGE:
        return Traits(words, False, 1.0, tells_time, 0, 0)
    own, others = (0, 0) if is_ascii else (head.count("我"), head.count("你"))
    if telling:
        own += sum(map(first_words.count, telling & FIRST_PERSON))
        others += sum(map(first_words.count, telling & _SECOND_PERSON))
    statement = 0.45 * own / (own + others + 1) + 0.55 * (not tail.endswith("?"))
    name = body.message.get("name")
    first_name = spaced_terms(name).split()[:1] if isinstance(name, str) else []
    role = str(body.message.get("role"))
    return Traits(words, "?" in tail, statement, tells_time, hash(role), hash(first_name[0]) if first_name else 0)
