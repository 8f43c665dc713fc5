"""Which items still lack a vector. Only the embedding worker reads these texts; no caller ever sees them from here."""

from contextlib import closing

import apsw

from mnemolog.projections.items.rows import BODIES
from mnemolog.projections.search.chunks import chunks
from mnemolog.projections.search.vectors import Cursor, Piece

_PENDING = "FROM items WHERE partition = ? AND position >= ? AND body IS NOT NULL"


def partitions(db: apsw.Connection) -> list[str]:
    return [partition for (partition,) in db.execute("SELECT id FROM partitions WHERE documents > 0")]


def size(db: apsw.Connection, cursors: dict[str, Cursor], most: int = -1) -> int:
    """Count the items that wait for a vector, but no more than `most` in any one partition."""
    sql = f"SELECT count(*) FROM (SELECT 1 {_PENDING} LIMIT +?)"
    return sum(db.execute(sql, (partition, cursor.position, most)).get for partition, cursor in cursors.items())


def take(db: apsw.Connection, cursors: dict[str, Cursor], most: int) -> tuple[list[Piece], dict[str, Cursor]]:
    """Return up to `most` pieces to embed, and where the cursors that move will then stand."""
    pieces: list[Piece] = []
    reached: dict[str, Cursor] = {}
    for partition, cursor in cursors.items():
        sql = f"SELECT position, kind, body {_PENDING} ORDER BY position"
        with closing(db.execute(sql, (partition, cursor.position))) as rows:
            for position, kind, body in rows:
                first = cursor.chunk if position == cursor.position else 0
                for chunk, text in enumerate(chunks(BODIES[kind].decode(body).searchable)[first:], first):
                    if len(pieces) == most:
                        return pieces, {**reached, partition: Cursor(position, chunk)}
                    pieces.append(Piece(partition, position, chunk, text))
                reached[partition] = Cursor(position + 1, 0)
    return pieces, reached


def pieces_at(db: apsw.Connection, places: list[tuple[int, int]]) -> list[Piece]:
    """Return the chunks at these positions and numbers, except those that have been erased."""
    sql = "SELECT partition, kind, body FROM items WHERE position = ? AND body IS NOT NULL"
    return [
        Piece(partition, position, chunk, chunks(BODIES[kind].decode(body).searchable)[chunk])
        for position, chunk in places
        for partition, kind, body in db.execute(sql, (position,))
    ]
