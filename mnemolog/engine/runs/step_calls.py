"""Calling a function as a step, and the decorators that do so."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, overload

from mnemolog.domain.errors import Invalid
from mnemolog.domain.runs.steps import UserKind
from mnemolog.engine.runs import frames
from mnemolog.engine.runs.driver import Driver, Unfinished
from mnemolog.engine.runs.step import InDoubt, Options, Step, options

P = ParamSpec("P")
R = TypeVar("R")
_GRACE_SECONDS = 2.0


def inputs_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {"args": list(args), "kwargs": kwargs} if kwargs else {"args": list(args)}


def is_async(function: Any) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    if inspect.isroutine(function):
        # Provider clients hide async methods behind plain wrappers; our twins are async over a plain function.
        return inspect.iscoroutinefunction(inspect.unwrap(function, stop=inspect.iscoroutinefunction))
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def begin(driver: Driver, step: Step) -> Step:
    try:
        driver.begin(step)
    except Unfinished as unfinished:
        driver.diverge(step, unfinished)
    return step


async def abegin(driver: Driver, step: Step) -> Step:
    import asyncio

    try:
        await asyncio.to_thread(driver.begin, step)
    except Unfinished as unfinished:
        # A timeout or a race may have cancelled it. Wait as long as it can have run, so that the same happens again.
        began = unfinished.step.started.envelope.recorded_at
        last = next(reversed(driver.recording.events.values())).envelope.recorded_at
        await asyncio.sleep((last - began) / 1e6 + _GRACE_SECONDS)
        driver.diverge(step, unfinished)
    return step


def call(driver: Driver, name: str, chosen: Options, inputs: Any, work: Callable[[], Any]) -> Any:
    step = begin(driver, driver.prepare(name, inputs, chosen))
    if step.recorded:
        return step.result()
    try:
        with frames.inside(driver, step):
            value = work()
        if inspect.iscoroutine(value):
            value.close()
            raise Invalid(f"The function of step {name!r} returned a coroutine. Use `await run.astep(...)`.")
    except Exception as error:
        step.fail(error)
        raise
    step.finish(value)
    return value


async def acall(driver: Driver, name: str, chosen: Options, inputs: Any, work: Callable[[], Any]) -> Any:
    from asyncio import to_thread

    step = await abegin(driver, driver.prepare(name, inputs, chosen))
    if step.recorded:
        return await to_thread(step.result)
    try:
        with frames.inside(driver, step):
            value = work() if is_async(work) else await to_thread(work)
            value = await value if inspect.isawaitable(value) else value
    except Exception as error:
        await to_thread(step.fail, error)
        raise
    await to_thread(step.finish, value)
    return value


def decorate(function: Any, name: str | None, chosen: Options, find: Callable[[], Driver | None]) -> Any:
    """A method's own object is not among its inputs."""
    if not callable(function):
        raise Invalid(f"A step needs a function, not {type(function).__name__}. Pass it without calling it.")
    label = name or function.__name__
    own = int(
        inspect.isfunction(function) and next(iter(inspect.signature(function).parameters), "") in ("self", "cls")
    )

    def plain(*args: Any, **kwargs: Any) -> Any:
        work, driver = functools.partial(function, *args, **kwargs), find()
        return call(driver, label, chosen, inputs_of(args[own:], kwargs), work) if driver else work()

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        work, driver = functools.partial(function, *args, **kwargs), find()
        return await (acall(driver, label, chosen, inputs_of(args[own:], kwargs), work) if driver else work())

    return functools.wraps(function)(awaited if is_async(function) else plain)


def current_driver() -> Driver | None:
    """A task that outlives a recorded run goes on without it. One that outlives a replay must still do nothing live."""
    frame = frames.FRAME.get()
    return frame.driver if frame and not (frame.driver.closed and frame.driver.link and not frame.driver.fork) else None


def current_step() -> Step | None:
    """The step whose function is running, for its `.idempotency_key` and `.report(...)`. None outside any."""
    frame = frames.FRAME.get()
    return frame.step if frame else None


@overload
def step(name: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def step(
    name: str | None = None, /, *, kind: UserKind | None = None, in_doubt: InDoubt = "retry", model: str | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def step(name: Any = None, /, *, kind: Any = None, in_doubt: Any = "retry", model: Any = None) -> Any:
    """Make a function a step of whichever run calls it. Outside any run it is called as it is."""
    chosen = options(kind, in_doubt, model)
    if callable(name):
        return decorate(name, None, chosen, current_driver)
    return lambda function: decorate(function, name, chosen, current_driver)
