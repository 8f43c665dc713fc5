"""The names and arguments that Python programs can reach."""

import ast
import dataclasses
import dis
import inspect
import re
import typing
from contextlib import suppress
from importlib import import_module
from inspect import Parameter
from pathlib import Path

import mnemolog
from mnemolog.domain.events import Facts

_MODULES = ("mnemolog", "mnemolog.formats.runs", "mnemolog.formats.tandem", "mnemolog.server")
_ROOT = Path(mnemolog.__file__).parent.parent
# Programs make these. Other classes' instances are handed out, so their constructors are not promised.
_CONSTRUCTED = ("ChatModel", "RetentionRule", "RunData", "StepData")
_INTERNAL = ("transport", "engine", "GROUP", "WITHOUT_TWINS")
_PROTOCOLS = ("__enter__", "__aenter__", "__iter__", "__aiter__", "__len__", "__getitem__", "__call__")


def library(store):
    """The exported names, and the classes that they lead to. One that isn't exported is named by the way to it."""
    modules = [import_module(name) for name in _MODULES]
    exported = [(f"{m.__name__}.{name}", getattr(m, name)) for m in modules for name in sorted(m.__all__)]
    mem = store.memory(user="ada")
    instances = {type(made): made for made in (store, mem, mem.session("s"), mem.run("r"))}
    waiting, seen = [], set()
    for name, value in exported:
        yield name
        if inspect.isfunction(value):
            yield from _call(name, value)
        waiting.append((name, value))
    for name, value in waiting:
        if inspect.isfunction(value):
            waiting += [(f"{name}()", kind) for kind in _classes(_hints(value).get("return"))]
        elif inspect.isclass(value) and value not in seen:
            seen.add(value)
            yield from _class(name.removeprefix("mnemolog."), value, instances.get(value), waiting)


def _class(name, kind, instance, waiting):
    if issubclass(kind, BaseException):
        yield from (f"{name} is {base.__name__}" for base in kind.__mro__[1:-2])
    if name in _CONSTRUCTED:
        yield from _call(name, kind)
    hints = _hints(kind)
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    bases = [base for base in kind.__mro__ if base.__module__.startswith("mnemolog")]
    own = {member for base in bases for member in (*vars(base), *_assigned(vars(base).get("__init__")))}
    if issubclass(kind, Facts):  # inside a proof; the rest of it is for the log's own use
        own = set(kind.__struct_fields__)
    attributes = getattr(instance, "__dict__", {})
    for member in sorted(own | set(fields) | set(attributes)):
        if (member.startswith("_") and member not in _PROTOCOLS) or member in _INTERNAL:
            continue
        value, place = inspect.getattr_static(kind, member, None), f"{name}.{member}"
        leads_to = type(attributes[member]) if member in attributes else hints.get(member)
        if inspect.isroutine(value) and inspect.isfunction(call := getattr(value, "__func__", value)):
            yield from _call(place, call)
            place, leads_to = f"{place}()", _hints(call).get("return")
        else:
            yield place
            if getter := getattr(value, "fget", None) or getattr(value, "func", None):
                leads_to = _hints(getter).get("return")
        if not inspect.iscoroutinefunction(value):
            waiting += [(place, found) for found in _classes(leads_to)]


def _assigned(constructor):
    steps = dis.get_instructions(constructor) if inspect.isfunction(constructor) else ()
    return [step.argval for step in steps if step.opname == "STORE_ATTR"]


def _hints(annotated):
    with suppress(NameError):  # it names a library that is imported on first use
        return typing.get_type_hints(annotated)
    return {}


def _classes(hint):
    if inspect.isclass(kind := typing.get_origin(hint) or hint) and kind.__module__.startswith("mnemolog"):
        yield kind
    for part in typing.get_args(hint):
        yield from _classes(part)


def _call(name, call):
    if inspect.iscoroutinefunction(call) and re.search(r"(twins|generated.\w+)\.py$", call.__code__.co_filename):
        yield f"{name} is the async twin of {call.__name__[1:].rstrip('_')}"
        return
    parameters = inspect.signature(call).parameters.values()
    described = [(p.name, p.kind, None if p.default is p.empty else repr(p.default)) for p in parameters]
    yield from _signature(name, inspect.iscoroutinefunction(call), described)


def _signature(name, is_async, parameters):
    """The required arguments share a line, so that one more of them breaks a promise, and an optional one doesn't."""
    parameters = [parameter for parameter in parameters if parameter[0] not in ("self", "cls")]
    stars = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
    required = [
        f"{own}=" if kind is Parameter.KEYWORD_ONLY else own
        for own, kind, default in parameters
        if default is None and kind not in stars
    ]
    yield f"{name}({', '.join(required)}){' is async' * is_async}"
    for index, (own, kind, default) in enumerate(parameters):
        if kind in stars:
            yield f"{name} takes {stars[kind]}"
        elif default is not None:
            place = "" if kind is Parameter.KEYWORD_ONLY else f" as argument {index + 1}"
            yield f"{name} takes {own}={re.sub('<.*>', '...', default)}{place}"


def adapters(store):
    """From their source, because most of the frameworks can't share an environment."""
    for entry in sorted((_ROOT / "mnemolog" / "integrations").glob("[a-z]*")):
        module = f"mnemolog.integrations.{entry.stem}"
        (exported,) = (s.value for s in _source(module) if isinstance(s, ast.Assign) and _target(s) == "__all__")
        for name in ast.literal_eval(exported):
            yield from _defined(f"{entry.stem}.{name}", *_definition(module, name))


def _source(module):
    path = _ROOT.joinpath(*module.split("."))
    return ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()).body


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
    if isinstance(node, ast.ClassDef):
        yield name
        for base in node.bases:
            if (found := _definition(module, ast.unparse(base)))[1]:
                yield from _defined(name, *found)
        for part in node.body:
            if isinstance(part, ast.Assign) and not _target(part).startswith("_"):
                yield f"{name}.{_target(part)}"
            elif (own := getattr(part, "name", "_")) == "__init__" or not own.startswith("_"):
                yield from _defined(name if own == "__init__" else f"{name}.{own}", module, part)
        return
    if node is None:  # another package's, or a name for something else
        yield name
        return
    given = node.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    groups = (
        (Parameter.POSITIONAL_OR_KEYWORD, positional, defaults),
        (Parameter.VAR_POSITIONAL, [given.vararg], [None]),
        (Parameter.KEYWORD_ONLY, given.kwonlyargs, given.kw_defaults),
        (Parameter.VAR_KEYWORD, [given.kwarg], [None]),
    )
    parameters = [
        (argument.arg, kind, default and ast.unparse(default))
        for kind, arguments, values in groups
        for argument, default in zip(arguments, values, strict=True)
        if argument
    ]
    yield from _signature(name, isinstance(node, ast.AsyncFunctionDef), parameters)
