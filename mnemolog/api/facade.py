"""What all public classes share: a transport, and one way to pass a method's call to the pipeline."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self, TypeVar

from mnemolog.engine import pipeline
from mnemolog.engine.operation import Operation
from mnemolog.engine.transport import Transport
from mnemolog.engine.twins import in_thread

R = TypeVar("R")


class Facade:
    """For each subclass named `XBase`, `scripts/generate` writes the class `X`, with the methods of its group."""

    GROUP: ClassVar[str]

    def __init__(self, transport: Transport, target: str | None = None) -> None:
        self.transport = transport
        """How calls reach the store. It is for Mnemolog's own server, formats and adapters, and may change."""
        self._target = target

    def _call(self, operation: Operation[..., R], values: dict[str, Any]) -> R:
        return pipeline.run(self.transport, operation.call_with(values, self._target))

    async def _acall(self, operation: Operation[..., R], values: dict[str, Any]) -> R:
        return await in_thread(pipeline.run, self.transport, operation.call_with(values, self._target))


class Closable(ABC):
    """It is closed at the end of a `with` or an `async with` block."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await in_thread(self.close)
