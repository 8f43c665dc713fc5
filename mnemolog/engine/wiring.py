"""The one place where a store's parts are wired together."""

import os
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from mnemolog.domain.errors import Invalid, NotFound, Unavailable
from mnemolog.domain.event_log import EventLog, RawEvent
from mnemolog.domain.ports import Embedder
from mnemolog.domain.times import Clock
from mnemolog.domain.values import check_name
from mnemolog.engine.engine import Engine
from mnemolog.engine.placed_blobs import blobs_at
from mnemolog.engine.presenter import NameCache
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.blob_places import identity_of_folder
from mnemolog.infrastructure.embedders import local_embedder
from mnemolog.infrastructure.keys import Keys, read_pem
from mnemolog.infrastructure.places import Location
from mnemolog.infrastructure.presence import FilePresence
from mnemolog.infrastructure.staging import UNFINISHED
from mnemolog.infrastructure.store_folder import has_had_events, make_private
from mnemolog.replay.derived import Derived

LOG_FILE = "log.sqlite"
KEYS = "keys"
MANIFEST = "backup.json"


class OpenOptions(NamedTuple):
    """How to open a store. `mnemolog.open` explains the fields."""

    embedder: Embedder | None = None
    clock: Clock | None = None
    create: bool = True
    signing_key: bytes | str | None = None
    node: Location | None = None
    blobs: Location | None = None
    first: RawEvent | None = None
    """The first event of another log, if a new log is to become a copy of that one."""


def wire_folder(path: Location, options: OpenOptions) -> Engine:
    """Wire the store in a folder that a user has named, with the defaults that the environment gives."""
    refuse_node(options.node)
    folder = folder_at(path, "store")
    keys = keys_in(folder, key_or_default(options.signing_key))
    try:
        _require_a_store(folder, options.create)
        private_files.make_folder(folder, durable=True)
    except OSError as error:
        raise Unavailable(f"{folder} can't be used as a store's folder ({error.strerror}). Choose another.") from error
    return wire(folder, keys, options._replace(blobs=place_or_default(options.blobs, "MNEMOLOG_BLOBS")))


def wire(folder: Path, keys: Keys, options: OpenOptions) -> Engine:
    """Wire the store in a folder that exists. That may be one which a restore or a migration is still filling."""
    file = folder / LOG_FILE
    make_private(folder, file)
    with ExitStack() as on_failure:
        log = open_log(file, options.clock, create=not has_had_events(file), first=options.first)
        on_failure.callback(log.close)
        files = blobs_at(options.blobs, folder / "blobs", log, lambda: identity_of_folder(folder))
        on_failure.pop_all()
    derived = Derived(folder / "derived", log, options.embedder)
    return Engine(log, derived, NameCache(log), FilePresence(folder / "leases"), files, keys)


def refuse_node(node: Location | None) -> None:
    if node is not None:
        raise Invalid("node= is for a log on PostgreSQL. A store in a folder keeps everything there: leave it out.")


def embedder_of(embedder: str | Embedder | None) -> Embedder | None:
    """Check the `embedder` argument of `mnemolog.open`, and return the object that it stands for."""
    if embedder is None:
        return None
    if isinstance(embedder, str):
        return local_embedder(check_name(embedder, "embedder"))
    if not isinstance(getattr(embedder, "name", None), str) or not callable(getattr(embedder, "embed", None)):
        raise Invalid("embedder must be None, a model's name, or an object with a .name and .embed(texts).")
    return embedder


def key_or_default(signing_key: bytes | str | None) -> bytes | str | None:
    file = os.environ.get("MNEMOLOG_SIGNING_KEY") if signing_key is None else None
    return read_pem(Path(file).expanduser(), "MNEMOLOG_SIGNING_KEY") if file else signing_key


def place_or_default(given: Location | None, variable: str) -> Location | None:
    return (os.environ.get(variable) or None) if given is None else given


def keys_in(folder: Path, signing_key: bytes | str | None = None) -> Keys:
    return Keys(folder / KEYS, signing_key)


def open_log(
    file: Path,
    clock: Clock | None = None,
    *,
    create: bool = False,
    first: RawEvent | None = None,
    after_loss: bool = False,
) -> EventLog:
    """Open the log in a SQLite file. Unless `after_loss`, raise `Corrupt` if it lacks an acknowledged event."""
    from mnemolog.infrastructure.log.opening import open_file  # loads eventsourcing

    return open_file(file, clock or system_clock, create=create, first=first, after_loss=after_loss)


def folder_at(path: object, what: str) -> Path:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text or text == ":memory:":
        raise Invalid(f"A {what} is a folder. Give its path, such as './memory'.")
    if "://" in text or text.startswith(("postgresql:", "postgres:")):
        raise Invalid(f"This is no path of a {what}. A store can also be at a URL that begins with postgresql://.")
    return Path(text).expanduser().resolve()


def system_clock() -> datetime:
    return datetime.now(UTC)


def _require_a_store(folder: Path, create: bool) -> None:
    if (folder / UNFINISHED).exists():
        raise Invalid(f"{folder} is a restore, import, migration or backup that has not finished. Run that again.")
    if (folder / LOG_FILE).exists():
        return
    if (folder / MANIFEST).exists():
        raise Invalid(f"{folder} is a backup, not a store. Make a store from it with `mnemolog restore`.")
    if not create and not has_had_events(folder / LOG_FILE):
        raise NotFound(f"There is no store in {folder}. Check the path, or write something to create one.")
