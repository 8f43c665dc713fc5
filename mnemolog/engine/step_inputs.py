"""What a run records of a memory call's arguments. It is the same however the caller spelled them.

The required arguments come first, in order. The others follow by name, and only if they differ from their defaults, so
a parameter that is added later leaves earlier recordings valid.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import Parameter
from typing import Any

from mnemolog.domain.errors import Error
from mnemolog.domain.runs import typed
from mnemolog.engine.operation import Call, Operation
from mnemolog.engine.runs import step_calls, values
from mnemolog.engine.table import OPERATIONS
from mnemolog.replay.runs.recording import Recording


def inputs_of(call: Call[Any]) -> Any:
    operation = call.operation
    if operation.identify:
        given = operation.identify(**_without_defaults(operation, call.arguments, lambda default: default))
    else:
        given = _normalized(operation, call.arguments, lambda default: default)
    # A board's run is left out, because a fork or an imported copy of the run has another name.
    return {"of": call.target, "with": given} if operation.target == "session" else given


def bind_recorded_calls(recording: Recording) -> Recording:
    """Give each memory call in a recording the fingerprint that the same call has today.

    The first release recorded arguments as they were spelled. The steps' idempotency keys stay as they were.
    """
    for step in recording.steps.values():
        operation = OPERATIONS.get(step.name or "")
        if operation and not operation.identify and step.facts.kind == operation.effect:
            # Inputs that were erased, or that an import made up, match no call under either fingerprint.
            with suppress(Error, LookupError, TypeError, AttributeError):
                step.fingerprint = typed.fingerprint(_normalized_tree(operation, recording.tree(step.started)))
    return recording


def _normalized_tree(operation: Operation[..., Any], tree: typed.Tree) -> typed.Tree:
    given = tree["with"] if operation.target == "session" else tree
    arguments = dict(zip(operation.parameters, given["args"], strict=False)) | given.get("kwargs", {})
    bound = _normalized(operation, arguments, values.encoder("A default", modules=False).tree)
    return tree | {"with": bound} if operation.target == "session" else bound


def _normalized(
    operation: Operation[..., Any], arguments: Mapping[str, Any], encode: Callable[[Any], Any]
) -> dict[str, Any]:
    given = _without_defaults(operation, arguments, encode)
    positional = (p for p in operation.parameters.values() if p.kind is Parameter.POSITIONAL_OR_KEYWORD)
    required = tuple(given.pop(parameter.name) for parameter in positional if parameter.default is Parameter.empty)
    return step_calls.inputs_of(required, {name: given[name] for name in given if name not in operation.unrecorded})


def _without_defaults(
    operation: Operation[..., Any], arguments: Mapping[str, Any], encode: Callable[[Any], Any]
) -> dict[str, Any]:
    defaults = operation.defaults
    return {
        name: value
        for name, value in arguments.items()
        if name not in defaults or not _is_default(value, encode(defaults[name]))
    }


def _is_default(value: Any, default: Any) -> bool:
    """0 equals the default 0.0, but False equals neither. Unlike types aren't compared: an array's `==` is no bool."""
    is_comparable = type(value) is type(default) or {type(value), type(default)} == {int, float}
    return value is default or (is_comparable and value == default)
