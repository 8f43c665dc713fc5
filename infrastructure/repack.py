"""Giving back the pages of rows that have been emptied."""

from collections.abc import Sequence

import apsw


def repack(db: apsw.Connection, table: str, positions: Sequence[int]) -> None:
    """Delete and insert these rows again, unchanged, in the caller's transaction.

    SQLite leaves a row that shrinks in its page, and rows that are added later never go there. It merges pages only
    when rows are deleted. VACUUM would do as well, at the cost of the whole file and with every writer waiting.
    """
    sql = f"SELECT * FROM {table} WHERE position = ?"
    keys = [(position,) for position in sorted(positions)]
    if rows := [row for key in keys for row in db.execute(sql, key)]:
        db.executemany(f"DELETE FROM {table} WHERE position = ?", keys)
        db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
