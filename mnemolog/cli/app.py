"""The program: its command groups, and how each way of ending becomes an exit code."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import mnemolog
from mnemolog.cli import (
    artifacts,
    audit,
    backups,
    context,
    contracts,
    demo,
    documents,
    episodes,
    facts,
    formation,
    governance,
    graph,
    imports,
    mcp,
    migrate,
    patterns,
    records,
    refinements,
    replay,
    reviews,
    runs,
    seals,
    search,
    serve,
    sessions,
    upkeep,
)
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands, only_named
from mnemolog.cli.terminal import Terminal

# In the order of the help.
_MEMORY = (demo, imports, search, context, sessions, records, facts, graph, formation, documents)
_AGENTS = (runs, replay, artifacts, episodes, patterns, refinements, contracts)
_OPERATORS = (reviews, governance, audit, seals, backups, upkeep, migrate, serve, mcp)
_INTERRUPTED = 130


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        Terminal().write(f"mnemolog {version('mnemolog')}\n")
        raise typer.Exit


def _root(
    call: CommandCall,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    call.exit_with_help()


def build() -> typer.Typer:
    root = Commands(
        "mnemolog",
        "Memory for AI agents, on an append-only log that can be audited and rebuilt.",
        example="demo",
        bare=_root,
    )
    for group in (*_MEMORY, *_AGENTS, *_OPERATORS):
        root.include(group.commands)
    return root.typer


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code: 0, 1 on failure, 2 on a wrong call."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # stored text may not fit the terminal's encoding
    try:
        program = only_named(build(), sys.argv[1:] if arguments is None else arguments)
        return int(typer.main.get_command(program).main(arguments, "mnemolog", standalone_mode=False) or 0)
    except SystemExit:  # how typer and rich end on a closed pipe
        return 1
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("MNEMOLOG_DEBUG"):
            raise
        return _report(error)


def _report(error: Exception) -> int:
    if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):  # DuckDB wraps it
        return _INTERRUPTED
    out = Terminal()
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        out.error(f"{error.format_message()}\nSee `{context.command_path if context else 'mnemolog'} --help`.")
        return error.exit_code
    if isinstance(error, mnemolog.Error | OSError):
        out.error("\n".join([str(error), *getattr(error, "__notes__", ())]))
    else:
        out.error(f"Unexpected {type(error).__name__}: {error}\nSet MNEMOLOG_DEBUG=1 for a traceback.")
    return 1
