"""Commands on the whole store: `verify`, `accept-loss`, `rebuild`, `digest`, `status`, `sync` and `tidy`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.filesize import decimal

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import offers
from mnemolog.cli.seals import Key
from mnemolog.cli.tables import Table, print_fields, print_table
from mnemolog.cli.terminal import Terminal
from mnemolog.cli.text import counted
from mnemolog.engine.node_wiring import is_postgres
from mnemolog.formats.seals import read_seal

commands = Commands()


@commands.add("verify", example="verify --store ./memory --against seal.txt")
def verify(
    call: CommandCall,
    against: Annotated[Path | None, typer.Option(metavar="FILE", help="A seal that was kept elsewhere.")] = None,
    key: Key = None,
) -> None:
    """Check the log, and the artifacts and views against it."""
    if key and against is None:
        raise typer.BadParameter("it pins the signer of a seal. Give --against too.", param_hint="--key")
    with call.store() as store, call.out.progress() as progress:
        verdict = store.verify(against=read_seal(against) if against else None, key=key, progress=progress)
    call.out.data(verdict)
    print_verdict(call.out, verdict)
    if not verdict.ok:
        raise typer.Exit(1)


def print_verdict(out: Terminal, verdict: mnemolog.Verification, *, indent: int = 0) -> None:
    if verdict.ok:
        out.say(f"OK: {counted(verdict.events, 'event')} verified, and the views match.", "green", indent=indent)
        if verdict.sealed:
            out.say(f"The seal vouches for the first {verdict.sealed:,}.", indent=indent)
        if verdict.erased:
            out.say(f"Erasures account for the bodies of {counted(verdict.erased, 'event')}.", indent=indent)
    else:
        out.say(f"FAILED: {counted(len(verdict.problems), 'problem')}.", "bold red", indent=indent)
    for problem in verdict.problems:
        out.say(f"Position {problem.position}: {problem.text}" if problem.position else problem.text, indent=indent + 2)
    for caveat in verdict.caveats:
        out.say(caveat, "dim", indent=indent)


@commands.add("accept-loss", example="accept-loss --store ./memory")
def accept_loss(call: CommandCall) -> None:
    """Go on with a log that has lost its newest events.

    The decision is recorded in the log, and every token is suspended. Stop all that uses the store first.
    """
    done = mnemolog.accept_loss(call.location)
    call.out.data(done)
    call.out.say(f"Event {done.lost_position:,} is lost. Epoch {done.epoch} goes on from event {done.kept_position:,}.")
    call.out.say(f"Suspended {counted(len(done.suspended), 'grant')}. Reinstate those that were not revoked.")
    call.out.remark("Erasures and legal holds may be among the lost events. Make them again.")


@commands.add("rebuild", example="rebuild items")
@offers("store.rebuild", "VIEW")
def rebuild(call: CommandCall, view: str | None = None) -> None:
    """Make the views again from the log.

    Vectors are embedded again only by `rebuild vectors`.
    """
    with call.store() as store, call.out.progress() as progress:
        store.rebuild(view, progress=progress)
        position = store.status().position
    call.out.data({"view": view, "position": position})
    call.out.say(f"Rebuilt {f'the {view} view' if view else 'the views'} from {counted(position, 'event')}.")


@commands.add("digest", example="digest")
def digest(call: CommandCall) -> None:
    """Print one hash of the views' content."""
    with call.store() as store:
        value = store.digest()
    call.out.data({"digest": value})
    call.out.line(value)


@commands.add("status", example="status --json")
def status(call: CommandCall) -> None:
    """Show positions, lag, sizes and missing vectors."""
    with call.store() as store:
        found = store.status()
    call.out.data(found)
    fields = {
        **({"store": call.shown, "node": found.path} if is_postgres(call.location) else {"store": found.path}),
        "log": f"{found.log_id} (format {found.format})",
        "events": f"{found.position:,} ({decimal(found.size_bytes)})",
        "embedder": found.embedder or "none",
        "missing vectors": found.missing_vectors,
    }
    print_fields(call.out, fields)
    call.out.say()
    rows = [(view.name, view.position, view.lag, decimal(view.size_bytes)) for view in found.views]
    print_table(call.out, Table(("view", "position", "lag", "size"), rows))


@commands.add("tidy", example="tidy --other-copies")
@offers("store.tidy", "--other-copies")
def tidy(call: CommandCall, **given: Any) -> None:
    """Delete blobs that no artifact names, and unfinished backups.

    Give --other-copies only in a store that has replaced all others that use its place for blobs.
    """
    call.whole_store()
    with call.store() as store:
        deleted = store.tidy(**given)
    call.out.data({"deleted": deleted})
    call.out.say(f"Deleted {counted(deleted, 'file')}.")


@commands.add("sync", example="sync")
def sync(call: CommandCall) -> None:
    """Index and embed all that has been written."""
    with call.store() as store, call.out.progress() as progress:
        store.sync(progress=progress)
        found = store.status()
    call.out.data(found)
    call.out.say(f"Indexed{' and embedded' if found.embedder else ''} up to event {found.position:,}.")
