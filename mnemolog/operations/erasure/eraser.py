"""Carrying an erasure from its fence to its completion. Every stage can be run again after a crash."""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.artifacts import ArtifactRegistered
from mnemolog.domain.batch import Batch
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.erasure.closure import Closure
from mnemolog.domain.erasure.lineage import Link, Relation
from mnemolog.domain.errors import Error, Unavailable
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance import erasures
from mnemolog.domain.governance.erasures import BodiesPurged, ErasureFinished, ErasureStarted, ErasureSwept
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import read_stream
from mnemolog.domain.receipts import Stale
from mnemolog.engine.engine import Engine
from mnemolog.engine.placed_blobs import forgotten_place
from mnemolog.infrastructure import logs
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.erasure.erasure_receipts import Erasure, receipt_of
from mnemolog.operations.sessions import old_threads
from mnemolog.operations.storage import unfinished_copies
from mnemolog.projections.items.naming import positions_naming
from mnemolog.projections.lineage.projector import links_to

WAIT_SECONDS = 30.0
_TRANSACTION_EVENTS = 2000
_WAIT_AT_OPEN_SECONDS = 1.0
_ATTEMPTS = 5
# A partition's name counts too: a crash can leave a blob there that no event names.
_WITHOUT_BLOBS = topics_other_than([ArtifactRegistered, NameBound])
_NOT_ARTIFACTS = topics_other_than([ArtifactRegistered])


class Eraser:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._log = engine.log

    def plan(self, facts: ErasureStarted, purged: Iterable[Event] = (), listed: Container[str] = ()) -> Closure:
        """For retention, raises `Stale` if it had to restate a thread: the new messages may be overdue as well."""
        asks_who_spoke = facts.follows_lineage and (facts.selector == "user" or facts.holds)
        if asks_who_spoke and facts.targets and (first := self._log.event(parse_reference(facts.targets[0])[0], 1)):
            old_threads.restate_shared(self._log, first.envelope.tenant)
        closure = self._closure(facts, purged, listed)
        try:
            old_threads.restate(self._log, closure.threads.unconverted())
        except Stale:
            if not facts.follows_lineage:
                raise
            with self._log.current():
                closure.grow(self._log.end().position)
        return closure

    def _closure(self, facts: ErasureStarted, purged: Iterable[Event], listed: Container[str]) -> Closure:
        lineage = self._engine.derived.lineage
        position = self._log.end().position
        lineage.query(lambda db: None)

        def index(target: str, first: Relation, last: Relation) -> list[Link]:
            return lineage.peek(lambda db: links_to(db, target, first, last), position)

        def naming(name: str, partitions: Sequence[str]) -> Iterator[Event]:
            yield from old_threads.speeches(self._log, partitions)
            yield from self.events_at(
                self._engine.derived.items.query(lambda db: positions_naming(db, name, partitions))
            )

        closure = Closure(self._log, index, naming, position, facts)
        with self._log.current():
            closure.include(purged, listed)
            closure.grow(self._log.end().position)
        return closure

    def plan_again(self, started: Envelope[ErasureStarted]) -> Closure:
        """Follow an erasure's links once more, from its targets and from all that it has purged so far."""
        lists = (event.envelope.facts for event in read_stream(self._log, started.stream))
        listed = {item for facts in lists if isinstance(facts, BodiesPurged) for item in facts.items}
        return self.plan(started.facts, self.events_at(self._purged(started.stream)), listed)

    def finish(self, erasure: str, wait_seconds: float = WAIT_SECONDS) -> Erasure:
        """When this returns, no file of the store holds what was erased, but for those of unconfirmed nodes."""
        events = list(read_stream(self._log, erasure))
        started = events[0].envelope
        if not isinstance(events[-1].envelope.facts, ErasureSwept | ErasureFinished):
            self._sweep(started)
        if erasure in erasures.open_erasures(self._log):
            self._require_cleared(erasure, wait_seconds)
            signature = self._engine.keys.sign(receipt_of(self._log, erasure).signed_bytes())
            self._log.write(lambda batch: erasures.finish(batch, started, ErasureFinished(*signature, True)))
        if self._engine.node and started.facts.follows_lineage:
            self._engine.node.await_others(self._last_purge(erasure), wait_seconds)
        return self.with_unconfirmed([receipt_of(self._log, erasure)])[0]

    def with_unconfirmed(self, receipts: list[Erasure]) -> list[Erasure]:
        """The receipts, each naming the nodes that have yet to apply it."""
        if self._engine.node is None:
            return receipts
        members = self._engine.node.roster.members()
        purges = ((receipt, self._last_purge(receipt.id or "")) for receipt in receipts)
        return [replace(r, unconfirmed=tuple(m.name for m in members if m.scrubbed < last)) for r, last in purges]

    def clear_files(self, purged: Iterable[int], wait_seconds: float) -> str | None:
        """Clear the views, the log's old pages and these positions' blobs. Gives a file that a reader holds."""
        self._engine.names.clear()
        self._engine.blobs.drop_abandoned()
        unfinished_copies.try_to_drop_abandoned(self._engine)
        for partition in {event.envelope.partition for event in self.events_at(purged, _WITHOUT_BLOBS)}:
            blobs.discard_erased(self._engine, partition)
        return self._engine.derived.scrub(wait_seconds) or self._log.scrub(wait_seconds)

    def finish_abandoned(self) -> None:
        """For whoever opens the store. One that can't be finished now must not keep the store from opening."""
        for erasure in erasures.open_erasures(self._log):
            try:
                if self._engine.presence.is_gone(erasure):
                    self.finish(erasure, _WAIT_AT_OPEN_SECONDS)
            except Error as error:
                logs.warning("erasure_unfinished", erasure=erasure, error=type(error).__name__)

    def events_at(self, positions: Iterable[int], skip: frozenset[str] = frozenset()) -> Iterator[Event]:
        for first, last in erasures.ranges_of(sorted(positions)):
            for events in self._log.between(first - 1, last, skip):
                yield from events

    def _purged(self, erasure: str) -> list[int]:
        lists = (event.envelope.facts for event in read_stream(self._log, erasure))
        return [position for facts in lists if isinstance(facts, BodiesPurged) for position in facts.positions()]

    def _last_purge(self, erasure: str) -> int:
        envelopes = (event.envelope for event in read_stream(self._log, erasure))
        return max((e.position for e in envelopes if isinstance(e.facts, BodiesPurged)), default=0)

    def _sweep(self, started: Envelope[Any]) -> None:
        for _ in range(_ATTEMPTS):
            with suppress(Stale):  # the lineage view was deleted under us
                closure = self.plan_again(started)
                if closure.has_conversations():
                    self._log.write(closure.unpause_conversations)
                positions = closure.take(2**62) if closure.size() > _TRANSACTION_EVENTS else []
                for start in range(0, len(positions), _TRANSACTION_EVENTS):
                    self._log.write(
                        partial(self._purge, started, closure, positions[start : start + _TRANSACTION_EVENTS])
                    )
                closure.grow(self._log.end().position)
                self._log.write(partial(self._purge_the_rest, started, closure))
                return
        raise Unavailable(f"Erasure {started.stream} is not finished: the views keep being replaced. Run it again.")

    def _purge_the_rest(self, started: Envelope[Any], closure: Closure, batch: Batch) -> None:
        """Under the write lock, so nothing can come to depend on a target between the last look and the purge."""
        if not self._is_swept(batch, started):
            closure.grow(batch.first_position - 1)
            closure.support.withdraw(batch, erasures.origin_of(started))
            self._purge(started, closure, closure.take(), batch)
            erasures.end_sweep(batch, started, closure.kept(), closure.to_review())

    def _purge(self, started: Envelope[Any], closure: Closure, positions: list[int], batch: Batch) -> None:
        if not self._is_swept(batch, started):
            erasures.purge(batch, started, self.events_at(positions), closure.versions_alone())

    def _is_swept(self, batch: Batch, started: Envelope[Any]) -> bool:
        """Two processes may both be finishing it."""
        head = batch.head(started.stream)
        return head is not None and isinstance(head.envelope.facts, ErasureSwept | ErasureFinished)

    def _require_cleared(self, erasure: str, wait_seconds: float) -> None:
        clear = partial(self._engine.node.erase, self.clear_files) if self._engine.node else self.clear_files
        if busy := clear(self._purged(erasure), wait_seconds):
            raise Unavailable(
                f"Erasure {erasure} is not finished. Nothing can read what it erased, but a long read by another "
                f"connection keeps old pages in {busy}. End that read, then call store.finish_erasures()."
            )
        if not any(self.events_at(self._purged(erasure), _NOT_ARTIFACTS)):
            return
        is_only_node = self._engine.node is None or len(self._engine.node.roster.members()) == 1
        if cause := forgotten_place(self._engine.blobs, is_only_node=is_only_node):
            raise Unavailable(
                f"Erasure {erasure} is not finished, because it can't reach its artifacts' content. {cause} "
                "Then call store.finish_erasures()."
            )
