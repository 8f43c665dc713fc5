"""The erasure protocol, in the order in which it runs.

1. **Fence.** The first event names the targets. From then on, a write into one of them, or citing one, is refused.
2. **Follow lineage.** A `Closure` works out all that must go with the targets.
3. **Record and purge.** The ids of what goes are appended, and the bodies removed, in the same transactions.
4. **Complete.** The views, the log's old pages and the blobs are cleared, and the signed completion is appended.

Every stage after the fence can be run again, so whoever next opens the store finishes what a crash interrupted.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.artifacts import ArtifactRegistered
from mnemolog.domain.batch import Batch
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.erasure import requests
from mnemolog.domain.erasure.closure import Closure
from mnemolog.domain.erasure.lineage import LineageLink, Relation
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.errors import Conflict, Error, NotFound, StartAgain, Unavailable
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance import erasures, targets
from mnemolog.domain.governance.erasures import (
    ErasureFinished,
    ErasureRequest,
    ErasureStarted,
    events_at,
)
from mnemolog.domain.governance.targets import TargetChoice
from mnemolog.domain.ids import new_id, parse_reference
from mnemolog.domain.names import NameBound
from mnemolog.domain.times import to_datetime
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.placed_blobs import forgotten_place
from mnemolog.infrastructure import logs
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.erasure.erasure_receipts import Erasure, receipt_of
from mnemolog.operations.sessions import old_threads
from mnemolog.operations.storage import unfinished_copies
from mnemolog.projections.items.name_search import positions_naming
from mnemolog.projections.lineage.projector import links_to

WAIT_SECONDS = 30.0
_TRANSACTION_EVENTS = 2000
_WAIT_AT_OPEN_SECONDS = 1.0
_ATTEMPTS = 5
# The purge of a partition's name counts too, since a crash can leave a blob there that no event names.
_WITHOUT_BLOBS = topics_other_than([ArtifactRegistered, NameBound])
_NOT_ARTIFACTS = topics_other_than([ArtifactRegistered])


class Eraser:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._log = engine.log

    def erase(
        self, handle: Handle, chosen: TargetChoice, request: ErasureRequest, key: str | None, wait_seconds: float
    ) -> Erasure:
        """Run the whole protocol for a caller's request, under their idempotency key if they gave one."""
        with self.working_on(erasure := new_id()):
            return self.finish(self._fence(handle, erasure, chosen, request, key), wait_seconds)

    @contextmanager
    def working_on(self, erasure: str) -> Iterator[None]:
        """Show other processes that this one is alive and will finish the erasure, so that they leave it alone."""
        leave = self._engine.presence.hold(erasure)
        try:
            yield
        finally:
            leave()

    def finish(self, erasure: str, wait_seconds: float = WAIT_SECONDS) -> Erasure:
        """Run whichever stages are left of a fenced erasure, and return its receipt.

        No file of the store then holds what was erased, except on the nodes that the receipt lists as unconfirmed.
        """
        started = self._log.read(erasure, limit=1)[0].envelope
        if not erasures.is_swept(self._log, erasure):
            self._sweep(started)
        if erasure in erasures.open_erasures(self._log):
            self._complete(started, wait_seconds)
        if self._engine.node and started.facts.follows_lineage:
            self._engine.node.await_others(self._last_purge(erasure), wait_seconds)
        return self.with_unconfirmed([receipt_of(self._log, erasure)])[0]

    def finish_abandoned(self) -> None:
        """Finish the erasures whose processes have died. One that fails must not keep the store from opening."""
        for erasure in erasures.open_erasures(self._log):
            try:
                if self._engine.presence.is_gone(erasure):
                    self.finish(erasure, _WAIT_AT_OPEN_SECONDS)
            except Error as error:
                logs.warning("erasure_unfinished", erasure=erasure, error=type(error).__name__)

    # 1. Fence

    def _fence(
        self, handle: Handle, erasure: str, chosen: TargetChoice, request: ErasureRequest, key: str | None
    ) -> str:
        """Start the erasure and return its id, or that of the erasure which the idempotency key started earlier."""

        def decide(batch: Batch, access: Access) -> None:
            facts = requests.facts_for(batch.streams, access, chosen)
            self._engine.keys.require()
            erasures.fence(batch, access.origin, erasure, facts, request.reason, request.name_check)

        # The key's hash outlives the erasure, so what was selected can't be part of it.
        events, _ = handle.write(decide, key, (chosen.selector, request.reason))
        started = next(e.envelope for e in events if isinstance(e.envelope.facts, ErasureStarted))
        if started.stream != erasure:
            _require_same_targets(handle, chosen, started.facts, key)
        return started.stream

    # 2. Follow lineage

    def plan(self, facts: ErasureStarted, purged: Iterable[Event] = (), listed: Container[str] = ()) -> Closure:
        """Work out what an erasure takes, first restating any LangGraph thread of the first release that it touches.

        For retention it raises `StartAgain` if it had to restate a thread, as the new messages may be overdue too.
        """
        asks_who_spoke = facts.follows_lineage and (facts.selector == "user" or facts.holds)
        if asks_who_spoke and facts.targets and (first := self._log.event(parse_reference(facts.targets[0])[0], 1)):
            old_threads.restate_shared(self._log, first.envelope.tenant)
        closure = self._closure(facts, purged, listed)
        try:
            old_threads.restate(self._log, closure.adapters.unconverted_threads())
        except StartAgain:
            if not facts.follows_lineage:
                raise
            with self._log.current():
                closure.grow(self._log.end().position)
        return closure

    def plan_again(self, started: Envelope[ErasureStarted]) -> Closure:
        """Follow an erasure's links once more, from its targets and from all that it has purged so far."""
        listed = {item for purge in erasures.purges_of(self._log, started.stream) for item in purge.facts.items}
        return self.plan(started.facts, events_at(self._log, self._purged(started.stream)), listed)

    def preview(self, access: Access, facts: ErasureStarted, reason: str | None = None) -> Erasure:
        """Return the receipt of a dry run, which has no id and no signature."""
        closure = self.plan(facts)
        envelopes = (event.envelope for event in events_at(self._log, closure.take()))
        counts, items = erasures.tally(envelopes, facts.taken_alone | closure.versions_alone())
        kept = {entry.hold: entry.items for entry in closure.kept()}
        if facts.selector == "tenant" and not kept:
            counts["name"] += requests.names_to_bind(access)
        asked = (self._log.id, access.place.tenant, reason, facts.selector, facts.targets, to_datetime(access.now))
        to_review = tuple(entry.item for entry in closure.to_review())
        return Erasure(None, *asked, counts, items, kept, to_review=to_review, project_id=facts.project or None)

    def _closure(self, facts: ErasureStarted, purged: Iterable[Event], listed: Container[str]) -> Closure:
        derived, position = self._engine.derived, self._log.end().position
        derived.lineage.query(lambda db: None)  # catch the view up now, because `peek` must not under the write lock

        def index(target: str, first: Relation, last: Relation) -> list[LineageLink]:
            return derived.lineage.peek(lambda db: links_to(db, target, first, last), position)

        def search(name: str, partitions: Sequence[str]) -> Iterator[Event]:
            yield from old_threads.speeches(self._log, partitions)
            yield from events_at(self._log, derived.items.query(lambda db: positions_naming(db, name, partitions)))

        closure = Closure(Reach(self._log, index, facts), search, position)
        with self._log.current():
            closure.include(purged, listed)
            closure.grow(self._log.end().position)
        return closure

    # 3. Record and purge

    def _sweep(self, started: Envelope[Any]) -> None:
        """A large erasure is purged in several transactions, so that other writers are not kept waiting."""
        for _ in range(_ATTEMPTS):
            with suppress(StartAgain):  # the lineage view was deleted while it was being read
                closure = self.plan_again(started)
                if closure.adapters.paused:
                    self._log.write(partial(closure.adapters.unpause, closure.pending))
                positions = closure.take_content() if len(closure.pending) > _TRANSACTION_EVENTS else []
                for start in range(0, len(positions), _TRANSACTION_EVENTS):
                    some = positions[start : start + _TRANSACTION_EVENTS]
                    self._log.write(partial(self._purge, started, closure, some))
                closure.grow(self._log.end().position)
                self._log.write(partial(self._purge_the_rest, started, closure))
                return
        raise Unavailable(f"Erasure {started.stream} is not finished: the views keep being replaced. Run it again.")

    def _purge(self, started: Envelope[Any], closure: Closure, positions: list[int], batch: Batch) -> None:
        if not erasures.is_swept(batch.streams, started.stream):  # two processes may both be finishing it
            erasures.purge(batch, started, events_at(self._log, positions), closure.versions_alone())

    def _purge_the_rest(self, started: Envelope[Any], closure: Closure, batch: Batch) -> None:
        """This runs under the write lock, so nothing can come to depend on a target between last look and purge."""
        if not erasures.is_swept(batch.streams, started.stream):
            closure.grow(batch.first_position - 1)
            closure.support.withdraw(batch, erasures.origin_of(started))
            self._purge(started, closure, closure.take(), batch)
            erasures.end_sweep(batch, started, closure.kept(), closure.to_review())

    # 4. Complete

    def _complete(self, started: Envelope[Any], wait_seconds: float) -> None:
        self._require_cleared(started.stream, wait_seconds)
        signature = self._engine.keys.sign(receipt_of(self._log, started.stream).signed_bytes())
        self._log.write(lambda batch: erasures.finish(batch, started, ErasureFinished(*signature, signs_actor=True)))

    def _require_cleared(self, erasure: str, wait_seconds: float) -> None:
        clear = partial(self._engine.node.erase, self.clear_files) if self._engine.node else self.clear_files
        if busy := clear(self._purged(erasure), wait_seconds):
            raise Unavailable(
                f"Erasure {erasure} is not finished. Nothing can read what it erased, but a long read by another "
                f"connection keeps old pages in {busy}. End that read, then call store.finish_erasures()."
            )
        if not any(events_at(self._log, self._purged(erasure), _NOT_ARTIFACTS)):
            return
        is_only_node = self._engine.node is None or len(self._engine.node.roster.members()) == 1
        if cause := forgotten_place(self._engine.blobs, is_only_node=is_only_node):
            raise Unavailable(
                f"Erasure {erasure} is not finished, because it can't reach its artifacts' content. {cause} "
                "Then call store.finish_erasures()."
            )

    def clear_files(self, purged: Iterable[int], wait_seconds: float) -> str | None:
        """Clear the views, the log's old pages and the blobs of these positions.

        Returns:
            The name of a file that a reader kept from being cleared, or None if all were.
        """
        self._engine.names.clear()
        self._engine.blobs.drop_abandoned()
        unfinished_copies.try_to_drop_abandoned(self._engine)
        for partition in {event.envelope.partition for event in events_at(self._log, purged, _WITHOUT_BLOBS)}:
            blobs.discard_erased(self._engine, partition)
        return self._engine.derived.scrub(wait_seconds) or self._log.scrub(wait_seconds)

    def with_unconfirmed(self, receipts: list[Erasure]) -> list[Erasure]:
        """Return the receipts, each naming the nodes that have yet to apply it."""
        if self._engine.node is None:
            return receipts
        members = self._engine.node.roster.members()
        purges = ((receipt, self._last_purge(receipt.id or "")) for receipt in receipts)
        return [replace(r, unconfirmed=tuple(m.name for m in members if m.scrubbed < last)) for r, last in purges]

    def _purged(self, erasure: str) -> list[int]:
        return [position for purge in erasures.purges_of(self._log, erasure) for position in purge.facts.positions()]

    def _last_purge(self, erasure: str) -> int:
        return max((purge.position for purge in erasures.purges_of(self._log, erasure)), default=0)


def _require_same_targets(handle: Handle, chosen: TargetChoice, earlier: ErasureStarted, key: str | None) -> None:
    """The key doesn't cover the selection. If that still finds something else, the first call didn't erase it."""
    for part in [TargetChoice("items", items=(item,)) for item in chosen.items] or [chosen]:
        with suppress(NotFound, Refusal):
            if targets.resolve(handle.log, handle.access(), part)[0] not in earlier.targets:
                raise Conflict(f"idempotency_key {key!r} was already used for another erasure. Use a new key.")
