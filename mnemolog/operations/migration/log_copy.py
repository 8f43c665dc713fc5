"""Bringing one copy of a log up to another. Every step can be killed, and taken again."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import Event
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.engine.engine import Engine
from mnemolog.engine.wiring import KEYS, keys_in
from mnemolog.operations.storage import transfer
from mnemolog.replay.loop import Progress

_TRANSACTION_EVENTS = 2000
_TRANSACTION_BYTES = 8 * 2**20

PurgeOnServer = Callable[[int, list[int]], None]
"""Applies an erasure to the target's PostgreSQL tables, given its position and those that it purged."""


def copy_events(source: Engine, target: Engine, purge_on_server: PurgeOnServer | None, progress: Progress) -> None:
    """Copy the events that the target lacks, up to where the source ends now."""
    end = source.log.end().position
    while (after := target.log.end().position) < end:
        pairs = list(_next_batches(source, after))
        # Erasures are applied before their events are copied. A kill must not leave one recorded but not applied,
        # and a later event of these batches may bind an erased name again.
        for row, event in pairs:
            if isinstance(facts := event.envelope.facts, BodiesPurged):
                _erase(target, row.position, facts, after, purge_on_server)
        target.log.append_raw(row for row, _ in pairs)
        progress("Copying events", min(pairs[-1][0].position, end), end)


def copy_blobs(source: Engine, target: Engine, progress: Progress) -> int:
    """Copy the blobs that the target's events name, and return how many those are.

    Blobs follow their events, so that the target never holds one that a later erasure would not find. It raises
    `Erased` if one has gone from the source since the events were copied.
    """
    end, present, count = target.log.end().position, set(target.blobs.names()), 0
    target.blobs.drop_abandoned()
    for name, event in transfer.named_blobs(target.log):
        count += 1
        if name not in present:
            transfer.put_blob(target, name, transfer.chunks_of(source, event))
            progress("Copying artifacts", event.envelope.position, end)
    return count


def copy_key(source: Engine, target: Engine) -> Path | None:
    """Put the key in force into the target's `keys/`, if the source has it and the target is not given it."""
    public = seals.current_key(source.log) or source.keys.existing()
    if not public or not source.keys.holds(public) or (target.keys.is_supplied and target.keys.holds(public)):
        return None
    keys = keys_in(target.folder)
    if keys.existing() != public:
        retired = [link.key for link in seals.key_chain(source.log) if link.key != public]
        keys.promote(keys.stage(source.keys.pem(public)), retired)
    return target.folder / KEYS / "signing.pem"


def _next_batches(source: Engine, after: int) -> Iterator[tuple[RawEvent, Event]]:
    """Yield a few whole batches. The snapshot is kept short, because the source's erasures wait until it ends."""
    size = 0
    with closing(source.log.raw_events(after)) as pairs:
        for row, event in pairs:
            yield row, event
            size += len(row.envelope) + len(row.body or b"")
            if event.envelope.ends_batch and (row.position - after >= _TRANSACTION_EVENTS or size > _TRANSACTION_BYTES):
                return


def _erase(target: Engine, order: int, facts: BodiesPurged, upto: int, purge_on_server: PurgeOnServer | None) -> None:
    """Purge the bodies that the target copied before they were erased. `order` is the position of the erasure."""
    for first, last in facts.ranges:
        for events in target.log.between(first - 1, min(last, upto)):
            if held := [event for event in events if event.payload is not None]:
                _purge(target, order, held, purge_on_server)


def _purge(target: Engine, order: int, events: list[Event], purge_on_server: PurgeOnServer | None) -> None:
    # If another version still names one of these blobs, `copy_blobs` copies it again afterwards.
    for name in set(filter(None, map(transfer.blob_of, events))):
        target.blobs.delete(name)
    if purge_on_server:
        purge_on_server(order, [event.envelope.position for event in events])
    target.log.write(lambda batch: batch.purges.append((order, events)))
