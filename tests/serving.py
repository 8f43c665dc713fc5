"""A real server for a store, on a free port of loopback, in a thread of the test's own process."""

import threading
import time
from contextlib import contextmanager

from mnemolog.server.app import create_app
from mnemolog.server.listener import Server, listen, url_of

ALL_RIGHTS = ["read", "write", "all_users", "promote", "approve", "erase", "audit", "grant"]


@contextmanager
def served(store, **options):
    """Gives the server's URL."""
    with running(Server(create_app(store, **options))) as url:
        yield url


@contextmanager
def running(server):
    """Any uvicorn server."""
    with listen("127.0.0.1", 0) as listener:
        thread, url = threading.Thread(target=server.run, args=([listener],), daemon=True), url_of(listener)
        thread.start()
        while not server.started and thread.is_alive():
            time.sleep(0.005)
        assert server.started, "The server did not start."
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
