"""The one place where a store's parts are wired together."""

import os
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from mnemolog.domain.errors import Invalid
from mnemolog.domain.event_log import EventLog, RawEvent
from mnemolog.domain.ports import Embedder
from mnemolog.domain.times import Clock
from mnemolog.engine.engine import Engine
from mnemolog.engine.placed_blobs import blobs_at
from mnemolog.engine.presenter import NameCache
from mnemolog.infrastructure.blob_places import identity_of_folder
from mnemolog.infrastructure.keys import Keys, read_pem
from mnemolog.infrastructure.presence import FilePresence
from mnemolog.infrastructure.store_folder import has_had_events, make_private
from mnemolog.replay.derived import Derived

Location = str | os.PathLike[str]
LOG_FILE = "log.sqlite"
KEYS = "keys"
MANIFEST = "backup.json"


def wire(
    folder: Path,
    keys: Keys,
    embedder: Embedder | None = None,
    clock: Clock | None = None,
    first: RawEvent | None = None,
    blobs: Location | None = None,
) -> Engine:
    derived = folder / "derived"
    make_private(folder, folder / LOG_FILE)
    with ExitStack() as on_failure:
        log = open_log(folder / LOG_FILE, clock, create=not has_had_events(folder / LOG_FILE), first=first)
        on_failure.callback(log.close)
        files = blobs_at(blobs, folder / "blobs", log, lambda: identity_of_folder(folder))
        on_failure.pop_all()
    return Engine(log, Derived(derived, log, embedder), NameCache(log), FilePresence(folder / "leases"), files, keys)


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
    from mnemolog.infrastructure.log.opening import open_as_it_is, open_whole  # loads eventsourcing

    return (open_as_it_is if after_loss else open_whole)(file, clock or system_clock, create=create, first=first)


def folder_at(path: object, what: str) -> Path:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text or text == ":memory:":
        raise Invalid(f"A {what} is a folder. Give its path, such as './memory'.")
    if "://" in text or text.startswith(("postgresql:", "postgres:")):
        raise Invalid(f"This is no path of a {what}. A store can also be at a URL that begins with postgresql://.")
    return Path(text).expanduser().resolve()


def system_clock() -> datetime:
    return datetime.now(UTC)
