"""Gives a request the transport that its token allows. Every route that touches a tenant's data goes through here."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from mnemolog.api.generated.store import Store
from mnemolog.domain.errors import Error
from mnemolog.engine.local_transport import LocalTransport
from mnemolog.server import requests, runs
from mnemolog.server.callers import Callers, Credentials
from mnemolog.server.limits import Limits
from mnemolog.server.requests import AnyRequest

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

    async def call(self, request: AnyRequest, work: Callable[[LocalTransport], T]) -> T:
        """Do some work on a worker thread, with the caller's transport. The token is checked again each time."""
        credentials = await self._admit(request)
        return await self.run(self._work, request, credentials, work, True)

    async def write(self, request: AnyRequest, command: Callable[[LocalTransport], T]) -> T:
        """Like `call`, for work that always commits a command. The command checks the grant, which saves a read."""
        credentials = await self._admit(request)
        try:
            return await self.run(self._work, request, credentials, command, False)
        except Error:
            await self.run(self._callers.transport, credentials)  # a dead token gets a 401, whatever else was wrong
            raise

    async def body(self, request: AnyRequest, shape: type[T]) -> T:
        """Decode the JSON body. None of it is read until this server has accepted the token at least once."""
        credentials = await self._admit(request)
        size = requests.announced_bytes(request)
        if size is None or size > _SMALL_BODY_BYTES:
            await self.run(self._callers.transport, credentials)
        try:
            return requests.decoded(await requests.read(request, self.limits.max_body_bytes), shape)
        except Error:
            await self.run(self._callers.transport, credentials)  # a dead token gets a 401, whatever else was wrong
            raise

    def run(self, work: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        """Do work on a worker thread, without checking any token."""
        return asyncio.get_running_loop().run_in_executor(self._workers, work, *arguments)

    async def log_position(self) -> int:
        """Read the position of the log's last event."""
        return (await self.run(self.store.engine.log.end)).position

    def close(self) -> None:
        """Wait for the work under way. A host may start the application again, so fresh workers stand ready."""
        workers, self._workers = self._workers, ThreadPoolExecutor(_WORKERS, "mnemolog-request")
        workers.shutdown()

    async def _admit(self, request: AnyRequest) -> Credentials:
        """Read the request's credentials. It counts once against the rate limit, however many calls it makes."""
        scope: Any = request.scope
        credentials: Credentials | None = scope.get(_CREDENTIALS)
        if credentials is None:
            token = requests.token_of(request)
            try:
                credentials = Credentials(token, requests.narrowing_of(request))
            except Error:
                await self.run(self._callers.live_grant, token)
                raise
            if known := self._callers.last_transport(credentials):
                self._callers.charge(known.address.grant)
            else:
                await self.run(self._admit_stranger, credentials)
            scope[_CREDENTIALS] = credentials
        return credentials

    def _admit_stranger(self, credentials: Credentials) -> None:
        # The rate limit comes first, because a scope that the grant doesn't cover adds a refusal to the log.
        self._callers.charge(self._callers.live_grant(credentials.token))
        self._callers.transport(credentials)

    def _work(
        self, request: AnyRequest, caller: Credentials, work: Callable[[LocalTransport], T], checks_token: bool
    ) -> T:
        known = None if checks_token else self._callers.last_transport(caller)
        transport = known or self._callers.transport(caller)
        scope: Any = request.scope
        with runs.inside(request, transport.handle) as scope[RESPONSE_HEADERS]:
            return work(transport)
