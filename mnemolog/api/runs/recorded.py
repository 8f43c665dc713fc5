"""Makes a public memory call a step of the run that it is made in."""

import functools
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal, ParamSpec, TypeVar

from mnemolog.api.runs import calling
from mnemolog.api.runs.driver import Driver
from mnemolog.api.runs.port import Port
from mnemolog.api.runs.step import Options
from mnemolog.domain import limits
from mnemolog.domain.errors import Denied, Error

P = ParamSpec("P")
R = TypeVar("R")


def recorded(
    name: str, kind: Literal["read", "write"], inputs: Callable[..., Any] | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """For a method of an object with a `_handle`, and perhaps a `name`. A write must take `idempotency_key=`.

    `inputs` is given the call's arguments, and returns what identifies it. By default they all do.
    """

    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            driver, handle = calling.current_driver(), self._handle
            if driver is None or handle.is_inside_a_call():
                if kind == "write" and driver is None and handle.open_replays:
                    raise Denied(
                        "This handle is replaying or forking a run, and this thread is outside it, so the write would "
                        "really happen. Wrap the thread's function in run.bind(), or use another handle."
                    )
                return method(self, *args, **kwargs)
            if inputs is None:
                args, kwargs = tuple(map(_listed, args)), {key: _listed(value) for key, value in kwargs.items()}
            identity = _identity(self, inputs, args, kwargs)
            return _as_step(driver, handle, name, kind, identity, functools.partial(method, self, *args, **kwargs))

        call.recording = (name, kind, inputs)  # type: ignore[attr-defined]  # the client records its calls alike
        return call

    return decorate


def is_recorded(call: functools.partial[Any]) -> bool:
    """Whether the current run's recording still holds this call of a recorded method. The call is not made."""
    return bool(recorded_number(call))


def recorded_number(call: functools.partial[Any]) -> int:
    """The number of the step that the current run's recording still holds for this call, or else 0."""
    if (driver := calling.current_driver()) is None:
        return 0
    method: Any = call.func
    name, _, inputs = method.recording
    step = driver.waiting(name, _identity(method.__self__, inputs, call.args, call.keywords))
    return step.number if step else 0


def _identity(owner: Any, inputs: Callable[..., Any] | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given = calling.inputs_of(args, kwargs) if inputs is None else inputs(*args, **kwargs)
    return {"of": owner.name, "with": given} if hasattr(owner, "name") else given


def _listed(value: object) -> object:
    """An iterator can be read only once. One past the limit is enough for the call to refuse it."""
    return list(islice(value, limits.BATCH_MESSAGES + 1)) if isinstance(value, Iterator) else value


def _as_step(
    driver: Driver, handle: Port, name: str, kind: Literal["read", "write"], inputs: Any, work: functools.partial[Any]
) -> Any:
    step = calling.begin(driver, driver.prepare(name, inputs, Options(kind)))
    if step.recorded:
        return step._result(handle)
    key = {"idempotency_key": work.keywords.get("idempotency_key") or step.idempotency_key} if kind == "write" else {}
    try:
        ours = handle.shares_tenant_with(driver.handle)
        step._may_cite = ours or driver.link is None or driver.link.cites_other_tenants
        if kind == "write" and driver.within.private and not ours:
            raise Denied("A fork can't write to another tenant or store. To let it, pass write_memory=True.")
        exposure = driver.exposure
        has_purposes = exposure.purposes or exposure.opened_with_purposes
        if kind == "write" and not ours and has_purposes and work.keywords.get("purposes") is None:
            raise Denied("A run's purpose labels can't follow a write to another tenant or store. Pass purposes=.")
        with handle.inside(driver.within if ours else None, step._saw, exposure.classification):
            value = work(**key)
    except Error as error:
        step.fail(error)
        raise
    step.finish(value)
    return value
