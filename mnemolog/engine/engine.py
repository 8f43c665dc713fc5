"""The parts of an open store."""

from typing import TYPE_CHECKING, NamedTuple

from mnemolog.domain.ports import Blobs, Presence
from mnemolog.engine.expiry import Expiry, NoExpiry
from mnemolog.engine.presenter import NameCache
from mnemolog.infrastructure.keys import Keys
from mnemolog.projections.search.options import Reranker
from mnemolog.replay.derived import Derived

if TYPE_CHECKING:
    from mnemolog.engine.node import Node
    from mnemolog.infrastructure.log.sqlite import SqliteLog


class Engine(NamedTuple):
    """The parts of an open store."""

    log: "SqliteLog"
    derived: Derived
    names: NameCache
    presence: Presence
    blobs: Blobs
    keys: Keys
    reranker: Reranker | None = None
    node: "Node | None" = None
    """Only with a log on PostgreSQL."""
    expiry: Expiry = NoExpiry()
