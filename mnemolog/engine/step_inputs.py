"""What a run records of a memory call's arguments. It is the same however the caller spelled them.

The required arguments come first, in order. The others follow by name, and only if they differ from their defaults, so
a parameter that is added later leaves earlier recordings valid. A tuple is recorded as a list.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache
from inspect import Parameter
from typing import Any

from msgspec import Struct

from mnemolog.domain.errors import Error
from mnemolog.domain.runs import typed
from mnemolog.domain.runs.classes import is_pydantic
from mnemolog.engine.operation import Call, Operation
from mnemolog.engine.runs import step_calls, values
from mnemolog.engine.table import OPERATIONS
from mnemolog.replay.runs.recording import Recording

_NO_DEFAULT = object()


def inputs_of(call: Call[Any]) -> Any:
    """The inputs of the step that records a call."""
    operation = call.operation
    if operation.identify:
        given = operation.identify(**_without_defaults(call.arguments, operation.defaults, lambda value: value))
    else:
        given = {name: "<function>" if _is_function(value) else value for name, value in call.arguments.items()}
    inputs = _normalized(operation, given, operation.defaults, _listed)
    # A board's run is left out, because a fork or an imported copy of the run has another name.
    return {"of": call.target, "with": inputs} if operation.target == "session" else inputs


def bind_recorded_calls(recording: Recording) -> Recording:
    """Give each memory call in a recording the fingerprint that the same call has today.

    The first release recorded arguments as they were spelled. The steps' idempotency keys stay as they were.
    """
    by_step = {one.step: one for one in OPERATIONS.values() if one.effect} if recording.steps else {}
    for step in recording.steps.values():
        operation = by_step.get(step.name or "")
        if operation and step.facts.kind == operation.effect:
            # Inputs that were erased, or that an import made up, match no call under either fingerprint.
            with suppress(Error, LookupError, TypeError, AttributeError):
                spelled = recording.tree(step.started)
                if (bound := _normalized_tree(operation, spelled)) != spelled:
                    step.fingerprint, step.respelled_inputs = typed.fingerprint(bound), bound
    return recording


def _normalized_tree(operation: Operation[..., Any], tree: typed.Tree) -> typed.Tree:
    given = tree["with"] if operation.target == "session" else tree
    if not operation.identify:
        given = dict(zip(operation.parameters, given["args"], strict=False)) | given.get("kwargs", {})
    inputs = _normalized(operation, given, _default_trees(operation), _listed_tree)
    return tree | {"with": inputs} if operation.target == "session" else inputs


def _normalized(
    operation: Operation[..., Any], given: Any, defaults: Mapping[str, Any], listed: Callable[[Any], Any]
) -> Any:
    """The one spelling of a call's arguments, or of what `identify` made of them. It works on values and on trees."""
    if operation.identify:
        return _without_defaults(given, defaults, listed) if type(given) is dict else given
    named = _without_defaults(given, defaults, listed)
    required = tuple(named.pop(name) for name in _required(operation))
    return step_calls.inputs_of(required, {name: named[name] for name in named if name not in operation.unrecorded})


def _without_defaults(
    arguments: Mapping[str, Any], defaults: Mapping[str, Any], listed: Callable[[Any], Any]
) -> dict[str, Any]:
    given = {name: listed(value) for name, value in arguments.items() if value is not defaults.get(name, _NO_DEFAULT)}
    return {name: value for name, value in given.items() if not _equal(value, listed(defaults.get(name, _NO_DEFAULT)))}


def _is_function(value: Any) -> bool:
    """A model or a callback can't be recorded, and a replay may be given another. Callable data is recorded as data."""
    return callable(value) and not (isinstance(value, Struct) or is_dataclass(value) or is_pydantic(type(value)))


def _equal(value: Any, default: Any) -> bool:
    """0 equals the default 0.0, but False equals neither. Unlike types aren't compared: an array's `==` is no bool."""
    return (type(value) is type(default) or {type(value), type(default)} == {int, float}) and value == default


def _listed(value: Any, depth: int = 2) -> Any:
    """Make a tuple a list, and likewise its items. The deepest sequence that a parameter takes is a list of paths."""
    return [_listed(item, depth - 1) for item in value] if depth and type(value) in (list, tuple) else value


def _listed_tree(tree: typed.Tree, depth: int = 2) -> typed.Tree:
    items = tree["v"] if type(tree) is dict and tree.get("$") == "tuple" else tree
    return [_listed_tree(item, depth - 1) for item in items] if depth and type(items) is list else tree


@cache
def _required(operation: Operation[..., Any]) -> tuple[str, ...]:
    positional = (p for p in operation.parameters.values() if p.kind is Parameter.POSITIONAL_OR_KEYWORD)
    return tuple(parameter.name for parameter in positional if parameter.default is Parameter.empty)


@cache
def _default_trees(operation: Operation[..., Any]) -> dict[str, typed.Tree]:
    """A default that is a function, such as that of `progress`, is left out. No recording can hold it."""
    encoder = values.encoder("A default", modules=False)
    return {name: encoder.tree(default) for name, default in operation.defaults.items() if not callable(default)}
