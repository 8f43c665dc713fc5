"""Following lineage links from an erasure's targets until nothing is new. It reads envelopes, and never any text."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from mnemolog.domain.erasure.lineage import LineageLink, Relation, links_of, started_as
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.ids import parse_reference, split_reference
from mnemolog.domain.ports import read_stream
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs.steps import StepEvent

# These lead on only from a stream that goes whole, and not from one of its events.
_FROM_WHOLE_STREAMS = (Relation.RUN, Relation.PART, Relation.ABOUT, Relation.GRANT, Relation.TRACE)
# What these link is never simply taken. Other rules judge it.
_NOT_FOLLOWED = (Relation.ERASURE, Relation.AUTHOR, Relation.OUTPUT, Relation.UNATTRIBUTED)
_POSITION = attrgetter("position")


class LineageWalk:
    def __init__(
        self,
        reach: Reach,
        on_event: Callable[[Event], None],
        on_read: Callable[[Envelope[Any], str, Sequence[int]], None],
        on_outside: Callable[[Envelope[Any]], None],
    ) -> None:
        """Start from the erasure's targets.

        Args:
            reach: What has been reached so far. The walk adds to it.
            on_event: Called with each event that is reached.
            on_read: Called with each read receipt for reached events, and with their stream and versions.
            on_outside: Called with each event that would be reached, but lies outside the erasure's project.
        """
        self._reach, self._log = reach, reach.log
        self._on_event, self._on_read, self._on_outside = on_event, on_read, on_outside
        self.wanted = list(map(parse_reference, reach.request.targets))
        """What is still to be visited: a stream and one of its versions, or None for the whole stream."""
        self.targets = {stream for stream, _ in self.wanted}
        # These three are caches, which `absorb` keeps true.
        self._dependents: dict[str, dict[int, list[LineageLink]]] = {}
        self._steps: dict[str, dict[int, list[int]]] = {}
        self._keys: dict[str, list[Envelope[Any]]] = {}

    def absorb(self, event: Event) -> None:
        """Take account of an event that is newer than the index of links."""
        envelope, reach = event.envelope, self._reach
        self._steps.pop(envelope.stream, None)
        self._keys.pop(envelope.cause, None)
        if envelope.stream in reach.streams:
            self._on_event(event)
        elif isinstance(envelope.facts, StepEvent) and self._is_of_a_taken_step(envelope):
            self.wanted.append((envelope.stream, envelope.version))
        for link in links_of(envelope):
            reach.new_links[link.target].append(link)
            self._dependents.pop(link.target, None)
            if link.target in reach.streams:
                self._follow(link, None)
            elif link.relation not in _FROM_WHOLE_STREAMS:
                for version in [v for v in reach.versions.get(link.target, ()) if link.first <= v <= link.last]:
                    self._follow(link, version)

    def drain(self) -> None:
        """Visit all that is wanted, and all that its links lead to."""
        reach = self._reach
        while self.wanted:
            stream, version = self.wanted.pop()
            if stream in reach.streams or version in reach.versions.get(stream, ()):
                continue
            event = self._log.event(stream, version or 1)
            if event is None:
                continue  # the erasure is being applied to a backup that is older than this target
            if stream not in self.targets and reach.boundary.excludes(event.envelope):
                self._on_outside(event.envelope)
            elif version is None or not (event.envelope.facts.ALONE or stream in reach.divisible):
                self._take_stream(stream)
            else:
                self._take_event(event)

    def _take_stream(self, stream: str) -> None:
        self._reach.streams.add(stream)
        for event in read_stream(self._log, stream):
            self._on_event(event)
        for link in self._reach.links(stream, Relation.RUN, Relation.TRACE):
            self._follow(link, None)

    def _take_event(self, event: Event) -> None:
        envelope = event.envelope
        self._reach.versions[envelope.stream].add(envelope.version)
        self._on_event(event)
        if isinstance(envelope.facts, StepEvent):
            self.wanted += ((envelope.stream, version) for version in self._step_versions(envelope))
            self.wanted += ((stream, None) for stream in (*self._receipts_of(envelope), *self._keys_of(envelope)))
        if envelope.stream not in self._dependents:
            # A link to one version is filed under that version, and a link to a range of them under 0.
            self._dependents[envelope.stream] = defaultdict(list)
            for link in self._reach.links(envelope.stream, Relation.SOURCE, Relation.READ):
                self._dependents[envelope.stream][link.first if link.first == link.last else 0].append(link)
        filed = self._dependents[envelope.stream]
        for link in (*filed.get(envelope.version, ()), *filed.get(0, ())):
            if link.first <= envelope.version <= link.last:
                self._follow(link, envelope.version)

    def _follow(self, link: LineageLink, version: int | None) -> None:
        """`version` is the version of the link's target that is being erased, or None if the whole target is."""
        if link.relation in _NOT_FOLLOWED:
            return
        follows = self._reach.request.follows_lineage
        if follows and link.relation == Relation.READ and (receipt := self._log.event(link.stream, 1)):
            versions = range(link.first, link.last + 1) if version is None else (version,)
            self._on_read(receipt.envelope, link.target, versions)
        # Retention and pruning leave what was derived, unless it would dangle or would keep a copy of the content.
        is_derived = link.relation in (Relation.ABOUT, Relation.SOURCE, Relation.READ)
        would_dangle = link.stream == link.target and link.target not in self._reach.divisible
        if follows or not is_derived or would_dangle or self._is_from_a_write_step(link):
            whole = link.relation in (Relation.RUN, Relation.PART, Relation.TRACE)
            self.wanted.append((link.stream, None if whole else link.version))

    def _is_of_a_taken_step(self, step: Envelope[Any]) -> bool:
        taken = self._reach.versions.get(step.stream)
        return taken is not None and not taken.isdisjoint(self._step_versions(step))

    def _is_from_a_write_step(self, link: LineageLink) -> bool:
        """Whether the link is from the step that recorded the target's write, whose inputs are a copy of it."""
        event = self._log.event(link.stream, link.version) if link.relation == Relation.SOURCE else None
        return bool(event and isinstance(event.envelope.facts, StepEvent) and self._start_of_write(event.envelope))

    def _start_of_write(self, step: Envelope[Any]) -> Envelope[Any] | None:
        """Return the start of the step that an event belongs to, if that step is a write to memory."""
        start = self._log.event(step.stream, self._step_versions(step)[0])
        return start.envelope if start and getattr(start.envelope.facts, "kind", None) == "write" else None

    def _step_versions(self, step: Envelope[Any]) -> list[int]:
        """Return the versions of all of a step's events. They go together, since its result may repeat its inputs."""
        if step.stream not in self._steps:
            steps = self._steps[step.stream] = defaultdict(list)
            for event in read_stream(self._log, step.stream):
                steps[event.envelope.facts.step].append(event.envelope.version)
        return self._steps[step.stream][step.facts.step]

    def _receipts_of(self, step: Envelope[Any]) -> list[str]:
        """Return the read receipts that a step cites. They go with it, since they repeat the query in its inputs."""
        cited = {split_reference(source)[0] for source in step.sources} - {step.stream}
        return [stream for stream in cited if started_as(self._log, stream, ItemsRead)]

    def _keys_of(self, step: Envelope[Any]) -> list[str]:
        """Return the idempotency keys that were used during a write step, and that no content would take with it."""
        if (start := self._start_of_write(step)) is None:
            return []
        if step.cause not in self._keys:
            used = (self._log.event(link.stream, 1) for link in self._reach.links(step.cause, Relation.KEY))
            self._keys[step.cause] = sorted((key.envelope for key in used if key), key=_POSITION)
        keys = self._keys[step.cause]
        first, end = (bisect(keys, edge.position, key=_POSITION) for edge in (start, step))
        return [key.stream for key in keys[first:end] if not key.facts.spans]
