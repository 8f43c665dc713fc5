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
from mnemolog.engine.runs import frames, step_calls
from mnemolog.engine.runs.driver import Driver, Halted
from mnemolog.engine.runs.step import InDoubt, Options, Step, options
from mnemolog.engine.twins import in_thread
from mnemolog.replay.runs.fork import Difference

P = ParamSpec("P")
R = TypeVar("R")


class RunBase:
    """Get one from `Memory.run`, `replay` or `fork`, and enter it with `with` or `async with`."""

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
        return self._driver.within.run

    @property
    def board(self) -> Board:
        """The blackboard that this run's agents share."""
        return Board(self._driver.transport, self.id)

    @property
    def replaying(self) -> bool:
        return self._driver.link is None

    @property
    def resumed(self) -> bool:
        return self._driver.link is not None and self._driver.link.resumed

    @property
    def in_doubt(self) -> list[str]:
        """The names of the steps that had begun and never finished when this run was opened."""
        steps = self._driver.recording.steps.values()
        return [s.name for s in steps if s.name and s.finished is None and s.facts.kind != "approval"]

    @property
    def differences(self) -> list[Difference]:
        """In a fork: the inherited steps that the code now calls with other inputs, or never called."""
        driver = self._driver
        return driver.fork.differences(driver.closed) if driver.fork else []

    @overload
    def step(self, name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def step(self, name: Callable[P, R], /) -> Callable[P, R]: ...
    @overload
    def step(
        self, name: str | None = None, /, *, kind: UserKind | None = None, in_doubt: InDoubt = "retry",
        model: str | None = None,
    ) -> Callable[[Callable[P, R]], Callable[P, R]]: ...  # fmt: skip
    def step(self, name: Any = None, /, *args: Any, **kwargs: Any) -> Any:
        """Call a function, recording its inputs and its result or exception; or answer from the recording.

        For an async function, await the result. Without a function this is a decorator, which takes options.
        """
        if args:
            work, inputs = _work(args, kwargs)
            return (step_calls.acall if step_calls.is_async(work) else step_calls.call)(
                self._driver, name, Options(), inputs, work
            )
        if unknown := set(kwargs) - {"kind", "in_doubt", "model"}:
            raise Invalid(f"run.step() has no option {min(unknown)!r}. To call a function, give it after the name.")
        chosen = options(kwargs.get("kind"), kwargs.get("in_doubt", "retry"), kwargs.get("model"))
        if callable(name):
            return step_calls.decorate(name, None, chosen, lambda: self._driver)
        return lambda function: step_calls.decorate(function, name, chosen, lambda: self._driver)

    async def astep(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """As `step`. A plain function runs on a worker thread, and whatever it returns is awaited if it can be."""
        work, inputs = _work((function, *args), kwargs)
        return await step_calls.acall(self._driver, name, Options(), inputs, work)

    def begin(
        self, name: str, inputs: Any, *, kind: UserKind | None = None, in_doubt: InDoubt = "retry",
        model: str | None = None,
    ) -> Step:  # fmt: skip
        """Begin a step that is not one call, such as a stream. Unless it is `.recorded`, `.finish` or `.fail` it."""
        return step_calls.begin(self._driver, self._driver.prepare(name, inputs, options(kind, in_doubt, model)))

    async def abegin(
        self, name: str, inputs: Any, *, kind: UserKind | None = None, in_doubt: InDoubt = "retry",
        model: str | None = None,
    ) -> Step:  # fmt: skip
        return await step_calls.abegin(self._driver, self._driver.prepare(name, inputs, options(kind, in_doubt, model)))

    def now(self) -> datetime:
        """The time by the store's clock; on replay, the time that it was."""
        moment: datetime = self._value("run.now", lambda: to_datetime(self._driver.transport.now()))
        return moment

    def random(self) -> float:
        """A number from 0 up to 1."""
        return float(self._value("run.random", secrets.SystemRandom().random))

    def uuid(self) -> UUID:
        value: UUID = self._value("run.uuid", uuid4)
        return value

    def checkpoint(self, name: str, state: Any = None) -> None:
        """Name this point, to fork or inspect the run at. A replay that reaches it with another `state` diverges."""
        step_calls.call(self._driver, name, Options("checkpoint"), {"state": state}, lambda: None)

    def approval(self, name: str, details: Any = None, *, wait: timedelta | None = None) -> Decision:
        """Ask for a decision. If none comes within `wait`, the run stops with `Paused`, to be run again after one."""
        seconds, driver = 0 if wait is None else duration_micros(wait, "wait") / 1e6, self._driver
        step = step_calls.begin(driver, driver.prepare(name, {"details": details}, Options("approval")))
        if not step.recorded:
            driver.approve(step, seconds)
        decision: Decision = step.result()
        return decision

    def bind(self, function: Callable[P, R]) -> Callable[P, R]:
        """For a function that another thread will call: its memory calls and decorated steps belong to this run."""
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
        """So that `mem.arun(...)` may be awaited, as other async twins are, or not."""
        yield from ()
        return self

    @property
    def _driver(self) -> Driver:
        if self._opened is None:
            raise Invalid("This run has not been entered. Write `with mem.run(name) as run:`.")
        return self._opened

    def _value(self, name: str, make: Callable[[], Any]) -> Any:
        return step_calls.call(self._driver, name, Options("value"), None, make)

    def _opening(self) -> Callable[[], Driver]:
        if self._opened is not None:
            raise Conflict("A run can be entered only once. Call mem.run(), replay() or fork() again.")
        return self._open

    def _entered(self, driver: Driver) -> Self:
        self._opened, self._outer = driver, frames.FRAME.get()
        driver.lane, driver.run = frames.lane(), self
        frames.FRAME.set(frames.Frame(driver, None, self._outer))
        if driver.link is None or driver.within.private:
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
