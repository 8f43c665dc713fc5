"""The transport to a store behind `mnemolog serve`."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any, BinaryIO, TypeVar

from msgspec.structs import astuple, replace

from mnemolog.client import prompts, remote_runs, run_header, streams
from mnemolog.client.connection import Connection
from mnemolog.client.requests import ask, request
from mnemolog.domain.results import Artifact, Hit, Passage
from mnemolog.engine import pipeline
from mnemolog.engine.operation import Call
from mnemolog.engine.runs.call_context import CallContext, inside
from mnemolog.engine.runs.run_store import RunStore
from mnemolog.engine.runs.step_calls import current_driver
from mnemolog.engine.table import OPERATIONS
from mnemolog.engine.transport import Transport
from mnemolog.engine.wire import id_of

R = TypeVar("R")


class HttpTransport(Transport):
    def __init__(self, url: str, token: str, names: Mapping[str, str], timeout_seconds: float) -> None:
        self.connection = connection = Connection(url, token, names, timeout_seconds)
        connection.on_headers = partial(run_header.note_seen, self)
        self.senders: dict[str, Callable[..., Any]] = {
            "artifacts.put": partial(streams.put, connection),
            "artifacts.open": self._open_artifact,
            "memory.evidence": partial(streams.evidence, connection),
            "memory.import_messages": partial(streams.import_messages, connection),
            "context.choose": partial(prompts.choose, connection),
            "search.passage": self._passage,
            "runs.add": partial(remote_runs.add, connection),
            "runs.add_all": partial(remote_runs.add_all, connection),
            "runs.dump": partial(remote_runs.dump, connection),
        }
        """For each operation that is more than one plain JSON request, a function of its arguments, by name."""
        try:
            super().__init__(ask(connection, "client.scope"))
        except BaseException:
            connection.close()
            raise

    def send(self, call: Call[R]) -> R:
        result: R
        if sender := self.senders.get(call.operation.name):
            result = sender(**call.arguments)
        else:
            result = call.execute(self) if call.operation.effect is None else request(self.connection, call)
        return result

    def close(self) -> None:
        self.connection.close()

    def describe(self) -> str:
        return f"{super().describe()} at {self.connection.url}"

    @property
    def run_store(self) -> RunStore:
        return remote_runs.HttpRunStore(self.connection)

    @cached_property
    def tenant_key(self) -> tuple[str, str]:
        here = remote_runs.whereabouts(self.connection)
        return here.store, here.tenant

    def now(self) -> int:
        return remote_runs.whereabouts(self.connection).now

    def can_see(self, stream: str) -> bool:
        return remote_runs.whereabouts(self.connection, stream).sees_run

    def _open_artifact(self, name: str | Artifact, version: int | None) -> BinaryIO:
        if current_driver():  # the run records which version it was given, and not the content
            name, version = pipeline.run(self, OPERATIONS["artifacts.get"].bind(name, version=version)), None
        with self._beside_a_step():
            return streams.open_artifact(self.connection, name=name, version=version)

    def _passage(self, hit: Hit, query: str) -> Hit:
        with self._beside_a_step():
            text = ask(self.connection, "client.passage", artifact=id_of(hit.item), query=query)
        return replace(Passage(*astuple(hit)), text=text)

    def _beside_a_step(self) -> AbstractContextManager[None]:
        """Fetch content that a step has only referred to. A fork must still see what it wrote."""
        driver = current_driver()
        return inside(CallContext(driver.within)) if driver and driver.shares_tenant_with(self) else nullcontext()
