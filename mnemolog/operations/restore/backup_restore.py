"""A restore happens out of sight, and the store gets its name only once all governance has been applied again."""

import os

from msgspec import Struct

from mnemolog.api.generated.store import Store
from mnemolog.domain.errors import Corrupt, Invalid
from mnemolog.domain.governance import epochs
from mnemolog.domain.times import Clock
from mnemolog.engine.wiring import folder_at, key_or_default, keys_in, wire
from mnemolog.infrastructure.staging import staged_folder
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.restore.later_history import UNTOLD, Later, Testimony
from mnemolog.operations.restore.reapplication import reapply
from mnemolog.operations.storage import backups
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
    backup: str | os.PathLike[str],
    target: str | os.PathLike[str],
    testimony: Testimony,
    signing_key: bytes | str | None,
    clock: Clock | None,
    progress: Progress,
) -> Restored:
    source, folder = folder_at(backup, "backup"), folder_at(target, "store")
    backups.described(source)
    if folder.is_relative_to(source):
        raise Invalid(f"{folder} is inside the backup. Name a folder elsewhere.")
    if not (testimony.witnesses or testimony.without_receipts):
        raise Invalid(f"Nothing says what happened after the backup. {UNTOLD}")
    with staged_folder(folder) as staging:
        taken = backups.unpack(source, staging)
        engine = wire(staging, keys_in(staging, key_or_default(signing_key)), clock=clock)
        with Store(engine) as store:
            later = Later(engine.log, taken.key, testimony)
            if not (verdict := store.verify(progress=progress)).ok:
                raise Corrupt(f"The backup {source} does not verify. {verdict.problems[0].text}")
            done = reapply(store, taken.key, later, progress)
            return Restored(str(folder), taken, epochs.epoch_of(engine.log), *done, key=store.public_key())
