"""From a request to the `Memory` that its token allows. Every data route goes through here."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from mnemolog.api.generated.memory import Memory
from mnemolog.api.generated.store import Store
from mnemolog.client.problems import Unauthorized
from mnemolog.domain.errors import Error
from mnemolog.server import requests, runs
from mnemolog.server.callers import Callers, Credentials
from mnemolog.server.limits import Limits
from mnemolog.server.requests import NARROWING, AnyRequest
from mnemolog.server.responses import json_response, problem_response

__all__ = ["NARROWING", "AnyRequest", "Gateway", "Unauthorized", "json_response", "problem_response"]
T = TypeVar("T")
RESPONSE_HEADERS = "mnemolog.response_headers"  # a key of the ASGI scope
_CREDENTIALS = "mnemolog.credentials"
_WORKERS = 32
_SMALL_BODY_BYTES = 64 * 2**10  # what uvicorn buffers, whether or not it is read


class Gateway:
    def __init__(self, store: Store, limits: Limits | None = None) -> None:
        self.store = store
        self.limits = limits or Limits()
        self.is_stopping = False
        self._callers = Callers(store, self.limits)
        self._workers = ThreadPoolExecutor(_WORKERS, "mnemolog-request")

    async def call(self, request: AnyRequest, work: Callable[[Memory], T]) -> T:
        """Do some work on a worker thread, with the caller's memory. The token is checked again each time."""
        credentials = await self._admit(request)
        return await self.run(self._work, request, credentials, work)

    async def write(self, request: AnyRequest, command: Callable[[Memory], T]) -> T:
        """As `call`, for work that always commits a command. That checks the grant itself, which saves a read."""
        credentials = await self._admit(request)
        try:
            return await self.run(self._work, request, credentials, command, self._callers.last_memory(credentials))
        except Error:
            await self.run(self._callers.memory, credentials)
            raise

    async def body(self, request: AnyRequest, shape: type[T]) -> T:
        """The JSON body. None of it is read for a token that this server has not found good."""
        credentials = await self._admit(request)
        size = requests.announced_bytes(request)
        if size is None or size > _SMALL_BODY_BYTES:
            await self.run(self._callers.memory, credentials)
        try:
            return requests.decoded(await requests.read(request, self.limits.max_body_bytes), shape)
        except Error:
            await self.run(self._callers.memory, credentials)  # a token that has just died is told only that
            raise

    def run(self, work: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        """Do work on a worker thread, for nobody in particular."""
        return asyncio.get_running_loop().run_in_executor(self._workers, work, *arguments)

    def close(self) -> None:
        """Wait for the work under way. A host may start the application again, so fresh workers stand ready."""
        workers, self._workers = self._workers, ThreadPoolExecutor(_WORKERS, "mnemolog-request")
        workers.shutdown()

    async def _admit(self, request: AnyRequest) -> Credentials:
        """Charges the grant once for a request, however many calls it makes."""
        scope: Any = request.scope
        credentials: Credentials | None = scope.get(_CREDENTIALS)
        if credentials is None:
            token = requests.token_of(request)
            try:
                credentials = Credentials(token, requests.narrowing_of(request))
            except Error:
                await self.run(self._callers.live_grant, token)
                raise
            if grant := self._callers.known_grant(credentials):
                self._callers.charge(grant)
            else:
                await self.run(self._meet, credentials)
            scope[_CREDENTIALS] = credentials
        return credentials

    def _meet(self, credentials: Credentials) -> None:
        # Charged first: names that the grant doesn't cover are a refusal, which is written to the log.
        self._callers.charge(self._callers.live_grant(credentials.token))
        self._callers.memory(credentials)

    def _work(
        self, request: AnyRequest, credentials: Credentials, work: Callable[[Memory], T], known: Memory | None = None
    ) -> T:
        memory = known or self._callers.memory(credentials)
        scope: Any = request.scope
        with runs.inside(request, memory) as scope[RESPONSE_HEADERS]:
            return work(memory)
