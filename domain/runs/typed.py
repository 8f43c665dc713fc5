"""Python values as JSON trees, and back. What JSON lacks is `{"$": tag, "v": value}`. Nothing is ever pickled."""

import base64
import dataclasses
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from math import isfinite
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

import msgspec

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, LimitExceeded
from mnemolog.domain.runs.classes import OWN_MODULE, build, find_class, is_pydantic, later_fields, name_of
from mnemolog.domain.values import check_size, encode

Tree = Any
_PLAIN = frozenset({str, int, bool, type(None)})
_TEXTS: dict[str, tuple[type | tuple[type, ...], Callable[[Any], Any], Callable[[Any], Any]]] = {
    "bytes": ((bytes, bytearray, memoryview), lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, lambda value: value // timedelta.resolution, lambda value: value * timedelta.resolution),
    "uuid": (UUID, str, UUID),
    "decimal": (Decimal, str, Decimal),
    "path": (PurePath, str, Path),
    "float": (float, lambda value: repr(float(value)), float),
}
_SUBCLASSED: tuple[tuple[type, Any], ...] = ((str, "".join), (int, int), (list, list))
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_sorted_json = msgspec.json.Encoder(order="sorted").encode


def tagged(tag: str, value: Tree, **more: str) -> Tree:
    return {"$": tag, **more, "v": value}


def text_of(tree: Tree, what: str) -> bytes:
    return encode(tree, what, limits.STEP_BYTES)


def fingerprint(tree: Tree) -> str:
    """Hash a tree. Equal values have equal fingerprints, whatever the order of their keys."""
    return sha256(_sorted_json(tree)).hexdigest()[:24]


class Encoder:
    """Makes trees of values. `special` is asked first about each object, and returns its tree or None.

    Without `modules`, a class is named without its module. A step's inputs are encoded that way, so that a script which
    is later imported as a module still gives the same inputs.
    """

    def __init__(self, what: str, special: Callable[[Any, "Encoder"], Tree], *, modules: bool = True) -> None:
        self._what = what
        self._special = special
        self._modules = modules

    def tree(self, value: Any, depth: int = 0) -> Tree:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if not depth:
            check_size(value, self._what, limits.STEP_BYTES)
        if depth > limits.NESTING_DEPTH:
            raise LimitExceeded(f"{self._what} is nested more than {limits.NESTING_DEPTH} deep, or contains itself.")
        if kind is list:
            return [item if type(item) in _PLAIN else self.tree(item, depth + 1) for item in value]
        if kind is dict:
            return self._mapping(value, depth + 1)
        if kind is float and isfinite(value):
            return value
        return self._special(value, self) or self._object(value, depth + 1) or self._builtin(value, depth + 1)

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> Tree:
        tree = {}
        for key, item in value.items():
            if type(key) is not str or key == "$":
                return tagged("dict", [[self.tree(k, depth), self.tree(v, depth)] for k, v in value.items()])
            tree[key] = item if type(item) in _PLAIN else self.tree(item, depth)
        return tree

    def _object(self, value: Any, depth: int) -> Tree:
        kind = type(value)
        module, name = name_of(kind)
        named = {"type": name, "module": module} if self._modules else {"type": name}
        if isinstance(value, Enum):
            return tagged("object", {"value": self.tree(value.value, depth)}, **named)
        if is_pydantic(kind):
            return self._model(value, depth, named)
        if isinstance(value, msgspec.Struct):
            names = value.__struct_fields__
            if module == OWN_MODULE and not self._modules and (later := later_fields(kind)):
                # A value from an older recording, when it is passed to the next step, must give the same inputs.
                names = tuple(field for field in names if field not in later or getattr(value, field) != later[field])
        elif dataclasses.is_dataclass(kind):
            names = tuple(field.name for field in dataclasses.fields(kind))
        elif isinstance(value, tuple) and hasattr(kind, "_fields"):
            names = kind._fields
        else:
            return None
        return tagged("object", {name: self.tree(getattr(value, name), depth) for name in names}, **named)

    def _model(self, value: Any, depth: int, named: dict[str, str]) -> Tree:
        try:
            tree = tagged("object", self._mapping(dict(value), depth), **named)
            unset = sorted(set(type(value).model_fields) - value.model_fields_set)
            return {**tree, "unset": unset} if unset and self._modules else tree
        except Invalid:
            # Some field's type is known only to the model, so the model must write it and read it.
            try:
                return tagged("model", self.tree(value.model_dump(mode="json", by_alias=True), depth), **named)
            except ValueError:
                raise self._refusal(value) from None

    def _builtin(self, value: Any, depth: int) -> Tree:
        if isinstance(value, Mapping):
            return self._mapping(value, depth)
        for base, plain in _SUBCLASSED:
            if isinstance(value, base):
                return self.tree(plain(value), depth)
        for tag, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                items = [self.tree(item, depth) for item in value]
                return tagged(tag, items if kind is tuple else sorted(items, key=repr))
        for tag, (kinds, write, _) in _TEXTS.items():
            if isinstance(value, kinds):
                return tagged(tag, write(value))
        raise self._refusal(value)

    def _refusal(self, value: object) -> Invalid:
        return Invalid(
            f"{self._what} holds a {type(value).__qualname__}, which can't be recorded. Use JSON values, bytes, times, "
            "dataclasses, or msgspec or Pydantic models. Hand a client to a step by a closure or functools.partial."
        )


def revive(tree: Tree, special: Callable[[str, Any], Any]) -> Any:
    """Make the value of a tree. `special` is given each tag that is not known here, with its revived value."""
    if type(tree) is list:
        return [revive(item, special) for item in tree]
    if type(tree) is not dict:
        return tree
    if "$" not in tree:
        return {key: revive(item, special) for key, item in tree.items()}
    value = revive(tree["v"], special)
    try:
        return _untagged(tree, value, special)
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        # A run that was added or imported can put anything under a tag, and each type refuses it in its own way.
        raise Invalid(
            f"The recording holds a {tree['$']!r:.40} that can't be made again ({error!r:.200}). Record the run again."
        ) from None


def _untagged(tree: Tree, value: Any, special: Callable[[str, Any], Any]) -> Any:
    tag = tree["$"]
    if tag in _TEXTS:
        return _TEXTS[tag][2](value)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](value)
    if tag == "dict":
        return dict(value)
    if tag not in ("object", "model"):
        return special(tag, value)
    kind = find_class(tree.get("module", ""), tree["type"])
    if kind is None or (tag == "model" and not is_pydantic(kind)):
        raise Invalid(f"The recording holds a {tree['type']} of module {tree.get('module')!r}. Import that first.")
    return kind.model_validate(value) if tag == "model" else build(kind, value, tree.get("unset", ()))
