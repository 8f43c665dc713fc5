"""The transport to a store behind `mnemolog serve`."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from mnemolog.client import prompts, remote_runs, streams
from mnemolog.client.connection import Connection
from mnemolog.client.requests import ask, needs_the_store, request
from mnemolog.engine.operation import Call

R = TypeVar("R")

# The operations that are more than one plain JSON request.
_SENDERS: dict[str, Callable[[Connection, Call[Any]], Any]] = {
    "artifacts.put": streams.put,
    "artifacts.open": streams.open_artifact,
    "memory.evidence": streams.evidence,
    "memory.import_messages": streams.import_messages,
    "context.choose": prompts.choose,
    "search.passage": prompts.passage,
    "runs.add": remote_runs.add,
    "runs.add_all": remote_runs.add_all,
    "runs.dump": remote_runs.dump,
}


class HttpTransport(Connection):
    def __init__(self, url: str, token: str, names: Mapping[str, str], timeout_seconds: float) -> None:
        super().__init__(url, token, names, timeout_seconds)
        try:
            self.address = ask(self, "client.scope")
        except BaseException:
            self.close()
            raise

    def send(self, call: Call[R]) -> R:
        operation = call.operation
        if operation.name not in _SENDERS:
            if operation.effect is None:
                return call.execute(self)
            if not operation.served:
                raise needs_the_store(f"{operation.method}(model=...)")
        result: R = _SENDERS.get(operation.name, request)(self, call)
        return result

    def describe(self) -> str:
        return f"{super().describe()} at {self.url}"
