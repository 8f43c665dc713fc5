"""The lines that the Claude Agent SDK copied from one transcript into another, when it forked a session."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.sessions import MessageAppended, SessionStarted


class TranscriptForks:
    """Each session is read once, and again only if it has grown. A line's original is never taken for its copy."""

    def __init__(self, log: Streams) -> None:
        self._log = log
        self._versions: dict[str, int] = {}
        self._copies: defaultdict[Hashable, dict[int, Envelope[Any]]] = defaultdict(dict)

    def copies_of(self, erased: list[Event], streams: Iterable[str]) -> Iterator[Envelope[Any]]:
        """Find the forked copies of these lines. `streams` are all the streams of their partition."""
        wanted = {(event.envelope.partition, mark) for event in erased for mark in _as_original(line_in(event))}
        for stream in streams if wanted else ():
            self._read(stream)
        return (envelope for mark in wanted for envelope in self._copies.get(mark, {}).values())

    def _read(self, stream: str) -> None:
        first, version = self._log.event(stream, 1), self._log.version(stream)
        if first and isinstance(first.envelope.facts, SessionStarted) and self._versions.get(stream) != version:
            self._versions[stream] = version
            for event in read_stream(self._log, stream):
                for mark in _as_copy(line_in(event)):
                    self._copies[event.envelope.partition, mark][event.envelope.position] = event.envelope


def line_in(event: Event) -> dict[str, Any]:
    """Return the line of a transcript that a message holds, or an empty dict for any other event."""
    if not isinstance(event.envelope.facts, MessageAppended) or b'"entry":"{' not in (event.payload or b""):
        return {}
    try:
        line = json.loads(body_of(event).message["entry"])
    except (ValueError, RecursionError, KeyError, TypeError):
        return {}
    return line if isinstance(line, dict) else {}


def _as_original(line: dict[str, Any]) -> Iterator[Hashable]:
    """Yield the marks that a copy of this line would have."""
    if line.get("uuid"):
        yield "forked from", str(line["uuid"])
        yield from _content_mark(line, "uuid")
    if "forkedFrom" not in line:
        yield from _content_mark(line, "timestamp")


def _as_copy(line: dict[str, Any]) -> Iterator[Hashable]:
    """Yield the marks by which this line is known for a copy.

    A copy names its original, or has kept its uuid. Its time finds it even if a fork in between has been erased.
    """
    yield from _content_mark(line, "uuid")
    if isinstance(source := line.get("forkedFrom"), dict):
        yield "forked from", str(source.get("messageUuid"))
        yield from _content_mark(line, "timestamp")


def _content_mark(line: dict[str, Any], field: str) -> Iterator[Hashable]:
    if line.get(field) and line.get("message"):
        yield field, str(line[field]), hash(json.dumps(line["message"], sort_keys=True))
