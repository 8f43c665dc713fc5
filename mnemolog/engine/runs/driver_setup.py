"""Makes the driver that records, resumes, replays or forks a run."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from mnemolog.domain.errors import Invalid, NotFound
from mnemolog.domain.ids import new_id
from mnemolog.domain.runs.lifecycle import FINISHED
from mnemolog.domain.runs.start import Plan
from mnemolog.domain.runs.steps import check_amount
from mnemolog.domain.runs.within import Within
from mnemolog.engine.runs import frames, step_calls
from mnemolog.engine.runs.driver import Driver
from mnemolog.engine.runs.recordings import recording_of
from mnemolog.engine.runs.run_store import StoredRun
from mnemolog.engine.runs.step_state import Prices, StepOptions
from mnemolog.engine.transport import Transport
from mnemolog.replay.runs.fork import Fork
from mnemolog.replay.runs.recording import Recording


def new_run_name() -> str:
    """A child's name is recorded, so that its parent finds the same child when it is resumed or replayed."""
    outer, name = step_calls.current_driver(), f"run-{new_id()[:12]}"
    return str(step_calls.call(outer, "run.name", StepOptions("value"), None, lambda: name)) if outer else name


def for_run(transport: Transport, plan: Plan, prices: Prices) -> Driver:
    """Record or resume a run. One that is opened inside another is its child."""
    if (outer := step_calls.current_driver()) is None:
        return leasing(transport, plan, None, prices)
    child, frame = _for_child(transport, plan, prices, outer), frames.frame_of(outer)
    child.outer = (outer, frame.step if frame else None)
    return child


def replaying(transport: Transport, run: StoredRun) -> Driver:
    return Driver(transport, Within(run.id, ""), recording_of(run), None, None)


def leasing(transport: Transport, plan: Plan, fork: Fork | None, prices: Prices) -> Driver:
    """Take the lease on a new or unfinished run, and give it back if the driver can't be made."""
    lease = transport.run_store.open(plan)
    try:
        opened = lease.opened
        if opened.resumed:
            recording = recording_of(transport.run_store.load(opened.run, "resume"))
        else:
            recording = Recording(plan.body.name, opened.journal, ())
        driver = Driver(transport, Within(opened.run, opened.holder, plan.private), recording, lease, fork)
        driver.prices = prices
        driver.exposure.add(plan.classification, ())
        driver.exposure.opened_with_purposes |= bool(plan.purposes)
        return driver
    except BaseException:
        lease.leave("interrupted", None)
        raise


def _for_child(transport: Transport, plan: Plan, prices: Prices, outer: Driver) -> Driver:
    """When a run is replayed, resumed or forked, a child that had finished is replayed."""
    name = plan.body.name
    if outer.lease is None:
        return replaying(transport, transport.run_store.load(name, "replay"))
    if outer.shares_tenant_with(transport):
        if outer.lease.opened.resumed or outer.fork:
            with suppress(NotFound):
                child = transport.run_store.load(name, "replay")
                parents = (outer.within.run, outer.lease.opened.parent if outer.fork else None)
                if child.status in FINISHED and child.parent in parents:
                    return replaying(transport, child)
        if plan.parent is None and transport.can_see(outer.within.run):
            plan = replace(plan, parent=outer.within.run)
    if outer.within.private:
        if plan.parent != outer.within.run:
            raise Invalid("A run inside a fork must be the fork's child, and use a handle of the same user.")
        plan = replace(plan, private=True)
    return leasing(transport, plan, outer.fork.for_child(name) if outer.fork else None, prices)


def check_prices(prices: object) -> Prices:
    if prices is None:
        return {}
    if not isinstance(prices, Mapping) or not all(isinstance(price, Mapping) for price in prices.values()):
        raise Invalid('prices must look like {"model": {"input": 2.5, "output": 10}}, for a million tokens.')
    return {
        model: {side: check_amount(price.get(side), f"The {side} price of {model!r}") for side in ("input", "output")}
        for model, price in prices.items()
    }
