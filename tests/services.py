"""Throwaway servers on loopback. The tests of a missing one skip, unless $MNEMOLOG_REQUIRE_SERVICES is set."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest


def missing(what):
    (pytest.fail if os.environ.get("MNEMOLOG_REQUIRE_SERVICES") else pytest.skip)(f"{what} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def postgres_programs():
    """Debian keeps them off the PATH."""
    found = [*filter(None, [shutil.which("initdb")]), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))[::-1]]
    return Path(found[0]).resolve().parent if found else None


class Postgres:
    def __init__(self, programs, folder, durable, primary=None):
        self.programs, self.folder, self.port = programs, folder, free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        if primary:
            source = f"--dbname={primary.url().partition('?')[0]}"
            self._run("pg_basebackup", source, "--write-recovery-conf", "--no-sync", "--checkpoint=fast")
        else:
            self._run("initdb", "--auth=trust", "--username=postgres", "--no-sync", "--encoding=UTF8", "--locale=C")
        settings = f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n"
        with (folder / "data" / "postgresql.conf").open("a") as file:
            file.write(settings + f"max_connections = 200\nfsync = {durable}\n")
        self.start()

    def url(self, schema=None):
        """Of a store of its own."""
        return f"postgresql://postgres@127.0.0.1:{self.port}/postgres?schema={schema or f's{uuid.uuid4().hex}'}"

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, user=self._user, cwd=self.folder)


@contextmanager
def running_postgres(durable=False, primary=None):
    """With `primary`, the server is a standby of that one."""
    programs = postgres_programs() or missing("PostgreSQL")
    with tempfile.TemporaryDirectory(prefix="mnemolog-postgres-") as folder:
        server = Postgres(programs, Path(folder), durable, primary)
        try:
            yield server
        finally:
            server.stop()
