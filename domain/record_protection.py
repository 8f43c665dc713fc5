"""What a record's next version keeps: the labels and the lifetime of the versions that it follows or supersedes."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from mnemolog.domain import inheritance, retirements, timeline
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.inheritance import Explicit
from mnemolog.domain.labels import UNPROTECTED, Protection
from mnemolog.domain.record_events import Change, RecordForgotten, RecordWritten, Write
from mnemolog.domain.timeline import Entry
from mnemolog.domain.times import later_by

# Versions that are written out of order make the search for the one in force longer each time. Every version has
# inherited from the one that was in force when it was written, so the most recent ones can stand for the rest.
_VERSIONS_SEARCHED = 32


def inherit(
    batch: Batch, access: Access, write: Write, change: Change, sources: list[Entry], original: Entry | None
) -> Write:
    """Complete a planned write with what `change` leaves unsaid. `original` is the item that a promotion copies."""
    facts = write.facts
    assert isinstance(facts, RecordWritten)
    previous = _previous_versions(batch, access, write)
    if previous and change.classification is None:
        facts = replace(facts, classification=previous[0].facts.classification)
    earlier = [*previous, *retirements.superseded_by(batch, access, write), *filter(None, [original])]
    explicit = Explicit.of(change.classification, change.purposes, change.subjects)
    inherited = [inheritance.protection_of(version) for version in earlier]
    facts, subjects = inheritance.resolve(
        access, inheritance.derived(facts, sources), write.subjects, explicit, inherited
    )
    return replace(write, facts=_with_lifetime(batch, facts, change.ttl, earlier), subjects=subjects)


def keep(batch: Batch, access: Access, write: Write) -> Write:
    """Applied to every version as it is committed, since some are not planned and a proposal's plan may be old."""
    facts = write.facts
    assert isinstance(facts, RecordWritten)
    earlier = [*_previous_versions(batch, access, write), *retirements.superseded_by(batch, access, write)]
    if not earlier:
        return write
    facts, subjects = inheritance.tightened(facts, write.subjects, map(inheritance.protection_of, earlier))
    if facts.expires_at is None and (facts.loosened or UNPROTECTED).expires_at is None:
        facts = _with_lifetime(batch, facts, None, earlier)
    return replace(write, facts=facts, subjects=subjects)


def _with_lifetime(batch: Batch, facts: RecordWritten, ttl: int | None, earlier: list[Entry]) -> RecordWritten:
    """Without a `ttl`, a version expires when the first of the earlier ones does."""
    expiring = [version for version in earlier if getattr(version.facts, "expires_at", None) is not None]
    inherited = min((_expiry(batch, version) for version in expiring), default=None)
    if ttl is None:
        return replace(facts, expires_at=inherited)
    expires_at = later_by(batch.now, ttl)
    # Giving the same ttl again renews a record, and loosens nothing.
    outlived = (version for version in expiring if version.facts.expires_at < expires_at)
    if any(ttl > timeline.lifetime(batch.streams, version) for version in outlived):
        loosened: Protection = replace(facts.loosened or UNPROTECTED, expires_at=inherited)
        facts = replace(facts, loosened=loosened)
    return replace(facts, expires_at=expires_at)


def _expiry(batch: Batch, version: Entry) -> int:
    """A version that followed an expired one would never be seen, so the same ttl starts again."""
    if timeline.has_expired(version, batch.clock):
        return later_by(batch.now, timeline.lifetime(batch.streams, version))
    return int(version.facts.expires_at)


def _previous_versions(batch: Batch, access: Access, write: Write) -> list[Entry]:
    """The version in force now, and the one in force when the write starts. The writer must be able to see both."""
    head = next(filter(None, map(batch.head, _streams(batch, access, write))), None)
    if head is None:
        return []
    assert isinstance(write.facts, RecordWritten)
    starts = batch.now if write.facts.valid_from is None else write.facts.valid_from
    found = [timeline.in_force(_versions(batch, head.envelope), starts)]
    if starts != batch.now and not (starts > batch.now and found[0] and timeline.start(found[0]) == starts):
        found.insert(0, timeline.in_force(_versions(batch, head.envelope), batch.now))
    versions = [version for version in found if version is not None]
    for version in versions:
        if access.objection(version):
            access.require(batch.streams, version.stream, "record")  # where the head is hidden too, it says so first
            access.require(batch.streams, version.reference, "record")
    return versions


def _streams(batch: Batch, access: Access, write: Write) -> Iterator[str]:
    """The record that a write changes. In a fork, a key that is new there follows the record that it hides."""
    if write.record:
        yield write.record
        return
    partitions = [write.partition]
    if access.layers and not write.facts.session:
        partitions += (*access.forks, replace(access, layers=()).partition_for(write.facts.scope))
    names = (write.facts.binds(partition, write.body) for partition in partitions)
    yield from filter(None, (batch.lookup(name) for name in names if name))


def _versions(batch: Batch, head: Entry) -> Iterator[Entry]:
    """Newest first. Forgetting or superseding a record doesn't make its key less sensitive."""
    undone = (head.version,) if isinstance(head.facts, RecordForgotten) else ()
    entries = islice(timeline.standing(batch.streams, head, undone), _VERSIONS_SEARCHED)
    return (entry for entry in entries if isinstance(entry.facts, RecordWritten))
