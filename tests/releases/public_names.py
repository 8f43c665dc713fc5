"""Finds the classes, functions and attributes that a Python program can reach."""

import ast
import dataclasses
import dis
import inspect
import typing
from contextlib import suppress
from importlib import import_module
from inspect import Parameter
from pathlib import Path
from typing import NamedTuple

import mnemolog
from mnemolog.domain.events import Facts

_MODULES = ("mnemolog", "mnemolog.formats.runs", "mnemolog.formats.tandem", "mnemolog.server")
_ROOT = Path(mnemolog.__file__).parent.parent
# Programs make these. Other classes' instances are handed out, so their constructors are not public.
_CONSTRUCTED = ("ChatModel", "RetentionRule", "RunData", "StepData")
_INTERNAL = ("transport", "engine", "GROUP", "WITHOUT_TWINS")
_PROTOCOLS = ("__enter__", "__aenter__", "__iter__", "__aiter__", "__len__", "__getitem__", "__call__")


class Argument(NamedTuple):
    name: str
    kind: object
    default: str | None


class Public(NamedTuple):
    """One public name. A class that programs make comes twice: as a class, and as a call."""

    name: str
    value: object = None
    arguments: list[Argument] | None = None
    """None unless it can be called."""
    is_async: bool = False
    docstring: str = ""


def library(store):
    """The exported names, and the classes that they lead to. One that isn't exported is named by the way to it."""
    modules = [import_module(name) for name in _MODULES]
    waiting = [(f"{m.__name__}.{name}", getattr(m, name)) for m in modules for name in sorted(m.__all__)]
    yield from [Public(name) for name, _ in waiting]
    mem = store.memory(user="ada")
    instances = {type(made): made for made in (store, mem, mem.session("s"), mem.run("r"))}
    seen = set()
    for name, value in waiting:
        if inspect.isfunction(value):
            yield call(name, value)
            waiting += [(f"{name}()", kind) for kind in _classes(_hints(value).get("return"))]
        elif inspect.isclass(value) and value not in seen:
            seen.add(value)
            yield from _class(name.removeprefix("mnemolog."), value, instances.get(value), waiting)


def call(name, function):
    parameters = (p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls"))
    arguments = [Argument(p.name, p.kind, None if p.default is p.empty else repr(p.default)) for p in parameters]
    documented = (vars(function).get("__init__"), function) if inspect.isclass(function) else (function,)
    docstring = "\n\n".join(inspect.cleandoc(one.__doc__) for one in documented if one and one.__doc__)
    return Public(name, function, arguments, inspect.iscoroutinefunction(function), docstring)


def _class(name, kind, instance, waiting):
    if issubclass(kind, BaseException):
        yield Public(name, kind)
    if name in _CONSTRUCTED:
        yield call(name, kind)
    attributes = getattr(instance, "__dict__", {})
    for member in sorted(_members(kind) | set(attributes)):
        if (member.startswith("_") and member not in _PROTOCOLS) or member in _INTERNAL:
            continue
        value, place = inspect.getattr_static(kind, member, None), f"{name}.{member}"
        leads_to = type(attributes[member]) if member in attributes else _hints(kind).get(member)
        if inspect.isroutine(value) and inspect.isfunction(function := getattr(value, "__func__", value)):
            yield call(place, function)
            place, leads_to = f"{place}()", _hints(function).get("return")
        else:
            yield Public(place)
            if getter := getattr(value, "fget", None) or getattr(value, "func", None):
                leads_to = _hints(getter).get("return")
        if not inspect.iscoroutinefunction(value):
            waiting += [(place, found) for found in _classes(leads_to)]


def _members(kind):
    if issubclass(kind, Facts):  # It is inside a proof. All but its fields are for the log's own use.
        return set(kind.__struct_fields__)
    fields = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    bases = [base for base in kind.__mro__ if base.__module__.startswith("mnemolog")]
    return fields | {member for base in bases for member in (*vars(base), *_assigned(vars(base).get("__init__")))}


def _assigned(constructor):
    steps = dis.get_instructions(constructor) if inspect.isfunction(constructor) else ()
    return [step.argval for step in steps if step.opname == "STORE_ATTR"]


def _hints(annotated):
    with suppress(NameError):  # It names a library that is imported on first use.
        return typing.get_type_hints(annotated)
    return {}


def _classes(hint):
    if inspect.isclass(kind := typing.get_origin(hint) or hint) and kind.__module__.startswith("mnemolog"):
        yield kind
    for part in typing.get_args(hint):
        yield from _classes(part)


def adapters():
    """These are read from their source, because most of the frameworks can't share an environment."""
    for entry in sorted((_ROOT / "mnemolog" / "integrations").glob("[a-z]*")):
        module = f"mnemolog.integrations.{entry.stem}"
        exports = (s.value for s in _source(module) if isinstance(s, ast.Assign) and _target(s) == "__all__")
        for name in (name for exported in exports for name in ast.literal_eval(exported)):
            yield from _defined(f"{entry.stem}.{name}", *_definition(module, name))


def _source(module):
    path = _ROOT.joinpath(*module.split("."))
    body = ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()).body
    return [inner for node in body for inner in (node.body if isinstance(node, ast.Try | ast.With) else [node])]


def _target(assignment):
    return ast.unparse(assignment.targets[0])


def _definition(module, name):
    for node in _source(module):
        if getattr(node, "name", None) == name:
            return module, node
        is_ours = isinstance(node, ast.ImportFrom) and node.module.startswith("mnemolog.integrations")
        if is_ours and name in [alias.name for alias in node.names]:
            return _definition(node.module, name)
    return module, None


def _defined(name, module, node):
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        yield _written_call(name, node)
        return
    yield Public(name)
    if node is None:  # It is another package's, or a name for something else.
        return
    for base in node.bases:
        if (found := _definition(module, ast.unparse(base)))[1]:
            yield from _defined(name, *found)
    for part in node.body:
        own = _target(part) if isinstance(part, ast.Assign) else getattr(part, "name", "_")
        if own == "__init__":
            yield _written_call(name, part, node)
        elif not own.startswith("_"):
            yield from _defined(f"{name}.{own}", module, None if isinstance(part, ast.Assign) else part)


def _written_call(name, node, *around):
    given = node.args
    positional = [*given.posonlyargs, *given.args]
    groups = (
        (
            Parameter.POSITIONAL_OR_KEYWORD,
            positional,
            [None] * (len(positional) - len(given.defaults)) + given.defaults,
        ),
        (Parameter.VAR_POSITIONAL, [given.vararg], [None]),
        (Parameter.KEYWORD_ONLY, given.kwonlyargs, given.kw_defaults),
        (Parameter.VAR_KEYWORD, [given.kwarg], [None]),
    )
    arguments = [
        Argument(argument.arg, kind, default and ast.unparse(default))
        for kind, group, values in groups
        for argument, default in zip(group, values, strict=True)
        if argument and argument.arg not in ("self", "cls")
    ]
    docstring = "\n\n".join(filter(None, map(ast.get_docstring, (node, *around))))
    return Public(name, None, arguments, isinstance(node, ast.AsyncFunctionDef), docstring)
