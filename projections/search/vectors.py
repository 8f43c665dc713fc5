"""Vectors in a plain table. A worker fills it; the fold only ever takes rows out.

A row is also the embedding cache's entry for its text, so no hash of a text outlives the text's last vector.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

import apsw

from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.events import Event
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.projections.items.gate import int_array


class VectorsProjector:
    name = "vectors"
    version = "1"
    schema = """
    CREATE TABLE spaces (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, dimensions INTEGER NOT NULL) STRICT;
    CREATE TABLE vectors (
        space INTEGER NOT NULL,
        partition TEXT NOT NULL,
        position INTEGER NOT NULL,
        chunk INTEGER NOT NULL,
        text_key BLOB NOT NULL,
        vector BLOB NOT NULL
    ) STRICT;
    CREATE UNIQUE INDEX vectors_by_item ON vectors (position, space, chunk);
    CREATE INDEX vectors_by_partition ON vectors (space, partition, position, chunk);
    CREATE INDEX vectors_by_text ON vectors (text_key);
    -- The next chunk to embed in each partition: all before it are done.
    CREATE TABLE progress (
        space INTEGER, partition TEXT, position INTEGER NOT NULL, chunk INTEGER NOT NULL, PRIMARY KEY (space, partition)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE purges (position INTEGER PRIMARY KEY) STRICT;
    """
    skips = topics_other_than([BodiesPurged])
    content: tuple[str, ...] = ()

    def apply(self, db: apsw.Connection, events: list[Event]) -> None:
        for envelope in (event.envelope for event in events if isinstance(event.envelope.facts, BodiesPurged)):
            db.executemany("DELETE FROM vectors WHERE position BETWEEN ? AND ?", envelope.facts.ranges)
            db.execute("INSERT INTO purges VALUES (?)", (envelope.position,))


def last_purge(db: apsw.Connection) -> int:
    """Return the position of the last purge. Whatever was read or cached before that changed may have been erased."""
    return int(db.execute("SELECT max(position) FROM purges").get or 0)


class Space(NamedTuple):
    """The vectors of one model and one way of chunking. Vectors of different spaces are never compared."""

    id: int
    dimensions: int


class Cursor(NamedTuple):
    """The next chunk to embed in a partition."""

    position: int = 0
    chunk: int = 0


class Piece(NamedTuple):
    """One chunk of an item's text."""

    partition: str
    position: int
    chunk: int
    text: str


def find_space(db: apsw.Connection, name: str) -> Space | None:
    row = list(db.execute("SELECT id, dimensions FROM spaces WHERE name = ?", (name,)))
    return Space(*row[0]) if row else None


def renew_space(db: apsw.Connection, name: str, space: Space) -> None:
    """Start a space afresh, dropping whatever had that name."""
    for table in ("vectors", "progress"):
        db.execute(f"DELETE FROM {table} WHERE space = (SELECT id FROM spaces WHERE name = ?)", (name,))
    db.execute("DELETE FROM vectors WHERE space = (SELECT ~id FROM spaces WHERE name = ?)", (name,))  # its rejections
    db.execute("INSERT OR REPLACE INTO spaces VALUES (?, ?, ?)", (space.id, name, space.dimensions))


def cursors(db: apsw.Connection, space: Space | None, partitions: Sequence[str]) -> dict[str, Cursor]:
    sql = "SELECT position, chunk FROM progress WHERE space = ? AND partition = ?"
    return {p: Cursor(*(db.execute(sql, (space and space.id, p)).get or ())) for p in partitions}


def text_key(space_name: str, tenant: str, text: str) -> bytes:
    """Return the key of a text's vector. It includes the tenant, since not even a cached vector crosses tenants."""
    return blake2b(f"{space_name}\0{tenant}\0{text}".encode(), digest_size=16).digest()


def cached(db: apsw.Connection, keys: Sequence[bytes]) -> dict[bytes, bytes]:
    """Return the stored vectors that have these keys."""
    sql = "SELECT vector FROM vectors WHERE text_key = ? LIMIT 1"
    return {key: vector for key in keys if (vector := db.execute(sql, (key,)).get)}


def store(
    db: apsw.Connection, space: Space, rows: Sequence[tuple[Piece, bytes, bytes]], reached: dict[str, Cursor]
) -> None:
    """Store vectors and move the cursors on. If two workers race over the same pieces, the result is the same."""
    db.executemany(
        "INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?, ?, ?)",
        [(space.id, piece.partition, piece.position, piece.chunk, key, vector) for piece, key, vector in rows],
    )
    db.executemany(
        """INSERT INTO progress VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
           SET position = excluded.position, chunk = excluded.chunk
           WHERE (excluded.position, excluded.chunk) > (position, chunk)""",
        [(space.id, partition, *cursor) for partition, cursor in reached.items()],
    )


def similarities(db: apsw.Connection, space: Space, query: bytes, positions: Sequence[int]) -> dict[int, float]:
    """Return each item's cosine with the query, by its best chunk. Items without a vector are left out."""
    if not positions:
        return {}
    # GROUP BY would copy every vector into a sorter.
    sql = """SELECT position, coalesce(1 - vec_distance_cosine(vector, ?), 0)
             FROM carray(?) CROSS JOIN vectors ON position = value AND space = ?"""
    best: dict[int, float] = {}
    for position, cosine in db.execute(sql, (query, int_array(positions), space.id)):
        if cosine > best.get(position, -2):
            best[position] = cosine
    return best
