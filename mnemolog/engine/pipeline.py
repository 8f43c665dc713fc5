"""The one pipeline, which every call of every operation passes through.

    bind arguments -> record or replay -> transport -> authorize -> carry labels -> execute -> receipt

The stages before the transport are here, and run on the caller's side, where its run is known. Those after it run where
the store is. They are `Handle.write` and `Handle.read`, because they must share a transaction with the operation's own
decision or query.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, Literal, TypeVar

from mnemolog.domain import limits
from mnemolog.domain.errors import Denied, Error
from mnemolog.engine.operation import Call
from mnemolog.engine.runs import step_calls, step_results
from mnemolog.engine.runs.call_context import CallContext, inside, is_inside_a_call
from mnemolog.engine.runs.driver import Driver
from mnemolog.engine.runs.step_state import StepOptions
from mnemolog.engine.step_inputs import inputs_of
from mnemolog.engine.transport import Transport

R = TypeVar("R")


def run(transport: Transport, call: Call[R]) -> R:
    """Carry out a call, or answer it from the recording of the run that it is made in."""
    if around := call.operation.around:
        return around(transport, call, lambda **changes: _record_or_replay(transport, call, changes))
    return _record_or_replay(transport, call, {})


def recorded_number(call: Call[Any]) -> int:
    """The number of the step that the current run's recording still holds for a call, or 0. The call is not made."""
    driver = step_calls.current_driver()
    step = driver.waiting(call.operation.step, inputs_of(call)) if driver else None
    return step.number if step else 0


def _record_or_replay(transport: Transport, call: Call[R], changes: dict[str, Any]) -> R:
    driver, effect = step_calls.current_driver(), call.operation.effect
    governs = effect == "govern" and not call.arguments.get("dry_run")
    if driver is None:
        if (effect == "write" or governs) and transport.open_replays:
            raise Denied(
                "This handle is replaying or forking a run, and this thread is outside it, so the write would "
                "really happen. Wrap the thread's function in run.bind(), or use another handle."
            )
    elif (effect == "read" or effect == "write") and not is_inside_a_call():
        return _as_step(driver, transport, effect, _with_lists(call), changes)
    elif governs and driver.is_isolated:
        raise Denied("A replay or a fork can't change grants, holds or policy, or erase. Do that outside the run.")
    return transport.send(call.changed(**changes) if changes else call)


def _as_step(
    driver: Driver, transport: Transport, kind: Literal["read", "write"], call: Call[R], changes: dict[str, Any]
) -> R:
    step = step_calls.begin(driver, driver.prepare(call.operation.step, inputs_of(call), StepOptions(kind)))
    if step.answer:
        answer: R = step_results.recorded(driver, step, transport)
        return answer
    try:
        ours = transport.shares_tenant_with(driver.transport)
        step.may_cite = ours or driver.lease is None or driver.lease.cites_other_tenants
        if kind == "write":
            changes = changes | {"idempotency_key": call.arguments["idempotency_key"] or step.idempotency_key}
            if not ours:
                _require_safe_in_another_tenant(driver, call)
        saw = partial(driver.saw, step)
        with inside(CallContext(driver.within if ours else None, saw, driver.exposure.classification)):
            value = transport.send(call.changed(**changes))
    except Error as error:
        step_results.fail(driver, step, error)
        raise
    step_results.finish(driver, step, value)
    return value


def _require_safe_in_another_tenant(driver: Driver, call: Call[Any]) -> None:
    if driver.within.private:
        raise Denied("A fork can't write to another tenant or store. To let it, pass write_memory=True.")
    has_purposes = driver.exposure.purposes or driver.exposure.opened_with_purposes
    if has_purposes and call.arguments.get("purposes") is None:
        raise Denied("A run's purpose labels can't follow a write to another tenant or store. Pass purposes=.")


def _with_lists(call: Call[R]) -> Call[R]:
    """Read each iterator into a list, since both the recording and the operation need its items.

    One item past the limit is enough for the operation to refuse it.
    """
    if call.operation.identify:
        return call
    iterators = {name: value for name, value in call.arguments.items() if isinstance(value, Iterator)}
    return call.changed(**{name: list(islice(one, limits.BATCH_MESSAGES + 1)) for name, one in iterators.items()})
