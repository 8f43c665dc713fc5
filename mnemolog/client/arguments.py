"""Arguments as JSON. What would be altered on the way is refused here, with the library's own checks."""

import collections.abc as abc
from datetime import datetime, timedelta
from sys import float_info
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from msgspec import Struct

from mnemolog.client.shapes import LISTS, cursor_of, is_struct
from mnemolog.domain.errors import Invalid
from mnemolog.domain.results import Artifact, Hits
from mnemolog.domain.times import duration_micros, to_datetime, to_micros
from mnemolog.domain.values import check_choice, check_json, check_name, check_text
from mnemolog.engine.arguments import Omitted
from mnemolog.operations.seals.notes import Seal


def sendable(value: Any, annotation: Any, what: str) -> Any:
    """The value of an argument that the library annotates so."""
    parts = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if value is None and NoneType in parts:
        return None
    if Any in parts:
        check_json(value, what)
        return value
    if value is None and Omitted in parts and str in parts:
        check_name(value, what)
    results = (Struct,) if what in ("after", "before") else tuple(filter(is_struct, parts))
    if isinstance(value, results) and (str in parts or int in parts):
        return _id_of(value, what)
    kinds = [part for part in parts if part not in (NoneType, Omitted)]
    kinds = [kind for kind in kinds if not is_struct(kind)] or kinds
    fitting = (
        kind for kind in kinds if get_origin(kind) is not Literal and isinstance(value, get_origin(kind) or kind)
    )
    return _as(value, next(fitting, kinds[0]), what)


def _id_of(value: Any, what: str) -> str | int:
    if isinstance(value, Seal):
        return value.text
    if not hasattr(value, "id"):
        raise Invalid(f"{what} must be a result or its id, not {type(value).__name__}.")
    return cursor_of(value) if what == "after" or isinstance(value, Artifact) else str(value.id)


def _as(value: Any, kind: Any, what: str) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return check_choice(value, what, parts)
    if origin in LISTS:
        if isinstance(value, str | bytes | abc.Mapping) or not isinstance(value, abc.Collection | Hits):
            raise Invalid(f"{what} must be a list{' of strings' * (parts[0] is str)}, not {type(value).__name__}.")
        return [sendable(entry, parts[0], f"An entry of {what}") for entry in value]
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
    """Not a subclass, such as pandas has, which the encoder refuses."""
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
