"""How a recording names a class, how that class is found again, and how an instance of it is made.

A recording may come from elsewhere, so it can only name a class of data or of exception, in a package that the program
has already loaded.

Mnemolog's own classes move between files, so a recording gives "mnemolog" as their module, and the module that an
earlier release gave is ignored. Such a class is either exported by `mnemolog`, or marked with `recorded_as`.
"""

import dataclasses
import importlib
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from typing import Any, TypeVar

import msgspec

from mnemolog.domain.errors import Invalid

K = TypeVar("K", bound=type)
OWN_MODULE = "mnemolog"
_SCRIPTS = ("__main__", "__mp_main__")
_UNEXPORTED: dict[str, type] = {}
_RECORDED_NAMES: dict[type, str] = {}
# The fields that our classes have gained since the first release, each with what an older recording is given for it.
_LATER_FIELDS: dict[str, dict[str, object]] = {
    "Erasure": {"to_review": (), "project_id": None, "actor_id": None, "resumes": None},
    "Found": {"doubt": None},
    "Grant": {"suspended": False},
    "Hold": {"receipt": None},
    "Restored": {"released": (), "policies": (), "suspended": (), "warnings": (), "key": ""},
    "Status": {"sweep_error": None},
    "Transferred": {"erasures": (), "suspended": (), "warnings": ()},
}


def recorded_as(name: str) -> Callable[[K], K]:
    """Mark a class that a step can hold but `mnemolog` doesn't export. The name is stored, so it never changes."""

    def mark(kind: K) -> K:
        _UNEXPORTED[name], _RECORDED_NAMES[kind] = kind, name
        return kind

    return mark


def name_of(kind: type) -> tuple[str, str]:
    """The module and the name by which a recording refers to a class."""
    name = _RECORDED_NAMES.get(kind, kind.__qualname__)
    return OWN_MODULE if _own_class(name) is kind else kind.__module__, name


def later_fields(kind: type) -> dict[str, object]:
    module, name = name_of(kind)
    return _LATER_FIELDS.get(name, {}) if module == OWN_MODULE else {}


def is_own_module(module: object) -> bool:
    """Whether a module that a recording names is Mnemolog's, in any release."""
    return isinstance(module, str) and module.partition(".")[0] == OWN_MODULE


def is_pydantic(kind: type) -> bool:
    return hasattr(kind, "__pydantic_fields_set__") and hasattr(kind, "model_construct")


def find_class(module: str, name: str) -> Any:
    if is_own_module(module) and (own := _own_class(name)):
        return own
    package, *inner = module.split(".")
    # Large packages load their modules on first use, which a replay never makes.
    if module not in sys.modules and package in sys.modules and "__main__" not in inner:
        with suppress(ImportError):
            importlib.import_module(module)
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else _among_all_classes(module, name)


def build(kind: Any, fields: dict[str, Any], unset: Iterable[str]) -> Any:
    """Make an instance from recorded fields. They were valid when they were recorded, so no validator runs again."""
    try:
        if issubclass(kind, Enum):
            return kind(fields["value"])
        if is_pydantic(kind):
            return kind.model_construct(set(fields) - set(unset), **fields)
        if issubclass(kind, msgspec.Struct) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
            return kind(**later_fields(kind) | fields)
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
    """Find a class that was made inside a function, a generic model, or a class that was or is in the main script."""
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


def _own_class(name: str) -> type | None:
    found = _UNEXPORTED.get(name) or vars(sys.modules[OWN_MODULE]).get(name)
    return found if isinstance(found, type) else None
