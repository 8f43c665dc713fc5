"""`mnemolog receipts`, and the --receipt option of the commands that have one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.governance.group import commands, names
from mnemolog.cli.tables import Table
from mnemolog.infrastructure import private_files

Receipt = mnemolog.Erasure | mnemolog.GovernanceReceipt
ReceiptFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Save the signed receipt in a new file.")]


@commands.add("receipts", example="receipts --json")
def receipts(call: CommandCall) -> None:
    """List the receipts of erasures, revocations, holds and policy: of --tenant, or of all tenants.

    With --json it prints them signed, as `restore --receipts` reads them.
    """
    scope = names(call, "tenant")
    with call.store() as store:
        erasures = [erasure for erasure in store.erasures(**scope) if erasure.signature]
        changes = store.governance_receipts(**scope)
    rows = [(erasure.requested_at, "erasure", erasure.id, erasure.reason) for erasure in erasures]
    rows += [(change.at, change.change, change.id, change.reason) for change in changes]
    if not all(change.signature for change in changes):
        _warn_unsigned(call)
    table = Table(("at", "of", "id", "reason"), sorted(rows, key=lambda row: row[0]))
    call.out.data([*erasures, *changes])
    call.print_list(table, "No receipts.")


@contextmanager
def saving(call: CommandCall, path: Path | None) -> Iterator[Callable[[Receipt], None]]:
    """Give a function that saves a receipt. The file is made first, so that a bad path stops the command."""
    try:
        file = private_files.create(path) if path else None
    except OSError as error:
        raise mnemolog.Invalid(f"{path} can't be made ({error.strerror}). Nothing was done; choose another.") from None

    def save(receipt: Receipt) -> None:
        if not receipt.signature:
            _warn_unsigned(call)
        if file:
            file.write(receipt.to_json().encode() + b"\n")
            private_files.flush(file)

    if path is None or file is None:
        yield save
        return
    try:
        with file:
            yield save
    except BaseException as error:
        path.unlink()
        if isinstance(error, OSError):
            error.add_note("If the change was made, `mnemolog receipts --json` gives its receipt again.")
        raise


def _warn_unsigned(call: CommandCall) -> None:
    call.out.warn("The signing key is not here, so a restore won't accept this. Run `mnemolog receipts` where it is.")
