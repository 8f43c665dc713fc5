"""One fact giving way to another: who may displace whom, supersession, and undoing any retirement."""

from typing import Any

from msgspec.structs import replace

from mnemolog.domain import timeline
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict, Invalid, NotFound
from mnemolog.domain.events import Envelope
from mnemolog.domain.ids import reference
from mnemolog.domain.labels import TRUST_LEVEL, strictest
from mnemolog.domain.record_events import (
    WIDTH,
    RecordForgotten,
    RecordRestored,
    RecordSuperseded,
    RecordWritten,
    Write,
)
from mnemolog.domain.timeline import Entry, in_force, order, standing, start

_STATED = TRUST_LEVEL["stated"]


def outranked_by(batch: Batch, write: Write, stream: str) -> Entry | None:
    """The stated or verified version that a mere inference would displace. `stream` is the record that it revises."""
    facts = write.facts
    if write.overrules or not isinstance(facts, RecordWritten) or facts.form or TRUST_LEVEL[facts.trust] >= _STATED:
        return None
    starts = batch.now if facts.valid_from is None else facts.valid_from
    for record in filter(None, (stream, *facts.supersedes)):
        head = batch.head(record)
        held = in_force(standing(batch.streams, head.envelope), batch.now) if head else None
        if held and _is_vouched_for(batch, held, starts) and (record != stream or start(held) <= starts):
            return held
    return None


def _is_vouched_for(batch: Batch, entry: Entry, at: int) -> bool:
    facts = entry.facts
    return (
        isinstance(facts, RecordWritten)
        and TRUST_LEVEL[facts.trust] >= _STATED
        and (facts.valid_until is None or at < facts.valid_until)
        and not timeline.has_expired(entry, batch.clock)
        and timeline.is_present(batch.streams, entry.reference)
    )


def require_rank(batch: Batch, write: Write, stream: str) -> None:
    if held := outranked_by(batch, write, stream):
        raise Conflict(
            f"Record {held.stream} is {held.facts.trust}, and this write is only {write.facts.trust}, so it can't take "
            "its place. Queue it with propose(), or pass trust='stated' if the user did say so."
        )


def superseded_by(batch: Batch, access: Access, write: Write) -> list[Envelope[Any]]:
    """The version in force of each record that a write supersedes."""
    found, new = [], write.facts
    for record in getattr(new, "supersedes", ()):
        timeline.require_record(batch.streams, access, record)
        old = timeline.require_live(batch, access, record, "record").envelope
        if old.partition != write.partition and WIDTH[new.scope] <= WIDTH[old.facts.scope]:
            raise Invalid(
                f"Record {record} is seen by others than its successor would be. "
                f"Write the successor where it is, with scope={old.facts.scope!r}, or in a wider scope."
            )
        found.append(old)
    return found


def supersede(batch: Batch, access: Access, write: Write, stream: str) -> None:
    """End each record that a write supersedes. Call this just before the successor's version is added to `stream`."""
    assert isinstance(write.facts, RecordWritten)
    successor = reference(stream, batch.version(stream) + 1)
    for old in superseded_by(batch, access, write):
        if old.stream == stream:
            raise Invalid("A record can't supersede itself: a write to its key is its next version. Leave it out.")
        was = old.facts
        facts = RecordSuperseded(was.classification, was.scope, was.session, write.facts.valid_from, successor)
        batch.add(access.origin, old.partition, old.stream, replace(facts, purposes=was.purposes, trust=was.trust))


def restoration(batch: Batch, access: Access, record_id: object, version: int | None) -> Write:
    """Plan a copy of an earlier version. It starts where the one in force does, so that it wholly replaces it."""
    head = timeline.require_record(batch.streams, access, record_id)
    undoes = _to_undo(batch, head)
    entries = list(standing(batch.streams, head, undoes))
    held = in_force(entries, batch.now) or head
    if version is None:
        version = (held if undoes else _displaced(entries, held)).version
    elif version == held.version and not undoes:
        raise Conflict(f"Version {version} of record {record_id} is in force already. There is nothing to undo.")
    access.require(batch.streams, held.reference, "record")
    wanted = access.require(batch.streams, reference(head.stream, version), "version").envelope
    facts = _copy(wanted, held, undoes, batch.clock)
    sources = timeline.still_citable(batch, wanted.sources)
    body = body_of(timeline.with_body(batch.streams, wanted))
    return Write(head.partition, facts, body, wanted.subjects, sources, head.stream, overrules=True)


def _to_undo(batch: Batch, head: Envelope[Any]) -> tuple[int, ...]:
    """The versions to undo: a final retraction, and the newest supersession if it ends the record or is about to."""
    retraction = (head.version,) if isinstance(head.facts, RecordForgotten) else ()
    entries = list(standing(batch.streams, head, retraction))
    newest = next((entry for entry in entries if isinstance(entry.facts, RecordSuperseded)), None)
    if newest and (newest is in_force(entries, batch.now) or (not retraction and newest is max(entries, key=order))):
        return (*retraction, newest.version)
    return retraction


def _displaced(entries: list[Entry], held: Entry) -> Entry:
    earlier = [entry for entry in entries if isinstance(entry.facts, RecordWritten) and order(entry) < order(held)]
    # A restored version is not undone by default, because a repeated call would then undo itself.
    if not earlier or isinstance(held.facts, RecordRestored):
        raise Conflict(f"Record {held.stream} has no retirement to undo. To bring back some version, pass version=.")
    return max(earlier, key=order)


def _copy(wanted: Envelope[Any], held: Entry, undoes: tuple[int, ...], now: int) -> RecordRestored:
    was = wanted.facts
    if not isinstance(was, RecordWritten):
        raise Invalid(f"Entry {wanted.version} of this record is a retirement. Give a version that has a text.")
    if timeline.has_expired(wanted, now):
        raise NotFound(f"Version {wanted.version} of this record has expired. Write it again with remember().")
    starts = max(start(wanted), start(held))
    if was.valid_until is not None and was.valid_until <= starts:
        raise Conflict(f"Version {wanted.version} had ended before the one in force began. Use revise() instead.")
    # Going back to an old version must not undo a shorter ttl that was given since.
    ends = (was.expires_at, None if timeline.has_expired(held, now) else getattr(held.facts, "expires_at", None))
    expires_at = min((end for end in ends if end is not None), default=None)
    return RecordRestored(
        strictest(was.classification, held.facts.classification),
        was.scope,
        was.session,
        starts,
        was.valid_until,
        expires_at,
        form=was.form,
        importance=was.importance,
        restores=wanted.version,
        undoes=undoes,
        purposes=was.purposes,
        trust=was.trust,
    )
