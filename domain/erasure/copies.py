"""Recognising a copy of some texts, however it was quoted, escaped or cut short, in time linear in what is searched."""

import re
from collections.abc import Iterable, Iterator

LONG_WORDS = 12  # this many words in a row are a copy wherever they are
SHORT_WORDS = 6  # this many can be a quotation, if the writer is known to have seen the original
_SHORTEST_CHARACTERS = 6  # below this, as with "ok", only a whole value is a copy
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrtbf])")
_WORD = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")
_CODE = re.compile(r"(?=.*\d).{6,}|.{16,}")
# Words that any two conversations share. A match that is made only of these proves nothing.
_EVERYDAY_WORDS = """
a about afternoon again all am an and any anything are as at be been but by bye can could d day did do does don else
evening fine for from get go good goodbye got great had has have he hello help her here hey hi his how i if in is it
just know let like ll m me morning much my need nice no not now of ok okay on or our please problem re right s see she
so sorry sounds sure t thank thanks that the their them then there they this to today understand up ve very want was we
welcome well were what when where which who why will with would yes you your"""
_EVERYDAY = frozenset(_EVERYDAY_WORDS.split())

Words = tuple[str, ...]


class Copies:
    """Some original texts. A match is `run_words` of their words in a row, or the whole of a shorter text."""

    def __init__(self, run_words: int = LONG_WORDS, texts: Iterable[str] = ()) -> None:
        self._run_words = run_words
        self.runs: set[int] = set()
        self._lengths: dict[str, set[int]] = {}
        self._values: set[str] = set()
        for text in texts:
            self.add(text)

    def __bool__(self) -> bool:
        return bool(self.runs or self._values)

    def add(self, text: str) -> None:
        words = words_of(text)
        if sum(map(len, words)) < _SHORTEST_CHARACTERS:
            self._values |= {f'"{text}"'} if words else set()
            return
        length = min(len(words), self._run_words)
        for start in range(len(words) - length + 1):
            self._lengths.setdefault(words[start], set()).add(length)
            self.runs.add(hash(words[start : start + length]))

    def found_in(self, text: str) -> bool:
        return any(value in text for value in self._values) or any(self.quotations_in(text))

    def quotations_in(self, text: str, unless: "Copies | None" = None) -> Iterator[Words]:
        """Yield each stretch of the text that matches, leaving out the matches that `unless` has too."""
        words, first, end = words_of(text), 0, 0
        if self._lengths.keys().isdisjoint(words):
            return
        for start, word in enumerate(words):
            for length in self._lengths.get(word, ()):
                run = words[start : start + length]
                if len(run) == length and hash(run) in self.runs and not (unless and hash(run) in unless.runs):
                    if start >= end:
                        yield from [words[first:end]] if end else []
                        first = start
                    end = max(end, start + length)
        yield from [words[first:end]] if end else []


def is_distinctive(words: Words) -> bool:
    """Whether two people are unlikely to have written these words independently, as they would "thank you"."""
    telling = sum(word not in _EVERYDAY for word in words)
    return telling >= 2 or (telling == 1 and len(words) >= 3) or has_code(words)


def has_code(words: Words) -> bool:
    """Whether one of the words looks like an identifier, such as a passport or an account number."""
    return any(map(_CODE.fullmatch, words))


def words_of(text: str) -> Words:
    plain = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else " ", text)
    return tuple(_WORD.findall(plain.casefold()))
