"""`mnemolog serve`"""

import ipaddress
import shlex
from typing import Annotated

import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.governance.grants import GrantIssued
from mnemolog.server import require_extra
from mnemolog.server.limits import Limits

commands = Commands()
_USUAL = Limits()


@commands.add("serve", example="serve --port 8765")
def serve(
    call: CommandCall,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8765,
    host: Annotated[str, typer.Option(help="The address to listen on. 0.0.0.0 opens it to the network.")] = "127.0.0.1",
    rate_limit: Annotated[
        int, typer.Option(min=0, help="Requests a second for each grant, in bursts of twice that. 0 for no limit.")
    ] = _USUAL.rate_limit,
    max_body_bytes: Annotated[int, typer.Option(min=1, help="The largest JSON body.")] = _USUAL.max_body_bytes,
    upkeep: Annotated[bool, typer.Option(help="Run the scheduler, and load the model at the start.")] = True,
) -> None:
    """Serve the HTTP API, MCP and the console, until interrupted."""
    if not host.strip():
        raise typer.BadParameter("it is empty. For every interface, give 0.0.0.0.", param_hint="--host")
    if scope := [*call.options.names(), *["all-users"] * call.options.all_users]:
        raise typer.BadParameter("a request's scope comes from its token. Leave it out.", param_hint=f"--{scope[0]}")
    require_extra()
    from mnemolog.server import app
    from mnemolog.server import listener as hosting

    limits = {"rate_limit": rate_limit, "burst": max(2 * rate_limit, 1), "max_body_bytes": max_body_bytes}
    with hosting.listen(host, port) as listener, call.store(create=True) as store:
        url, is_first = hosting.url_of(listener), not _has_a_grant(store)
        if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            call.out.warn("Other machines can connect, and tokens travel in clear. Put a TLS proxy in front.")
        server = hosting.Server(app.create_app(store, upkeep=upkeep, **limits), lambda: _greet(call, url, is_first))
        server.run([listener])
        if not server.started:
            raise mnemolog.Unavailable("The server did not start. The messages above say why.")


def _has_a_grant(store: mnemolog.Store) -> bool:
    log = store.engine.log
    return any(log.between(0, log.end().position, topics_other_than([GrantIssued])))


def _greet(call: CommandCall, url: str, is_first: bool) -> None:
    has_password = call.shown != call.location
    grant = "mnemolog grant --store " + ('"$MNEMOLOG_STORE"' if has_password else shlex.quote(call.location))
    call.out.data({"url": url, "store": call.shown, "has_grants": not is_first})
    call.out.line(f"Serving {call.shown} at {url}", "bold")
    call.out.say(f"The console is at {url}/, and the API is described at {url}/openapi.json.")
    if is_first:
        call.out.say("\nEvery data route needs a token, and this store has none yet. In another terminal, make one")
        with_url = ", with the store's URL in MNEMOLOG_STORE" * has_password
        call.out.say(f"for an agent, or for an auditor{with_url}:")
        call.out.line(f"  {grant} --user ada --rights read,write")
        call.out.line(f"  {grant} --rights read,audit,all_users --clearance restricted")
        call.out.say("Then:")
        call.out.line(f'  curl -H "Authorization: Bearer $TOKEN" {url}/v1/me')
