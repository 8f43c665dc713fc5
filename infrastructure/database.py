"""One SQLite file, shared safely among threads, processes and forks."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import apsw

from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.infrastructure import private_files

BUSY_SECONDS = 60.0
_IDLE_CONNECTIONS = 32
_CHECKPOINT_TURN_MS = 200
_FORK_WAIT_SECONDS = 5.0

Setup = Callable[[apsw.Connection], None]


class _Held(threading.local):
    connection: apsw.Connection | None = None


class Database:
    """A pool of connections. A thread that already holds one gets the same again, and so joins its transaction."""

    def __init__(self, path: Path, setup: Setup, admit: Setup = lambda db: None) -> None:
        """`admit` may refuse the file, before anything has changed it. `setup` prepares each new connection."""
        self.path = path
        self._admit = admit
        self._setup = setup
        self.this_thread = _Held()
        self._guard = threading.Condition(threading.RLock())
        self._idle: list[apsw.Connection] = []
        self._busy = 0
        self._generation = 0
        self._refusal: Exception | None = None
        _OPEN.add(self)

    def connection(self) -> AbstractContextManager[apsw.Connection]:
        """Lend a connection for a block."""
        return _Use(self, None)

    def transaction(self, begin: str = "BEGIN IMMEDIATE") -> AbstractContextManager[apsw.Connection]:
        """Run a block in a transaction.

        It is immediate by default, because a deferred transaction that later writes can fail without waiting for the
        lock.
        """
        return _Use(self, begin)

    @property
    def held(self) -> apsw.Connection | None:
        """The connection that this thread is already using, if any."""
        return self.this_thread.connection

    def empty_wal(self, wait_seconds: float) -> bool:
        """Move the write-ahead log into the file and truncate it. Return False if a reader prevented that."""
        deadline = time.monotonic() + wait_seconds
        with self.connection() as db:
            # A checkpoint keeps writers out while it waits for readers, so it waits in short turns.
            db.set_busy_timeout(_CHECKPOINT_TURN_MS)
            try:
                while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                    if time.monotonic() > deadline:
                        return False
                    time.sleep(_CHECKPOINT_TURN_MS / 10_000)
            finally:
                db.set_busy_timeout(int(BUSY_SECONDS * 1000))
            # SQLite doesn't sync the truncation, so a power cut could bring the old pages back. A commit does sync it.
            db.pragma("user_version", db.pragma("user_version"))
        return True

    def disconnect(self) -> None:
        """Close every connection, those in use as they come back. New ones open on demand."""
        with self._guard:
            self._generation += 1
            while self._idle:
                self._idle.pop().close()

    def close(self) -> None:
        with self._guard:
            self._refusal = Invalid("This store is closed. Open it again with mnemolog.open().")
            self.disconnect()

    def take(self) -> tuple[apsw.Connection, int]:
        """Take a connection out of the pool, with its generation. Use `connection` or `transaction` instead."""
        with self._guard:
            if self._refusal is not None:
                raise type(self._refusal)(*self._refusal.args)
            db = self._idle.pop() if self._idle else None
            generation = self._generation
            self._busy += 1
        try:
            db = self.this_thread.connection = db or self._connect()
        except BaseException:
            self.give_back(db, generation)
            raise
        return db, generation

    def give_back(self, db: apsw.Connection | None, generation: int) -> None:
        """Return a connection to the pool, or close it if `disconnect` has been called since it was taken."""
        self.this_thread.connection = None
        with self._guard:
            self._busy -= 1
            if db is not None and generation == self._generation and len(self._idle) < _IDLE_CONNECTIONS:
                self._idle.append(db)
            elif db is not None:
                db.close()
            self._guard.notify_all()

    def _open(self) -> apsw.Connection:
        return connect(self.path)

    def _connect(self) -> apsw.Connection:
        db = self._open()
        try:
            db.set_busy_timeout(int(BUSY_SECONDS * 1000))
            # One writer without this, even once, can leave deleted text in the file for good.
            db.pragma("secure_delete", "on")
            db.pragma("temp_store", "memory")
            db.pragma("journal_size_limit", 64 * 2**20)
            self._admit(db)
            _use_wal(db)
            self._setup(db)
        except BaseException:
            db.close()
            raise
        return db

    def before_fork(self) -> None:
        """Wait for the other threads to give their connections back, and close them all."""
        self._guard.acquire()
        self._guard.wait_for(lambda: self._busy == (self.held is not None), _FORK_WAIT_SECONDS)
        self.disconnect()

    def after_fork(self, in_child: bool) -> None:
        if not in_child:
            self._guard.release()
            return
        self._guard = threading.Condition(threading.RLock())
        if self._busy:
            self._refusal = Unavailable("This process was forked while the store was in use. Use the spawn method.")


class _Use:
    """A connection for one block, and perhaps a transaction. It undoes only what it began itself.

    It is a class because every call passes through several of these, and generators cost three times as much.
    """

    __slots__ = ("_began", "_begin", "_database", "_db", "_generation")

    def __init__(self, database: Database, begin: str | None) -> None:
        self._database, self._begin = database, begin
        self._generation: int | None = None
        self._began = False

    def __enter__(self) -> apsw.Connection:
        db = self._database.this_thread.connection
        if db is None:
            db, self._generation = self._database.take()
        self._db = db
        try:
            if self._begin and not db.in_transaction:
                self._began = True
                db.execute(self._begin)
        except BaseException:
            self._leave()
            raise
        return db

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        try:
            if self._began and error_type is None:
                self._db.execute("COMMIT")
        finally:
            self._leave()

    def _leave(self) -> None:
        try:
            if self._began and self._db.in_transaction:
                self._db.execute("ROLLBACK")
        finally:
            if self._generation is not None:
                self._database.give_back(self._db, self._generation)


def connect(path: Path, vfs: str | None = None) -> apsw.Connection:
    """Open an SQLite file, making it privately if it is missing. SQLite gives its -wal and -shm the same mode."""
    # Closing any descriptor of a file drops all of this process's locks on it, so no thread opens it meanwhile.
    # If it can't be made, SQLite fails too, with the kind of error that callers translate.
    with _creation_lock, suppress(OSError):
        private_files.touch(path)
    db = apsw.Connection(str(path), vfs=vfs)
    # Without these, macOS leaves what was synced in the drive's cache.
    db.pragma("fullfsync", "on")
    db.pragma("checkpoint_fullfsync", "on")
    return db


def _use_wal(db: apsw.Connection) -> None:
    # Processes that create one file together can get "busy" here without the busy handler being asked.
    # The loop is our own because this runs at every opening, and tenacity takes tens of milliseconds to import.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.pragma("journal_mode", "wal")
            return
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.005)


# A child inherits SQLite's belief that it holds the parent's file locks, but not the locks. So no connection may be
# open at a fork.
_OPEN: "weakref.WeakSet[Database]" = weakref.WeakSet()
_forking: list[Database] = []
_fork_lock = threading.Lock()
_creation_lock = threading.Lock()


def _before_fork() -> None:
    _fork_lock.acquire()
    # Views first: a thread that holds a view's connection may still need the log's to finish.
    for database in sorted(_OPEN, key=lambda database: -len(database.path.parts)):
        database.before_fork()
        _forking.append(database)
    _creation_lock.acquire()


def _after_fork(in_child: bool) -> None:
    _creation_lock.release()
    while _forking:
        _forking.pop().after_fork(in_child)
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _after_fork(False), after_in_child=lambda: _after_fork(True)
    )
