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


class Engine(NamedTuple):
    """The parts of an open store. An operation reaches them through its handle, which has those of its tenant."""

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

    def for_tenant(self, tenant: str) -> "Engine":
        """The engine whose log, views and blobs hold a tenant's data. All the tenants of a store share one."""
        return self

    def close(self) -> None:
        """Close every part. Expiry goes first because it may still write, and the log last because all use it."""
        self.expiry.close()
        if self.node:
            self.node.close()
        self.derived.close()
        self.presence.close()
        self.log.close()
