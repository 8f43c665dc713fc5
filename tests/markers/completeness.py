"""The guard that keeps the table of ways complete.

What can write is found in the product, and what the table covers is seen by watching it run. Whatever is left must be
a read in `reads.READS`, or be listed in `exemptions` with the reason why no marker goes through it.
"""

import functools
import inspect
import pkgutil
import re
import typing
from collections import defaultdict
from contextlib import contextmanager
from importlib import import_module

import pytest

import mnemolog
from mnemolog import integrations
from mnemolog.api.facade import Facade
from mnemolog.domain import catalog
from mnemolog.engine.operation import Call
from mnemolog.engine.table import OPERATIONS
from tests.markers import exemptions, reads, traces
from tests.markers.writers import MARKER

# Each adapter, and the environment whose table has its ways: tests/markers, or a folder of tests/frameworks.
ENVIRONMENTS = {
    "main": ("http", "langgraph", "openai_agents"),
    "wide": ("agent_framework", "agentscope", "agno", "claude_agent_sdk", "llama_index", "pydantic_ai"),
    "older": ("autogen", "crewai", "semantic_kernel"),
}
_MODULES = ("mnemolog", "mnemolog.formats.runs", "mnemolog.formats.tandem")
_MAY_BE_TEXT = re.compile(r"\b(str|bytes|Any|object|Tree|StepData|RunData|BoardState|BaseException|P\.\w*args)\b")


class Incomplete(AssertionError):
    def __init__(self, missing):
        super().__init__(f"No marker goes through {', '.join(missing)}. Add a way of writing, or an exemption.")
        self.missing = missing


@contextmanager
def required_of(store, environment="main"):
    """Watch the writes inside the block, and raise `Incomplete` if they leave out anything that can store text."""
    library = dict(_library(store)) if environment == "main" else {}
    adapters = dict(_adapters(environment))
    calls = defaultdict(set)
    with pytest.MonkeyPatch.context() as patch:
        for name, (owner, attribute) in (library | adapters).items():
            patch.setattr(owner, attribute, _watched(getattr(owner, attribute), name, calls))
        if library:
            _watch_operations_and_tools(patch, calls)
        yield
    missing = [*_unplaced_adapters(), *(name for name in adapters if name not in calls)]
    if library:
        missing += [*_unmarked_methods(library, calls), *_unused_operations_and_tools(calls), *_unmarked_events(store)]
    if missing := sorted(name for name in missing if not exemptions.covers(name)):
        raise Incomplete(missing)


def _library(store):
    """Each public function and method, with its place. The async twins share their originals' code."""
    mem = store.memory()
    groups = (group for made in (store, mem) for name, group in vars(made).items() if not name.startswith("_"))
    kinds = {type(group) for group in groups if isinstance(group, Facade)}
    for kind in kinds | {type(store), type(mem), mnemolog.Session, mnemolog.Run, mnemolog.Step, mnemolog.Board}:
        yield from _methods(kind.__name__, kind)
    for module in map(import_module, _MODULES):
        functions = (name for name in module.__all__ if _is_a_call(getattr(module, name)))
        yield from ((name, (module, name)) for name in functions)


def _adapters(environment):
    for adapter in ENVIRONMENTS[environment]:
        module = import_module(f"{integrations.__name__}.{adapter}")
        for name in module.__all__:
            if inspect.isclass(exported := getattr(module, name)):
                yield from _methods(f"{adapter}.{name}", exported)
            else:
                yield f"{adapter}.{name}", (module, name)


def _methods(prefix, kind):
    for name in dir(kind):
        if not name.startswith("_") and _is_a_call(inspect.getattr_static(kind, name, None)):
            yield f"{prefix}.{name}", (kind, name)


def _is_ours(value):
    return value.__module__.startswith("mnemolog")


def _is_a_call(value):
    return inspect.isfunction(value) and _is_ours(value) and not _is_a_twin(value)


def _is_a_twin(function):
    is_derived = re.search(r"(twins|generated.\w+)\.py$", function.__code__.co_filename)
    return bool(is_derived) and inspect.iscoroutinefunction(function)


def _watched(function, name, calls):
    """Note each call under `name`, with the parameters that were given a marker."""
    signature = inspect.signature(function)

    def note(args, kwargs):
        given = signature.bind_partial(*args, **kwargs).arguments
        calls[name] |= {parameter for parameter, value in given.items() if MARKER.search(repr(value))} - {"self"}

    def call(*args, **kwargs):
        note(args, kwargs)
        return function(*args, **kwargs)

    async def acall(*args, **kwargs):
        return await call(*args, **kwargs)

    return functools.wraps(function)(acall if inspect.iscoroutinefunction(function) else call)


def _watch_operations_and_tools(patch, calls):
    def execute(call, through, original=Call.execute):
        calls.setdefault(f"operation {call.operation.name}", set())
        return original(call, through)

    patch.setattr(Call, "execute", execute)
    tool_class = import_module("mnemolog.server.tools.tool").Tool

    def run(tool, arguments, transport, original=tool_class.run):
        calls[f"tool {tool.name}"] |= {field for field, value in arguments.items() if MARKER.search(repr(value))}
        return original(tool, arguments, transport)

    patch.setattr(tool_class, "run", run)


def _tools():
    return import_module("mnemolog.server.mcp.protocol")._TOOLS  # only the main environment has the server's extra


def _unplaced_adapters():
    placed = {adapter for adapters in ENVIRONMENTS.values() for adapter in adapters}
    return [f"adapter {m.name}" for m in pkgutil.iter_modules(integrations.__path__) if m.name not in placed]


def _unmarked_methods(library, calls):
    """A method that is no read must be given a marker in each of its parameters that can hold text."""
    read = {read.method for read in reads.READS}
    for name, (owner, attribute) in library.items():
        if name in read or exemptions.covers(name):
            continue
        parameters = inspect.signature(getattr(owner, attribute)).parameters.values()
        texts = {p.name for p in parameters if p.name != "self" and _may_be_text(p.annotation)}
        yield from [f"{name}({text})" for text in texts - calls[name]] if name in calls else [name]


def _may_be_text(annotation):
    return annotation is inspect.Parameter.empty or _MAY_BE_TEXT.search(str(annotation))


def _unused_operations_and_tools(calls):
    """Every operation must run, unless its method is exempt, or it changes nothing and is in the table of reads."""
    read = {read.method for read in reads.READS}
    for name, entry in OPERATIONS.items():
        method = f"{entry.group.capitalize()}.{entry.method}"
        is_read = method in read and entry.effect not in ("write", "govern")
        if f"operation {name}" not in calls and not is_read and not exemptions.covers(method):
            yield f"operation {name}"
    for name, tool in _tools().items():
        texts = {field for field, hint in typing.get_type_hints(tool.arguments).items() if _may_be_text(hint)}
        marked = calls.get(f"tool {name}")
        yield from [f"tool {name}"] if marked is None else [f"tool {name}({text})" for text in texts - marked]


def _unmarked_events(store):
    marked = traces.by_event_type(store.path)
    return [f"event {facts.TYPE}" for facts in catalog.EVENT_TYPES if facts.BODY and not marked[facts.TYPE]]
