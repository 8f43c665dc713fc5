"""Seals and signing keys, as the log records them. They have no tenant and no body, so nothing erases them."""

from collections.abc import Callable, Iterable
from hashlib import sha256

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.errors import Conflict
from mnemolog.domain.events import Event, Facts
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.domain.values import check_name


class LogSealed(Facts, frozen=True):
    """A seal, which covers every event before it."""

    TYPE = "log.sealed"
    size: int
    peaks: tuple[bytes, ...]  # the tree's frontier, from which the next seal goes on
    key: str
    signature: str
    epoch: int = 0
    claim: str = ""


@recorded_as("KeySet")
class KeySet(Facts, frozen=True):
    """From here on, the log is signed with this public key."""

    TYPE = "log.key_set"
    key: str
    handover: str = ""  # the previous key's signature; empty for the first key, and after one that was lost
    claim: str = ""


EVENT_TYPES: tuple[type[Facts], ...] = (LogSealed, KeySet)


def stream_of(streams: Streams, kind: type[Facts]) -> str:
    """Return the stream of the seals, or of the keys. Its id comes from the log's, so it is found without a name."""
    return sha256(f"{streams.id} {kind.TYPE}".encode()).hexdigest()[:24]


def latest(streams: Streams, kind: type[Facts]) -> Event | None:
    return streams.head(stream_of(streams, kind))


def history(streams: Streams, kind: type[Facts]) -> list[Event]:
    return list(read_stream(streams, stream_of(streams, kind)))


def current_key(streams: Streams) -> str:
    head = latest(streams, KeySet)
    return head.envelope.facts.key if head else ""


def key_chain(streams: Streams) -> tuple[KeySet, ...]:
    """Return each key that the log has named, oldest first, with the signature that handed over to it."""
    return tuple(KeySet(event.envelope.facts.key, event.envelope.facts.handover) for event in history(streams, KeySet))


def record(batch: Batch, facts: LogSealed | KeySet) -> None:
    batch.add(Origin(""), "", stream_of(batch.streams, type(facts)), facts)


def seal(batch: Batch, claim: str, sign: Callable[[int], LogSealed]) -> Event | None:
    """Record the seal that `sign` makes of the events up to a position, or else return an earlier seal that serves.

    An earlier seal serves if it has the same claim or, for a call without one, if nothing has been written since.
    """
    last, end = latest(batch.streams, LogSealed), batch.first_position - 1
    if earlier := claimed(batch.streams, LogSealed, claim):
        return earlier
    if last and last.envelope.position == end and not claim:
        return last
    record(batch, sign(end))
    return None


def rotate(batch: Batch, own: Callable[[], str], wanted: str | None, hand_over: Callable[[str], KeySet]) -> None:
    """Record the key that `hand_over` makes to follow the present one. `wanted` is that key, if the caller gave it.

    If the log names no key yet, the store's `own` is recorded first, because it may have signed erasure receipts.
    """
    if not (old := current_key(batch.streams)):
        record(batch, KeySet(old := own()))
    if wanted in (old, *(link.key for link in key_chain(batch.streams))):
        raise Conflict("This log has already used that key. Give a new one.")
    record(batch, hand_over(old))


def missing_links(named: list[str], known: Iterable[KeySet], follows: Callable[[str, KeySet], bool]) -> list[KeySet]:
    """Return the known keys that a restored log doesn't name yet. A handover is kept only if it fits the chain."""
    chain, links = list(named), []
    for link in known:
        if link.key not in chain:
            links.append(link if chain and follows(chain[-1], link) else KeySet(link.key))
            chain.append(link.key)
    return links


def claim_of(streams: Streams, idempotency_key: str | None) -> str:
    """Return the hash under which a seal or a rotation keeps its idempotency key, or "" if there is no key.

    Other idempotency keys live in a tenant's partitions. These events belong to no tenant, so they keep only a hash.
    """
    if idempotency_key is None:
        return ""
    return sha256(f"{streams.id} {check_name(idempotency_key, 'idempotency_key')}".encode()).hexdigest()[:24]


def claimed(streams: Streams, kind: type[Facts], claim: str) -> Event | None:
    """Return the seal or the key that an earlier call with this claim recorded."""
    events = history(streams, kind) if claim else ()
    return next((event for event in events if event.envelope.facts.claim == claim), None)


def handover_bytes(log_id: str, old: str, new: str) -> bytes:
    return f"mnemolog key handover 1\n{log_id}\n{old}\n{new}\n".encode()
