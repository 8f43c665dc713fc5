"""An exception as a tree, and back, so that a replayed agent takes the same `except` branch and sees the same text."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mnemolog.domain.errors import Error
from mnemolog.domain.runs.classes import find_class, name_of
from mnemolog.domain.runs.steps import ERROR_CHARACTERS
from mnemolog.domain.runs.typed import Encoder, Tree
from mnemolog.domain.values import encode

_NATIVE: dict[type, tuple[str, ...]] = {
    OSError: ("errno", "strerror", "filename", "filename2"),
    ImportError: ("name", "path"),
}


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {_text(error)}"[:ERROR_CHARACTERS]


def tree_of(error: BaseException, encoder: Encoder) -> Tree:
    """Attributes that can't be recorded, such as an open response, are left out."""
    kinds = [list(name_of(kind)) for kind in type(error).__mro__ if issubclass(kind, Exception)]
    native = [(name, value) for name in _native(error) if (value := getattr(error, name)) is not None]
    attributes = {}
    for name, value in [("args", list(error.args)), *native, *vars(error).items()]:
        with suppress(Error):
            tree = encoder.tree(value)
            encode(tree, "An attribute")
            attributes[name] = tree
    whole: Tree = {"types": kinds, "text": _text(error), "attributes": attributes}
    if isinstance(error, ExceptionGroup):
        attributes["args"] = [error.message.encode(errors="replace").decode()]
        whole["members"] = [tree_of(member, encoder) for member in error.exceptions]
    return whole


def exception_of(tree: Tree, revive: Callable[[Tree], Any]) -> Exception:
    """Make the exception of a tree again.

    If its class is not loaded or can't be instantiated, the nearest base class that can is subclassed under its name.
    """
    text, attributes = tree["text"], {}
    for name, value in tree["attributes"].items():
        with suppress(Error):
            attributes[name] = revive(value)
    arguments = attributes.pop("args", [text])
    if "members" in tree:
        arguments = [*arguments, [exception_of(member, revive) for member in tree["members"]]]
    name = tree["types"][0][1].rpartition(".")[2]
    found = (find_class(*named) for named in tree["types"])
    for kind in (kind for kind in found if kind and issubclass(kind, Exception)):
        error = _instance(kind, arguments, attributes)
        if error is None or type(error).__name__ != name or _text(error) != text:
            with suppress(TypeError):  # Some classes can't be subclassed.
                error = _instance(type(name, (kind,), {"__str__": lambda self: text}), arguments, attributes)
        if error is not None:
            return error
    stand_in: Exception = type(name, (Exception,), {})(text)
    return stand_in


def _native(error: BaseException) -> tuple[str, ...]:
    """The attributes that built-in exceptions keep outside their `__dict__`."""
    return next((names for kind, names in _NATIVE.items() if isinstance(error, kind)), ())


def _instance(kind: Any, arguments: list[Any], attributes: dict[str, Any]) -> Exception | None:
    try:
        if hasattr(kind, "from_exception_data"):  # Pydantic's ValidationError can be made in no other way.
            error: Exception = kind.from_exception_data(kind.__name__, [])
        else:
            error = kind(*arguments) if kind.__module__ == "builtins" else kind.__new__(kind, *arguments)
    except (TypeError, ValueError):
        return None
    for name, value in attributes.items():
        if name in _native(error):
            object.__setattr__(error, name, value)
        else:
            vars(error)[name] = value
    return error


def _text(error: BaseException) -> str:
    try:
        return str(error).encode(errors="replace").decode()
    except (AttributeError, TypeError, LookupError):  # Its __str__ needs something that was not recorded.
        return ""
