"""Blobs in the log's own database, for a store that names no other place that its nodes share.

A blob is a row for each of its parts. Until it is published, its partition is empty and its digest is a random id, on
which its writer holds an advisory lock. The first put makes the table, so a store that keeps its blobs elsewhere needs
neither the table nor rights on it.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from typing import Any, BinaryIO

import psycopg

from mnemolog.domain.errors import Unavailable
from mnemolog.domain.ids import new_id
from mnemolog.domain.ports import BlobName
from mnemolog.infrastructure import blob_parts
from mnemolog.infrastructure.blobs import FileBlobs, checked
from mnemolog.infrastructure.postgres.server import Connection, Server

PART_BYTES = 2**20  # never change it: a reader relies on equal contents having equal parts
_TABLE = """CREATE TABLE blobs (
    partition text COLLATE "C", digest text COLLATE "C", part integer, bytes bytea NOT NULL,
    PRIMARY KEY (partition, digest, part)
);
ALTER TABLE blobs ALTER bytes SET STATISTICS 0, ALTER bytes SET STORAGE EXTERNAL"""
_DELETE = "DELETE FROM blobs WHERE partition = %s AND digest = %s"
_PART = "SELECT bytes FROM blobs WHERE partition = %s AND digest = %s AND part = %s"


class PostgresBlobs:
    """The first release kept blobs in the node's folder. Those in `local` are still read, listed and deleted."""

    def __init__(self, server: Server, local: FileBlobs) -> None:
        self._server, self._local = server, local
        self._writers: dict[str, Connection] = {}
        self._has_table = False
        self.folder = local.folder

    def is_unused(self) -> bool:
        """Return whether no blob has ever been put in the database, or in this node's folder."""
        return self._local.is_unused() and not self._run("SELECT 1")

    @contextmanager
    def stage(self, chunks: Iterable[bytes]) -> Iterator[str]:
        self._make_table()
        self.drop_abandoned()
        staged = new_id()
        with self._server.translated():
            db = self._server.connect()  # uploads that wait for the write lock must not use up the pool
        with closing(db):
            self._writers[staged] = db
            try:
                with self._server.translated():
                    db.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", (staged,))
                for number, part in enumerate(blob_parts.split(chunks, PART_BYTES)):  # their errors are the caller's
                    with self._server.translated():
                        db.execute("INSERT INTO blobs VALUES ('', %s, %s, %b)", (staged, number, part))
                yield staged
            finally:
                del self._writers[staged]
                with suppress(psycopg.Error):  # what stays is no longer locked, so the next put or tidy removes it
                    db.execute(_DELETE, ("", staged))

    def publish(self, staged: str, name: BlobName) -> bool:
        """This uses the connection that holds the lock. If that was lost, the parts may be gone, and this fails too."""
        db = self._writers[staged]
        sql = "UPDATE blobs SET partition = %s, digest = %s WHERE partition = '' AND digest = %s"
        with self._server.translated(), db.transaction():
            is_new = not db.execute(_DELETE, checked(name)).rowcount
            db.execute(sql, (*name, staged))
        return is_new

    def open(self, name: BlobName) -> BinaryIO | None:
        parts = self._parts_of(name)
        first = next(parts, None)
        return self._local.open(name) if first is None else blob_parts.joined(chain([first], parts))

    def names(self, partition: str | None = None) -> Iterator[BlobName]:
        sql = "SELECT partition, digest FROM blobs WHERE part = 0 AND partition "
        rows = self._run(sql + "<> ''") if partition is None else self._run(sql + "= %s", *checked((partition,)))
        return iter({*map(BlobName._make, rows), *self._local.names(partition)})

    def delete(self, name: BlobName) -> None:
        self._run(_DELETE, *checked(name))
        self._local.delete(name)

    def delete_partition(self, partition: str) -> None:
        self._run("DELETE FROM blobs WHERE partition = %s", *checked((partition,)))
        self._local.delete_partition(partition)

    def drop_abandoned(self) -> int:
        dropped = 0
        for (staged,) in self._run("SELECT digest FROM blobs WHERE partition = '' AND part = 0"):
            sql = f"{_DELETE} AND (SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))) RETURNING part"
            dropped += bool(self._run(sql, "", staged, staged))
        return dropped + self._local.drop_abandoned()

    def _parts_of(self, name: BlobName) -> Iterator[bytes]:
        """Yield a blob's parts. They end early if it is deleted meanwhile, which the check of its hash then notices."""
        number = 0
        while rows := self._run(_PART, *checked(name), number):
            yield rows[0][0]
            if len(rows[0][0]) < PART_BYTES:
                return
            number += 1

    def _run(self, sql: str, *values: object) -> list[Any]:
        """Run a statement that is safe to repeat. While there is no table, there is nothing to find or to delete."""
        self._has_table = self._has_table or bool(self._server.rows("SELECT to_regclass('blobs')")[0][0])
        return self._server.rows(sql, values, binary=True) if self._has_table else []

    def _make_table(self) -> None:
        if self._has_table:
            return
        try:
            self._server.ensure_table("blobs", _TABLE)
        except Unavailable as error:
            raise Unavailable(
                f"{error} If this role can't create tables, put one artifact as the schema's owner and grant the role "
                "the table `blobs`, or give the store a shared place with blobs= or MNEMOLOG_BLOBS."
            ) from None
