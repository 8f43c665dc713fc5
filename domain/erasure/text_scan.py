"""Reading a tenant's content in the log for some terms. No index is used, so nothing that is stored can be missed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from mnemolog.domain.artifacts import ArtifactRegistered
from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import EVENT_TYPES, topics_other_than
from mnemolog.domain.encodings import checkpoint_parts
from mnemolog.domain.erasure.texts import TextReader, file_texts, is_plain
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.labels import Labelled
from mnemolog.domain.ports import Log, read_stream
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs.journal_values import JournalValues
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.steps import StepEvent
from mnemolog.domain.sessions import SessionStarted

_CONTENT = (Labelled, SessionStarted, ItemsRead)
_SKIPPED = topics_other_than(t for t in EVENT_TYPES if issubclass(t, _CONTENT) and not issubclass(t, StepEvent))
_ESCAPE = re.compile(r"\\+(?:u([dD][89abAB][0-9a-fA-F]{2})\\+u([dD][c-fC-F][0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|(.?))")
_BACKSLASHES = re.compile(r"\\+")
_LETTER = r"[^\W\d_]"
_CONTEXT_CHARACTERS = 40
_SHORT_TERM = 36  # even when escaped, such a term fits in the context that `TextReader.step` yields


class Match(NamedTuple):
    events: Sequence[Envelope[Any]]  # one event, or a step's start and end
    excerpt: str


class SearchTerms:
    def __init__(self, terms: Iterable[str], whole_words: bool) -> None:
        self._terms = list(dict.fromkeys(_BACKSLASHES.sub(r"\\", _normal(term)).casefold() for term in terms))
        edges = (f"(?<!{_LETTER})", f"(?!{_LETTER})") if whole_words else ("", "")
        self._patterns = {term: re.compile(re.escape(term).join(edges)) for term in self._terms}
        self.longest = max(map(len, self._terms))

    def are_absent_from(self, event: Event) -> bool:
        """A quick test that spares most bodies from being parsed. If it is false, the terms may still be absent."""
        payload, is_file = event.payload or b"", isinstance(event.envelope.facts, ArtifactRegistered)
        return not is_file and self._terms[0] not in payload.lower().decode("latin-1") and is_plain(payload)

    def excerpt(self, texts: Iterable[str]) -> str | None:
        """Return the surroundings of each term, or None unless the texts have every term between them."""
        missing, parts = list(self._terms), []
        for reading in (reading for text in texts for reading in _readings(text)):
            folded = reading.casefold()
            found = {term: at for term in missing if term in folded and (at := self._patterns[term].search(folded))}
            if found:
                parts += _around(reading if len(reading) == len(folded) else folded, found.values())
                missing = [term for term in missing if term not in found]
            if not missing:
                return " ... ".join(parts)
        return None


def matches(
    log: Log,
    terms: SearchTerms,
    visible: Callable[[Envelope[Any]], bool],
    blob: Callable[[Event], Iterator[bytes]],
    reader: TextReader,
) -> Iterator[Match]:
    """Yield each visible event or step that has all the terms. `reader` then lists what it could not read whole."""
    seams = _Seams(terms)
    for event in chain.from_iterable(log.between(0, log.end().position, _SKIPPED)):
        envelope = event.envelope
        if not visible(envelope):
            continue
        if event.payload is not None and not terms.are_absent_from(event):
            texts: Iterable[str] = reader.body(event)
            if isinstance(envelope.facts, ArtifactRegistered):
                texts = chain(texts, file_texts(blob(event), body_of(event).media_type.lower(), terms.longest))
            if (excerpt := terms.excerpt(texts)) is not None:
                yield Match([envelope], excerpt)
            if checkpoint_parts.PATH_JSON in event.payload:
                yield from seams.matches(event, is_match=excerpt is not None)
        if isinstance(envelope.facts, RunStarted):
            yield from _steps(log, envelope.facts.journal, terms, visible, reader)


class _Seams:
    """Finds a term that begins in one part of a checkpoint and ends in the next. Both parts then match."""

    def __init__(self, terms: SearchTerms) -> None:
        self._terms = terms
        self._ends: dict[str, tuple[Envelope[Any], str, bool]] = {}

    def matches(self, event: Event, is_match: bool) -> Iterator[Match]:
        if (part := checkpoint_parts.part_in(event.payload or b"")) is None:
            return
        name, text = part
        before, end, was_match = self._ends.pop(name, (None, "", False))
        is_open = not (is_match or was_match)
        if before and is_open and (excerpt := self._terms.excerpt(checkpoint_parts.across_cut(end, text))):
            yield from (Match([before], excerpt), Match([event.envelope], excerpt))
            is_match = True
        if len(text) > checkpoint_parts.SEAM_CHARACTERS:  # a short part ends between two values
            self._ends[name] = (event.envelope, text[-checkpoint_parts.SEAM_CHARACTERS :], is_match)


def _steps(
    log: Log, journal: str, terms: SearchTerms, visible: Callable[[Envelope[Any]], bool], reader: TextReader
) -> Iterator[Match]:
    values = JournalValues(read_stream(log, journal))
    events = [event for event in values.events.values() if event.payload is not None and visible(event.envelope)]
    # Most runs don't match, and this finds that out without reading each step's copy of the history.
    if terms.longest <= _SHORT_TERM and terms.excerpt(t for e in events for t in reader.step(values, e)) is None:
        return
    steps: dict[int, list[Event]] = defaultdict(list)
    for event in events:
        steps[event.envelope.facts.step].append(event)
    for parts in steps.values():
        texts = (text for event in parts for text in _step_texts(values, event, reader))
        if (excerpt := terms.excerpt(texts)) is not None:
            yield Match([event.envelope for event in parts], excerpt)


def _step_texts(values: JournalValues, event: Event, reader: TextReader) -> Iterator[str]:
    with suppress(Erased):
        yield values.text(event).decode()
    yield from reader.step(values, event)


def _readings(text: str) -> Iterator[str]:
    """Yield both ways to read a text: a backslash may begin an escape in nested JSON, or stand for itself."""
    if "\\" in text:
        yield _normal(_ESCAPE.sub(_unescaped, text))
        text = _BACKSLASHES.sub(r"\\", text)
    yield _normal(text)


def _unescaped(escape: re.Match[str]) -> str:
    high, low, single, other = escape.groups()
    if high or single:
        return bytes.fromhex(single or high + low).decode("utf-16-be", "replace")
    return " " if other in "nrtbf" else str(other)


def _normal(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def _around(text: str, found: Iterable[re.Match[str]]) -> list[str]:
    spans: list[list[int]] = []
    for start, end in sorted(match.span() for match in found):
        if spans and start - _CONTEXT_CHARACTERS <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end + _CONTEXT_CHARACTERS)
        else:
            spans.append([max(start - _CONTEXT_CHARACTERS, 0), end + _CONTEXT_CHARACTERS])
    return [" ".join(text[start:end].split()) for start, end in spans]
