"""One step of a run, from its start to its end."""

import time
from collections.abc import Mapping
from math import isfinite
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.encodings.readings import may_be_encoded
from mnemolog.domain.errors import Conflict, Erased, Invalid, LimitExceeded, Paused, Unavailable
from mnemolog.domain.ids import reference
from mnemolog.domain.labels import narrowest, strictest
from mnemolog.domain.runs import failures
from mnemolog.domain.runs.steps import USER_KINDS, Kind, Result, StepFinished
from mnemolog.domain.secrets import Screen
from mnemolog.domain.values import check_choice, check_count, check_name, check_text
from mnemolog.engine.runs import values
from mnemolog.engine.runs.journal import Draft
from mnemolog.engine.runs.port import Seen
from mnemolog.engine.transport import Transport
from mnemolog.replay.runs.playback import Call

if TYPE_CHECKING:
    from mnemolog.engine.runs.driver import Driver

InDoubt = Literal["retry", "stop"]
Prices = Mapping[str, Mapping[str, float]]
_ERROR_CHARACTERS = 10_000


class Options(Struct, frozen=True):
    kind: Kind = "step"
    in_doubt: InDoubt = "retry"
    model: str | None = None


def options(kind: object, in_doubt: object, model: object) -> Options:
    return Options(
        ("step" if model is None else "model") if kind is None else check_choice(kind, "kind", USER_KINDS),
        check_choice(in_doubt, "in_doubt", ("retry", "stop")),
        None if model is None else check_name(model, "model"),
    )


def check_amount(amount: object, what: str) -> float:
    if (
        isinstance(amount, bool)
        or not isinstance(amount, int | float)
        or not 0 <= amount < 1e18
        or not isfinite(amount)
    ):
        raise Invalid(f"{what} must be a number, 0 or more.")
    return float(amount)


class Answer(NamedTuple):
    text: bytes
    raised: bool


class Step:
    """A step that has begun. Its function finds it as `mnemolog.current_step()`."""

    def __init__(self, driver: "Driver", call: Call, options: Options, parent: "Step | None") -> None:
        self.name = call.name
        self.number = 0
        """Its place among the run's steps, from 1."""
        self.attempt = 1
        self.idempotency_key = ""
        """The same at every attempt. Send it with whatever must not happen twice."""
        self._driver = driver
        self._call = call
        self._options = options
        self._parent = parent
        self._inherited: int | None = None  # in a fork, the step of the original that this one has entered
        self._answer: Answer | None = None
        self._facts = StepFinished("public")
        self._body = Result([], options.model)
        self._began = time.perf_counter_ns()
        self._receipts: list[str] = []
        self._may_cite = True
        self._over = False
        self._halted = False  # the run stopped inside it, so whatever it returns is not its result

    def __repr__(self) -> str:
        return f"<Step {self.number} {self.name!r}>"

    @property
    def recorded(self) -> bool:
        """Whether its answer is already known. If so, call `result()` instead of doing the work."""
        return self._answer is not None

    def result(self) -> Any:
        """Return what the step returned, or raise what it raised."""
        return self._result(self._driver.transport)

    def report(
        self,
        *,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost: float | None = None,
        error: str | None = None,
    ) -> None:
        """Say what the step used, or that what it returns is an error in words. What is not said stays unknown."""
        counts = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        numbers: dict[str, Any] = {name: check_count(n, name) for name, n in counts.items() if n is not None}
        numbers |= {} if cost is None else {"cost": check_amount(cost, "cost")}
        self._body = Result(
            [],
            self._body.model if model is None else check_name(model, "model"),
            self._body.error if error is None else check_text(error, "error")[:_ERROR_CHARACTERS],
        )
        self._facts = replace(self._facts, **numbers)

    def finish(self, value: Any) -> None:
        """Record the result. One that can't be recorded is the step's failure, and is raised."""
        what, cited = f"The result of step {self.name!r}", list[str]()
        try:
            tree = values.encoder(what, cited=cited).tree(value)
            text = values.text_of(tree, what)
            if self._driver.secrets == "refuse" and self._call.kind not in ("read", "write"):
                Screen("refuse", what).value(tree, tagged=True)
            elif self._driver.secrets != "allow" and may_be_encoded(text):
                # The journal would refuse an unreadable value too, but could not record that as the step's failure.
                Screen("redact", what).value(tree, tagged=True)
        except (Invalid, LimitExceeded) as error:
            self.fail(error)
            raise
        # A write's inputs are a copy of what it wrote, and a read's hold its query: they must go when that is erased.
        sources = cited if self._call.kind == "write" else self._receipts
        self._end(Answer(text, False), self._body, tuple(sources) if self._may_cite else ())

    def fail(self, error: Exception) -> None:
        """Record that the step raised."""
        if isinstance(error, Paused | Unavailable):
            # These pass. Were one recorded, every resume would raise it again.
            self._driver.halt(self, error)
            return
        what = f"The exception of step {self.name!r}"
        text = values.text_of(failures.tree_of(error, values.encoder(what)), what)
        self._end(Answer(text, True), replace(self._body, error=failures.describe(error)))

    def _saw(self, seen: Seen) -> None:
        self._driver.exposure.add(seen.classification, seen.purposes)
        level = strictest(self._facts.classification, seen.classification)
        purposes = narrowest(self._facts.purposes, seen.purposes)
        self._facts = replace(self._facts, classification=level, purposes=purposes)
        self._receipts += [reference(seen.receipt, 1)] if seen.receipt else []

    def _result(self, transport: Transport) -> Any:
        if self._answer is None:
            raise Conflict(f"Step {self.name!r} has no recorded result. Check `.recorded` first.")
        text, within = (
            self._answer.text,
            self._driver.within if transport.shares_tenant_with(self._driver.transport) else None,
        )
        if self._answer.raised:
            raise values.revive(transport, within, text, failures.exception_of)
        try:
            return values.revive(transport, within, text, lambda tree, revive: revive(tree))
        except Erased as error:
            self._driver.halt(self, error)
            raise

    def _end(self, answer: Answer, body: Result, sources: tuple[str, ...] = ()) -> None:
        if self._over or self.recorded:
            raise Conflict(f"Step {self.name!r} has already ended.")
        self._over = True
        facts = replace(
            self._facts,
            raised=answer.raised,
            failed=body.error is not None,
            duration_micros=(time.perf_counter_ns() - self._began) // 1000,
            cost=_cost(self._facts, self._driver.prices.get(body.model or "")),
        )
        self._driver.end(self, Draft(facts, body, answer.text, sources))


def _cost(facts: StepFinished, price: Mapping[str, float] | None) -> float | None:
    if facts.cost is not None or price is None or facts.input_tokens is None or facts.output_tokens is None:
        return facts.cost
    return (facts.input_tokens * price["input"] + facts.output_tokens * price["output"]) / 1e6
