"""One call of a command: the common options, the store and scope that they name, and where to print."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import mnemolog
from mnemolog.cli.folders import unless_it_fails
from mnemolog.cli.options import name_option
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.terminal import Terminal
from mnemolog.cli.urls import without_passwords
from mnemolog.engine.node_wiring import is_postgres

NO_EMBEDDER = "none"
_NAMES = ("tenant", "project", "user", "agent", "actor", "purpose")


@dataclass(frozen=True)
class CommonOptions:
    """The options of every command. None means that one was left out. An empty name has been refused by now."""

    store: Annotated[
        str | None, name_option("A folder or a postgresql:// URL. Default: $MNEMOLOG_STORE, or ./memory.", "STORE")
    ] = None
    tenant: Annotated[str | None, name_option("The tenant.")] = None
    project: Annotated[str | None, name_option("The project within the tenant.")] = None
    user: Annotated[str | None, name_option("The user whose memory this is.")] = None
    agent: Annotated[str | None, name_option("The agent whose memory this is.")] = None
    actor: Annotated[str | None, name_option("Who is acting, for the audit tables.")] = None
    purpose: Annotated[
        str | None, name_option("Why. It is recorded, and hides what is labelled for other purposes.")
    ] = None
    all_users: Annotated[bool, typer.Option("--all-users", help="Read across the project's users.")] = False
    embedder: Annotated[
        str | None,
        name_option("A model, or none for keywords only. Default: $MNEMOLOG_EMBEDDER, or the built-in one.", "MODEL"),
    ] = None
    json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False

    def names(self) -> dict[str, Any]:
        """Return the names that were given, as keywords of `Store.memory`."""
        return {key: name for key in _NAMES if (name := getattr(self, key)) is not None}


class CommandCall:
    def __init__(self, options: CommonOptions, context: typer.Context) -> None:
        self.options = options
        self.out = Terminal(json=options.json)
        self.location = options.store or os.environ.get("MNEMOLOG_STORE") or "memory"
        self.shown = without_passwords(self.location)
        """The location without its password."""
        self.embedder = options.embedder or os.environ.get("MNEMOLOG_EMBEDDER") or None
        self.keywords_only = (self.embedder or "").lower() == NO_EMBEDDER
        self._context = context
        self._searched = ""

    def using(self, **options: Any) -> "CommandCall":
        """Return the same call with some options changed."""
        return CommandCall(replace(self.options, **options), self._context)

    @contextmanager
    def store(self, *, create: bool = False) -> Iterator[mnemolog.Store]:
        """Open the store. Only a command that can make the first write should pass `create`."""
        model: dict[str, Any] = {"embedder": None if self.keywords_only else self.embedder} if self.embedder else {}
        with (
            nullcontext() if is_postgres(self.location) else unless_it_fails(Path(self.location).expanduser(), create),
            mnemolog.open(self.location, create=create, **model) as store,
        ):
            yield store

    @contextmanager
    def memory(self, *, create: bool = False) -> Iterator[mnemolog.Memory]:
        """Open the store, and give the memory of the scope that the options name."""
        with self.store(create=create) as store:
            try:
                yield self.scope(store)
            except mnemolog.NotFound as error:
                if hint := self._hint():
                    error.add_note(hint)
                raise

    def scope(self, store: mnemolog.Store) -> mnemolog.Memory:
        memory = store.memory(**self.options.names(), all_users=self.options.all_users)
        self._searched = str(memory)
        return memory

    def whole_store(self) -> "CommandCall":
        """Refuse a scope, since someone who gives --tenant must not be handed every tenant's data. Use no embedder."""
        if named := [name for name in ("tenant", "project", "user", "agent") if name in self.options.names()]:
            raise typer.BadParameter("this command acts on the whole store. Leave it out.", param_hint=f"--{named[0]}")
        return self.using(embedder=NO_EMBEDDER)

    def nothing(self, what: str) -> str:
        """Describe an empty answer. Its cause is most often a wrong scope, so this says which was searched."""
        return f"No {what} in {self._searched}. {self._hint()}".strip()

    def found_nothing(self, what: str) -> None:
        self.out.remark(self.nothing(what))

    def print_list(self, table: Table, if_empty: str) -> None:
        """Print a table, or else a remark that it is empty."""
        if table.rows:
            print_table(self.out, table)
        else:
            self.out.remark(if_empty)

    def exit_with_help(self) -> NoReturn:
        typer.echo(self._context.get_help(), err=True)
        raise typer.Exit(2)

    def _hint(self) -> str:
        if self.options.user or self.options.all_users:
            return ""
        return "To see users' own memory too, give --user NAME or --all-users."
