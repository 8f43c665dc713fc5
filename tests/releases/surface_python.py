"""Describes what Python programs can reach, in lines that change only if a caller could break."""

import inspect
import re
from inspect import Parameter

from tests.releases import public_names

_STARS = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}


def library(store):
    return (line for public in public_names.library(store) for line in lines_of(public))


def adapters(store):
    return (line for public in public_names.adapters() for line in lines_of(public))


def lines_of(public):
    if public.arguments is not None:
        return _twin(public) or _signature(public)
    if inspect.isclass(public.value):
        return [f"{public.name} is {base.__name__}" for base in public.value.__mro__[1:-2]]
    return [public.name]


def _twin(public):
    function = public.value
    is_twin = public.is_async and function and re.search(r"(twins|generated.\w+)\.py$", function.__code__.co_filename)
    return [f"{public.name} is the async twin of {function.__name__[1:].rstrip('_')}"] if is_twin else []


def _signature(public):
    """The required arguments share a line, so that one more of them breaks a promise, and an optional one doesn't."""
    required = [
        f"{name}=" if kind is Parameter.KEYWORD_ONLY else name
        for name, kind, default in public.arguments
        if default is None and kind not in _STARS
    ]
    yield f"{public.name}({', '.join(required)}){' is async' * public.is_async}"
    for number, (name, kind, default) in enumerate(public.arguments, 1):
        if kind in _STARS:
            yield f"{public.name} takes {_STARS[kind]}"
        elif default is not None:
            place = "" if kind is Parameter.KEYWORD_ONLY else f" as argument {number}"
            yield f"{public.name} takes {name}={re.sub('<.*>', '...', default)}{place}"
