"""Splitting a text into chunks. Each cut depends only on the text near it, so an edit leaves the others alone."""

import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from mnemolog.domain.documents import Piece

CHUNK_CHARACTERS = 1200
FENCE_CHARACTERS = 8000
_HEADING_CHARACTERS = 200  # a longer one is a paragraph that happens to stand above a rule
_RANKED_CHARACTERS = 48
# Coarsest first: paragraphs, lines, sentences, words, and failing those anywhere.
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"\n(?:[ \t]*+\n)++", r"\n", r"[.!?] +|[。！？]", r"\s+|[，、；]", rf"(?s).{{{CHUNK_CHARACTERS}}}")
]
_FRONT_MATTER = re.compile(r"---[ \t]*\n[\w-]+:.*?\n(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)

Span = tuple[int, int]


class _Heading(NamedTuple):
    level: int
    title: str
    start: int
    end: int


def pieces_of(text: str, markdown: bool) -> Iterator[Piece]:
    """Split a text. Each chunk begins with the headings above it, so that a search for their words finds it."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    headings, fences = _structure(text, starts) if markdown else ([], [])
    cutter, above = _Cutter(text, fences), list[_Heading]()
    for heading, following in pairwise([_Heading(0, "", 0, 0), *headings, _Heading(0, "", len(text), len(text))]):
        above = [*(one for one in above if one.level < heading.level), heading]
        path = tuple(one.title for one in above if one.title)
        spans = list(cutter.spans(heading.end, following.start))
        if not spans and heading.title and following.level <= heading.level:
            yield Piece(" > ".join(path), path, _lines(starts, heading.start, heading.end))
        for start, end in spans:
            body = text[start:end]
            yield Piece(f"{' > '.join(path)}\n\n{body}" if path else body, path, _lines(starts, start, end))


def _lines(starts: list[int], start: int, end: int) -> Span:
    return bisect_right(starts, start), bisect_right(starts, end - 1)


def _structure(text: str, starts: list[int]) -> tuple[list[_Heading], list[Span]]:
    from markdown_it import MarkdownIt

    if front := _FRONT_MATTER.match(text):  # CommonMark would take it for a heading
        text = "\n" * front[0].count("\n") + text[front.end() :]
    tokens = MarkdownIt("commonmark").disable(["inline", "reference"]).parse(text)
    headings, fences = [], []
    for index, token in enumerate(tokens):
        start, end = (starts[line] for line in token.map or (0, 0))
        if token.type == "fence" and end - start <= FENCE_CHARACTERS:
            fences.append((start, end - 1))
        elif token.type == "heading_open" and token.level == 0:
            title = " ".join(tokens[index + 1].content.split())
            if len(title) <= _HEADING_CHARACTERS:
                headings.append(_Heading(int(token.tag[1]), title, start, end))
    return headings, fences


class _Cutter:
    def __init__(self, text: str, fences: list[Span]) -> None:
        self._text = text
        self._fences = fences

    def spans(self, start: int, end: int, level: int = 0) -> Iterator[Span]:
        if end - start > CHUNK_CHARACTERS and level < len(_BREAKS):
            breaks = (found.end() for found in _BREAKS[level].finditer(self._text, start, end))
            places = [start, *(at for at in breaks if at < end and not self._is_fenced(at)), end]
            for span in pairwise(self._needed(places)):
                yield from self.spans(*span, level + 1)
        elif words := self._text[start:end].rstrip():
            blank = len(words) - len(words.lstrip())
            yield start + words.rfind("\n", 0, blank) + 1, start + len(words)

    def _is_fenced(self, at: int) -> bool:
        index = bisect_right(self._fences, (at, 0)) - 1
        return index >= 0 and at <= self._fences[index][1]

    def _needed(self, places: list[int]) -> list[int]:
        """Cut at the place that ranks first, and then on each side that is still too long.

        Filling chunks from the top instead would let one new paragraph move every cut after it.
        """
        ranks = [self._rank(at, index) for index, at in enumerate(places)]
        cuts, last = [places[0], places[-1]], len(places) - 1
        waiting = [0]
        for index in range(1, last + 1):
            while len(waiting) > 1 and (index == last or ranks[index] < ranks[waiting[-1]]):
                place = places[waiting.pop()]
                if places[index] - places[waiting[-1]] > CHUNK_CHARACTERS:
                    cuts.append(place)
            waiting.append(index)
        return sorted(cuts)

    def _rank(self, at: int, index: int) -> tuple[int, int]:
        """The rank's second part halves a run of identical paragraphs, which its first part can't tell apart."""
        return zlib.crc32(self._text[at : at + _RANKED_CHARACTERS].encode()), -(index & -index)
