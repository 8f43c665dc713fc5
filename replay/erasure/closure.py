"""All that is reachable from an erasure's targets. It grows with the log, at the cost of what is new."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.erasures import ErasureStarted, Kept, item_of, kind_of
from mnemolog.domain.governance.holds import Protection
from mnemolog.domain.ids import parse_reference, split_reference
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Log, read_stream
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.record_events import RecordWritten
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.steps import StepEvent
from mnemolog.domain.sessions import SessionStarted
from mnemolog.projections.lineage.links import Link, Relation, links_of
from mnemolog.replay.erasure.copies import Copies
from mnemolog.replay.erasure.support import Support
from mnemolog.replay.runs.recording import Recording
from mnemolog.replay.texts import new_text

Index = Callable[[str, Relation, Relation], list[Link]]
_WHOLE = (Relation.RUN, Relation.PART, Relation.ABOUT, Relation.GRANT, Relation.TRACE)  # only from a whole stream


class Closure:
    """`index` must know the log up to `position`. Later events are read from the log itself."""

    def __init__(self, log: Log, index: Index, position: int, facts: ErasureStarted) -> None:
        self._log = log
        self._index = index
        self._position = position
        self._follows = facts.follows_lineage
        self._protection = Protection(log, facts.holds)
        self._later: defaultdict[str, list[Link]] = defaultdict(list)
        self._whole: set[str] = set()
        self._single: defaultdict[str, set[int]] = defaultdict(set)
        self._wanted: list[tuple[str, int | None]] = list(map(parse_reference, facts.targets))
        self._dependents: dict[str, dict[int, list[Link]]] = {}
        self._steps: dict[str, dict[int, list[int]]] = {}
        # By the partition whose runs may have copied them.
        self._exposed: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
        self._homes: dict[str, str] = {"": ""}
        self._scanned: dict[tuple[str, str], tuple[int, int]] = {}
        self._names: list[Envelope[Any]] = []
        self._kept: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._needed: set[str] = set()
        self._copies: set[int] = set()
        self._pending: set[int] = set()
        self.support = Support(log)

    def include(self, events: Iterable[Event]) -> None:
        self._wanted += ((event.envelope.stream, event.envelope.version) for event in events)

    def grow(self, upto: int) -> None:
        for events in self._log.between(self._position, upto):
            for event in events:
                self._absorb(event)
        self._position = max(self._position, upto)
        self._drain()
        while self._follows and (self._find_unsupported() or self._find_copies()):
            self._drain()

    def take(self, most: int | None = None) -> list[int]:
        """Positions to purge. Copies come first, while their originals can still be read to find them after a crash.

        Names come only with the last of all, and stay if a hold has kept something that is reached through them.
        """
        positions = sorted(self._pending, key=lambda position: (position not in self._copies, position))[:most]
        self._pending.difference_update(positions)
        return positions if most else positions + [name.position for name in self._names if not self._is_needed(name)]

    def size(self) -> int:
        return len(self._pending)

    def kept(self) -> tuple[Kept, ...]:
        return tuple(Kept(hold, tuple(items)) for hold, items in sorted(self._kept.items()))

    def _absorb(self, event: Event) -> None:
        envelope = event.envelope
        self._steps.pop(envelope.stream, None)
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
            if version is None or not event.envelope.facts.ALONE:
                self._take_stream(stream)
            else:
                self._take_event(event)

    def _take_stream(self, stream: str) -> None:
        self._whole.add(stream)
        for event in read_stream(self._log, stream):
            self._note(event)
        for link in self._links(stream, Relation.RUN, Relation.TRACE):
            self._follow(link, None)

    def _take_event(self, event: Event) -> None:
        envelope = event.envelope
        self._single[envelope.stream].add(envelope.version)
        self._note(event)
        if isinstance(envelope.facts, StepEvent):
            self._wanted += ((envelope.stream, version) for version in self._step_versions(envelope))
            self._wanted += ((receipt, None) for receipt in self._receipts_of(envelope))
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
        if link.relation == Relation.ERASURE:
            return
        receipt = self._log.event(link.stream, 1) if link.relation == Relation.READ and self._follows else None
        if receipt:
            versions = range(link.first, link.last + 1) if version is None else (version,)
            self._expose(receipt.envelope, link.target, versions)
        # Without lineage, only what would dangle, or would keep a hash of the content, goes with it.
        is_derived = link.relation in (Relation.ABOUT, Relation.SOURCE, Relation.READ)
        if self._follows or not is_derived or link.stream == link.target:
            whole = link.relation in (Relation.RUN, Relation.PART, Relation.TRACE)
            self._wanted.append((link.stream, None if whole else link.version))

    def _note(self, event: Event) -> None:
        envelope = event.envelope
        # An episode that was pruned has no body left to purge, and still counts towards its patterns.
        is_episode = isinstance(envelope.facts, RecordWritten) and envelope.facts.form == "episode"
        if self._follows and is_episode and not self._protection.holds_on(envelope):
            self.support.lose(envelope)
        if event.payload is None or envelope.facts.TYPE.startswith("erasure."):
            return
        if holds := self._protection.holds_on(envelope):
            self._keep(envelope, holds)
        elif isinstance(envelope.facts, NameBound | SessionStarted):
            self._names.append(envelope)
        else:
            self._pending.add(envelope.position)
            if self._follows and not isinstance(envelope.facts, StepEvent):
                self._expose(envelope, envelope.stream, (envelope.version,))

    def _expose(self, by: Envelope[Any], stream: str, versions: Iterable[int]) -> None:
        """`by` wrote or read them. A run can use any handle, so its own partition may be another."""
        if by.cause not in self._homes:
            cause = self._log.event(by.cause, 1)
            is_run = cause and isinstance(cause.envelope.facts, RunStarted)
            self._homes[by.cause] = cause.envelope.partition if cause and is_run else ""
        for partition in {by.partition, self._homes[by.cause]}:
            if partition and partition not in self._whole:
                self._exposed[partition].update((stream, version) for version in versions)

    def _receipts_of(self, step: Envelope[Any]) -> list[str]:
        """A read's receipt repeats the query that was its step's input."""
        cited = {split_reference(source)[0] for source in step.sources} - {step.stream}
        firsts = filter(None, (self._log.event(stream, 1) for stream in cited))
        return [event.envelope.stream for event in firsts if isinstance(event.envelope.facts, ItemsRead)]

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

    def _find_copies(self) -> bool:
        """Look through the runs of each partition that held or read something that is being erased."""
        for partition, items in list(self._exposed.items()):
            runs = [] if partition in self._whole else self._links(partition, Relation.RUN, Relation.RUN)
            copies = None
            for run in (link.stream for link in runs if link.stream not in self._whole):
                for stream in (run, *(link.stream for link in self._links(run, Relation.PART, Relation.PART))):
                    state = (len(items), self._log.version(stream))
                    if self._scanned.get((partition, stream)) != state:
                        self._scanned[partition, stream] = state
                        copies = self._copies_of(items) if copies is None else copies
                        self._scan(stream, copies)
        return bool(self._wanted)

    def _copies_of(self, items: set[tuple[str, int]]) -> Copies:
        copies = Copies()
        for item in items:
            event = self._log.event(*item)
            if event and event.envelope.position in self._pending:
                copies.of(getattr(body_of(event), "text", None) or "")
        return copies

    def _scan(self, stream: str, copies: Copies) -> None:
        events = list(read_stream(self._log, stream)) if copies else []
        journal = Recording("", stream, events) if events and isinstance(events[0].envelope.facts, StepEvent) else None
        for event in events:
            envelope = event.envelope
            if event.payload is not None and envelope.version not in self._single.get(stream, ()):
                texts = new_text(journal, event) if journal else [event.payload.decode()]
                if stream not in self._whole and any(map(copies.found_in, texts)):
                    self._wanted.append((stream, envelope.version))
                    self._copies.add(envelope.position)
