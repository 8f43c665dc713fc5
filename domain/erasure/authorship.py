"""What a person wrote outside their own partitions, and what names them there without being plainly theirs."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure.lineage import Relation, started_as
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.events import Envelope, Event, Name
from mnemolog.domain.governance.authors import speaker_of, writers_of
from mnemolog.domain.governance.erasures import Doubt
from mnemolog.domain.governance.proposals import ProposalMade
from mnemolog.domain.idempotency import KeyUsed
from mnemolog.domain.imports import ImportStarted
from mnemolog.domain.names import NameBound, name_of
from mnemolog.domain.ports import read_stream
from mnemolog.domain.record_events import RecordPromoted, RecordRestored, RecordWritten, folded, names_in
from mnemolog.domain.runs.lifecycle import RunEvent

Tie = Literal["own"] | Doubt
NameSearch = Callable[[str, Sequence[str]], Iterable[Event]]
"""Given a name and the shared partitions, it returns the events that may hold that name."""
_RETELLINGS = ("summary", "pattern")  # forms of record that are made from what others wrote
_WITHOUT_NEW_WORDS = ("proposal.reviewed", "record.restored")


class Authorship:
    def __init__(self, reach: Reach, person: Envelope[NameBound]) -> None:
        """`person` is the event that bound their name. Once the name is erased, only ids tie anything to them."""
        self._reach, self._streams, self._boundary = reach, reach.log, reach.boundary
        self._tenant = person.tenant
        self.person = person.stream
        self.name = name_of(reach.log, person.stream)
        self._mention = re.compile(rf"(?<!\w){re.escape(folded(self.name))}(?!\w)") if self.name else None
        self._sole_author: dict[str, bool] = {}

    def written(self) -> Iterator[Event]:
        """Yield the events of each stream that the person wrote in, unless the erasure already has all of it."""
        streams = {link.stream for link in self._reach.links(self.person, Relation.AUTHOR)} - self._reach.streams
        return (event for stream in streams for event in read_stream(self._streams, stream))

    def named(self, search: NameSearch) -> Iterator[Event]:
        """Yield the events that may be tied to the person by their name alone."""
        if self.name:
            projects = self._streams.named(self._tenant, "project").values()
            agents = (agent for project in projects for agent in self._streams.named(project, "agent").values())
            yield from search(self.name, [self._tenant, *projects, *agents])

    def unattributed(self, targets: Iterable[str]) -> Iterator[Envelope[Any]]:
        """Yield the shared records that the agents of the person's projects wrote in format 1.

        That format doesn't say for whom an agent wrote, so any of them may have been written for the person.
        """
        bound = (started_as(self._streams, target, NameBound) for target in targets if "." not in target)
        for project in {name.facts.parent for name in bound if name and name.facts.kind == "member"}:
            for agent in self._streams.named(project, "agent").values():
                for link in self._reach.links(agent, Relation.UNATTRIBUTED):
                    if event := self._streams.event(link.stream, link.version):
                        yield event.envelope

    def tie(self, event: Event) -> Tie | None:
        """Return "own" if the item is plainly the person's, a doubt if it may be, and None if it is not."""
        envelope = event.envelope
        if envelope.tenant != self._tenant:
            return None
        # An item that retention has destroyed is still theirs, so that what was derived from it is reached.
        tie = self._by_writer(event) or (self._by_name(event) if event.payload is not None else None)
        # An erasure takes all of an item's versions, and some may be other people's.
        if tie == "own" and not envelope.facts.ALONE and not self._wrote_every_version(envelope.stream):
            return "wrote"
        return tie

    def _by_writer(self, event: Event) -> Tie | None:
        envelope, facts = event.envelope, event.envelope.facts
        if self.person not in writers_of(envelope) or event.payload == b"{}":
            return None
        if isinstance(facts, KeyUsed):
            return "own"
        if isinstance(facts, RecordRestored) or self._is_an_approval(envelope):
            return None  # restoring or approving someone else's words doesn't make them the person's
        if (speaker := speaker_of(event)) is not None and speaker == self.name:
            return "own"
        is_for_another = bool(self._boundary.owner_of(envelope.partition).person) or any(
            self._is_another_person(writer) for writer in (*writers_of(envelope), self._person_named(speaker))
        )
        is_retold = isinstance(facts, RecordPromoted | RunEvent) or getattr(facts, "form", None) in _RETELLINGS
        is_imported = started_as(self._streams, envelope.cause, ImportStarted)
        return "wrote" if is_for_another or is_retold or is_imported else "own"

    def _by_name(self, event: Event) -> Tie | None:
        envelope, facts = event.envelope, event.envelope.facts
        if self._mention is None:
            return None
        is_shared = not self._boundary.owner_of(envelope.partition).person
        if is_shared and (speaker := speaker_of(event)):
            is_similar = self._mention.search(folded(speaker)) and not self._person_named(speaker)
            return "own" if speaker == self.name else "named" if is_similar else None
        if not isinstance(facts, RecordWritten):
            return None
        return "named" if any(map(self._mention.search, names_in(body_of(event)))) else None

    def _wrote_every_version(self, stream: str) -> bool:
        if stream not in self._sole_author:
            events = (event for event in read_stream(self._streams, stream) if event.payload is not None)
            versions = (event for event in events if event.envelope.facts.TYPE not in _WITHOUT_NEW_WORDS)
            first = self._streams.event(stream, 1)
            is_starter = first is not None and self.person in writers_of(first.envelope)
            self._sole_author[stream] = is_starter and all(
                event.envelope.facts.ALONE or self._by_writer(event) == "own" for event in versions
            )
        return self._sole_author[stream]

    def _is_an_approval(self, envelope: Envelope[Any]) -> bool:
        cited = envelope.sources[0].partition(".")[0] if envelope.sources else ""
        return isinstance(envelope.facts, RecordWritten) and bool(started_as(self._streams, cited, ProposalMade))

    def _is_another_person(self, writer: str) -> bool:
        name = started_as(self._streams, writer, NameBound)
        return writer != self.person and name is not None and name.facts.kind == "person"

    def _person_named(self, name: str | None) -> str:
        return self._streams.lookup(Name(self._tenant, "person", name)) if name else ""
