"""`mnemolog migrate`"""

from typing import Any

import typer

from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import Style, offers
from mnemolog.cli.text import counted
from mnemolog.cli.urls import without_passwords
from mnemolog.engine.node_wiring import is_postgres
from mnemolog.operations.migration.store_migration import migrate as migrate_store

commands = Commands()


@commands.add("migrate", example="migrate ./memory postgresql://app@localhost/memory")
@offers(migrate_store, "SOURCE TARGET --folder-blobs", folder_blobs=Style(metavar="PLACE"))
def migrate(call: CommandCall, source: str, target: str, **given: Any) -> None:
    """Copy a store to PostgreSQL, or back. If it is interrupted, run it again.

    $MNEMOLOG_NODE and $MNEMOLOG_BLOBS describe the side that is on PostgreSQL.
    """
    if call.whole_store().options.store:
        raise typer.BadParameter("the stores are SOURCE and TARGET. Leave it out.", param_hint="--store")
    with call.out.progress() as progress:
        done = migrate_store(source, target, progress=progress, **given)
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
