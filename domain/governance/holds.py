"""A legal hold keeps its targets from erasure and retention until it is released. It covers later writes too."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from msgspec import Struct

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.batch import Batch
from mnemolog.domain.carried_keys import KeyCarried
from mnemolog.domain.errors import Conflict
from mnemolog.domain.events import Envelope, Event, Facts, Name
from mnemolog.domain.governance import authors, control, targets
from mnemolog.domain.governance.control import Reason
from mnemolog.domain.governance.erasures import Selector
from mnemolog.domain.ids import new_id, parse_reference
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.record_events import RecordWritten
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.values import encode


class HoldBody(Struct, frozen=True):
    id: str  # the hold's own id, since a tenant's holds are listed through the name index
    reason: str


@recorded_as("HoldPlaced")
class HoldPlaced(Facts, frozen=True):
    TYPE = "hold.placed"
    BODY = HoldBody
    selector: Selector
    targets: tuple[str, ...]

    def binds(self, partition: str, body: HoldBody) -> Name:
        return Name(partition, "hold", body.id)


class HoldReleased(Facts, frozen=True):
    TYPE = "hold.released"
    BODY = Reason


def place(batch: Batch, access: Access, selection: targets.TargetChoice, reason: str) -> None:
    chosen = targets.resolve(batch.streams, access, selection)
    held = tuple(dict.fromkeys(needed for target in chosen for needed in _widened(batch.streams, target)))
    hold, people = batch.start(new_id()), held[:1] if selection.selector == "user" else ()
    payload = encode(HoldBody(hold, reason), "The reason")
    batch.add(access.origin, access.place.tenant, hold, HoldPlaced(selection.selector, held), payload, people)
    control.move(batch, access.origin)


def release(batch: Batch, access: Access, hold: str, reason: str | None) -> None:
    targets.require_whole_tenant(access)
    if not batch.lookup(Name(access.place.tenant, "hold", hold)):
        raise Refusal(access.not_found(hold, "hold"), "not_found")
    if batch.version(hold) > 1:
        raise Conflict(f"Hold {hold} has already been released.")
    control.change_standing(batch, access.origin, hold, HoldReleased(), reason)


def in_force(streams: Streams, tenant: str) -> tuple[str, ...]:
    return tuple(sorted(hold for hold in streams.named(tenant, "hold").values() if streams.version(hold) == 1))


class HoldCoverage:
    """Says which of some legal holds cover an event."""

    def __init__(self, streams: Streams, holds: Iterable[str]) -> None:
        self._first = cache(lambda stream: streams.event(stream, 1))
        self._holds: dict[str, list[str]] = {}
        for hold in holds:
            for target in (hold, *(placed.envelope.facts.targets if (placed := self._first(hold)) else ())):
                self._holds.setdefault(target, []).append(hold)
        self._streams = streams
        self._writers_of_versions = cache(self._read_writers)
        self._holds_a_person = any(self._kind_of(target) == "person" for target in self._holds)

    def __bool__(self) -> bool:
        return bool(self._holds)

    def holds_on(self, envelope: Envelope[Any]) -> set[str]:
        if not self._holds:
            return set()
        keys = {envelope.tenant, envelope.reference, *self._belongs_to(envelope)}
        # A version is held with its item, and a step with its run, its run's session and whoever that run is about.
        owners = [envelope.stream, envelope.partition, envelope.cause, getattr(envelope.facts, "run", "")]
        while owners:
            first: Event | None = self._first(owners.pop())
            fresh = self._belongs_to(first.envelope) - keys if first else set()
            keys |= fresh
            owners += fresh
        if self._holds_a_person:
            keys |= self._authors_of(envelope)
        return {hold for key in keys for hold in self._holds.get(key, ())}

    def _authors_of(self, envelope: Envelope[Any]) -> set[str]:
        """A hold on a person covers what they wrote or said in shared places, as their erasure would."""
        facts, people = envelope.facts, authors.writers_of(envelope)
        if isinstance(facts, KeyCarried) or facts.TYPE.startswith(("record.", "artifact.")):
            # An item's versions go or stay together, whichever of them the person wrote.
            item = facts.record if isinstance(facts, KeyCarried) else envelope.stream
            people |= self._writers_of_versions(item, self._streams.version(item))
        elif not facts.ALONE and (first := self._first(envelope.stream)):
            people |= authors.writers_of(first.envelope)
        is_shared_message = envelope.facts.TYPE == "message.appended" and self._kind_of(envelope.partition) == "project"
        event = self._streams.event(envelope.stream, envelope.version) if is_shared_message else None
        if event and (speaker := authors.speaker_of(event)):
            people.add(self._streams.lookup(Name(envelope.tenant, "person", speaker)))
        return people

    def _read_writers(self, item: str, last_version: int) -> set[str]:
        versions = islice(read_stream(self._streams, item), last_version)
        present = (event.envelope for event in versions if event.payload is not None)
        return {writer for envelope in present for writer in authors.writers_of(envelope)}

    def _kind_of(self, stream: str) -> str | None:
        first = self._first(stream)
        return first.envelope.facts.kind if first and isinstance(first.envelope.facts, NameBound) else None

    def _belongs_to(self, envelope: Envelope[Any]) -> set[str]:
        """Return the ids of all that an event lies in or is about. A hold on any of them covers the event."""
        facts = envelope.facts
        run = envelope.cause if facts.TYPE.startswith(("step.", "artifact.", "record.")) else getattr(facts, "run", "")
        run = facts.parent if isinstance(facts, RunStarted) else run
        # A chunk's first version cites only its document. A promoted copy is of another type, and stands alone.
        is_chunk = type(facts) is RecordWritten and facts.form == "document" and envelope.version == 1
        documents = [parse_reference(source)[0] for source in envelope.sources] if is_chunk else []
        record = facts.record if isinstance(facts, KeyCarried) else ""
        within = (envelope.stream, envelope.partition, run, getattr(facts, "session", ""), record)
        return {*within, *documents, *envelope.subjects} - {""}


def _widened(streams: Streams, target: str) -> Iterator[str]:
    """Yield what must be held for a target to stay whole.

    A step may be stored as references to earlier steps, so it needs its run. A fork's first steps are its original's.
    """
    stream, version = parse_reference(target)
    event = streams.event(stream, version or 1)
    if event and event.envelope.facts.TYPE.startswith("step."):
        target, event = event.envelope.cause, streams.event(event.envelope.cause, 1)
    yield target
    while event and isinstance(facts := event.envelope.facts, RunStarted) and facts.cut is not None:
        yield facts.parent
        event = streams.event(facts.parent, 1)
