"""A pinned block is a record of the form "block", whose key is its name."""

from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import NotFound
from mnemolog.domain.labels import Scope
from mnemolog.domain.record_events import RecordForgotten, Write, key_name


def plan_unpin(batch: Batch, access: Access, name: str, scope: Scope | None) -> Write:
    scope = scope or access.default_scope
    block = batch.lookup(key_name(access.partition_for(scope), name, "block"))
    head = batch.head(block) if block else None
    if head is None or isinstance(head.envelope.facts, RecordForgotten):
        raise NotFound(f"No block {name!r} is pinned at {scope} scope in {access.address.describe()}. Check its scope.")
    return records.plan_forget(batch, access, block, None)
