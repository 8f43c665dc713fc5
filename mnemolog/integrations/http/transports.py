"""Transports that make each request a step of a run."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing

import httpx2

from mnemolog import Run, current_run
from mnemolog.integrations.http.credentials import Credentials
from mnemolog.integrations.http.errors import unwrapped
from mnemolog.integrations.http.exchange import Exchange, interrupted
from mnemolog.integrations.http.requests import step_of
from mnemolog.integrations.http.responses import replayed


class RecordingTransport(httpx2.BaseTransport):
    """Makes each request a step of a run. Outside any run, requests pass through untouched.

    Args:
        transport: The transport that sends live requests. By default it is a new `httpx2.HTTPTransport`.
        run: The run to record into. By default it is the one that is current when a request is made.
    """

    def __init__(self, transport: httpx2.BaseTransport | None = None, *, run: Run | None = None) -> None:
        self._transport = transport or httpx2.HTTPTransport()
        self._run = run

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        if (run := self._run or current_run()) is None:
            return self._transport.handle_request(request)
        request.read()
        name, inputs = step_of(request, credentials := Credentials(request))
        with unwrapped():
            step = run.begin(name, inputs, kind="model")
            if step.recorded:
                return replayed(step.result(), request, name)
        exchange = Exchange(step, inputs, credentials)
        try:
            live = self._transport.handle_request(request)
            if live.is_error:  # a client that retries would close it unread
                with closing(live):
                    live.read()
        except Exception as error:
            if (scrubbed := exchange.failed(error)) is error:
                raise
            raise scrubbed from None
        return exchange.refused(live) if live.is_error else exchange.opened(live, _Tee(live, exchange))

    def close(self) -> None:
        self._transport.close()


class AsyncRecordingTransport(httpx2.AsyncBaseTransport):
    """The async form of `RecordingTransport`. It reads and writes the store off the event loop.

    Args:
        transport: The transport that sends live requests. By default it is a new `httpx2.AsyncHTTPTransport`.
        run: The run to record into. By default it is the one that is current when a request is made.
    """

    def __init__(self, transport: httpx2.AsyncBaseTransport | None = None, *, run: Run | None = None) -> None:
        self._transport = transport or httpx2.AsyncHTTPTransport()
        self._run = run

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if (run := self._run or current_run()) is None:
            return await self._transport.handle_async_request(request)
        await request.aread()
        name, inputs = step_of(request, credentials := Credentials(request))
        with unwrapped():
            step = await run.abegin(name, inputs, kind="model")
            if step.recorded:
                return replayed(await asyncio.to_thread(step.result), request, name)
        exchange = Exchange(step, inputs, credentials)
        try:
            live = await self._transport.handle_async_request(request)
            if live.is_error:
                async with aclosing(live):
                    await live.aread()
        except Exception as error:
            if (scrubbed := await asyncio.to_thread(exchange.failed, error)) is error:
                raise
            raise scrubbed from None
        if live.is_error:
            return await asyncio.to_thread(exchange.refused, live)
        return exchange.opened(live, _AsyncTee(live, exchange))

    async def aclose(self) -> None:
        await self._transport.aclose()


class _Tee(httpx2.SyncByteStream):
    def __init__(self, live: httpx2.Response, exchange: Exchange) -> None:
        self._live = live
        self._exchange = exchange

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._live.iter_bytes():
                self._exchange.chunks.append(chunk)
                yield chunk
        except Exception as error:
            self._exchange.ended(error)
            raise
        self._exchange.ended()

    def close(self) -> None:
        with closing(self._live):
            if not interrupted():
                self._exchange.ended(early=True)


class _AsyncTee(httpx2.AsyncByteStream):
    def __init__(self, live: httpx2.Response, exchange: Exchange) -> None:
        self._live = live
        self._exchange = exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._live.aiter_bytes():
                self._exchange.chunks.append(chunk)
                yield chunk
        except Exception as error:
            await asyncio.to_thread(self._exchange.ended, error)
            raise
        except asyncio.CancelledError:
            self._exchange.over = True  # unfinished, even if the stream is closed once the timeout has been handled
            raise
        await asyncio.to_thread(self._exchange.ended)

    async def aclose(self) -> None:
        async with aclosing(self._live):
            if not self._exchange.over and not interrupted():
                await asyncio.to_thread(self._exchange.ended, early=True)
