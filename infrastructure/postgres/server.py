"""Connections to one PostgreSQL database. Nothing that this raises or logs holds the URL or its password."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Self, TypeVar

import psycopg
from eventsourcing.postgres import PostgresDatastore
from psycopg.abc import Params

from mnemolog.domain.errors import Corrupt, Error, Invalid, Unavailable
from mnemolog.infrastructure.blob_places import identity_from
from mnemolog.infrastructure.postgres.urls import parsed

T = TypeVar("T")
Connection = psycopg.Connection[Any]
_MOST_CONNECTIONS = 16
_POOL_WAIT_SECONDS = 30
# Without these, a server that has vanished keeps a call waiting for as long as TCP cares to.
_KEEPALIVES = {"keepalives_idle": "10", "keepalives_interval": "5", "keepalives_count": "3"}
_NETWORK = {**_KEEPALIVES, "connect_timeout": "5", "tcp_user_timeout": "30000", "application_name": "mnemolog"}
# A writer that stalls with the lock is cut off, and those behind it wait no longer than that.
_SESSION = "-c lock_timeout=20s -c idle_in_transaction_session_timeout=15s -c statement_timeout=120s"
# A node that has vanished loses its session, and with it the lock and its leases.
_SESSION += " -c tcp_keepalives_idle=10 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=3"
# Whatever the database's defaults: a statement sees what the lock's last holder wrote, and a commit is on disk,
# the synchronous standby's too. A wait for the standby that was cancelled is reported only by a warning.
_SETUP = """SET search_path = "{}"; SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning;
    SELECT set_config(name, CASE setting WHEN 'remote_apply' THEN setting ELSE 'on' END, false)
    FROM (VALUES ('synchronous_commit', current_setting('synchronous_commit'))) given (name, setting)"""
_TABLE_EXISTS = "SELECT 1 FROM pg_tables WHERE schemaname = %s AND tablename = %s"
# A table keeps its oid when it is rewritten or moved to another schema, and on a standby. A dump that is restored, like
# a restore of ours, makes a new table.
_IDENTITY = """SELECT system_identifier::text, database.oid::bigint, 'events'::regclass::oid::bigint
    FROM pg_control_system(), pg_database AS database WHERE datname = current_database()"""


class Server(PostgresDatastore):
    """A pool of connections to one schema.

    It replaces the pool of eventsourcing's datastore, which takes no URL, sets no timeouts, and hides why a connection
    failed.
    """

    _idle: list[Connection]

    def __init__(self, url: str) -> None:
        given, schema = parsed(url)
        self._options = {**_NETWORK, **given, "options": f"{_SESSION} {given.get('options', '')}"}
        super().__init__("", "", "", "", "", schema=schema, originator_id_type="text")
        where = self._options
        self.description = f"PostgreSQL at {where.get('host', 'its default socket')}/{where.get('dbname', '')}"
        self._closed = False
        self._reset()

    def connect(self) -> Connection:
        """Open a connection outside the pool. The caller closes it, and translates its errors."""
        db = psycopg.connect(**self._options, autocommit=True)
        try:
            db.execute(_SETUP.format(self.schema), prepare=False)
        except BaseException:
            db.close()
            raise
        return db

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Lend a connection from the pool. A transaction that is still open when the block ends is rolled back."""
        if self._closed:
            raise Invalid("The store is closed. Open it again.")
        if self._pid != os.getpid():
            self._reset()  # the parent's connections are still the parent's
        if not self._slots.acquire(timeout=_POOL_WAIT_SECONDS):
            raise Unavailable(f"Every connection to {self.description} is busy. Try again.")
        db = None
        try:
            with self._guard:
                db = self._idle.pop() if self._idle else None
            db = db or self.connect()
            yield db
        except psycopg.Error as error:
            raise self.translate(error) from None
        finally:
            self._give_back(db)
            self._slots.release()

    def retrying(self, work: Callable[[Connection], T]) -> T:
        """Do work that is safe to repeat, and do it once more if its connection was lost.

        After a restart of the server every idle connection is dead, and the first failure drops them all.
        """
        try:
            with self.connection() as db:
                return work(db)
        except ConnectionLost:
            with self.connection() as db:
                return work(db)

    def rows(self, sql: str, values: Params | None = None, *, binary: bool = False) -> list[Any]:
        """Run one statement that is safe to repeat, and return its rows, if it has any."""

        def work(db: Connection) -> list[Any]:
            cursor = db.execute(sql, values, binary=binary)
            return cursor.fetchall() if cursor.description else []

        return self.retrying(work)

    def has_table(self, db: Connection, name: str) -> bool:
        return bool(db.execute(_TABLE_EXISTS, (self.schema, name)).fetchall())

    def ensure_table(self, name: str, definition: str) -> None:
        """Make a table beside the log's own, unless another node has.

        `IF NOT EXISTS` would need the right to create even when there is nothing to do, and it fails in a race.
        """

        def work(db: Connection) -> None:
            if not self.has_table(db, name):
                with db.transaction():
                    db.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", (f"{self.schema} tables",))
                    if not self.has_table(db, name):
                        db.execute(definition)

        self.retrying(work)

    def ensure_schema(self, db: Connection) -> None:
        """Make the schema if it is missing. The caller holds the lock that keeps other nodes from doing so."""
        if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", (self.schema,)).fetchall():
            db.execute(f'CREATE SCHEMA "{self.schema}"')

    def identity(self) -> str:
        """Return a name that all nodes of a store share, and that no other schema or database has."""
        return identity_from(*self.rows(_IDENTITY)[0])

    @contextmanager
    def turn_at(self, job: str) -> Iterator[bool]:
        """Take this job's turn, or give False if any node has it. The server frees the turn of a node that dies."""
        with self.translated():
            db = self.connect()  # a long job must not use up the pool
        with closing(db):
            with self.translated():
                sql = "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))"
                is_ours = db.execute(sql, (f"{self.schema} job {job}",)).fetchall()[0][0]
            try:
                yield is_ours
            finally:
                with suppress(psycopg.Error):  # closing frees it too, but only a moment after it returns
                    db.execute("SELECT pg_advisory_unlock_all()")

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self.translate(error) from None

    def translate(self, error: psycopg.Error) -> Error:
        """Turn psycopg's error into ours. Only its first line is kept, because the details can quote content."""
        said = str(error).partition("\n")[0].replace(self._options.get("password") or "\0", "[hidden]")
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return Unavailable(f"Another node has kept the log in {self.description} locked. Nothing was written.")
        if isinstance(error, psycopg.IntegrityError | psycopg.errors.DataCorrupted | psycopg.errors.UndefinedTable):
            return Corrupt(f"The log in {self.description} is damaged ({said}). Restore it from a backup.")
        is_lost = isinstance(error, psycopg.OperationalError | psycopg.errors.IdleInTransactionSessionTimeout)
        return (ConnectionLost if is_lost else Unavailable)(f"{self.description} can't be used ({said}). Check it.")

    @contextmanager
    def get_connection(self) -> Iterator[Any]:
        """Lend a connection whose rows are dicts, as eventsourcing's own recorders expect."""
        with self.connection() as db:
            db.row_factory = psycopg.rows.dict_row
            try:
                yield db
            finally:
                db.row_factory = psycopg.rows.tuple_row

    def register_type_adapters(self) -> None:
        """The log has none of eventsourcing's composite types to look for."""

    def close(self) -> None:
        if getattr(self, "_pid", None) == os.getpid():
            self._closed = True
            self._drop_idle()

    def __enter__(self) -> Self:
        return self  # eventsourcing's would open its own pool, which knows nothing of the URL

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _give_back(self, db: Connection | None) -> None:
        if db is None:
            return
        if db.broken:
            self._drop_idle()
        elif db.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE and not self._closed:
            with self._guard:
                self._idle.append(db)
            return
        db.close()

    def _drop_idle(self) -> None:
        with self._guard:
            idle, self._idle = self._idle, []
        for db in idle:
            db.close()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._guard = threading.Lock()
        self._slots = threading.BoundedSemaphore(_MOST_CONNECTIONS)
        self._idle = []


class ConnectionLost(Unavailable):
    """The server may or may not have done what it was last asked."""
