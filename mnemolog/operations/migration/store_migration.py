"""`mnemolog.migrate`"""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path

from msgspec import Struct

from mnemolog.api.generated.store import Store
from mnemolog.api.opening import open as open_store
from mnemolog.domain.errors import Conflict, Corrupt, Erased, Invalid, Unavailable
from mnemolog.domain.ids import new_id
from mnemolog.engine import node_wiring
from mnemolog.engine.engine import Engine
from mnemolog.engine.twins import twin
from mnemolog.engine.wiring import LOG_FILE, Location, folder_at, open_log, place_or_default
from mnemolog.infrastructure.staging import scratch_folder
from mnemolog.operations.migration import log_copy, targets
from mnemolog.operations.migration.targets import Target
from mnemolog.replay.loop import Progress, quiet

_ROUNDS = 3
_SCRUB_SECONDS = 30.0


class Migrated(Struct, frozen=True):
    log_id: str
    events: int
    copied: int
    """The events that the target lacked when this call began."""
    blobs: int
    digest: str
    """Of both stores."""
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
    `signing_key` is as for `open`, and so are `node` and `blobs`, for the side that is on PostgreSQL. `folder_blobs` is
    where the other side keeps its blobs, if not in its own folder.
    """
    if (is_leaving := node_wiring.is_postgres(source)) == node_wiring.is_postgres(target):
        raise Invalid("A migration is between a folder and a postgresql:// URL. Give one of each.")
    folder, blobs = folder_at(target if is_leaving else source, "store"), place_or_default(blobs, "MNEMOLOG_BLOBS")
    _require_apart(folder, place_or_default(node, "MNEMOLOG_NODE"), blobs)
    opened = partial(open_store, embedder=None, create=False, signing_key=signing_key)
    if is_leaving:
        with opened(source, node=node, blobs=blobs) as store:
            return _fill(store, targets.in_folder(folder, folder_blobs, store.engine), progress)
    with opened(folder, blobs=folder_blobs or folder / "blobs") as store:
        place = targets.in_postgres(
            str(target),
            store.engine,
            lambda url, first: node_wiring.wire_node(url, node, blobs, signing_key, first=first),
        )
        return _fill(store, place, progress)


amigrate = twin(migrate)


@contextmanager
def by_way_of_a_folder(target: Location, signing_key: bytes | str | None, progress: Progress) -> Iterator[Location]:
    """Where to make a store. For a URL that is a temporary folder, which is migrated when the block ends."""
    if not node_wiring.is_postgres(target):
        yield target
        return
    with scratch_folder(Path(tempfile.gettempdir()) / f"mnemolog-{new_id()}") as temporary:
        yield temporary / "store"
        with closing(open_log(temporary / "store" / LOG_FILE)) as log:
            node_wiring.require_new_node(log.id)
        migrate(temporary / "store", target, signing_key=signing_key, progress=progress)


def _plain(place: Location) -> str:
    return str(place).rstrip("/") if "://" in str(place) else str(folder_at(place, "place for a node or its blobs"))


def _require_apart(folder: Path, *others: Location | None) -> None:
    for other in others:
        if other is not None and Path(_plain(other)).is_relative_to(folder):
            raise Invalid(f"{other} is inside the store {folder}. Give the node and its blobs places of their own.")


def _fill(source: Store, place: AbstractContextManager[Target], progress: Progress) -> Migrated:
    source.engine.log.require_sound("Nothing was migrated")
    with place as target:
        with Store(target.open()) as copy:
            done = _copy(source, copy, target.purge, progress)
        target.publish()
        return done


def _copy(source: Store, copy: Store, purging: log_copy.Purging | None, progress: Progress) -> Migrated:
    theirs, ours = source.engine, copy.engine
    home, before = ours.derived.folder.parent, ours.log.end().position
    for _ in range(_ROUNDS):
        log_copy.copy_events(theirs, ours, purging, progress)
        try:
            blobs = log_copy.copy_blobs(theirs, ours, progress)
        except Erased:
            continue
        if (end := ours.log.end()) != theirs.log.end():
            continue
        key = log_copy.copy_key(theirs, ours)
        digest, expected = _verified(copy, progress), source.digest()
        if end != theirs.log.end():
            continue
        if digest != expected:
            raise Corrupt("The copy's digest is not the source's. Run `mnemolog verify` on the source.")
        _scrub(ours)
        copied = end.position - (before if before > 1 else 0)
        return Migrated(ours.log.id, end.position, copied, blobs, digest, str(home), str(key) if key else None)
    raise Conflict(
        f"The source is still being used. {ours.log.end().position:,} events are copied, and will be kept. "
        "Stop its readers and writers, and run the migration again."
    )


def _verified(copy: Store, progress: Progress) -> str:
    if not (verdict := copy.verify(progress=progress)).ok:
        raise Corrupt(f"The copy does not verify, so the migration is not finished. {verdict.problems[0].text}")
    return copy.digest()


def _scrub(engine: Engine) -> None:
    """Old pages may hold what was erased between two attempts."""
    if busy := engine.derived.scrub(_SCRUB_SECONDS) or engine.log.scrub(_SCRUB_SECONDS):
        raise Unavailable(f"Another process is reading the target's {busy}. Stop it, and run the migration again.")
