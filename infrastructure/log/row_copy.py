"""Copying a log's rows into a new file that has page checksums.

`VACUUM INTO` can't do this. It writes the header last, and the pages that are written before it get no checksum.
"""

from pathlib import Path

import apsw

from mnemolog.domain.events import FORMAT_VERSION
from mnemolog.infrastructure import page_checksums
from mnemolog.infrastructure.database import connect
from mnemolog.infrastructure.log.file import APPLICATION_ID
from mnemolog.infrastructure.log.recorder import TABLES, TRIGGERS, checksum_of


def new_file(path: Path, page_bytes: int) -> apsw.Connection:
    """Make a log's file with nothing in it. It has no journal and is not synced, so it is of no use after a failure."""
    db = connect(path, page_checksums.vfs())
    try:
        db.pragma("page_size", page_bytes)
        page_checksums.make_room(db)
        for pragma, value in [("journal_mode", "off"), ("synchronous", "off"), ("locking_mode", "exclusive")]:
            db.pragma(pragma, value)
        db.pragma("secure_delete", "on")  # or a page that is split keeps old copies of rows, where no erasure looks
        db.pragma("temp_store", "memory")
        db.pragma("cache_size", -64_000)
        db.pragma("application_id", APPLICATION_ID)
        db.pragma("user_version", FORMAT_VERSION)
    except BaseException:
        db.close()
        raise
    return db


def copy_rows(source: apsw.Connection, target: apsw.Connection) -> None:
    """Copy every row, and make the indexes anew. The source may have any format, and must be in a transaction."""
    # The rows of format 1 end with the envelope. The header is not asked, because it may be what is damaged.
    events = (row if len(row) > 5 else (*row, checksum_of(row[4])) for row in source.execute("SELECT * FROM events"))
    with target:
        target.execute(TABLES)
        target.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", events)
        target.executemany("INSERT INTO bodies VALUES (?, ?, ?)", source.execute("SELECT * FROM bodies"))
        target.executemany("INSERT INTO names VALUES (?, ?, ?, ?)", source.execute("SELECT * FROM names"))
        target.execute(TRIGGERS)
