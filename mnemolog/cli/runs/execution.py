"""Implements `--call module:function`, which drives a user's own code with a run."""

import asyncio
import importlib
import inspect
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.domain.runs.failures import describe
from mnemolog.engine.runs.step_calls import is_async


def call_option(help: str) -> Any:
    return typer.Option("--call", metavar="MODULE:FUNCTION", help=help, parser=_target)


def drive(call: CommandCall, target: str, memory: mnemolog.Memory, run: mnemolog.Run) -> Any:
    """Call `function(run)` or `function(run, memory)` inside the run, and return its result."""
    # Under --json, what the agent prints must not end up in the document.
    with _importable(Path.cwd()), redirect_stdout(sys.stderr) if call.out.json else nullcontext():
        function = _load(target)
        arguments = _arguments(function, target, run, memory)
        with _blaming(f"{target} raised"):
            if is_async(function):
                return asyncio.run(_within(run, lambda: function(*arguments)))
            with run:
                return function(*arguments)


async def _within(run: mnemolog.Run, work: Callable[[], Awaitable[Any]]) -> Any:
    async with run:
        return await work()


def _target(text: str) -> str:
    module, _, function = text.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *function.split("."))) or module.endswith(".py"):
        raise typer.BadParameter(f"{text!r} is not MODULE:FUNCTION. For main() in agent.py, write agent:main.")
    return text


def _load(target: str) -> Callable[..., Any]:
    module, _, path = target.partition(":")
    with _blaming(f"Importing {module} from {Path.cwd()} raised"):
        found: Any = importlib.import_module(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    if not callable(found):
        raise mnemolog.Invalid(f"Module {module} has no function {path}. Check --call.")
    function: Callable[..., Any] = found
    return function


def _arguments(function: Callable[..., Any], target: str, *offered: object) -> tuple[object, ...]:
    """Pass the fewest arguments that fit, so that a second parameter keeps its default unless it is named memory."""
    signature = inspect.signature(function)
    wants_memory = list(signature.parameters)[1:2] in (["memory"], ["mem"])
    for arguments in (offered, offered[:1]) if wants_memory else (offered[:1], offered):
        try:
            signature.bind(*arguments)
        except TypeError:
            continue
        return arguments
    raise mnemolog.Invalid(f"{target} must take (run) or (run, memory), not {signature}.")


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    """The agent's exception is not this program's fault, and its author needs to know where it came from."""
    try:
        yield
    except mnemolog.Error:
        raise
    except Exception as error:
        ours = str(Path(mnemolog.__file__).parent)
        frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith((ours, "<"))]
        theirs = [frame for frame in frames if Path.cwd() in Path(frame.filename).parents]
        where = "".join(traceback.format_list(theirs)).rstrip()
        raise mnemolog.Error(f"{what} {describe(error)}\n{where}".rstrip()) from error
