"""Declares commands. Each is a function of a `CommandCall` and its own options. The common ones are added here."""

import inspect
from collections.abc import Callable, Collection, Iterable
from copy import copy
from dataclasses import fields, replace
from typing import Any, TypeVar

import typer
from typer.models import CommandInfo

from mnemolog.cli.call import CommandCall, CommonOptions

Command = Callable[..., None]
C = TypeVar("C", bound=Command)


class Commands:
    """A group of commands. Without a name, they join the top level.

    `bare` is the command to run when the group is called alone; the default prints its help.
    """

    def __init__(
        self, name: str | None = None, help: str = "", *, example: str = "", bare: Command = CommandCall.exit_with_help
    ) -> None:
        self.typer = typer.Typer(
            name=name,
            add_completion=False,
            rich_markup_mode=None,
            context_settings={"help_option_names": ["-h", "--help"]},
        )
        if name:
            register = self.typer.callback(invoke_without_command=True, help=help, epilog=_epilog(example))
            register(_with_common_options(bare))

    def add(self, name: str, *, example: str) -> Callable[[C], C]:
        """Declare a command. `example` is what follows `mnemolog` in its help."""

        def declare(command: C) -> C:
            self.typer.command(name, help=command.__doc__, epilog=_epilog(example))(_with_common_options(command))
            return command

        return declare

    def include(self, other: "Commands") -> None:
        self.typer.add_typer(other.typer)


def only_named(program: typer.Typer, words: Collection[str]) -> typer.Typer:
    """Copy a program, keeping the options of only the commands that are among the words. The others keep their help.

    Typer takes a noticeable time to build the options of a hundred commands, and one call can run only one of them.
    """
    program = copy(program)
    program.registered_commands = [
        one if one.name in words else CommandInfo(one.name, callback=lambda: None, help=one.help)
        for one in program.registered_commands
    ]
    program.registered_groups = list(map(copy, program.registered_groups))
    for group in program.registered_groups:
        group.typer_instance = group.typer_instance and only_named(group.typer_instance, words)
    return program


def _epilog(example: str) -> str:
    return f"\b\nExample:\n  mnemolog {example}"  # \b keeps typer from rewrapping it


def _with_common_options(command: Command) -> Command:
    """Every level takes the common options and hands them down, so they work before and after a command's name."""

    def run(context: typer.Context, **given: Any) -> None:
        common = {field.name: given.pop(field.name) for field in fields(CommonOptions)}
        said = {name: value for name, value in common.items() if value not in (None, False)}
        context.obj = replace(context.obj or CommonOptions(), **said)
        if context.invoked_subcommand is None:
            command(CommandCall(context.obj, context), **given)

    _, *own = inspect.signature(command).parameters.values()
    first = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    return with_parameters(run, [first, *own, *inspect.signature(CommonOptions).parameters.values()])


def with_parameters(command: Command, parameters: Iterable[inspect.Parameter]) -> Command:
    """Make a function that takes any keywords look to typer as if it had declared these parameters."""
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return command
