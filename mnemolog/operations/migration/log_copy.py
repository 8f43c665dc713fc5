"""Bringing one copy of a log up to another. Every step can be killed, and taken again."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from mnemolog.domain.artifacts import ArtifactRegistered
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.events import Event
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.engine.engine import Engine
from mnemolog.engine.wiring import KEYS, keys_in
from mnemolog.infrastructure.log.sealed import Sealed
from mnemolog.operations.seals import signers
from mnemolog.operations.storage import transfer
from mnemolog.replay.loop import Progress

_TRANSACTION_EVENTS = 2000
_TRANSACTION_BYTES = 8 * 2**20
_NOT_ARTIFACTS = topics_other_than([ArtifactRegistered])

Purging = Callable[[int, list[int]], None]
"""Applies an erasure to the target's PostgreSQL tables, given its position and those that it purged."""


def copy_events(source: Engine, target: Engine, purging: Purging | None, progress: Progress) -> None:
    """Up to the source's present end."""
    end = source.log.end().position
    while (after := target.log.end().position) < end:
        pairs = list(_next_batches(source, after))
        # Erasures go first: a kill must not leave one recorded but not applied, and an erased name may be bound again.
        for row, event in pairs:
            if isinstance(facts := event.envelope.facts, BodiesPurged):
                _erase(target, row.position, facts, after, purging)
        target.log.append_sealed(row for row, _ in pairs)
        progress("Copying events", min(pairs[-1][0].position, end), end)


def copy_blobs(source: Engine, target: Engine, progress: Progress) -> int:
    """Gives how many the target's events name. `Erased` if one has gone from the source since they were copied.

    Blobs follow their events, so that the target never holds one that a later erasure would not find.
    """
    end, present, named = target.log.end().position, set(target.blobs.names()), set()
    target.blobs.drop_abandoned()
    for event in (event for events in target.log.between(0, end, _NOT_ARTIFACTS) for event in events):
        if (name := transfer.blob_of(event)) and name not in named:
            named.add(name)
            if name not in present:
                with target.blobs.stage(transfer.chunks_of(source, event)) as staged:
                    target.blobs.publish(staged, name)
                progress("Copying artifacts", event.envelope.position, end)
    return len(named)


def copy_key(source: Engine, target: Engine) -> Path | None:
    """Put the key in force into the target's `keys/`, if the source has it and the target is not given it."""
    public = seals.current_key(source.log) or source.keys.existing()
    if not public or not source.keys.holds(public) or (target.keys.is_supplied and target.keys.holds(public)):
        return None
    keys = keys_in(home := target.derived.folder.parent)
    if keys.existing() != public:
        retired = [link.key for link in signers.chain_of(source.log) if link.key != public]
        keys.promote(keys.stage(_pem(source, public)), retired)
    return home / KEYS / "signing.pem"


def _pem(source: Engine, public: str) -> bytes:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    return bytes(source.keys._find(public).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


def _next_batches(source: Engine, after: int) -> Iterator[tuple[Sealed, Event]]:
    """A short snapshot, since it keeps the source's erasures waiting."""
    size = 0
    with closing(source.log.sealed(after)) as pairs:
        for row, event in pairs:
            yield row, event
            size += len(row.envelope) + len(row.body or b"")
            if event.envelope.ends_batch and (row.position - after >= _TRANSACTION_EVENTS or size > _TRANSACTION_BYTES):
                return


def _erase(target: Engine, order: int, facts: BodiesPurged, upto: int, purging: Purging | None) -> None:
    for first, last in facts.ranges:
        for events in target.log.between(first - 1, min(last, upto)):
            if held := [event for event in events if event.payload is not None]:
                _purge(target, order, held, purging)


def _purge(target: Engine, order: int, events: list[Event], purging: Purging | None) -> None:
    """A blob that another version still names is copied again afterwards."""
    for name in set(filter(None, map(transfer.blob_of, events))):
        target.blobs.delete(name)
    if purging:
        purging(order, [event.envelope.position for event in events])
    target.log.write(lambda batch: batch.purges.append((order, events)))
