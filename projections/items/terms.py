"""Text to index terms: folded case and accents, English stems, and character pairs for scripts without spaces.

FTS5 only ever sees the terms made here, so nothing that a user types is query syntax.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, pairwise

import Stemmer

VERSION = f"terms-2-stemmer-{Stemmer.version()}"
_TERM_CHARACTERS = 64
_CACHED_WORDS = 200_000
_CACHED_WORD_BYTES = 32

# ASCII is split and lowered at C speed; anything else reaches _terms_of_word.
_ASCII = bytes(b if b > 127 else ord(chr(b).lower()) if chr(b).isalnum() else 32 for b in range(256))
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u00ad\u200b-\u200d\ufe00-\ufe0f]")
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]"
)
_STOP_WORDS = """
a about after again all also am an and any are as at be because been before being both but by can could d
did didn do does doesn doing don during each for from had has have having he her here hers herself him himself his how
i if in into is isn it its itself just ll m me more most my myself no nor not of off on or other our ours out over own
re s same she should so some such t than that the their theirs them then there these they this those through to too
under until up ve very was wasn we were what when where which while who whom whose why will with would you your yours"""
_STOP = frozenset(_STOP_WORDS.encode().split())

_stem = Stemmer.Stemmer("english", 0).stemWord
# A stemmer only cuts endings, and "what did she buy" must find "I bought".
_IRREGULAR = """go went gone, buy bought, make made, take took taken, get got gotten, give gave given, see saw seen,
meet met, win won, write wrote written, run ran, eat ate eaten, find found, feel felt, teach taught, think thought,
bring brought, begin began begun, build built, choose chose chosen, come came, draw drew drawn, drive drove driven,
fly flew flown, grow grew grown, hear heard, keep kept, know knew known, lose lost, pay paid, say said, sell sold,
send sent, sing sang sung, speak spoke spoken, spend spent, swim swam, tell told, wear wore worn, break broke broken,
catch caught, ride rode, child children, woman women, man men"""
_PLAIN_FORM = {form: forms[0] for forms in map(str.split, _IRREGULAR.split(",")) for form in forms}


class _Terms(dict[bytes, str]):
    """Caches each word's terms, every one with a space before it.

    Indexing looks up every word. `lru_cache` would add its bookkeeping to each hit, and can't leave out long words.
    """

    def __missing__(self, word: bytes) -> str:
        text = word.decode()
        terms = f" {_stem_of(text)}" if text.isascii() else "".join(f" {term}" for term in _terms_of_word(text))
        if len(word) <= _CACHED_WORD_BYTES:
            if len(self) >= _CACHED_WORDS:
                self.clear()
            self[word] = terms
        return terms


_terms = _Terms()


def spaced_terms(text: str) -> str:
    """All of a text's terms in order, each with a space before it."""
    return "".join(map(_terms.__getitem__, text.encode().translate(_ASCII).split()))


def query_terms(query: str) -> list[str]:
    """A query's distinct terms. Stop words count only when there is nothing else."""
    words = query.replace("\u2019", "'").encode().translate(_ASCII).split()
    telling = "".join(_terms[word] for word in words if word not in _STOP)
    return list(dict.fromkeys((telling or "".join(_terms[word] for word in words)).split()))


def _terms_of_word(word: str) -> Iterator[str]:
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold()))
    for kind, characters in groupby(unicodedata.normalize("NFC", plain), _kind):
        run = "".join(characters)
        if kind == "word":
            yield _stem_of(run)
        elif kind == "unspaced":
            yield from run
            yield from map("".join, pairwise(run))
        elif kind == "symbol":
            yield from run


def _stem_of(word: str) -> str:
    return str(_stem(_PLAIN_FORM.get(word, word)[:_TERM_CHARACTERS]))


def _kind(character: str) -> str:
    if _UNSPACED.match(character):
        return "unspaced"
    category = unicodedata.category(character)
    return "word" if category[0] in "LNM" else "symbol" if category == "So" else "gap"
