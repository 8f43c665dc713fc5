"""The threads on which async twins run.

`asyncio.to_thread` costs as much as a whole append, and its few threads, which the host shares, would bound how many
writers can share one commit.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

_MOST_THREADS = 32
_IDLE_SECONDS = 10.0


class _Job(NamedTuple):
    outcome: "asyncio.Future[Any]"
    context: Context
    call: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Workers:
    """Threads start on demand and end when idle. They don't delay an exit: to the log, that is only a crash."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._guard = threading.Lock()
        self._threads = 0
        self._unfinished = 0

    def submit(self, call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> "asyncio.Future[Any]":
        outcome = asyncio.get_running_loop().create_future()
        with self._guard:
            if self._threads <= self._unfinished and self._threads < _MOST_THREADS:
                threading.Thread(target=self._serve, name="mnemolog-async", daemon=True).start()
                self._threads += 1
            self._unfinished += 1
        self._jobs.put(_Job(outcome, copy_context(), call, args, kwargs))
        return outcome

    def _serve(self) -> None:
        while True:
            try:
                self._do(self._jobs.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._guard:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return

    def _do(self, job: _Job) -> None:
        value, error = None, None
        try:
            if not job.outcome.cancelled():
                value = job.context.run(job.call, *job.args, **job.kwargs)
        except BaseException as raised:  # noqa: BLE001 - raised again in the task that awaits it
            error = raised
        with self._guard:
            self._unfinished -= 1
        with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
            job.outcome.get_loop().call_soon_threadsafe(_settle, job.outcome, value, error)


def _settle(outcome: "asyncio.Future[Any]", value: Any, error: BaseException | None) -> None:
    if outcome.cancelled():
        return
    if error is None:
        outcome.set_result(value)
    elif isinstance(error, StopIteration):  # a future refuses it, and would never finish
        outcome.set_exception(RuntimeError(f"The call raised {error!r}."))
    else:
        outcome.set_exception(error)


_workers = _Workers()
submit = _workers.submit
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.reset)
