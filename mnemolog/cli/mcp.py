"""`mnemolog mcp`: the store as tools, for a client that starts this process."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.domain.labels import Classification
from mnemolog.formats.source import BLANKS, Source, size_of

commands = Commands()
_VARIABLE = "MNEMOLOG_TOKEN"
_TOKEN_FILE_BYTES = 4096
_LONGEST_SESSION = timedelta(days=7)


@commands.add("mcp", example="mcp --store ~/memory --project shop --user ada --agent coder")
def mcp(
    call: CommandCall,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"A file that holds a token. Default: ${_VARIABLE}.")
    ] = None,
    clearance: Annotated[
        Classification | None,
        typer.Option(help="Without a token: the most sensitive class that the agent sees. Default: personal."),
    ] = None,
) -> None:
    """Serve memory tools to an MCP client over stdio. Without a token, it may read and write the scope given."""
    token, names, all_users = _token(token_file), call.options.names(), call.options.all_users
    if token and (clearance or names.keys() & {"tenant", "actor"}):
        raise typer.BadParameter("a token has its own tenant, actor and clearance. Leave those options out.")
    serve = _server()
    with call.store(create=token is None) as store, _granted(call, store, token, clearance or "personal") as held:
        narrowing = {key: name for key, name in names.items() if key not in ("tenant", "actor")}
        memory = store.authorize(held, **narrowing, all_users=all_users)
        store.scheduler(["retention"])  # a client may leave this process idle for days
        serve(memory)


def _server() -> Callable[[mnemolog.Memory], None]:
    try:
        from mnemolog.server.mcp.stdio import serve
    except ModuleNotFoundError as error:
        raise mnemolog.Unavailable(
            f"MCP needs {error.name}. In a clone of Mnemolog, run: pip install '.[server]'"
        ) from None
    return serve


def _token(file: Path | None) -> str | None:
    """A token that went missing on its way here must not turn into the owner's access."""
    if file is None:
        where, text = f"${_VARIABLE}", os.environ.get(_VARIABLE)
    else:
        where, file = str(file), file.expanduser()
        text = Source(file).text().strip(BLANKS) if size_of(file) <= _TOKEN_FILE_BYTES else ""
    if text is not None and len(text.split()) != 1:
        raise mnemolog.Invalid(f"{where} must hold one token and nothing else. `mnemolog grant` makes one.")
    return text and text.strip()


@contextmanager
def _granted(call: CommandCall, store: mnemolog.Store, token: str | None, clearance: Classification) -> Iterator[str]:
    """Use the given token, or make one for this process alone, since an agent must not have the owner's rights."""
    if token:
        with _when_stopped(lambda: None):
            yield token
        return
    terms: dict[str, Any] = {key: name for key, name in call.options.names().items() if key != "purpose"}
    terms["rights"] = ["read", "write", *["all_users"] * call.options.all_users]
    own = store.grant(**terms, clearance=clearance, ttl=_LONGEST_SESSION, reason="mnemolog mcp")

    def revoke() -> None:
        store.revoke(own, reason="mnemolog mcp ended")

    try:
        with _when_stopped(revoke):
            yield own
    finally:
        revoke()


@contextmanager
def _when_stopped(last: Callable[[], None]) -> Iterator[None]:
    """The SDK's reader can't be cancelled while it waits for a line, so a signal has to end the process itself.

    Every write that was answered is on disk by then.
    """

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        try:
            last()
        finally:
            signal.raise_signal(number)

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
