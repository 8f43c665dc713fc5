"""A checksum on every page of the log and of the views, by the `cksumvfs` extension that apsw's wheels carry.

It is a VFS that wraps the one that is the default when it is loaded, for the life of the process. So it is only ever
put on the platform's own. A host that has made another the default, perhaps to encrypt, gets that one for the store
too, and must build it on `cksmvfs`.
"""

import threading
from contextlib import closing
from functools import cache
from pathlib import Path

import apsw
import apsw.sqlite_extra

from mnemolog.domain.errors import Unavailable
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.private_extensions import private_copy

_VFS = "cksmvfs"
_PLATFORM_VFS = ("unix", "win32")
_CHECKSUM_BYTES = 8
_RESERVED_BYTES_AT = 20
_BAD_BYTES = (apsw.SQLITE_IOERR_DATA, apsw.SQLITE_IOERR_SHORT_READ)
_lock = threading.Lock()


def vfs() -> str | None:
    """Return the name of the VFS to open a file with, or None for the default one."""
    with _lock:  # loading makes it the default for a moment
        return _VFS if apsw.vfs_names()[0] in _PLATFORM_VFS and _load() else None


def state(db: apsw.Connection) -> bool | None:
    """Return whether pages are being checked, which the file's header decides. It is None if the VFS never checks."""
    answer = db.pragma("checksum_verification")
    return None if answer is None else bool(answer == "1")


def require(db: apsw.Connection) -> None:
    """Refuse a connection that would neither check the pages that it reads nor sum those that it writes."""
    if state(db) is None:
        raise Unavailable(
            "A store needs SQLite's cksumvfs extension, which checks its pages for damage. Install apsw from a wheel, "
            "which carries it. If this program makes a VFS of its own the default, base that one on `cksmvfs`."
        )


def is_bad_bytes(error: BaseException) -> bool:
    """Recognize a failed checksum, or a WAL that is cut short. SQLite reports both as it does a failing disk."""
    return isinstance(error, apsw.IOError) and getattr(error, "extendedresult", None) in _BAD_BYTES


def has_room(db: apsw.Connection) -> bool:
    """Return whether the header in the main file reserves the bytes that a checksum takes."""
    return db.read("main", 0, _RESERVED_BYTES_AT, 1)[1] == bytes([_CHECKSUM_BYTES])


def make_room(db: apsw.Connection) -> None:
    """Reserve the bytes for a checksum in each page. The database must be empty, or about to be vacuumed."""
    db.reserve_bytes("main", _CHECKSUM_BYTES)


@cache
def _load() -> bool:
    default = apsw.vfs_names()[0]
    try:
        with closing(apsw.Connection(":memory:")) as db:
            db.enable_load_extension(True)
            db.load_extension(private_copy(Path(apsw.sqlite_extra.path("cksumvfs"))))
    except (apsw.sqlite_extra.NotAvailable, apsw.Error, LookupError, AttributeError, OSError) as error:
        # AttributeError: an apsw that was built without extension loading.
        logs.info("page_checksums_unavailable", error=type(error).__name__)
        return False
    finally:
        apsw.set_default_vfs(default)
    return True
