"""An entry is a JSON value under a path. It is stored as a record whose key is that path."""

from mnemolog.domain import records, sessions, timeline
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict
from mnemolog.domain.record_events import Change, Form, RecordForgotten, RecordWritten, key_name
from mnemolog.domain.times import LATEST

FORM: Form = "entry"


def delete(batch: Batch, access: Access, key: str, expected_version: int | None, session: str | None) -> None:
    """Retract an entry of the handle's own scope, or of a session. If there is none, nothing is written."""
    if session is None:
        parent = access.partition_for(access.default_scope)
    else:
        parent = batch.lookup(sessions.session_name(access.home, session))
    stream = parent and batch.lookup(key_name(parent, key, FORM))
    head = batch.head(stream) if stream else None
    if expected_version is not None:
        found = access.require(batch.streams, stream, "record").envelope.version if head else 0
        if found != expected_version:
            raise Conflict(f"The entry is at version {found}, not {expected_version}. Read it again, then retry.")
    if head and not isinstance(head.envelope.facts, RecordForgotten):
        records.commit(batch, access, records.plan_forget(batch, access, stream, None))


def renew(batch: Batch, access: Access, keys: list[str]) -> None:
    """Start these entries' lifetimes again.

    It is decided under the write lock, so it can't bring back what was replaced, deleted or erased since it was read.
    """
    for key in keys:
        stream = batch.lookup(key_name(access.partition_for(access.default_scope), key, FORM))
        head = batch.streams.event(stream, batch.version(stream)) if stream else None
        if head is None or head.payload is None or not isinstance(was := head.envelope.facts, RecordWritten):
            continue
        will_expire = was.expires_at is not None and batch.clock < was.expires_at < LATEST
        if will_expire and head.envelope.recorded_at < batch.now:
            change = Change(ttl=timeline.lifetime(batch.streams, head.envelope))
            records.commit(batch, access, records.plan_revise(batch, access, stream, change))
