"""Calling a function as a step, and the decorators that do so."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, overload

from mnemolog.domain.errors import Invalid
from mnemolog.domain.runs.steps import UserKind
from mnemolog.engine.runs import frames, step_results
from mnemolog.engine.runs.driver import Driver
from mnemolog.engine.runs.step import Step
from mnemolog.engine.runs.step_state import InDoubt, StepOptions, StepState, checked_options

P = ParamSpec("P")
R = TypeVar("R")
_GRACE_SECONDS = 2.0


def inputs_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {"args": list(args), "kwargs": kwargs} if kwargs else {"args": list(args)}


def is_async(function: Any) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    if inspect.isroutine(function):
        # Provider clients hide async methods behind plain wrappers, while our async twins wrap a plain function.
        return inspect.iscoroutinefunction(inspect.unwrap(function, stop=inspect.iscoroutinefunction))
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def begin(driver: Driver, step: StepState) -> StepState:
    if never_ended := driver.begin(step):
        driver.diverge(step, never_ended)
    return step


async def abegin(driver: Driver, step: StepState) -> StepState:
    import asyncio

    if never_ended := await asyncio.to_thread(driver.begin, step):
        # A timeout or a race may have cancelled it. Wait as long as it can have run, so that the same happens again.
        began = never_ended.started.envelope.recorded_at
        last = (driver.recording.last_event or never_ended.started).envelope.recorded_at
        await asyncio.sleep((last - began) / 1e6 + _GRACE_SECONDS)
        driver.diverge(step, never_ended)
    return step


def call(driver: Driver, name: str, options: StepOptions, inputs: Any, work: Callable[[], Any]) -> Any:
    step = begin(driver, driver.prepare(name, inputs, options))
    if step.answer:
        return step_results.recorded(driver, step, driver.transport)
    try:
        with frames.inside(driver, step):
            value = work()
        if inspect.iscoroutine(value):
            value.close()
            raise Invalid(f"The function of step {name!r} returned a coroutine. Use `await run.astep(...)`.")
    except Exception as error:
        step_results.fail(driver, step, error)
        raise
    step_results.finish(driver, step, value)
    return value


async def acall(driver: Driver, name: str, options: StepOptions, inputs: Any, work: Callable[[], Any]) -> Any:
    from asyncio import to_thread

    step = await abegin(driver, driver.prepare(name, inputs, options))
    if step.answer:
        return await to_thread(step_results.recorded, driver, step, driver.transport)
    try:
        with frames.inside(driver, step):
            value = work() if is_async(work) else await to_thread(work)
            value = await value if inspect.isawaitable(value) else value
    except Exception as error:
        await to_thread(step_results.fail, driver, step, error)
        raise
    await to_thread(step_results.finish, driver, step, value)
    return value


def decorate(function: Any, name: str | None, options: StepOptions, find: Callable[[], Driver | None]) -> Any:
    """Wrap a function as a step of the run that `find` returns. A method's own object is not among its inputs."""
    if not callable(function):
        raise Invalid(f"A step needs a function, not {type(function).__name__}. Pass it without calling it.")
    label = name or function.__name__
    first = next(iter(inspect.signature(function).parameters), "") if inspect.isfunction(function) else ""
    own = int(first in ("self", "cls"))

    def plain(*args: Any, **kwargs: Any) -> Any:
        work, driver = functools.partial(function, *args, **kwargs), find()
        return call(driver, label, options, inputs_of(args[own:], kwargs), work) if driver else work()

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        work, driver = functools.partial(function, *args, **kwargs), find()
        return await (acall(driver, label, options, inputs_of(args[own:], kwargs), work) if driver else work())

    return functools.wraps(function)(awaited if is_async(function) else plain)


def current_driver() -> Driver | None:
    """Return the driver of the run that the calling code is inside, if any.

    A task that outlives a recorded run goes on without it. One that outlives a replay or fork must do nothing live.
    """
    frame = frames.FRAME.get()
    if frame is None or not isinstance(driver := frame.run, Driver):
        return None
    return None if driver.closed and driver.lease and not driver.fork else driver


def current_step() -> Step | None:
    """Return the step whose function is running, for its `idempotency_key` and `report`, or None outside any."""
    frame = frames.FRAME.get()
    return Step(frame.run, frame.step) if frame and frame.step and isinstance(frame.run, Driver) else None


@overload
def step(name: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def step(
    name: str | None = None, /, *, kind: UserKind | None = None, in_doubt: InDoubt = "retry", model: str | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def step(name: Any = None, /, *, kind: Any = None, in_doubt: Any = "retry", model: Any = None) -> Any:
    """Make a function a step of whichever run calls it. Outside any run, the function is simply called.

    Write `@step`, or `@step(...)` with options.

    Args:
        name: The name of the step. By default it is the function's.
        kind: What kind of work it is: "step", "model", "tool" or "user". It is "model" by default if `model` is given.
        in_doubt: What a resumed run does if the step began and never finished. It runs it again ("retry"), or waits
            for someone to decide ("stop").
        model: The name of the model that it calls, by which the run's `prices` are looked up.
    """
    options = checked_options(kind, in_doubt, model)
    if callable(name):
        return decorate(name, None, options, current_driver)
    return lambda function: decorate(function, name, options, current_driver)
