"""What the engine knows of one step, from its start to its end. The agent's code sees it through `Step`."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from mnemolog.domain.runs.steps import USER_KINDS, Kind, StepFinished
from mnemolog.domain.values import check_choice, check_name
from mnemolog.replay.runs.playback import StepRequest

InDoubt = Literal["retry", "stop"]
Prices = Mapping[str, Mapping[str, float]]


class StepOptions(Struct, frozen=True):
    kind: Kind = "step"
    in_doubt: InDoubt = "retry"
    model: str | None = None


def checked_options(kind: object = None, in_doubt: object = "retry", model: object = None) -> StepOptions:
    return StepOptions(
        ("step" if model is None else "model") if kind is None else check_choice(kind, "kind", USER_KINDS),
        check_choice(in_doubt, "in_doubt", ("retry", "stop")),
        None if model is None else check_name(model, "model"),
    )


class Answer(NamedTuple):
    """The JSON of what a step returned or raised."""

    text: bytes
    raised: bool


class StepState(Struct, eq=False):
    request: StepRequest
    in_doubt: InDoubt
    parent: "StepState | None"
    model: str | None
    number: int = 0
    """It is 0 until the step is in the journal."""
    attempt: int = 1
    idempotency_key: str = ""
    inherited: int | None = None
    """In a fork, the number of the original's step that this one has entered."""
    answer: Answer | None = None
    """It is set if the step need not be run, because its answer is already known."""
    ending: StepFinished = StepFinished("public")
    """The labels and the usage that its end will have."""
    error: str | None = None
    receipts: tuple[str, ...] = ()
    may_cite: bool = True
    began_nanos: int = 0
    has_ended: bool = False
    is_halted: bool = False
    """The run stopped inside this step, so whatever its function returns is not its result."""

    def mark_halted(self) -> None:
        self.is_halted = True
        if self.parent:
            self.parent.mark_halted()
