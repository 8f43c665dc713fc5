"""Wiring one node of a store whose log is on PostgreSQL."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from mnemolog.domain.errors import Conflict, Unavailable
from mnemolog.domain.ports import Blobs
from mnemolog.domain.times import Clock
from mnemolog.engine.engine import Engine
from mnemolog.engine.placed_blobs import blobs_at, move_blobs
from mnemolog.engine.presenter import NameCache
from mnemolog.engine.wiring import KEYS, OpenOptions, folder_at, key_or_default, place_or_default, system_clock
from mnemolog.engine.wiring import Location as Location
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.blobs import FileBlobs
from mnemolog.infrastructure.keys import public_of
from mnemolog.infrastructure.node_folder import NodeFolder
from mnemolog.infrastructure.places import place_at
from mnemolog.infrastructure.store_folder import make_private
from mnemolog.replay.derived import Derived

if TYPE_CHECKING:
    from mnemolog.infrastructure.postgres.log import PostgresLog


def is_postgres(path: object) -> bool:
    return isinstance(path, str) and path.startswith(("postgresql://", "postgres://"))


def wire_node(url: str, options: OpenOptions) -> Engine:
    """It doesn't follow the log until `engine.node.start()`."""
    try:
        from mnemolog.infrastructure.postgres.opening import open_log
    except ImportError as error:
        raise Unavailable(
            f"PostgreSQL needs an extra ({error}). In a clone of Mnemolog, run: pip install '.[postgres]'"
        ) from None

    # All that was given is checked first: a failed open should not leave a node for erasures to wait for.
    node, blobs = place_or_default(options.node, "MNEMOLOG_NODE"), place_or_default(options.blobs, "MNEMOLOG_BLOBS")
    chosen = None if node is None else folder_at(node, "node")
    in_files = blobs is None or isinstance(place_at(blobs, "The place for blobs"), Path)
    if (pem := key_or_default(options.signing_key)) is not None:
        public_of(pem)
    clock = options.clock or system_clock
    with ExitStack() as on_failure:
        log = open_log(url, lambda log_id: _join(url, chosen or _usual(log_id)), clock, options.create, options.first)
        on_failure.callback(log.close)
        folder = NodeFolder(chosen or _usual(log.id))
        engine = _assemble(log, folder, options._replace(blobs=blobs, signing_key=pem), in_files)
        on_failure.pop_all()
    return engine


def open_after_loss(url: str, node: Location | None, clock: Clock) -> "PostgresLog":
    """Open a node's log even if PostgreSQL has lost events that the node has seen."""
    try:
        from mnemolog.infrastructure.postgres.opening import open_log
        from mnemolog.infrastructure.postgres.roster import Roster
    except ImportError as error:
        raise Unavailable(
            f"PostgreSQL needs an extra ({error}). In a clone of Mnemolog, run: pip install '.[postgres]'"
        ) from None

    node = place_or_default(node, "MNEMOLOG_NODE")
    chosen = None if node is None else folder_at(node, "node")
    with ExitStack() as on_failure:
        log = open_log(url, lambda log_id: _join(url, chosen or _usual(log_id)), clock, False, after_loss=True)
        on_failure.callback(log.close)
        if log.lost_tail():
            # Lost positions are used again, so what the node confirmed of them must not pass for new erasures.
            folder = NodeFolder(chosen or _usual(log.id))
            folder.note_scrubbed(0)
            roster = Roster(log.server, folder.id, folder.name)
            roster.remove(folder.id)
            roster.report(0)
        on_failure.pop_all()
    return log


def require_new_node(log_id: str) -> None:
    """For a restored or imported log, whose default node folder is the same as its original's."""
    node = place_or_default(None, "MNEMOLOG_NODE")
    folder = _usual(log_id) if node is None else folder_at(node, "node")
    if any(folder.glob("derived/*.sqlite")):
        raise Conflict(
            f"{folder} is already the folder of a node, and no store was made. Name a new folder in MNEMOLOG_NODE."
        )


def _usual(log_id: str) -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "mnemolog" / log_id


def _join(url: str, path: Path) -> Path:
    """Gives the place for the log's copy. A new node is on the roster before it fetches anything."""
    from mnemolog.infrastructure.postgres.roster import Roster
    from mnemolog.infrastructure.postgres.server import Server

    derived = path / "derived"
    try:
        private_files.make_folder(derived)
    except OSError as error:
        raise Unavailable(f"{path} can't be used as a node's folder ({error.strerror}).") from error
    make_private(path, derived / "copy.sqlite")
    if not any(derived.glob("*.sqlite")):
        folder = NodeFolder(path)
        with closing(Server(url)) as server:
            Roster(server, folder.id, folder.name).report(0, empty=True)
    return derived


def _assemble(log: "PostgresLog", folder: NodeFolder, options: OpenOptions, in_files: bool) -> Engine:
    from mnemolog.engine.node import Node
    from mnemolog.infrastructure.postgres.blobs import PostgresBlobs
    from mnemolog.infrastructure.postgres.identity import identity_of_schema
    from mnemolog.infrastructure.postgres.presence import PostgresPresence
    from mnemolog.infrastructure.postgres.signer import NodeKeys
    from mnemolog.infrastructure.postgres.vectors import SharedVectors

    keys, vectors = NodeKeys(folder.path / KEYS, options.signing_key, log), SharedVectors(log.server)
    derived = Derived(folder.path / "derived", log, options.embedder, vectors)
    local = FileBlobs(folder.path / "blobs")
    files: Blobs = PostgresBlobs(log.server, local)
    if (blobs := options.blobs) is None:
        move_blobs(log, local, files)
    else:
        files = blobs_at(blobs, folder.path / "blobs", log, lambda: identity_of_schema(log.server), earlier=files)
    engine = Engine(log, derived, NameCache(log), PostgresPresence(log.server), files, keys)
    return engine._replace(node=Node(engine, log, keys, vectors, folder, blobs_are_files=in_files))
