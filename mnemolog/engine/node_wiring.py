"""Wiring one node of a store whose log is on PostgreSQL. Whatever needs psycopg, an extra, is imported on use."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from mnemolog.domain.errors import Conflict, Unavailable
from mnemolog.domain.event_log import EventLog
from mnemolog.domain.ports import Blobs
from mnemolog.domain.times import Clock
from mnemolog.engine.engine import Engine
from mnemolog.engine.placed_blobs import blobs_at, move_blobs
from mnemolog.engine.presenter import NameCache
from mnemolog.engine.wiring import KEYS, OpenOptions, folder_at, key_or_default, place_or_default, system_clock
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.blobs import FileBlobs
from mnemolog.infrastructure.disk_errors import disk_errors
from mnemolog.infrastructure.keys import public_of
from mnemolog.infrastructure.node_folder import NodeFolder
from mnemolog.infrastructure.places import Location, place_at
from mnemolog.infrastructure.store_folder import make_private
from mnemolog.replay.derived import Derived

if TYPE_CHECKING:
    from mnemolog.infrastructure.postgres.log import PostgresLog


def is_postgres(path: object) -> bool:
    return isinstance(path, str) and path.startswith(("postgresql://", "postgres://"))


def require_postgres_extra() -> None:
    try:
        import_module("mnemolog.infrastructure.postgres.server")
    except ImportError as error:
        advice = "In a clone of Mnemolog, run: pip install '.[postgres]'"
        raise Unavailable(f"PostgreSQL needs an extra ({error}). {advice}") from None


def wire_node(url: str, options: OpenOptions) -> Engine:
    """Wire a node of the store at a URL. It doesn't follow the log until `engine.node.start` is called."""
    # All that was given is checked first: a failed open should not leave a node for erasures to wait for.
    folder_for, blobs = _folder_chooser(options.node), place_or_default(options.blobs, "MNEMOLOG_BLOBS")
    in_files = blobs is None or isinstance(place_at(blobs, "The place for blobs"), Path)
    if (pem := key_or_default(options.signing_key)) is not None:
        public_of(pem)
    with _opened(url, folder_for, options, after_loss=False) as log:
        return _assemble(log, NodeFolder(folder_for(log.id)), options._replace(blobs=blobs, signing_key=pem), in_files)


def open_after_loss(url: str, node: Location | None, clock: Clock) -> EventLog:
    """Open a node's log even if PostgreSQL has lost events that the node has seen."""
    folder_for = _folder_chooser(node)
    with _opened(url, folder_for, OpenOptions(clock=clock, create=False), after_loss=True) as log:
        from mnemolog.infrastructure.postgres.roster import Roster

        if log.lost_tail():
            # Lost positions are used again, so what the node confirmed of them must not pass for new erasures.
            folder = NodeFolder(folder_for(log.id))
            folder.note_scrubbed(0)
            roster = Roster(log.server, folder.id, folder.name)
            roster.remove(folder.id)
            roster.report(0)
        return log


def require_new_node(log_id: str) -> None:
    """Refuse a node's folder that is in use. A restored or imported log has its original's default folder."""
    folder = _folder_chooser(None)(log_id)
    if any(folder.glob("derived/*.sqlite")):
        raise Conflict(
            f"{folder} is already the folder of a node, and no store was made. Name a new folder in MNEMOLOG_NODE."
        )


def _folder_chooser(node: Location | None) -> Callable[[str], Path]:
    """Check the folder that was named for a node, and return a function that gives the node's folder for a log's id."""
    if (node := place_or_default(node, "MNEMOLOG_NODE")) is not None:
        chosen = folder_at(node, "node")
        return lambda log_id: chosen
    return (Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "mnemolog").joinpath


@contextmanager
def _opened(
    url: str, folder_for: Callable[[str], Path], options: OpenOptions, after_loss: bool
) -> Iterator["PostgresLog"]:
    """Open the log for a block. It is closed again only if the block fails."""
    require_postgres_extra()
    from mnemolog.infrastructure.postgres.opening import open_log

    clock = options.clock or system_clock
    log = open_log(url, lambda id: _join(url, folder_for(id)), clock, options.create, options.first, after_loss)
    try:
        yield log
    except BaseException:
        log.close()
        raise


def _join(url: str, path: Path) -> Path:
    """Make a node's folder, and return the place for its copy of the log.

    A new node is put on the roster before it fetches anything.
    """
    from mnemolog.infrastructure.postgres.roster import Roster
    from mnemolog.infrastructure.postgres.server import Server

    derived = path / "derived"
    with disk_errors(f"{path} can't be used as a node's folder"):
        private_files.make_folder(derived)
    make_private(path, derived / "copy.sqlite")
    if not any(derived.glob("*.sqlite")):
        folder = NodeFolder(path)
        with closing(Server(url)) as server:
            Roster(server, folder.id, folder.name).report(0, empty=True)
    return derived


def _assemble(log: "PostgresLog", folder: NodeFolder, options: OpenOptions, in_files: bool) -> Engine:
    from mnemolog.engine.node import Node
    from mnemolog.infrastructure.postgres.blobs import PostgresBlobs
    from mnemolog.infrastructure.postgres.presence import PostgresPresence
    from mnemolog.infrastructure.postgres.signer import NodeKeys
    from mnemolog.infrastructure.postgres.vectors import SharedVectors

    keys, vectors = NodeKeys(folder.path / KEYS, options.signing_key, log, log.server), SharedVectors(log.server)
    derived = Derived(folder.path / "derived", log, options.embedder, vectors)
    local = FileBlobs(folder.path / "blobs")
    files: Blobs = PostgresBlobs(log.server, local)
    if (blobs := options.blobs) is None:
        move_blobs(log, local, files)
    else:
        files = blobs_at(blobs, folder.path / "blobs", log, log.server.identity, earlier=files)
    node = Node(log, log.copy, log.server, derived, keys, vectors, folder, blobs_are_files=in_files)
    return Engine(log, derived, NameCache(log), PostgresPresence(log.server), files, keys, node=node)
