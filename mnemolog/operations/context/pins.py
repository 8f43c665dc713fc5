"""Pinned blocks: records that are in every prompt."""

from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import NotFound
from mnemolog.domain.labels import Scope
from mnemolog.engine.handle import Handle
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item


def pinned(handle: Handle, access: Access) -> list[Item]:
    """For each name, the narrowest scope's block. The widest come first, since more prompts share them."""
    width = {partition: index for index, partition in enumerate(access.own_partitions)}
    items = handle.derived.items.query(lambda db: queries.records(db, Gate(access), 0, None, "block"))
    own = sorted((item for item in items if item.partition in width), key=lambda item: -width[item.partition])
    named = {item.decoded().key or "": item for item in own}
    return [named[name] for name in sorted(named, key=lambda name: (-width[named[name].partition], name))]


def plan_unpin(batch: Batch, access: Access, name: str, scope: Scope | None) -> records.Write:
    scope = scope or access.default_scope
    block = batch.lookup(records.key_name(access.partition_for(scope), name, "block"))
    head = batch.head(block) if block else None
    if head is None or isinstance(head.envelope.facts, records.RecordForgotten):
        raise NotFound(f"No block {name!r} is pinned at {scope} scope in {access.address.describe()}. Check its scope.")
    return records.plan_forget(batch, access, block, None)
