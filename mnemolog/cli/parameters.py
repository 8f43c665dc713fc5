"""Derives a command's arguments and options from the signature and docstring of its operation."""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Annotated, Any, Literal, TypedDict, Union, get_args, get_origin

import typer

from mnemolog.cli import options
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Command, with_parameters
from mnemolog.engine import pipeline
from mnemolog.engine.docstrings import docstring_of
from mnemolog.engine.table import OPERATIONS


class Style(TypedDict, total=False):
    """How the command line takes a parameter. All but the first three are keywords of `typer.Option`."""

    type: Any
    required: bool
    """False where the command has another way to find a value that the operation requires."""
    convert: Callable[[Any, str], Any]
    """Takes what typer parsed and the flag, and returns the value for the operation."""
    parser: Callable[[str], Any] | None
    metavar: str | None
    help: str
    min: int
    max: int


_OUR_KEYS = ("type", "required", "convert")
FREE_TEXT = Style(parser=None, metavar="TEXT")
"""Text that may be empty, which a name may not."""
PATH = Style(type=Path)
_PAIRS = Style(type=list[str], convert=options.merge_pairs, metavar="KEY=VALUE")
_BY_TYPE: dict[Any, Style] = {  # of a union's members, the one that comes first here is taken
    str: Style(type=str, parser=options.parse_name, metavar="NAME"),
    bool: Style(type=bool),
    int: Style(type=int, metavar="N"),
    float: Style(type=float, metavar="NUMBER"),
    datetime: Style(type=datetime, parser=options.parse_time, metavar="TIME"),
    timedelta: Style(type=timedelta, parser=options.parse_duration, metavar="DURATION"),
    dict: _PAIRS,
    Mapping: _PAIRS,
    Any: Style(type=str, convert=options.decode_json, metavar="JSON"),
}
# For parameters that mean the same in every operation: what a signature can't say, and help that suits a terminal.
_BY_NAME: dict[str, Style] = {
    **dict.fromkeys(("depth", "k", "last", "limit", "step", "version"), Style(min=1)),
    **dict.fromkeys(("because", "sources", "supersedes"), Style(metavar="ID")),
    **dict.fromkeys(("errors", "instructions", "note"), FREE_TEXT),
    **dict.fromkeys(("reason", "text"), Style(metavar="TEXT")),
    "after": Style(metavar="ID", help="Start after this id, for the next page."),
    "expected_version": Style(min=0, help="Fail unless it is at this version."),
    "failure": Style(metavar="CLASS"),
    "idempotency_key": Style(metavar="KEY", help="Repeating the call with this key writes nothing more."),
    "importance": Style(min=0, max=1, metavar="0..1"),
    "items": Style(metavar="ID", help="The id of an item or a step."),
    "metadata": Style(help="Metadata of your own, or a JSON object."),
    "key": Style(metavar="KEY"),
    "triple": Style(type=tuple[str, str, str], parser=None, metavar="SUBJECT RELATION OBJECT"),
    "ttl": Style(parser=options.parse_ttl, help="How long to keep it, such as 30d, or forever."),
    "where": Style(help="Only with this metadata, or a JSON filter."),
}
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`])")
_PLAIN_DEFAULT = re.compile(r"By default (?!.*\b(?:run|handle|model)\b)")  # a command has none of these to default to


def offers(source: str | Callable[..., Any], usage: str, /, **styles: Style) -> Callable[[Command], Command]:
    """Give a command some parameters of an operation. It receives those that have a value, as keywords.

    Args:
        source: The name of an operation in the table, or a documented function that is no operation.
        usage: The parameters to offer, as in "ID --valid-at --subject:subjects -k/--limit:k". A word in capitals is an
            argument, and any other is an option. After a colon comes the parameter's name, if it is spelled otherwise.
        **styles: For a parameter, whatever must differ from what its name and type imply.
    """
    function = OPERATIONS[source].function if isinstance(source, str) else source
    declared, help = inspect.signature(function).parameters, docstring_of(function).help
    words = (word.partition(":") for word in usage.split())
    spellings = {name or word.lstrip("-").replace("-", "_").lower(): word for word, _, name in words}
    chosen = {
        name: Style(help=_terminal_help(help.get(name, "")))
        | _style_of(declared[name].annotation)
        | _BY_NAME.get(name, {})
        | styles.get(name, {})
        for name in spellings
    }
    offered = [_typer_parameter(declared[name], spellings[name], style) for name, style in chosen.items()]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*call: Any, **given: Any) -> None:
            for name, style in chosen.items():
                if given[name] is None:
                    del given[name]  # so that the operation's own default applies
                elif "convert" in style:
                    given[name] = style["convert"](given[name], spellings[name])
            command(*call, **given)

        first, *own = inspect.signature(command).parameters.values()
        own = [parameter for parameter in own if parameter.name not in chosen and parameter.name != "given"]
        return with_parameters(run, [first, *offered, *own])

    return decorate


def prints(name: str, usage: str = "", /, *, create: bool = False, **styles: Style) -> Callable[[Command], Command]:
    """Make a command that only calls an operation in the scope given. The decorated function prints its result.

    Under --json the result is printed as it is. `create` lets the command make the store, and the rest is as
    in `offers`.
    """
    operation = OPERATIONS[name]

    def decorate(printer: Command) -> Command:
        _, result = inspect.signature(printer).parameters.values()
        if result.annotation != inspect.signature(operation.function).return_annotation:  # mypy can't see this
            raise TypeError(f"{name} does not return {result.annotation}, which {printer.__name__} expects.")

        def command(call: CommandCall, **given: Any) -> None:
            with call.memory(create=create) as memory:
                found = pipeline.run(memory.transport, operation.bind(**given))
            call.out.data(found)
            printer(call, found)

        command.__doc__ = printer.__doc__
        return offers(name, usage, **styles)(command)

    return decorate


def _style_of(annotation: Any) -> Style:
    """Choose how to take a type. One that no text can stand for gets no `type`, so its command must give one."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    by_kind = {get_origin(member) or member: member for member in members}
    if Literal in by_kind:
        return Style(type=by_kind[Literal])
    if kind := next((kind for kind in _BY_TYPE if kind in by_kind), None):
        return _BY_TYPE[kind]
    for kind in by_kind.keys() & {Sequence, Collection, Iterable}:
        if item := _style_of(*get_args(by_kind[kind])):
            return item | Style(type=GenericAlias(list, item["type"]))
    return Style()


def _terminal_help(entry: str) -> str:
    """Keep the first sentence of an `Args:` entry, and any that gives the default."""
    first, *rest = _SENTENCE_END.split(entry)
    return " ".join([first, *filter(_PLAIN_DEFAULT.match, rest)]).replace("`", "")


def _typer_parameter(declared: inspect.Parameter, spelling: str, style: Style) -> inspect.Parameter:
    if "type" not in style:
        raise TypeError(f"The command line can't read {declared}. Give it a Style with a type.")
    kind, default = style["type"], declared.default
    is_required = style.get("required", default is declared.empty)
    settings: dict[str, Any] = {key: value for key, value in style.items() if key not in _OUR_KEYS}
    if isinstance(default, timedelta):
        settings["help"] += f" Default: {options.format_duration(default)}."
    if not spelling.startswith("-"):
        settings |= {"parser": None, "metavar": spelling if is_required else f"[{spelling}]"}
        return declared.replace(annotation=Annotated[kind, typer.Argument(**settings)])
    if get_origin(kind) is list:
        settings["help"] += " Repeatable."
    if not is_required and (default == "" or not isinstance(default, str | int | float)):
        default = None
    flags = [spelling] if kind is bool else spelling.split("/")  # typer reads "--x/--no-x" itself
    return declared.replace(annotation=Annotated[kind, typer.Option(*flags, **settings)], default=default)
