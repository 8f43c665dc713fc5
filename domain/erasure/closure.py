"""All that an erasure takes, keeps for a legal hold, or leaves to review.

The lineage walk reaches what is linked to the targets. Other rules then look for what is tied to them less firmly: what
the person wrote, the copies that adapters and runs hold, and what readers quoted. Whatever they find is walked in turn,
until nothing is new. A closure can go on growing with the log, at the cost of only the new events.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import chain
from typing import Any

from mnemolog.domain.erasure.adapters.adapter_copies import AdapterCopies
from mnemolog.domain.erasure.authorship import Authorship, NameSearch
from mnemolog.domain.erasure.linked_items import LinkedItems
from mnemolog.domain.erasure.pattern_support import PatternSupport
from mnemolog.domain.erasure.quotations import Quotations
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.erasure.readers import Readers
from mnemolog.domain.erasure.review_list import ReviewList
from mnemolog.domain.erasure.run_errors import endings_that_repeat
from mnemolog.domain.erasure.session_names import SessionNames
from mnemolog.domain.erasure.step_copies import StepCopies
from mnemolog.domain.erasure.walk import LineageWalk
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.erasures import Kept, ToReview, item_of, kind_of
from mnemolog.domain.governance.holds import HoldPlaced
from mnemolog.domain.labels import Labelled
from mnemolog.domain.names import NameBound
from mnemolog.domain.record_events import RecordWritten
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.steps import StepEvent
from mnemolog.domain.sessions import SessionStarted


class Closure:
    def __init__(self, reach: Reach, search: NameSearch, position: int) -> None:
        """The reach's index and `search` must know the log up to `position`. `grow` reads later events itself."""
        self._reach, self._log, self._request = reach, reach.log, reach.request
        self._position = position
        self._walk = LineageWalk(reach, self._sort, self._note_read, self._leave_outside)
        person = reach.log.event(reach.request.targets[0], 1) if reach.request.selector == "user" else None
        self._authorship = Authorship(reach, person.envelope) if person else None
        name = self._authorship.name if self._authorship else None
        self._search: NameSearch | None = search  # None once it has been used
        self._readers = Readers(reach)
        self._step_copies = StepCopies(reach, self._readers)
        self._linked = LinkedItems(reach, self._readers, Quotations(reach, name))
        self._session_names = SessionNames(reach)
        self._review = ReviewList(reach)
        self.adapters = AdapterCopies(reach)
        self.versions_alone = self.adapters.versions_alone
        self.support = PatternSupport(reach.log)
        self.pending: set[int] = set()
        """The positions of the content that must be purged, and that has not been handed out yet."""
        self._copies: set[int] = set()  # the positions of what goes because it repeats something else
        self._names: list[Envelope[Any]] = []  # the events that bind the names of people, partitions and sessions
        self._needed: set[str] = set()  # the ids whose names must stay, because something that stays refers to them
        self._kept: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def include(self, events: Iterable[Event], listed: Container[str]) -> None:
        """Add what has been purged already. `listed` has the reference of each version that was purged alone."""
        for envelope in (event.envelope for event in events):
            self._walk.wanted.append((envelope.stream, envelope.version))
            if isinstance(envelope.facts, RecordWritten) and envelope.reference in listed:
                self._reach.divisible.add(envelope.stream)

    def grow(self, upto: int) -> None:
        """Take account of the log up to a position, and apply every rule until none finds anything new."""
        for event in chain.from_iterable(self._log.between(self._position, upto)):
            self._readers.note_new(event.envelope)
            if self._authorship:
                self._judge_authorship(self._authorship, event)
            self._walk.absorb(event)
        self._position = max(self._position, upto)
        self._walk.drain()
        if self._authorship and self._search:
            self._find_authored(self._authorship, self._search)
            self._search = None
            self._walk.drain()
        while self._find_more():
            self._walk.drain()

    def take_content(self) -> list[int]:
        """Hand out the positions of the content to purge, without any names.

        Copies come first, so that after a crash their originals can still be read to find the remaining ones.
        """
        positions = sorted(self.pending, key=lambda position: (position not in self._copies, position))
        self.pending.clear()
        return positions

    def take(self) -> list[int]:
        """Hand out all the positions that are left to purge. Names come last, and stay if anything needs them."""
        content = self.take_content()
        emptied = (session for session in self._session_names.emptied() if not self._reach.holds_on(session))
        return content + [name.position for name in (*self._names, *emptied) if not self._is_needed(name)]

    def kept(self) -> tuple[Kept, ...]:
        return tuple(Kept(hold, tuple(items)) for hold, items in sorted(self._kept.items()))

    def to_review(self) -> tuple[ToReview, ...]:
        """Return the items that are linked to what is erased, but are neither erased nor kept by a legal hold."""
        for envelope in (*self.adapters.unreadable(), *self._reach.texts.unreadable.values()):
            self._review.add(envelope, "unreadable")
        return self._review.listed()

    def _sort(self, event: Event) -> None:
        """Decide whether an event that the walk has reached is purged, kept by a legal hold, or a name."""
        envelope, follows = event.envelope, self._request.follows_lineage
        holds = self._reach.holds_on(envelope)
        if entry := self.adapters.entry_of(event):
            self._walk.wanted.append((entry, None))
        if follows and not holds:
            self._note_loss(envelope)
        if event.payload is None or envelope.facts.TYPE.startswith("erasure."):
            return
        if holds:
            self._keep(envelope, holds)
        elif isinstance(envelope.facts, NameBound | SessionStarted):
            self._names.append(envelope)
        else:
            self.pending.add(envelope.position)
            if follows and not isinstance(envelope.facts, StepEvent):
                self._step_copies.expose(envelope, envelope.stream, (envelope.version,))
                self._linked.note_erased(envelope, is_copy=envelope.position in self._copies)
            for ending in endings_that_repeat(self._log, event) if follows else ():
                self._want_copy(ending)

    def _note_loss(self, envelope: Envelope[Any]) -> None:
        """Tell the rules that need only an envelope, and so also count an event whose body has already gone."""
        facts = envelope.facts
        if isinstance(facts, RunStarted):  # all that an erased run leaves behind was written with its text at hand
            self._readers.note_run(envelope.stream, envelope.position, "run")
        elif envelope.cause and isinstance(facts, Labelled) and not isinstance(facts, StepEvent):
            # A run that wrote the erased text has had that text since.
            self._readers.note_run(envelope.cause, envelope.position, "read" if self._authorship else None)
        self._session_names.note_erased(envelope)
        if isinstance(facts, RecordWritten) and facts.form == "episode":
            self.support.lose(envelope)  # a pruned episode has no body, but still counts towards its patterns

    def _note_read(self, receipt: Envelope[Any], stream: str, versions: Sequence[int]) -> None:
        self._step_copies.expose(receipt, stream, versions)
        events = (self._log.event(stream, version) if self._request.holds else None for version in versions)
        if any(event is None or not self._reach.holds_on(event.envelope) for event in events):
            self._readers.note_read(receipt)

    def _keep(self, envelope: Envelope[Any], holds: set[str]) -> None:
        for hold in holds:
            self._kept[hold].update({item_of(envelope): None} if kind_of(envelope) not in (None, "name", "key") else {})
        if envelope.partition not in self._needed and (owner := self._log.event(envelope.partition, 1)):
            self._needed.update(owner.envelope.subjects)
        self._needed.update((envelope.stream, envelope.partition, getattr(envelope.facts, "session", "")))
        self._needed.update(envelope.subjects)

    def _is_needed(self, name: Envelope[Any]) -> bool:
        is_shared = isinstance(name.facts, NameBound) and name.facts.kind not in ("person", "member")
        return name.stream in self._needed or (is_shared and bool(self._kept))

    def _leave_outside(self, envelope: Envelope[Any]) -> None:
        """Leave an event that lies outside the project. The person's name stays too, for a later erasure to use."""
        person = self._authorship.person if self._authorship else ""
        if not isinstance(envelope.facts, HoldPlaced):
            self._needed.add(person)
        is_theirs_elsewhere = person in envelope.subjects and self._reach.boundary.is_in_another_project(envelope)
        if isinstance(envelope.facts, Labelled) and not is_theirs_elsewhere:
            self._review.add(envelope, "outside")

    def _find_more(self) -> bool:
        """Apply the rules that read text, stopping at the first one that gives the walk something to visit."""
        wanted = self._walk.wanted
        for copy in self.adapters.find():
            self._want_copy(copy)
        # Retention and pruning leave what was derived, and the erasure of a tenant has already taken everything.
        if wanted or not self._request.follows_lineage or self._request.selector == "tenant":
            return bool(wanted)
        wanted += ((pattern, None) for pattern in self.support.too_thin() if pattern not in self._reach.streams)
        for envelope, doubt in () if wanted else self._linked.judge():
            if doubt is None:
                self._want_copy(envelope)
            else:
                self._review.add(envelope, "unreadable" if envelope.position in self._reach.texts.unreadable else doubt)
        for copy in () if wanted else self._step_copies.find(self.pending):
            self._want_copy(copy)
        return bool(wanted)

    def _want_copy(self, envelope: Envelope[Any]) -> None:
        if self._reach.boundary.excludes(envelope):
            self._leave_outside(envelope)
        else:
            self._walk.wanted.append((envelope.stream, envelope.version))
            self._copies.add(envelope.position)

    def _find_authored(self, authorship: Authorship, search: NameSearch) -> None:
        """Call this once the person's own partitions have been reached, so that they aren't read a second time."""
        for event in chain(authorship.written(), authorship.named(search)):
            self._judge_authorship(authorship, event)
        for envelope in authorship.unattributed(self._walk.targets):
            self._review.add(envelope, "unattributed")

    def _judge_authorship(self, authorship: Authorship, event: Event) -> None:
        envelope, is_elsewhere = event.envelope, self._reach.boundary.is_in_another_project
        is_own_session = isinstance(envelope.facts, SessionStarted) and envelope.actor == authorship.person
        if is_own_session and event.payload is not None and not is_elsewhere(envelope):
            self._session_names.note_own(envelope.stream)
        if self._reach.has(envelope) or (tie := authorship.tie(event)) is None:
            return
        if is_elsewhere(envelope):
            self._needed.add(authorship.person)
        elif tie == "own":
            self._walk.wanted.append((envelope.stream, envelope.version))
        else:
            self._review.add(envelope, tie)
