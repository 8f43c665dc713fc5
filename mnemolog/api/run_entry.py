"""The methods of `Memory` that record, replay and fork a run."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from msgspec.structs import replace

from mnemolog.api.generated.run import Run
from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, NotFound
from mnemolog.domain.ids import new_id
from mnemolog.domain.runs.lifecycle import FINISHED, RunBody
from mnemolog.domain.runs.within import Within
from mnemolog.domain.values import check_metadata, check_name, check_names, check_text
from mnemolog.engine.runs import frames, step_calls
from mnemolog.engine.runs.driver import Driver
from mnemolog.engine.runs.port import Plan
from mnemolog.engine.runs.step import Options, Prices, check_amount
from mnemolog.engine.transport import Transport
from mnemolog.replay.runs.fork import Fork
from mnemolog.replay.runs.recording import Recording

LEASE = timedelta(minutes=10)


def run_body(name: object, objective: object, tags: object, metadata: object) -> RunBody:
    text = None if objective is None else check_text(objective, "objective")
    limits.enforce("The objective", len(text or ""), limits.RECORD_BYTES, "characters", "Shorten it.")
    return RunBody(check_name(name, "A run's name"), text, check_names(tags, "tags"), check_metadata(metadata))


def new_name() -> str:
    """A child's name is recorded, so that its parent finds the same child when it is resumed or replayed."""
    outer, name = step_calls.current_driver(), f"run-{new_id()[:12]}"
    return str(step_calls.call(outer, "run.name", Options("value"), None, lambda: name)) if outer else name


def linked(driver: Driver) -> Driver:
    driver.outer = frames.FRAME.get() if step_calls.current_driver() else None
    return driver


def record(transport: Transport, plan: Plan, prices: Prices) -> Driver:
    """A run inside another is its child. When the outer one is played again, a finished child is replayed."""
    outer = step_calls.current_driver()
    if outer is not None and outer.link is None:
        return replay(transport, plan.body.name)
    if outer is not None and transport.shares_tenant_with(outer.transport):
        if outer.link is not None and (outer.link.resumed or outer.fork):
            with suppress(NotFound):
                loaded = transport.run_store.load(plan.body.name, "replay")
                family = (outer.within.run, outer.link.started.parent if outer.fork else None)
                if loaded.status in FINISHED and loaded.parent in family:
                    return Driver(transport, Within(loaded.id, ""), loaded.recording, None, None, {})
        if plan.parent is None and transport.can_see(outer.within.run):
            plan = replace(plan, parent=outer.within.run)
    if outer is not None and outer.within.private:
        if plan.parent != outer.within.run:
            raise Invalid("A run inside a fork must be the fork's child, and use a handle of the same user.")
        plan = replace(plan, private=True)
    fork = outer.fork.for_child(plan.body.name) if outer and outer.fork else None
    return drive(transport, plan, fork, prices)


def replay(transport: Transport, name: str) -> Driver:
    loaded = transport.run_store.load(name, "replay")
    return Driver(transport, Within(loaded.id, ""), loaded.recording, None, None, {})


def drive(transport: Transport, plan: Plan, fork: Fork | None, prices: Prices) -> Driver:
    link = transport.run_store.link(plan)
    try:
        empty = Recording(plan.body.name, link.started.journal, ())
        recording = transport.run_store.load(link.id, "resume").recording if link.resumed else empty
        driver = Driver(transport, Within(link.id, link.holder, plan.private), recording, link, fork, prices)
        driver.exposure.add(plan.classification, ())
        driver.exposure.opened_with_purposes |= bool(plan.purposes)
        return driver
    except BaseException:
        link.leave("interrupted", None)
        raise


def check_prices(prices: object) -> Prices:
    if prices is None:
        return {}
    if not isinstance(prices, Mapping) or not all(isinstance(price, Mapping) for price in prices.values()):
        raise Invalid('prices must look like {"model": {"input": 2.5, "output": 10}}, for a million tokens.')
    return {
        model: {side: check_amount(price.get(side), f"The {side} price of {model!r}") for side in ("input", "output")}
        for model, price in prices.items()
    }


def current_run() -> Run | None:
    """The run that the calling code is inside, if any."""
    driver = step_calls.current_driver()
    return driver.run if driver else None
