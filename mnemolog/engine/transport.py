"""How calls reach a store. All code on the caller's side is the same whether the store is here or behind a server."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import TypeVar

from mnemolog.domain.names import Address
from mnemolog.engine.operation import Call
from mnemolog.engine.runs.frames import InTenant
from mnemolog.engine.runs.run_store import RunStore

R = TypeVar("R")


class Transport(ABC):
    """It serves one scope, and is safe to share among threads."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.open_replays: set[object] = set()

    @abstractmethod
    def send(self, call: Call[R]) -> R:
        """Have a call carried out. Only the pipeline calls this, since it alone knows about runs."""

    @abstractmethod
    def close(self) -> None:
        """Release what the transport itself holds."""

    @property
    @abstractmethod
    def run_store(self) -> RunStore: ...

    @property
    @abstractmethod
    def tenant_key(self) -> Hashable:
        """The same for all transports to one tenant of one store, however they reach it."""

    @abstractmethod
    def now(self) -> int: ...

    @abstractmethod
    def can_see(self, stream: str) -> bool: ...

    def describe(self) -> str:
        return self.address.describe()

    def shares_tenant_with(self, other: InTenant) -> bool:
        return other is self or self.tenant_key == other.tenant_key
