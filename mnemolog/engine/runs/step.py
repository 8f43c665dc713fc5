"""A step, as the agent's code sees it."""

from dataclasses import dataclass
from typing import Any

from mnemolog.domain.runs.steps import check_error
from mnemolog.domain.values import check_name
from mnemolog.engine.runs import step_results
from mnemolog.engine.runs.driver import Driver
from mnemolog.engine.runs.step_state import StepState


@dataclass(frozen=True, repr=False)
class Step:
    """A step that has begun. `run.begin` returns one, and a step's function finds its own with `current_step()`."""

    _driver: Driver
    _state: StepState

    def __repr__(self) -> str:
        return f"<Step {self.number} {self.name!r}>"

    @property
    def name(self) -> str:
        """The name that the step was given."""
        return self._state.request.name

    @property
    def number(self) -> int:
        """Its place among the run's steps, from 1."""
        return self._state.number

    @property
    def attempt(self) -> int:
        """How many times it has been begun, counting this one."""
        return self._state.attempt

    @property
    def idempotency_key(self) -> str:
        """A key that is the same at every attempt. Send it with whatever must not happen twice."""
        return self._state.idempotency_key

    @property
    def recorded(self) -> bool:
        """Whether its answer is already known. If so, call `result()` instead of doing the work."""
        return self._state.answer is not None

    def result(self) -> Any:
        """Return what a recorded step returned, or raise what it raised.

        Raises:
            Conflict: The step is not `recorded`.
        """
        return step_results.recorded(self._driver, self._state, self._driver.transport)

    def report(
        self,
        *,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost: float | None = None,
        error: str | None = None,
    ) -> None:
        """Say what the step used, or that it failed without raising. What is not reported stays unknown.

        Args:
            model: The name of the model that it called.
            input_tokens: How many tokens it sent to the model.
            output_tokens: How many tokens the model returned.
            cost: What it cost. By default this is worked out from the tokens and the run's `prices`.
            error: What went wrong, if the step returns its error instead of raising it.
        """
        state = self._state
        ending = state.ending.with_usage(input_tokens, output_tokens, cost)
        called = state.model if model is None else check_name(model, "model")
        state.ending, state.model, state.error = ending, called, state.error if error is None else check_error(error)

    def finish(self, value: Any) -> None:
        """Record the step's result. If the value can't be recorded, that is the step's failure, and is raised.

        Args:
            value: What the step produced.
        """
        step_results.finish(self._driver, self._state, value)

    def fail(self, error: Exception) -> None:
        """Record that the step raised. `Paused` and `Unavailable` are not recorded: they stop the run.

        Args:
            error: The exception, which a replay raises again.
        """
        step_results.fail(self._driver, self._state, error)
