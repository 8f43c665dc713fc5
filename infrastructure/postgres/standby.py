"""Making sure that the synchronous standby has a commit before it is acknowledged.

A commit waits for the standby. If that wait is cancelled, or its session or server ends, the commit stays on the
primary and everyone there can read it, though a failover would lose it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from mnemolog.domain.errors import Unavailable
from mnemolog.infrastructure.postgres.server import Connection, Server

WAIT_SECONDS = 5.0
# Only a transaction that has written to the WAL waits for the standby. This writes there and to no table.
_PROBE = "SELECT pg_logical_emit_message(true, 'mnemolog', '') WHERE current_setting('synchronous_standby_names') <> ''"


@contextmanager
def warnings_of(db: Connection) -> Iterator[list[object]]:
    """Collect the server's warnings. A commit whose wait was cancelled succeeds, and says so only by one of these."""
    warnings: list[object] = []

    def collect(notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            warnings.append(notice.sqlstate)

    db.add_notice_handler(collect)
    try:
        yield warnings
    finally:
        db.remove_notice_handler(collect)


def confirm(server: Server) -> None:
    """Return once the standby has all that the primary has committed. Raise `Unavailable` if that takes too long."""
    with suppress(Unavailable):
        if server.retrying(_probe):
            return
    raise Unavailable(
        f"The write is in {server.description}, but its synchronous standby is not known to have it, so a failover "
        "could still lose it. Retry under the same idempotency key."
    )


def _probe(db: Connection) -> bool:
    """Make a commit and wait for the standby. It takes the WAL in order, so it then has every earlier commit too."""
    is_late = threading.Event()

    def give_up() -> None:  # no timeout of the server's applies to this wait
        is_late.set()
        with suppress(psycopg.Error):
            db.cancel_safe(timeout=WAIT_SECONDS)

    timer = threading.Timer(WAIT_SECONDS, give_up)
    timer.start()
    try:
        with warnings_of(db) as warnings:
            db.execute(_PROBE)
    finally:
        timer.cancel()
        timer.join()
        if is_late.is_set():
            db.close()  # or the cancellation could strike the connection's next statement
    return not warnings
