"""Recording how a step ended, and making its result again from a recording."""

import time
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.encodings.decoder import may_be_encoded
from mnemolog.domain.errors import Conflict, Erased, Invalid, LimitExceeded, Paused, Unavailable
from mnemolog.domain.runs import failures, typed
from mnemolog.domain.runs.drafts import EntryDraft
from mnemolog.domain.runs.steps import Result, StepFinished
from mnemolog.domain.secrets import Screen
from mnemolog.engine.runs import values
from mnemolog.engine.runs.driver import Driver
from mnemolog.engine.runs.step_state import Answer, StepState
from mnemolog.engine.transport import Transport


def finish(driver: Driver, step: StepState, value: Any) -> None:
    what, kind, cited = f"The result of step {step.request.name!r}", step.request.kind, list[str]()
    try:
        tree = values.encoder(what, cited=cited).tree(value)
        text = typed.text_of(tree, what)
        if driver.secrets == "refuse" and kind not in ("read", "write"):
            Screen("refuse", what).value(tree, tagged=True)
        elif driver.secrets != "allow" and may_be_encoded(text):
            # The journal would refuse an unreadable value too, but could not record that as the step's failure.
            Screen("redact", what).value(tree, tagged=True)
    except (Invalid, LimitExceeded) as error:
        fail(driver, step, error)
        raise
    # A write's inputs are a copy of what it wrote, and a read's hold its query, so they must go when that is erased.
    sources = tuple(cited) if kind == "write" else step.receipts
    _end(driver, step, Answer(text, False), step.error, sources if step.may_cite else ())


def fail(driver: Driver, step: StepState, error: Exception) -> None:
    if isinstance(error, Paused | Unavailable):
        # These are temporary. If one were recorded, every resume would raise it again.
        driver.halt(step, error)
    else:
        _end(
            driver,
            step,
            values.raising(error, f"The exception of step {step.request.name!r}"),
            failures.describe(error),
        )


def recorded(driver: Driver, step: StepState, transport: Transport) -> Any:
    """Return or raise a step's known answer. The items that it refers to are read through `transport`."""
    if step.answer is None:
        raise Conflict(f"Step {step.request.name!r} has no recorded result. Check `.recorded` first.")
    within = driver.within if transport.shares_tenant_with(driver.transport) else None
    if step.answer.raised:
        raise failures.exception_of(*values.decoded(step.answer.text, transport, within))
    try:
        tree, revive = values.decoded(step.answer.text, transport, within)
        return revive(tree)
    except Erased as error:
        driver.halt(step, error)
        raise


def _end(driver: Driver, step: StepState, answer: Answer, error: str | None, sources: tuple[str, ...] = ()) -> None:
    if step.has_ended or step.answer is not None:
        raise Conflict(f"Step {step.request.name!r} has already ended.")
    step.has_ended = True
    micros, cost = (
        (time.perf_counter_ns() - step.began_nanos) // 1000,
        _cost(step.ending, driver.prices.get(step.model or "")),
    )
    facts = replace(step.ending, raised=answer.raised, failed=error is not None, duration_micros=micros, cost=cost)
    driver.end(step, EntryDraft(facts, Result([], step.model, error), answer.text, sources))


def _cost(facts: StepFinished, price: Mapping[str, float] | None) -> float | None:
    if facts.cost is not None or price is None or facts.input_tokens is None or facts.output_tokens is None:
        return facts.cost
    return (facts.input_tokens * price["input"] + facts.output_tokens * price["output"]) / 1e6
