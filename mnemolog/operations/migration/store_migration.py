"""`mnemolog.migrate`, which copies a store between a folder and PostgreSQL."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from msgspec import Struct

from mnemolog.domain.errors import Conflict, Corrupt, Erased, Invalid, Unavailable
from mnemolog.domain.ids import new_id
from mnemolog.engine import node_wiring
from mnemolog.engine.engine import Engine
from mnemolog.engine.twins import twin
from mnemolog.engine.wiring import LOG_FILE, OpenOptions, folder_at, open_log, place_or_default
from mnemolog.infrastructure.places import Location
from mnemolog.infrastructure.staging import scratch_folder, staged_folder
from mnemolog.operations.migration import log_copy, targets
from mnemolog.operations.migration.targets import Target
from mnemolog.operations.storage import health
from mnemolog.operations.storage.startup import open_engine
from mnemolog.replay.loop import Progress, quiet

_ROUNDS = 3
_SCRUB_SECONDS = 30.0


class Migrated(Struct, frozen=True):
    """What a migration made."""

    log_id: str
    events: int
    copied: int
    """The events that the target lacked when this call began."""
    blobs: int
    digest: str
    """The digest that both stores have."""
    folder: str
    """The new store's folder, or that of its first node."""
    key_file: str | None
    """Where the signing key now is. None if it did not need copying, or the source lacks it."""


def migrate(
    source: Location,
    target: Location,
    *,
    node: Location | None = None,
    blobs: Location | None = None,
    folder_blobs: Location | None = None,
    signing_key: bytes | str | None = None,
    progress: Progress = quiet,
) -> Migrated:
    """Copy a store from a folder to a PostgreSQL URL, or back. If it is interrupted, call it again.

    The target must be empty, or hold only the start of the same log. It can't be opened until it has verified.

    Args:
        source: The folder or the postgresql:// URL of the store.
        target: A postgresql:// URL if the source is a folder, and otherwise a folder.
        node: The node's folder for the side that is on PostgreSQL, as for `open`.
        blobs: Where the side that is on PostgreSQL keeps its blobs, as for `open`.
        folder_blobs: Where the side that is a folder keeps its blobs, if not in that folder.
        signing_key: An Ed25519 private key in PEM, as for `open`.
        progress: A function that is called with the task, how much of it is done, and how much there is.

    Raises:
        Conflict: The target holds something else, or the source is still in use. What was copied is kept.
        Corrupt: The source is damaged, or the copy doesn't verify.
    """
    if (is_leaving := node_wiring.is_postgres(source)) == node_wiring.is_postgres(target):
        raise Invalid("A migration is between a folder and a postgresql:// URL. Give one of each.")
    folder, blobs = folder_at(target if is_leaving else source, "store"), place_or_default(blobs, "MNEMOLOG_BLOBS")
    _require_apart(folder, place_or_default(node, "MNEMOLOG_NODE"), blobs)
    on_postgres = OpenOptions(signing_key=signing_key, node=node, blobs=blobs)
    if is_leaving:
        with closing(open_engine(source, on_postgres._replace(create=False))) as engine:
            return _fill(engine, targets.in_folder(folder, folder_blobs, engine), progress)
    in_folder = OpenOptions(create=False, signing_key=signing_key, blobs=folder_blobs or folder / "blobs")
    with closing(open_engine(folder, in_folder)) as engine:
        return _fill(engine, targets.in_postgres(str(target), engine, on_postgres), progress)


amigrate = twin(migrate)


@contextmanager
def new_store_at(target: Location, signing_key: bytes | str | None, progress: Progress) -> Iterator[tuple[Path, Path]]:
    """Yield a new store's folder, and the staging folder in which to build it. It is published when the block ends.

    For a URL, the store's folder is a temporary one, which is then migrated there.
    """
    if not node_wiring.is_postgres(target):
        with staged_folder(folder := folder_at(target, "store")) as staging:
            yield folder, staging
        return
    with scratch_folder(Path(tempfile.gettempdir()) / f"mnemolog-{new_id()}") as temporary:
        with new_store_at(temporary / "store", signing_key, progress) as folders:
            yield folders
        with closing(open_log(temporary / "store" / LOG_FILE)) as log:
            node_wiring.require_new_node(log.id)
        migrate(temporary / "store", target, signing_key=signing_key, progress=progress)


def _plain(place: Location) -> str:
    return str(place).rstrip("/") if "://" in str(place) else str(folder_at(place, "place for a node or its blobs"))


def _require_apart(folder: Path, *others: Location | None) -> None:
    for other in others:
        if other is not None and Path(_plain(other)).is_relative_to(folder):
            raise Invalid(f"{other} is inside the store {folder}. Give the node and its blobs places of their own.")


def _fill(source: Engine, place: AbstractContextManager[Target], progress: Progress) -> Migrated:
    source.log.require_sound("Nothing was migrated")
    with place as target:
        with closing(target.open()) as copy:
            done = _copy(source, copy, target.purge, progress)
        target.publish()
        return done


def _copy(source: Engine, copy: Engine, purge: log_copy.PurgeOnServer | None, progress: Progress) -> Migrated:
    """Copy in rounds, until the source has not changed for a whole round."""
    before = copy.log.end().position
    for _ in range(_ROUNDS):
        log_copy.copy_events(source, copy, purge, progress)
        try:
            blobs = log_copy.copy_blobs(source, copy, progress)
        except Erased:
            continue
        if (end := copy.log.end()) != source.log.end():
            continue
        key = log_copy.copy_key(source, copy)
        health.require_verified(copy, progress, "The copy does not verify, so the migration is not finished")
        digest, expected = copy.derived.digest(), source.derived.digest()
        if end != source.log.end():
            continue
        if digest != expected:
            raise Corrupt("The copy's digest is not the source's. Run `mnemolog verify` on the source.")
        _scrub(copy)
        copied = end.position - (before if before > 1 else 0)  # a new target begins with the log's first event
        return Migrated(copy.log.id, end.position, copied, blobs, digest, str(copy.folder), str(key) if key else None)
    raise Conflict(
        f"The source is still being used. {copy.log.end().position:,} events are copied, and will be kept. "
        "Stop its readers and writers, and run the migration again."
    )


def _scrub(engine: Engine) -> None:
    """Remove the target's old pages, which may hold what was erased between two attempts."""
    if busy := engine.derived.scrub(_SCRUB_SECONDS) or engine.log.scrub(_SCRUB_SECONDS):
        raise Unavailable(f"Another process is reading the target's {busy}. Stop it, and run the migration again.")
