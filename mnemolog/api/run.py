"""A run, as the agent's code sees it."""

import contextvars
import functools
import secrets
from collections.abc import Callable, Generator
from datetime import datetime, timedelta
from types import TracebackType
from typing import Any, ParamSpec, Self, TypeVar, overload
from uuid import UUID, uuid4

from mnemolog.api.generated.board import Board
from mnemolog.domain.errors import Conflict, Invalid
from mnemolog.domain.results import Decision
from mnemolog.domain.runs.steps import UserKind
from mnemolog.domain.times import duration_micros, to_datetime
from mnemolog.engine.runs import frames, step_calls, step_results
from mnemolog.engine.runs.driver import Driver, Halted
from mnemolog.engine.runs.step import Step
from mnemolog.engine.runs.step_state import InDoubt, StepOptions, checked_options
from mnemolog.engine.twins import in_thread
from mnemolog.replay.runs.fork import Difference

P = ParamSpec("P")
R = TypeVar("R")


class RunBase:
    """A run of an agent. Get one from `Memory.run`, `replay` or `fork`, and enter it with `with` or `async with`."""

    WITHOUT_TWINS = ("bind",)

    def __init__(self, name: str, open: Callable[[], Driver]) -> None:
        self.name = name
        self._open = open
        self._opened: Driver | None = None
        self._outer: frames.Frame | None = None

    def __repr__(self) -> str:
        return f"<Run {self.name!r}>"

    @property
    def id(self) -> str:
        """The run's id. A replay has the id of the run that it plays."""
        return self._driver.within.run

    @property
    def board(self) -> Board:
        """The blackboard that this run's agents share."""
        return Board(self._driver.transport, self.id)

    @property
    def replaying(self) -> bool:
        """Whether this is a replay, in which no step's function is called."""
        return self._driver.lease is None

    @property
    def resumed(self) -> bool:
        """Whether the run had been started before, and is being continued."""
        return self._driver.lease is not None and self._driver.lease.opened.resumed

    @property
    def in_doubt(self) -> list[str]:
        """The names of the steps that had begun and never finished when this run was opened."""
        steps = self._driver.recording.steps.values()
        return [s.name for s in steps if s.name and s.finished is None and s.row.kind != "approval"]

    @property
    def differences(self) -> list[Difference]:
        """The steps that a fork inherited, and that the code now calls with other inputs or never called."""
        driver = self._driver
        return driver.fork.differences(driver.closed) if driver.fork else []

    @overload
    def step(self, name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def step(self, name: Callable[P, R], /) -> Callable[P, R]: ...
    @overload
    def step(
        self,
        name: str | None = None,
        /,
        *,
        kind: UserKind | None = None,
        in_doubt: InDoubt = "retry",
        model: str | None = None,
    ) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
    def step(self, name: Any = None, /, *args: Any, **kwargs: Any) -> Any:
        """Call a function, and record its inputs and its result or exception. A recorded step is not called again.

        Write `run.step(name, function, *args, **kwargs)`, and await that if the function is async. Without a function,
        this is a decorator like `mnemolog.step`.

        Args:
            name: The name of the step. For a decorator, it is the function's by default.
            *args: The function, and then its positional arguments.
            **kwargs: The function's keyword arguments. A decorator takes the options of `begin`.

        Raises:
            Diverged: The recording has another step here, or this one with other inputs.
        """
        if args:
            work, inputs = _work(args, kwargs)
            call = step_calls.acall if step_calls.is_async(work) else step_calls.call
            return call(self._driver, name, StepOptions(), inputs, work)
        if unknown := set(kwargs) - {"kind", "in_doubt", "model"}:
            raise Invalid(f"run.step() has no option {min(unknown)!r}. To call a function, give it after the name.")
        options = checked_options(**kwargs)
        if callable(name):
            return step_calls.decorate(name, None, options, lambda: self._driver)
        return lambda function: step_calls.decorate(function, name, options, lambda: self._driver)

    async def astep(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Take a step without blocking the event loop. It is recorded and replayed as by `step`.

        Args:
            name: The name of the step.
            function: What to call. A plain function runs on a worker thread, and its result is awaited if it can be.
            *args: The function's positional arguments.
            **kwargs: The function's keyword arguments.
        """
        work, inputs = _work((function, *args), kwargs)
        return await step_calls.acall(self._driver, name, StepOptions(), inputs, work)

    def begin(
        self,
        name: str,
        inputs: Any,
        *,
        kind: UserKind | None = None,
        in_doubt: InDoubt = "retry",
        model: str | None = None,
    ) -> Step:
        """Begin a step that is not one call, such as a stream.

        If the step is `recorded`, take its `result()`. If not, do the work, and then `finish` or `fail` it.

        Args:
            name: The name of the step.
            inputs: What the work depends on. A replay that passes other inputs diverges.
            kind: What kind of work it is: "step", "model", "tool" or "user". With `model`, the default is "model".
            in_doubt: What a resumed run does if the step began and never finished. It runs it again ("retry"), or
                waits for someone to decide ("stop").
            model: The name of the model that it calls, by which the run's `prices` are looked up.
        """
        state = self._driver.prepare(name, inputs, checked_options(kind, in_doubt, model))
        return Step(self._driver, step_calls.begin(self._driver, state))

    async def abegin(
        self,
        name: str,
        inputs: Any,
        *,
        kind: UserKind | None = None,
        in_doubt: InDoubt = "retry",
        model: str | None = None,
    ) -> Step:
        """Begin a step that is not one call, such as a stream.

        If the step is `recorded`, take its `result()`. If not, do the work, and then `finish` or `fail` it.

        Args:
            name: The name of the step.
            inputs: What the work depends on. A replay that passes other inputs diverges.
            kind: What kind of work it is: "step", "model", "tool" or "user". With `model`, the default is "model".
            in_doubt: What a resumed run does if the step began and never finished. It runs it again ("retry"), or
                waits for someone to decide ("stop").
            model: The name of the model that it calls, by which the run's `prices` are looked up.
        """
        state = self._driver.prepare(name, inputs, checked_options(kind, in_doubt, model))
        return Step(self._driver, await step_calls.abegin(self._driver, state))

    def now(self) -> datetime:
        """Return the time by the store's clock. A replay returns the time that was recorded."""
        moment: datetime = self._value("run.now", lambda: to_datetime(self._driver.transport.now()))
        return moment

    def random(self) -> float:
        """Return a random number from 0 up to 1. A replay returns the number that was recorded."""
        return float(self._value("run.random", secrets.SystemRandom().random))

    def uuid(self) -> UUID:
        """Return a random UUID. A replay returns the one that was recorded."""
        value: UUID = self._value("run.uuid", uuid4)
        return value

    def checkpoint(self, name: str, state: Any = None) -> None:
        """Name this point of the run, so that it can be forked or inspected here.

        Args:
            name: The name of the checkpoint.
            state: The agent's state at this point. A replay that arrives with another state diverges.
        """
        step_calls.call(self._driver, name, StepOptions("checkpoint"), {"state": state}, lambda: None)

    def approval(self, name: str, details: Any = None, *, wait: timedelta | None = None) -> Decision:
        """Ask for a decision, which someone makes with `runs.approve` or `runs.reject`.

        Args:
            name: The name of the step, which says what is to be approved.
            details: What the person who decides needs to know.
            wait: How long to wait for the decision. By default the run doesn't wait.

        Returns:
            The decision, which is false if it was a rejection.

        Raises:
            Paused: No decision has been made yet. The run stops, and can be run again after one.
        """
        seconds, driver = 0 if wait is None else duration_micros(wait, "wait") / 1e6, self._driver
        step = step_calls.begin(driver, driver.prepare(name, {"details": details}, StepOptions("approval")))
        if step.answer is None:
            driver.approve(step, seconds)
        decision: Decision = step_results.recorded(driver, step, driver.transport)
        return decision

    def bind(self, function: Callable[P, R]) -> Callable[P, R]:
        """Wrap a function for another thread, so that its memory calls and decorated steps belong to this run.

        Args:
            function: The function that the thread will call.
        """
        context = contextvars.copy_context()

        @functools.wraps(function)
        def bound(*args: P.args, **kwargs: P.kwargs) -> R:
            return context.copy().run(function, *args, **kwargs)

        return bound

    def __enter__(self) -> Self:
        return self._entered(self._opening()())

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._left()
        _raise_instead(self._driver.close(error), error)

    async def __aenter__(self) -> Self:
        return self._entered(await in_thread(self._opening()))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._left()
        _raise_instead(await in_thread(self._driver.close, error), error)

    def __await__(self) -> Generator[None, None, Self]:
        """Allow `await mem.arun(...)`, as with the other async twins, although nothing needs to be awaited."""
        yield from ()
        return self

    @property
    def _driver(self) -> Driver:
        if self._opened is None:
            raise Invalid("This run has not been entered. Write `with mem.run(name) as run:`.")
        return self._opened

    def _value(self, name: str, make: Callable[[], Any]) -> Any:
        return step_calls.call(self._driver, name, StepOptions("value"), None, make)

    def _opening(self) -> Callable[[], Driver]:
        if self._opened is not None:
            raise Conflict("A run can be entered only once. Call mem.run(), replay() or fork() again.")
        return self._open

    def _entered(self, driver: Driver) -> Self:
        self._opened, self._outer = driver, frames.FRAME.get()
        driver.lane, driver.owner = frames.lane(), self
        frames.FRAME.set(frames.Frame(driver, None, self._outer))
        if driver.is_isolated:
            driver.transport.open_replays.add(self)
        return self

    def _left(self) -> None:
        frames.FRAME.set(self._outer)
        self._driver.transport.open_replays.discard(self)


def _work(given: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Callable[[], Any], Any]:
    function, *args = given
    if not callable(function):
        raise Invalid(f"A step needs a function, not {type(function).__name__}. Pass it without calling it.")
    return functools.partial(function, *args, **kwargs), step_calls.inputs_of(tuple(args), kwargs)


def _raise_instead(verdict: Exception | None, error: BaseException | None) -> None:
    if verdict is not None and verdict is not error:
        raise verdict from (verdict.__cause__ if isinstance(error, Halted) else error)
