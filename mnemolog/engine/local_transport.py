"""The transport to a store that is open in this process."""

from typing import TypeVar

from mnemolog.domain.errors import Invalid
from mnemolog.engine.handle import Handle
from mnemolog.engine.operation import Call
from mnemolog.engine.runs.local_runs import LocalRuns
from mnemolog.engine.runs.run_store import RunStore
from mnemolog.engine.transport import Transport

R = TypeVar("R")


class LocalTransport(Transport):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle.address)
        self.handle = handle
        self._handles: dict[object, Handle] = {}  # for each operation, the handle under its action

    def send(self, call: Call[R]) -> R:
        operation = call.operation
        if operation.effect is None:
            return call.execute(self)
        if operation not in self._handles:
            self._handles[operation] = self.handle.under(operation.action)
        return call.execute(self._handles[operation])

    def close(self) -> None:
        """It holds nothing: the store stays open until its owner closes it."""

    @property
    def run_store(self) -> RunStore:
        return LocalRuns(self.handle)

    @property
    def tenant_key(self) -> tuple[str, str]:
        return self.handle.tenant_key

    def now(self) -> int:
        return self.handle.log.now()

    def can_see(self, stream: str) -> bool:
        return self.handle.can_see(stream)


def local_handle(transport: Transport) -> Handle:
    """The handle behind a transport, for work that can only be done where the store is."""
    if not isinstance(transport, LocalTransport):
        raise Invalid("This works only where the store is. Use a handle from mnemolog.open, not from connect().")
    return transport.handle
