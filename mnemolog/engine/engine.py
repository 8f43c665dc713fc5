"""The parts of an open store."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mnemolog.domain.event_log import EventLog
from mnemolog.domain.ports import Blobs, Presence
from mnemolog.engine.expiry import Expiry, NoExpiry
from mnemolog.engine.presenter import NameCache
from mnemolog.infrastructure.keys import Keys
from mnemolog.projections.search.options import Reranker
from mnemolog.replay.derived import Derived

if TYPE_CHECKING:
    from mnemolog.engine.node import Node


class TenantParts(NamedTuple):
    """The log, the views and the blobs that hold one tenant's data, and the cache of that log's names."""

    log: EventLog
    derived: Derived
    blobs: Blobs
    names: NameCache


class Engine(NamedTuple):
    """The parts of an open store. An operation takes its tenant's log, views and blobs from its handle instead."""

    log: EventLog
    derived: Derived
    names: NameCache
    presence: Presence
    blobs: Blobs
    keys: Keys
    reranker: Reranker | None = None
    node: "Node | None" = None
    """Only with a log on PostgreSQL."""
    expiry: Expiry = NoExpiry()

    @property
    def folder(self) -> Path:
        """The store's folder or, with a log on PostgreSQL, this node's."""
        return self.derived.folder.parent

    def parts_of(self, tenant: str) -> TenantParts:
        """Return where a tenant's data is kept. All the tenants of a store share one log."""
        return TenantParts(self.log, self.derived, self.blobs, self.names)

    def close(self) -> None:
        """Close every part. Expiry goes first because it may still write, and the log last because all use it."""
        self.expiry.close()
        if self.node:
            self.node.close()
        self.derived.close()
        self.presence.close()
        self.log.close()
