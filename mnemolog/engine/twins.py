"""Async calls are the sync ones on a worker thread, so that there is one copy of the logic."""

import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def in_thread(call: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Awaitable[R]:
    """Start a call on a worker thread, in a copy of the caller's context."""
    outcome: Awaitable[R] = _submit()(call, args, kwargs)
    return outcome


def twin(call: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Make the async twin of a module's function. Those of methods are generated."""

    @functools.wraps(call)
    async def run(*args: P.args, **kwargs: P.kwargs) -> R:
        return await in_thread(call, *args, **kwargs)

    run.__name__ = run.__qualname__ = f"a{call.__name__}"
    return run


@functools.cache
def _submit() -> Callable[..., Any]:
    from mnemolog.engine.workers import submit  # loads asyncio, which sync programs never pay for

    return submit
