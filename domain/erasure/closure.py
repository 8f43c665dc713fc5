"""All that is reachable from an erasure's targets. It grows with the log, at the cost of what is new."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from itertools import chain
from operator import attrgetter
from typing import Any

from mnemolog.domain.batch import Batch
from mnemolog.domain.erasure.adapters import paused_calls
from mnemolog.domain.erasure.adapters.agno_sessions import state_entry
from mnemolog.domain.erasure.adapters.langgraph_threads import ThreadCopies
from mnemolog.domain.erasure.adapters.stored_messages import AdapterCopies
from mnemolog.domain.erasure.authorship import Authorship, Naming
from mnemolog.domain.erasure.boundary import Boundary
from mnemolog.domain.erasure.lineage import Link, Relation, links_of
from mnemolog.domain.erasure.linked_items import LinkedItems
from mnemolog.domain.erasure.pattern_support import Support
from mnemolog.domain.erasure.quotations import Quotations
from mnemolog.domain.erasure.readers import Readers
from mnemolog.domain.erasure.review_list import Doubts
from mnemolog.domain.erasure.session_names import SessionNames
from mnemolog.domain.erasure.step_copies import StepCopies
from mnemolog.domain.erasure.texts import TextReader
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.erasures import ErasureStarted, Kept, ToReview, item_of, kind_of
from mnemolog.domain.governance.holds import HoldPlaced, Protection
from mnemolog.domain.ids import parse_reference, split_reference
from mnemolog.domain.labels import Labelled
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Log, read_stream
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.record_events import RecordWritten
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.steps import StepEvent
from mnemolog.domain.sessions import SessionStarted

Index = Callable[[str, Relation, Relation], list[Link]]
_WHOLE = (Relation.RUN, Relation.PART, Relation.ABOUT, Relation.GRANT, Relation.TRACE)  # only from a whole stream
# What these link is judged, and not simply taken.
_NOT_FOLLOWED = (Relation.ERASURE, Relation.AUTHOR, Relation.OUTPUT, Relation.UNATTRIBUTED)
_POSITION = attrgetter("position")


class Closure:
    """`index` and `naming` must know the log up to `position`. Later events are read from the log itself."""

    def __init__(self, log: Log, index: Index, naming: Naming, position: int, facts: ErasureStarted) -> None:
        self._log = log
        self._index = index
        self._position = position
        self._follows = facts.follows_lineage
        self._partly_taken = {split_reference(target)[0] for target in facts.taken_alone}
        self._protection = Protection(log, facts.holds)
        self._later: defaultdict[str, list[Link]] = defaultdict(list)
        self._whole: set[str] = set()
        self._single: defaultdict[str, set[int]] = defaultdict(set)
        self._wanted: list[tuple[str, int | None]] = list(map(parse_reference, facts.targets))
        self._dependents: dict[str, dict[int, list[Link]]] = {}
        self._steps: dict[str, dict[int, list[int]]] = {}
        self._names: list[Envelope[Any]] = []
        self._session_names = SessionNames(log, self._links, self._has)
        self._keys: dict[str, list[Envelope[Any]]] = {}
        self._kept: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._needed: set[str] = set()
        self._copies: set[int] = set()
        self._pending: set[int] = set()
        self.support = Support(log)
        self._selector = facts.selector
        self._targets = {stream for stream, _ in self._wanted}
        self._boundary = Boundary(log, facts.project)
        person = log.event(facts.targets[0], 1) if facts.selector == "user" else None
        self._authorship = Authorship(log, self._boundary, person.envelope) if person else None
        self._naming: Naming | None = naming  # None once it has been asked
        self._readers = Readers(log, self._links, self._whole.__contains__)
        self._texts = TextReader()
        self._step_copies = StepCopies(
            log, self._links, self._readers, self._boundary, self._whole.__contains__, self._texts
        )
        self._adapter_copies = AdapterCopies(log, self._streams_in, facts.follows_lineage, self._texts)
        self.threads = ThreadCopies(log, facts.targets, facts.follows_lineage, self._texts)
        quotations = Quotations(self._boundary, self._authorship.name if self._authorship else None, self._texts)
        self._linked = LinkedItems(log, self._readers, quotations, self._has, facts.selector == "run")
        self._conversations: set[str] = set()  # Pydantic AI's records that go only for the calls that they wait on
        self._review = Doubts(log)

    def include(self, events: Iterable[Event], listed: Container[str]) -> None:
        """Add what has been purged already. `listed` has the reference of each version that was purged alone."""
        for envelope in (event.envelope for event in events):
            self._wanted.append((envelope.stream, envelope.version))
            if isinstance(envelope.facts, RecordWritten) and envelope.reference in listed:
                self._partly_taken.add(envelope.stream)

    def grow(self, upto: int) -> None:
        for events in self._log.between(self._position, upto):
            for event in events:
                self._absorb(event)
        self._position = max(self._position, upto)
        self._drain()
        if self._authorship and self._naming:
            self._find_authored(self._authorship, self._naming)
            self._naming = None
            self._drain()
        is_partial = self._follows and self._selector != "tenant"
        while self._find_adapter_copies() or (
            is_partial and (self._find_unsupported() or self._find_quotations() or self._find_step_copies())
        ):
            self._drain()

    def take(self, most: int | None = None) -> list[int]:
        """Positions to purge. Copies come first, while their originals can still be read to find them after a crash.

        Names come only with the last of all, and stay if a hold has kept something that is reached through them.
        """
        positions = sorted(self._pending, key=lambda position: (position not in self._copies, position))[:most]
        self._pending.difference_update(positions)
        if most:
            return positions
        emptied = (session for session in self._session_names.emptied() if not self._protection.holds_on(session))
        names = [*self._names, *emptied]
        return positions + [name.position for name in names if not self._is_needed(name)]

    def unpause_conversations(self, batch: Batch) -> None:
        """Call it before any purge, so that no crash leaves a conversation without a current record."""
        for record in sorted(self._conversations - self._whole):
            if (newest := batch.head(record)) and newest.envelope.position in self._pending:
                paused_calls.unpause(batch, record, self._adapter_copies.calls)

    def has_conversations(self) -> bool:
        return bool(self._conversations)

    def versions_alone(self) -> frozenset[str]:
        """The versions of records that go without the rest, besides those that retention names as its targets."""
        records = self._conversations - self._whole
        events = (self._log.event(record, version) for record in records for version in self._single.get(record, ()))
        return frozenset(event.envelope.reference for event in events if event)

    def size(self) -> int:
        return len(self._pending)

    def kept(self) -> tuple[Kept, ...]:
        return tuple(Kept(hold, tuple(items)) for hold, items in sorted(self._kept.items()))

    def to_review(self) -> tuple[ToReview, ...]:
        """The items that are linked to what is erased, but are neither erased nor kept by a hold."""
        for envelope in (*self.threads.unreadable(), *self._texts.unreadable.values()):
            self._review.add(envelope, "unreadable")
        return self._review.listed(self._has)

    def _absorb(self, event: Event) -> None:
        envelope = event.envelope
        self._readers.note_new(envelope)
        if self._authorship:
            self._consider(self._authorship, event)
        self._steps.pop(envelope.stream, None)
        self._keys.pop(envelope.cause, None)
        if envelope.stream in self._whole:
            self._note(event)
        elif (
            isinstance(envelope.facts, StepEvent)
            and envelope.stream in self._single
            and self._single[envelope.stream].intersection(self._step_versions(envelope))
        ):
            self._wanted.append((envelope.stream, envelope.version))
        for link in links_of(envelope):
            self._later[link.target].append(link)
            self._dependents.pop(link.target, None)
            if link.target in self._whole:
                self._follow(link, None)
            elif link.relation not in _WHOLE and link.target in self._single:
                for version in [v for v in self._single[link.target] if link.first <= v <= link.last]:
                    self._follow(link, version)

    def _drain(self) -> None:
        while self._wanted:
            stream, version = self._wanted.pop()
            if stream in self._whole or version in self._single.get(stream, ()):
                continue
            event = self._log.event(stream, version or 1)
            if event is None:
                continue  # a target of an erasure that is being applied to an older backup
            if stream not in self._targets and self._boundary.excludes(event.envelope):
                self._leave(event.envelope)
            elif version is None or not (event.envelope.facts.ALONE or stream in self._partly_taken):
                self._take_stream(stream)
            else:
                self._take_event(event)

    def _take_stream(self, stream: str) -> None:
        self._whole.add(stream)
        for event in read_stream(self._log, stream):
            self._note(event)
            if self._selector == "session" and (entry := state_entry(self._log, event)):
                self._wanted.append((entry, None))
        for link in self._links(stream, Relation.RUN, Relation.TRACE):
            self._follow(link, None)

    def _take_event(self, event: Event) -> None:
        envelope = event.envelope
        self._single[envelope.stream].add(envelope.version)
        self._note(event)
        if isinstance(envelope.facts, StepEvent):
            self._wanted += ((envelope.stream, version) for version in self._step_versions(envelope))
            self._wanted += ((receipt, None) for receipt in self._receipts_of(envelope))
            self._wanted += ((key, None) for key in self._keys_of(envelope))
        if envelope.stream not in self._dependents:
            self._dependents[envelope.stream] = defaultdict(list)
            for link in self._links(envelope.stream, Relation.SOURCE, Relation.READ):
                self._dependents[envelope.stream][link.first if link.first == link.last else 0].append(link)
        filed = self._dependents[envelope.stream]
        for link in (*filed.get(envelope.version, ()), *filed.get(0, ())):
            if link.first <= envelope.version <= link.last:
                self._follow(link, envelope.version)

    def _follow(self, link: Link, version: int | None) -> None:
        """`version` is the one that is being erased, or None if the whole target is."""
        if link.relation in _NOT_FOLLOWED:
            return
        receipt = self._log.event(link.stream, 1) if link.relation == Relation.READ and self._follows else None
        if receipt:
            versions = range(link.first, link.last + 1) if version is None else (version,)
            self._step_copies.expose(receipt.envelope, link.target, versions)
            if any(self._is_unheld(link.target, read) for read in versions):
                self._readers.note_read(receipt.envelope)
        # Without lineage, only what would dangle, or would keep a hash of the content, goes with it.
        is_derived = link.relation in (Relation.ABOUT, Relation.SOURCE, Relation.READ)
        would_dangle = link.stream == link.target and link.target not in self._partly_taken
        if self._follows or not is_derived or would_dangle or self._is_a_write_step(link):
            whole = link.relation in (Relation.RUN, Relation.PART, Relation.TRACE)
            self._wanted.append((link.stream, None if whole else link.version))

    def _is_a_write_step(self, link: Link) -> bool:
        """Whether the link is from the step that recorded the target's write, whose inputs are a copy of it."""
        event = self._log.event(link.stream, link.version) if link.relation == Relation.SOURCE else None
        if event is None or not isinstance(event.envelope.facts, StepEvent):
            return False
        start = self._log.event(link.stream, self._step_versions(event.envelope)[0])
        return start is not None and getattr(start.envelope.facts, "kind", None) == "write"

    def _note(self, event: Event) -> None:
        envelope = event.envelope
        # An episode that was pruned has no body left to purge, and still counts towards its patterns.
        is_episode = isinstance(envelope.facts, RecordWritten) and envelope.facts.form == "episode"
        holds = self._protection.holds_on(envelope)
        if self._follows and not holds:
            self._note_writer(envelope)
            self._session_names.note_erased(envelope)
            if is_episode:
                self.support.lose(envelope)
        if event.payload is None or envelope.facts.TYPE.startswith("erasure."):
            return
        if holds:
            self._keep(envelope, holds)
        elif isinstance(envelope.facts, NameBound | SessionStarted):
            self._names.append(envelope)
        else:
            self._pending.add(envelope.position)
            if self._follows and not isinstance(envelope.facts, StepEvent):
                self._step_copies.expose(envelope, envelope.stream, (envelope.version,))
                self._linked.note_erased(envelope, is_copy=envelope.position in self._copies)

    def _note_writer(self, envelope: Envelope[Any]) -> None:
        """A run that wrote erased text had that text. If the run itself is erased, so had all that it leaves."""
        if isinstance(envelope.facts, RunStarted):
            self._readers.note_run(envelope.stream, envelope.position, "run")
        elif envelope.cause and isinstance(envelope.facts, Labelled) and not isinstance(envelope.facts, StepEvent):
            self._readers.note_run(envelope.cause, envelope.position, "read" if self._authorship else None)

    def _is_unheld(self, stream: str, version: int) -> bool:
        event = self._log.event(stream, version) if self._protection else None
        return event is None or not self._protection.holds_on(event.envelope)

    def _receipts_of(self, step: Envelope[Any]) -> list[str]:
        """A read's receipt repeats the query that was its step's input."""
        cited = {split_reference(source)[0] for source in step.sources} - {step.stream}
        firsts = filter(None, (self._log.event(stream, 1) for stream in cited))
        return [event.envelope.stream for event in firsts if isinstance(event.envelope.facts, ItemsRead)]

    def _keys_of(self, step: Envelope[Any]) -> list[str]:
        """The idempotency keys that were used during a write step, and that no content would take with it."""
        start = self._log.event(step.stream, self._step_versions(step)[0])
        if start is None or getattr(start.envelope.facts, "kind", None) != "write":
            return []
        if step.cause not in self._keys:
            used = (self._log.event(link.stream, 1) for link in self._links(step.cause, Relation.KEY, Relation.KEY))
            self._keys[step.cause] = sorted((key.envelope for key in used if key), key=_POSITION)
        keys = self._keys[step.cause]
        first, end = (bisect(keys, edge.position, key=_POSITION) for edge in (start.envelope, step))
        return [key.stream for key in keys[first:end] if not key.facts.spans]

    def _keep(self, envelope: Envelope[Any], holds: set[str]) -> None:
        for hold in holds:
            self._kept[hold].update({item_of(envelope): None} if kind_of(envelope) not in (None, "name", "key") else {})
        if envelope.partition not in self._needed and (owner := self._log.event(envelope.partition, 1)):
            self._needed.update(owner.envelope.subjects)
        self._needed.update((envelope.stream, envelope.partition, getattr(envelope.facts, "session", "")))
        self._needed.update(envelope.subjects)

    def _is_needed(self, name: Envelope[Any]) -> bool:
        shared = isinstance(name.facts, NameBound) and name.facts.kind not in ("person", "member")
        return name.stream in self._needed or (shared and bool(self._kept))

    def _links(self, target: str, first: Relation, last: Relation) -> list[Link]:
        later = (link for link in self._later.get(target, ()) if first <= link.relation <= last)
        return [*self._index(target, first, last), *later]

    def _step_versions(self, envelope: Envelope[Any]) -> list[int]:
        """A step's inputs and its result go together: either may repeat the other in its own words."""
        if envelope.stream not in self._steps:
            steps = self._steps[envelope.stream] = defaultdict(list)
            for event in read_stream(self._log, envelope.stream):
                steps[event.envelope.facts.step].append(event.envelope.version)
        return self._steps[envelope.stream][envelope.facts.step]

    def _find_unsupported(self) -> bool:
        self._wanted += ((pattern, None) for pattern in self.support.too_thin() if pattern not in self._whole)
        return bool(self._wanted)

    def _find_adapter_copies(self) -> bool:
        for copies in (self._adapter_copies, self.threads):
            for envelope in copies.find(self._single, lambda e: bool(self._protection.holds_on(e))):
                if not self._has(envelope):
                    self._want_copy(envelope)
                    self._note_conversation(envelope)
        return bool(self._wanted)

    def _note_conversation(self, copy: Envelope[Any]) -> None:
        event = self._log.event(copy.stream, copy.version) if isinstance(copy.facts, RecordWritten) else None
        if event and paused_calls.is_conversation_record(event):
            self._conversations.add(copy.stream)
            self._partly_taken.add(copy.stream)

    def _streams_in(self, partition: str) -> list[str]:
        return [link.stream for link in self._links(partition, Relation.PART, Relation.PART)]

    def _find_step_copies(self) -> bool:
        for envelope in self._step_copies.find(lambda event: event.envelope.position in self._pending):
            if not self._has(envelope):
                self._want_copy(envelope)
        return bool(self._wanted)

    def _find_quotations(self) -> bool:
        for envelope, doubt in self._linked.judge():
            if doubt is None:
                self._want_copy(envelope)
            else:
                self._review.add(envelope, "unreadable" if envelope.position in self._texts.unreadable else doubt)
        return bool(self._wanted)

    def _want_copy(self, envelope: Envelope[Any]) -> None:
        if self._boundary.excludes(envelope):
            self._leave(envelope)
        else:
            self._wanted.append((envelope.stream, envelope.version))
            self._copies.add(envelope.position)

    def _find_authored(self, authorship: Authorship, naming: Naming) -> None:
        """Call it once the person's own partitions are taken, so that they aren't read a second time."""
        written = {link.stream for link in self._links(authorship.person, Relation.AUTHOR, Relation.AUTHOR)}
        events = (event for stream in written - self._whole for event in read_stream(self._log, stream))
        for event in chain(events, authorship.named(naming)):
            self._consider(authorship, event)
        for envelope in authorship.unattributed(self._targets, self._links):
            self._review.add(envelope, "unattributed")

    def _consider(self, authorship: Authorship, event: Event) -> None:
        envelope = event.envelope
        is_own_session = isinstance(envelope.facts, SessionStarted) and envelope.actor == authorship.person
        if is_own_session and event.payload is not None and not self._boundary.is_in_another_project(envelope):
            self._session_names.note_own(envelope.stream)
        if self._has(envelope) or (tie := authorship.tie(event)) is None:
            return
        if self._boundary.is_in_another_project(envelope):
            self._needed.add(authorship.person)
        elif tie == "own":
            self._wanted.append((envelope.stream, envelope.version))
        else:
            self._review.add(envelope, tie)

    def _leave(self, envelope: Envelope[Any]) -> None:
        """It lies outside the project. The person's name stays too, or nobody could ever erase it by that name."""
        person = self._authorship.person if self._authorship else ""
        if not isinstance(envelope.facts, HoldPlaced):
            self._needed.add(person)
        is_theirs_elsewhere = person in envelope.subjects and self._boundary.is_in_another_project(envelope)
        if isinstance(envelope.facts, Labelled) and not is_theirs_elsewhere:
            self._review.add(envelope, "outside")

    def _has(self, envelope: Envelope[Any]) -> bool:
        return envelope.stream in self._whole or envelope.version in self._single.get(envelope.stream, ())
