"""The one interface through which an erasure asks what the framework adapters keep beside the items that it takes."""

from collections.abc import Container, Iterator
from itertools import chain
from typing import Any

from mnemolog.domain.batch import Batch
from mnemolog.domain.erasure.adapters import agno_sessions, paused_calls
from mnemolog.domain.erasure.adapters.langgraph_threads import ThreadCopies
from mnemolog.domain.erasure.adapters.stored_messages import StoredMessages
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.ids import reference
from mnemolog.domain.record_events import RecordWritten


class AdapterCopies:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._messages = StoredMessages(reach)
        self._threads = ThreadCopies(reach)
        self.unreadable = self._threads.unreadable
        self.unconverted_threads = self._threads.unconverted
        self.paused: set[str] = set()
        """The records of Pydantic AI conversations that lose only the versions which wait on an erased tool call."""

    def entry_of(self, event: Event) -> str:
        """Return the id of an entry that lies outside a session and goes with it, given the session's first event."""
        is_whole_session = self._reach.request.selector == "session" and event.envelope.stream in self._reach.streams
        return agno_sessions.state_entry(self._reach.log, event) if is_whole_session else ""

    def find(self) -> Iterator[Envelope[Any]]:
        """Yield the events that have not been reached, and that hold a copy of a message which has."""
        for copy in chain(self._messages.find(), self._threads.find()):
            if not self._reach.has(copy):
                is_record = isinstance(copy.facts, RecordWritten)
                event = self._reach.log.event(copy.stream, copy.version) if is_record else None
                if event and paused_calls.is_conversation_record(event):
                    self.paused.add(copy.stream)
                    self._reach.divisible.add(copy.stream)
                yield copy

    def unpause(self, pending: Container[int], batch: Batch) -> None:
        """Give each paused conversation whose newest version is about to be purged a version that waits on nothing.

        Commit this before any purge, so that no crash leaves a conversation without a current record.
        """
        for record in sorted(self.paused - self._reach.streams):
            if (newest := batch.head(record)) and newest.envelope.position in pending:
                paused_calls.unpause(batch, record, self._messages.calls)

    def versions_alone(self) -> frozenset[str]:
        """Return the references of the versions that go without the rest of their records."""
        records, versions = self.paused - self._reach.streams, self._reach.versions
        return frozenset(reference(record, version) for record in records for version in versions.get(record, ()))
