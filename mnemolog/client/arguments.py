"""A call's arguments as JSON. A value that JSON would alter is refused here, by the library's own checks."""

import collections.abc as abc
from datetime import datetime, timedelta
from functools import cache
from sys import float_info
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from mnemolog.client.routes import LISTS, hints_of, is_struct, sent_type
from mnemolog.domain.errors import Invalid
from mnemolog.domain.results import Hits
from mnemolog.domain.times import duration_micros, to_datetime, to_micros
from mnemolog.domain.values import check_choice, check_json, check_name, check_text
from mnemolog.engine.arguments import Omitted
from mnemolog.engine.operation import Operation
from mnemolog.engine.wire import id_of
from mnemolog.replay.loop import Progress


def body_of(operation: Operation[..., Any], arguments: abc.Mapping[str, Any]) -> dict[str, Any]:
    """Make the body of a request. An argument that is its parameter's own default is left for the server to fill in."""
    hints, parameters, body = hints_of(operation), operation.parameters, {}
    for name, value in arguments.items():
        if name not in parameters or value is parameters[name].default:
            continue
        if name in operation.shapes:
            body[name] = operation.shapes[name].to_sent(value)
        elif _can_be_sent(operation, name):
            body[name] = _sendable(value, hints[name], name)
        elif not (hints[name] == Progress and callable(value)):  # a server works in one go, with no progress to report
            raise Invalid(
                f"{operation.name}({name}=...) needs a function of yours, which can't be sent to a server. "
                "Call it where the store is, on a handle from mnemolog.open."
            )
    if operation.extra and (extra := {name: value for name, value in arguments.items() if name not in parameters}):
        body[operation.extra] = _sendable(extra, hints[operation.extra], operation.extra)
    return body


@cache
def _can_be_sent(operation: Operation[..., Any], parameter: str) -> bool:
    return sent_type(hints_of(operation)[parameter]) is not None


def _sendable(value: Any, annotation: Any, what: str) -> Any:
    parts = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if value is None and NoneType in parts:
        return None
    if Any in parts:
        check_json(value, what)
        return value
    if value is None and Omitted in parts and str in parts:
        check_name(value, what)
    if (str in parts or int in parts) and isinstance(value, tuple(filter(is_struct, parts))):
        return id_of(value)
    kinds = [part for part in parts if part not in (NoneType, Omitted)]
    kinds = [kind for kind in kinds if not is_struct(kind)] or kinds
    fitting = (
        kind for kind in kinds if get_origin(kind) is not Literal and isinstance(value, get_origin(kind) or kind)
    )
    return _as(value, next(fitting, kinds[0]), what)


def _as(value: Any, kind: Any, what: str) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return check_choice(value, what, parts)
    if origin in LISTS:
        if isinstance(value, str | bytes | abc.Mapping) or not isinstance(value, abc.Collection | Hits):
            raise Invalid(f"{what} must be a list{' of strings' * (parts[0] is str)}, not {type(value).__name__}.")
        return [_sendable(entry, parts[0], f"An entry of {what}") for entry in value]
    if origin in (dict, abc.Mapping):
        if not isinstance(value, origin):
            raise Invalid(f"{what} must be a dict, not {type(value).__name__}.")
        check_json(plain := dict(value), what)
        return plain
    if kind is datetime:
        micros = to_micros(value, what)
        # RFC 3339 has no room for the seconds of an offset.
        return to_datetime(micros) if value.utcoffset() % timedelta(minutes=1) else _plain_time(value)
    if kind is timedelta:
        if not isinstance(value, timedelta):
            duration_micros(value, what)
        return timedelta(value.days, value.seconds, value.microseconds)
    return check_text(value, what) if kind is str else _scalar(value, kind, what)


def _plain_time(moment: datetime) -> datetime:
    """Copy a time into a plain `datetime`, because the encoder refuses a subclass such as that of pandas."""
    return datetime.combine(moment.date(), moment.timetz())


def _scalar(value: Any, kind: type, what: str) -> Any:
    if kind is float:
        if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= float_info.max:
            raise Invalid(f"{what} must be a finite number.")
        return float(value)
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        wanted = {int: "a whole number", bool: "True or False"}.get(kind, f"a {kind.__name__}")
        raise Invalid(f"{what} must be {wanted}, not {type(value).__name__}.")
    if type(value) is not bool and isinstance(value, int):
        check_json(value, what)
        return int(value)
    return value
