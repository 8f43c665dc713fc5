"""The chunks that the embedding model rejected, which the worker has passed by so that they block no others.

Each is a row of `vectors` with no vector, under the complement of its space's id. So no search scores it, and an
erasure removes it as it does a vector.
"""

from collections.abc import Iterable, Sequence

import apsw

from mnemolog.projections.search.vectors import Piece, Space

Place = tuple[int, int]  # an item's position, and which of its chunks


def note(db: apsw.Connection, space: Space, pieces: Iterable[Piece]) -> None:
    """Note that these chunks were rejected, except any that another worker has embedded meanwhile."""
    sql = """INSERT OR IGNORE INTO vectors SELECT ~?1, ?2, ?3, ?4, x'', x''
             WHERE NOT EXISTS (SELECT 1 FROM vectors WHERE position = ?3 AND space = ?1 AND chunk = ?4)"""
    db.executemany(sql, [(space.id, piece.partition, piece.position, piece.chunk) for piece in pieces])


def withdraw(db: apsw.Connection, space: Space, pieces: Iterable[Piece]) -> None:
    """Remove the notes of chunks that now have a vector."""
    sql = "DELETE FROM vectors WHERE position = ? AND space = ? AND chunk = ?"
    db.executemany(sql, [(piece.position, ~space.id, piece.chunk) for piece in pieces])


def places(db: apsw.Connection, space: Space | None, partitions: Sequence[str]) -> list[Place]:
    """Return the rejected chunks of these partitions."""
    sql = "SELECT position, chunk FROM vectors WHERE space = ? AND partition = ?"
    return [place for partition in partitions for place in db.execute(sql, (~space.id, partition))] if space else []
