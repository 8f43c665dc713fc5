"""Recognising a copy of some texts, however it was quoted, escaped or cut short, in time linear in what is searched."""

import re

_RUN_WORDS = 12  # this many words in a row are a copy, and so is the whole of a shorter text
_SHORTEST_CHARACTERS = 6  # below this, as with "ok", only a whole value is
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrtbf])")
_WORD = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")


class Copies:
    def __init__(self) -> None:
        self._runs: set[int] = set()
        self._lengths: dict[str, set[int]] = {}
        self._values: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._runs or self._values)

    def of(self, text: str) -> None:
        words = _words(text)
        if sum(map(len, words)) < _SHORTEST_CHARACTERS:
            self._values |= {f'"{text}"'} if words else set()
            return
        length = min(len(words), _RUN_WORDS)
        for start in range(len(words) - length + 1):
            self._lengths.setdefault(words[start], set()).add(length)
            self._runs.add(hash(tuple(words[start : start + length])))

    def found_in(self, text: str) -> bool:
        words = _words(text)
        return any(value in text for value in self._values) or any(
            hash(tuple(words[start : start + length])) in self._runs
            for start, word in enumerate(words)
            for length in self._lengths.get(word, ())
        )


def _words(text: str) -> list[str]:
    plain = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else " ", text)
    return _WORD.findall(plain.casefold())
