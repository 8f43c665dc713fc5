"""Embeddings that nodes share. A vector belongs to one position of the log, and so to one tenant."""

from collections.abc import Iterable, Mapping, Sequence

from mnemolog.infrastructure.postgres.server import Server

Chunk = tuple[int, int]  # an item's position, and which of its chunks
_TABLE = """CREATE TABLE vectors (
    position bigint, space text COLLATE "C", dimensions integer, chunk integer, vector bytea NOT NULL,
    PRIMARY KEY (position, space, dimensions, chunk)
);
ALTER TABLE vectors ALTER vector SET STATISTICS 0, ALTER vector SET STORAGE EXTERNAL"""
_FETCH = """SELECT position, chunk, vector
    FROM unnest(%(positions)t::bigint[], %(chunks)t::integer[]) wanted (position, chunk)
    JOIN vectors USING (position, chunk)
    WHERE space = %(space)s AND dimensions = coalesce(%(dimensions)s::integer, dimensions)"""
# Locking the bodies orders this against their purge. Either the purge waits, and the delete that follows it sees
# these rows, or they are left out. Skipping, and inserting in order, mean that it can't deadlock with anyone.
_PUBLISH = """WITH live AS (
        SELECT position FROM bodies WHERE position = ANY(%(positions)t::bigint[]) AND body IS NOT NULL
        FOR SHARE SKIP LOCKED
    )
    INSERT INTO vectors SELECT position, %(space)s, length(vector) / 4, chunk, vector
    FROM unnest(%(positions)t::bigint[], %(chunks)t::integer[], %(vectors)b::bytea[]) made (position, chunk, vector)
    JOIN live USING (position) ORDER BY position, chunk ON CONFLICT DO NOTHING"""
_ERASE = """DELETE FROM vectors USING unnest(%t::bigint[], %t::bigint[]) purged (low, high)
    WHERE position BETWEEN low AND high"""


class SharedVectors:
    def __init__(self, server: Server) -> None:
        server.ensure_table("vectors", _TABLE)
        self._server = server

    def fetch(self, space: str, dimensions: int | None, chunks: Sequence[Chunk]) -> dict[Chunk, bytes]:
        """Return the vectors that some node has made. If no size is given and their sizes differ, return none."""
        values = {"space": space, "dimensions": dimensions, **_columns(chunks)}
        rows = self._server.rows(_FETCH, values, binary=True)
        if len({len(vector) for _, _, vector in rows}) > 1:
            return {}
        return {(position, chunk): vector for position, chunk, vector in rows}

    def publish(self, space: str, vectors: Mapping[Chunk, bytes]) -> None:
        """Leave vectors for the other nodes. Those whose text has been erased meanwhile are left out."""
        values = {"space": space, "vectors": list(vectors.values()), **_columns(list(vectors))}
        self._server.rows(_PUBLISH, values)

    def drop(self, space: str) -> None:
        self._server.rows("DELETE FROM vectors WHERE space = %s", (space,))

    def erase(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Delete the vectors in these ranges of positions. Call it only once their purge has been committed."""
        if bounds := [list(column) for column in zip(*ranges, strict=True)]:
            self._server.rows(_ERASE, bounds)


def _columns(chunks: Sequence[Chunk]) -> dict[str, list[int]]:
    return {"positions": [position for position, _ in chunks], "chunks": [chunk for _, chunk in chunks]}
