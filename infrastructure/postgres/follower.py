"""A thread that takes a step whenever the log may have moved."""

import os
import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import psycopg

from mnemolog.infrastructure import logs
from mnemolog.infrastructure.postgres.server import Connection, Server

POLL_SECONDS = 5.0
PAUSE_SECONDS = 0.1
RETRY_SECONDS = 1.0
_JOIN_SECONDS = 2.0


class Follower:
    """It waits for notifications only while the log is idle. It polls a busy log, so that commits cost it nothing."""

    def __init__(
        self, server: Server, channel: str, greet: Callable[[Connection], None], step: Callable[[], bool]
    ) -> None:
        """`greet` is given each new connection. `step` says whether the log had moved."""
        self._server, self._channel, self._greet, self._step = server, channel, greet, step
        self._pid = os.getpid()
        self._stopped = threading.Event()
        self._failure = ""
        with server.translated():
            self._db = self._connect()
        self._alarm, self._bell = socket.socketpair()
        self._thread = threading.Thread(target=self._run, name="mnemolog-follower", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """End the thread. One that is stuck on the network is left to end by itself."""
        if self._pid != os.getpid():
            return  # the thread and its connection are the parent's
        self._stopped.set()
        with suppress(OSError):  # it has already ended
            self._bell.send(b"!")
        if threading.current_thread() is not self._thread:
            self._thread.join(_JOIN_SECONDS)

    def _connect(self) -> Connection:
        db = self._server.connect()
        try:
            db.add_notify_handler(lambda notice: None)  # or psycopg would keep them all
            self._greet(db)
        except BaseException:
            db.close()
            raise
        return db

    def _run(self) -> None:
        with self._alarm, self._bell:
            while not self._stopped.is_set():
                try:
                    if self._db.closed:
                        self._db = self._connect()
                    self._follow(self._db)
                except Exception as error:  # noqa: BLE001 - logged and tried again; a node must not stop purging
                    self._note(type(error).__name__)
                    self._stopped.wait(RETRY_SECONDS)
            with suppress(psycopg.Error):  # closing frees them too, but only a moment after it returns
                self._db.execute("SELECT pg_advisory_unlock_all()")
            self._db.close()

    def _follow(self, db: Connection) -> None:
        db.execute(f"LISTEN {self._channel}")
        if not self._step():  # after LISTEN, so that no commit falls between the two
            with selectors.DefaultSelector() as selector:
                selector.register(db.fileno(), selectors.EVENT_READ)
                selector.register(self._alarm, selectors.EVENT_READ)
                selector.select(POLL_SECONDS)
        self._failure = ""
        db.execute(f"UNLISTEN {self._channel}")
        while not self._stopped.wait(PAUSE_SECONDS) and self._step():
            db.execute("")  # a log that never rests must not hide that this connection was lost

    def _note(self, failure: str) -> None:
        """Log a failure, unless it is the same as the last."""
        if failure != self._failure and not self._stopped.is_set():
            logs.warning("follower_failed", error=failure)
        self._failure = failure
