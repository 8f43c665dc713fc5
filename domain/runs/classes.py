"""Finding the class that a recording names, and making an instance of it.

A recording may come from elsewhere, so it can only name a class of data or of exception, in a package that the program
has already loaded.
"""

import dataclasses
import importlib
import sys
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from typing import Any

import msgspec

from mnemolog.domain.errors import Invalid

_SCRIPTS = ("__main__", "__mp_main__")


def is_pydantic(kind: type) -> bool:
    return hasattr(kind, "__pydantic_fields_set__") and hasattr(kind, "model_construct")


def find_class(module: str, name: str) -> Any:
    package, *inner = module.split(".")
    # Large packages load their modules on first use, which a replay never makes.
    if module not in sys.modules and package in sys.modules and "__main__" not in inner:
        with suppress(ImportError):
            importlib.import_module(module)
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if package == "mnemolog" and not isinstance(found, type):
        found = _own_class(module, name)
    return found if isinstance(found, type) else _among_all_classes(module, name)


def build(kind: Any, fields: dict[str, Any], unset: Iterable[str]) -> Any:
    """The fields are what an instance held, so a dataclass's or a model's validators don't run over them again."""
    try:
        if issubclass(kind, Enum):
            return kind(fields["value"])
        if is_pydantic(kind):
            return kind.model_construct(set(fields) - set(unset), **fields)
        if issubclass(kind, msgspec.Struct) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
            return kind(**fields)
        if dataclasses.is_dataclass(kind):
            return _dataclass(kind, fields)
    except (TypeError, ValueError, KeyError) as error:
        raise Invalid(f"{kind.__qualname__} has changed, and can't hold what was recorded: {error}") from None
    raise Invalid(f"The recording names {kind.__qualname__}, which is not a class of data.")


def _dataclass(kind: Any, fields: dict[str, Any]) -> Any:
    instance = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name not in fields and field.default_factory is not dataclasses.MISSING:
            fields[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            fields.setdefault(field.name, field.default)
        object.__setattr__(instance, field.name, fields[field.name])
    return instance


def _among_all_classes(module: str, name: str) -> type | None:
    """For a class made inside a function, a generic model, or one that was or now is in the main script."""
    seen: set[int] = set()
    classes: list[type] = [object]
    matches = []
    while classes:
        kind = classes.pop()
        if kind.__qualname__ == name and (kind.__module__ == module or {module, kind.__module__} & set(_SCRIPTS)):
            matches.append(kind)
        children: list[type] = type.__subclasses__(kind)
        fresh = [child for child in children if id(child) not in seen]
        seen.update(map(id, fresh))
        classes += fresh
    # The newest of a base's subclasses is met first.
    return min(matches, key=lambda kind: kind.__module__ != module, default=None)


def _own_class(module: str, name: str) -> type | None:
    """Mnemolog's own classes move between releases, so one is found by its name and that of its file."""
    if isinstance(public := vars(sys.modules["mnemolog"]).get(name), type):
        return public
    ours = [(place, vars(one).get(name)) for place, one in list(sys.modules.items()) if place.startswith("mnemolog.")]
    defined = [kind for place, kind in ours if isinstance(kind, type) and kind.__module__ == place]
    return min(defined, key=lambda kind: kind.__module__.split(".")[-1] != module.split(".")[-1], default=None)
