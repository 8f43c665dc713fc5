"""Artifacts for a run that was added whole, and so has no worker to put them."""

from collections.abc import Callable

from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.events import Event
from mnemolog.domain.runs import lifecycle
from mnemolog.engine.handle import Handle
from mnemolog.engine.presenter import Presenter


class Attributing(Handle):
    """What is put through it is listed under a run, which the handle must be able to see."""

    def __init__(self, handle: Handle, run: str) -> None:
        super().__init__(handle.engine, handle.address)
        self.__dict__.update(vars(handle))  # whatever limits the handle limits this one too
        self._run = run

    def write(
        self,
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

        return super().write(attributed, key, inputs, durable=durable, inherits=inherits)
