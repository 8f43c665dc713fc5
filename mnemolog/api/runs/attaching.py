"""Artifacts for a run that was added whole, and so has no worker to put them."""

from collections.abc import Callable

from msgspec.structs import replace

from mnemolog.api.artifacts import Artifacts
from mnemolog.api.handle import Handle
from mnemolog.api.memory import Memory
from mnemolog.api.presenter import Presenter
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.events import Event
from mnemolog.domain.operations import Operation
from mnemolog.domain.runs import lifecycle


def artifacts_for(memory: Memory, run: str) -> Artifacts:
    """As `memory.artifacts`, but what is put is listed under a run, which the handle must be able to see."""
    return Artifacts(_Attributing(memory._handle, run))


class _Attributing(Handle):
    def __init__(self, handle: Handle, run: str) -> None:
        super().__init__(handle.engine, handle.address)
        self.__dict__.update(vars(handle))  # whatever limits the handle limits this one too
        self._run = run

    def write(
        self,
        operation: Operation,
        decide: Callable[[Batch, Access], object],
        key: object = None,
        inputs: object = None,
        *,
        durable: bool = True,
        inherits: bool = True,
    ) -> tuple[list[Event], Presenter]:
        def attributed(batch: Batch, access: Access) -> None:
            run = lifecycle.find(batch.streams, access, self._run).stream
            decide(batch, replace(access, origin=replace(access.origin, cause=run)))

        return super().write(operation, attributed, key, inputs, durable=durable, inherits=inherits)
