"""Making a store from a backup. It is built out of sight, and gets its name once governance is applied again."""

from contextlib import closing

from msgspec import Struct

from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance import epochs
from mnemolog.engine.node_wiring import is_postgres
from mnemolog.engine.wiring import OpenOptions, folder_at, key_or_default, keys_in, wire
from mnemolog.infrastructure.places import Location
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.migration.store_migration import new_store_at
from mnemolog.operations.restore.later_history import UNTOLD, LaterHistory, Testimony
from mnemolog.operations.restore.reapplication import reapply
from mnemolog.operations.seals import signers
from mnemolog.operations.storage import backups, health
from mnemolog.replay.loop import Progress


class Restored(Struct, frozen=True):
    """What a restore made, and what it applied again."""

    path: str
    """Empty for a store on PostgreSQL."""
    backup: backups.Backup
    epoch: int
    erasures: tuple[Erasure, ...]
    """New receipts, under their old ids, for what was erased again."""
    revoked: tuple[str, ...]
    """The ids of the grants that were revoked again."""
    holds: tuple[str, ...]
    """The ids of the holds that were placed again."""
    released: tuple[str, ...]
    """The ids of the holds that were released again."""
    policies: tuple[str, ...]
    """The ids of the tenants whose policy was changed again."""
    suspended: tuple[str, ...]
    """The ids of the grants that were suspended, because they may have been revoked. `reinstate` takes them."""
    warnings: tuple[str, ...]
    """What the restore could not know, and what is left for the operator to do."""
    key: str
    """The public key that the restored store signs with."""


def restore_from(
    backup: Location, target: Location, testimony: Testimony, options: OpenOptions, progress: Progress
) -> Restored:
    source = folder_at(backup, "backup")
    backups.read_manifest(source)
    if not is_postgres(target) and (folder := folder_at(target, "store")).is_relative_to(source):
        raise Invalid(f"{folder} is inside the backup. Name a folder elsewhere.")
    if not (testimony.witnesses or testimony.without_receipts):
        raise Invalid(f"Nothing says what happened after the backup. {UNTOLD}")
    with new_store_at(target, options.signing_key, progress) as (folder, staging):
        taken = backups.unpack(source, staging)
        with closing(wire(staging, keys_in(staging, key_or_default(options.signing_key)), options)) as engine:
            later = LaterHistory(engine.log, taken.key, testimony)
            health.require_verified(engine, progress, f"The backup {source} does not verify")
            done = reapply(engine, taken.key, later, progress)
            path = "" if is_postgres(target) else str(folder)
            return Restored(path, taken, epochs.epoch_of(engine.log), *done, key=signers.public_key(engine))
