"""The other messages and entries in which an adapter keeps a message that is being erased from its session."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import msgspec

from mnemolog.domain.bodies import body_of
from mnemolog.domain.encodings import checkpoint_parts
from mnemolog.domain.erasure.adapters import paused_calls
from mnemolog.domain.erasure.adapters.transcript_forks import TranscriptForks, line_in
from mnemolog.domain.erasure.copies import Copies, is_distinctive
from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.erasure.texts import TextReader
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.ports import read_stream
from mnemolog.domain.sessions import MessageAppended

_SHORTEST_COPY = 6  # a shorter value, such as "ok", can equal a message by chance
_VALUE_ENDS = ('"', '\\"', " (fork)")  # the Claude Agent SDK titles a fork with its first prompt


class StoredMessages:
    """Under retention and pruning, which follow no lineage, only the same message stored again goes with a message."""

    def __init__(self, reach: Reach) -> None:
        self._reach, self._log, self._follows = reach, reach.log, reach.request.follows_lineage
        self._forks = TranscriptForks(reach.log)
        self.calls: set[bytes] = set()
        """The Pydantic AI tool calls in the messages that are being erased."""
        self._seen: defaultdict[str, set[int]] = defaultdict(set)

    def find(self) -> Iterator[Envelope[Any]]:
        """Yield the copies of the messages that have been reached one by one since the last call."""
        by_partition: defaultdict[str, list[Event]] = defaultdict(list)
        for stream, versions in list(self._reach.versions.items()):
            new, self._seen[stream] = versions - self._seen[stream], set(versions)
            events = filter(None, (self._log.event(stream, version) for version in new))
            if erased := [e for e in events if _adapter_of(e) and not self._reach.holds_on(e.envelope)]:
                yield from self._in_session(stream, erased)
                by_partition[erased[0].envelope.partition] += erased
        for partition, erased in by_partition.items() if self._follows else ():
            yield from self._in_entries(partition, erased)
            if lines := [event for event in erased if _adapter_of(event) == "entry"]:
                yield from self._forks.copies_of(lines, self._streams_in(partition))

    def _streams_in(self, partition: str) -> list[str]:
        return [link.stream for link in self._reach.links(partition, Relation.PART)]

    def _in_session(self, stream: str, erased: list[Event]) -> Iterator[Envelope[Any]]:
        identities = {identity for event in erased for identity in _identities(event, erased=True)}
        lines = [event for event in erased if _adapter_of(event) == "entry"] if self._follows else []
        originals = _Originals(lines, self._reach.texts)
        for event in read_stream(self._log, stream) if identities or lines else ():
            if not _adapter_of(event):
                continue
            # The Claude Agent SDK repeats a prompt in lines that are no message, such as its queue and its last prompt.
            is_note = lines and _adapter_of(event) == "entry" and not body_of(event).text
            if not identities.isdisjoint(_identities(event, erased=False)) or (is_note and originals.are_in(event)):
                yield event.envelope

    def _in_entries(self, partition: str, erased: list[Event]) -> Iterator[Envelope[Any]]:
        originals = _Originals([e for e in erased if _adapter_of(e) == "agent_framework"], self._reach.texts)
        calls = {call for event in erased for call in paused_calls.calls_made(event)}
        self.calls |= calls
        for stream in self._streams_in(partition) if originals.texts or calls else ():
            event = self._log.event(stream, 1)
            if event and event.payload is None:  # a record's first version can expire alone
                event = self._log.event(stream, self._log.version(stream))
            if event is None or event.payload is None:
                continue
            if checkpoint_parts.PATH_JSON in event.payload and originals.are_in(event):
                yield event.envelope
            elif calls and paused_calls.may_hold_calls(event):
                versions = read_stream(self._log, stream)
                yield from (each.envelope for each in versions if paused_calls.waits_on(each, calls))


class _Originals:
    def __init__(self, events: list[Event], reader: TextReader) -> None:
        self._reader = reader
        self.texts = {text for event in events if len(text := body_of(event).text) >= _SHORTEST_COPY}
        self._copies = Copies(texts=self.texts)

    def are_in(self, event: Event) -> bool:
        """Whether the event holds a distinctive part of one of the texts, or the whole of one as a value of its own."""
        for reading in self._reader.body(event):
            found = list(self._copies.quotations_in(reading))
            if any(map(is_distinctive, found)):
                return True
            if found and any(f'"{text}{end}' in reading for text in self.texts for end in _VALUE_ENDS):
                return True
        return False


def _adapter_of(event: Event) -> str | None:
    """Return the name of the field in which an adapter keeps its framework's own form of the message."""
    if not isinstance(event.envelope.facts, MessageAppended) or event.payload is None:
        return None
    body = body_of(event)
    if body.message.get("role") == "user" and body.metadata.keys() == {"run_id"}:
        return "agno_question"
    fields = ("agno_run", "llama_index", "agentscope", "agent_framework", "entry", "message")
    return next((field for field in fields if field in body.message), None)


def _identities(event: Event, *, erased: bool) -> Iterator[Hashable]:
    """Yield the marks that two messages share if one is the other, stored again or in a later revision."""
    body, adapter, envelope = body_of(event), _adapter_of(event), event.envelope
    if adapter in ("agno_question", "agno_run", "llama_index"):  # these append a message again, with its first time
        said_at = envelope.recorded_at if envelope.facts.at is None else envelope.facts.at
        yield said_at, msgspec.json.encode(body.message, order="sorted")
    if adapter == "agno_run" or (adapter == "agno_question" and erased):  # a run repeats its question
        yield "run", str(body.metadata.get("run_id", envelope.reference))
    if adapter == "agentscope" and "agentscope_id" in body.metadata:
        yield "message", str(body.metadata["agentscope_id"])
    if adapter == "entry" and (uuid := line_in(event).get("uuid")):
        yield "line", str(uuid)
