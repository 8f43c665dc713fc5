"""`mnemolog migrate`"""

from typing import Annotated

import typer

from mnemolog.cli.backups import _whole
from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import name_option
from mnemolog.cli.text import counted
from mnemolog.cli.urls import without_passwords
from mnemolog.engine.node_wiring import is_postgres
from mnemolog.operations.migration.store_migration import migrate as migrate_store

commands = Commands()


@commands.add("migrate", example="migrate ./memory postgresql://app@localhost/memory")
def migrate(
    call: Call,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A store's folder, or its URL.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A URL for a folder, and a folder for a URL.")],
    folder_blobs: Annotated[
        str | None, name_option("Where the store in a folder keeps its blobs, if not in that folder.", "PLACE")
    ] = None,
) -> None:
    """Copy a store to PostgreSQL, or back. If it is interrupted, run it again.

    $MNEMOLOG_NODE and $MNEMOLOG_BLOBS describe the side that is on PostgreSQL.
    """
    if _whole(call).options.store:
        raise typer.BadParameter("the stores are SOURCE and TARGET. Leave it out.", param_hint="--store")
    with call.out.progress() as progress:
        done = migrate_store(source, target, folder_blobs=folder_blobs, progress=progress)
    call.out.data(done)
    held = f"{counted(done.events, 'event')} and {counted(done.blobs, 'blob')}"
    call.out.say(f"{without_passwords(target)} now has {held}, and verifies. The source is unchanged.")
    call.out.line(f"Both have the digest {done.digest}")
    if is_postgres(target):
        call.out.say(f"This node's folder is {done.folder}. Every node needs the same blobs and signing key.")
    if done.key_file:
        call.out.say(f"The signing key is in {done.key_file}.")
    else:
        call.out.remark("No signing key was copied. If the store has one, give it in MNEMOLOG_SIGNING_KEY.")
