"""The rule for importing a record from another system, perhaps for the second time."""

from msgspec.structs import replace

from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.record_events import Change, RecordWritten, Write, key_name


def plan_import(batch: Batch, access: Access, change: Change) -> Write | None:
    """Plan the write of a keyed record, or return None if there is nothing to write.

    An import must not undo what was done here since the last one. So it writes nothing if the record has been retired,
    or if any of its versions had this text, except to end a current version that the source has ended since.
    """
    stream = batch.lookup(key_name(access.partition_for(access.default_scope), change.key or ""))
    if not stream:
        return records.plan_remember(batch, access, change)
    access.require(batch.streams, stream, "record")
    events = list(batch.streams.read(stream, after=0, limit=batch.version(stream)))
    if not isinstance(events[-1].envelope.facts, RecordWritten):
        return None
    same = [event for event in events if getattr(body_of(event), "text", None) == change.text]
    if not same:
        return records.plan_remember(batch, access, change)
    ends = {getattr(event.envelope.facts, "valid_until", None) for event in same}
    if change.valid_until is None or change.valid_until in ends or same[-1] is not events[-1]:
        return None
    return records.plan_revise(batch, access, stream, replace(change, text=None))
