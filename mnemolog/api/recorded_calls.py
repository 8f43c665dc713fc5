"""Lets an adapter ask what the current run recorded, so that it can replay recordings of its earlier versions."""

from functools import partial
from typing import Any

from mnemolog.engine import pipeline
from mnemolog.engine.runs.step_calls import current_driver
from mnemolog.engine.table import OPERATIONS


def is_recorded(call: partial[Any]) -> bool:
    """Whether the current run's recording still holds this call of a public method. The call is not made."""
    return bool(recorded_number(call))


def recorded_number(call: partial[Any]) -> int:
    """The number of the step that the current run's recording still holds for this call, or else 0."""
    if current_driver() is None:
        return 0
    method: Any = call.func
    operation = OPERATIONS[f"{method.__self__.GROUP}.{method.__name__}"]
    session = [method.__self__.name] if operation.target else []
    return pipeline.recorded_number(operation.bind(*session, *call.args, **call.keywords))
