"""Whether a lease's holder is alive, on any node: PostgreSQL drops a session's advisory locks when it ends.

A restart of the server drops them all. A run can then be taken over early, and its lease's fence keeps that safe.
"""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

import psycopg

from mnemolog.infrastructure.postgres.server import Connection, Server

_KEY = "hashtextextended(%s, 0)"


class PostgresPresence:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._guard = threading.RLock()
        self._session: tuple[int, Connection] | None = None

    def hold(self, holder: str) -> Callable[[], None]:
        with self._server.translated():
            try:
                db = self._lock(holder)
            except psycopg.OperationalError:  # the session had died, and the second attempt opens another
                db = self._lock(holder)

        def leave() -> None:
            release()

        release = weakref.finalize(leave, _unlock, db, holder, os.getpid())
        return leave

    def is_gone(self, holder: str) -> bool:
        return bool(self._server.rows(f"SELECT pg_try_advisory_xact_lock({_KEY})", (holder,))[0][0])

    def close(self) -> None:
        with self._guard:
            if self._session and self._session[0] == os.getpid():
                self._session[1].close()

    def _lock(self, holder: str) -> Connection:
        with self._guard:
            if self._session is None or self._session[0] != os.getpid() or self._session[1].closed:
                self._session = os.getpid(), self._server.connect()
            self._session[1].execute(f"SELECT pg_advisory_lock({_KEY})", (holder,))
            return self._session[1]


def _unlock(db: Connection, holder: str, pid: int) -> None:
    if pid == os.getpid():
        with suppress(psycopg.Error):  # the session has ended, and its locks with it
            db.execute(f"SELECT pg_advisory_unlock({_KEY})", (holder,))
