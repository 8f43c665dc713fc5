"""`mnemolog serve`, as a process."""

import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx2

import mnemolog
from mnemolog.cli import main


def test_the_first_start_shows_the_way_in_and_sigterm_loses_nothing(path):
    command = [sys.executable, "-m", "mnemolog", "serve", "--port", "0", "--store", path, "--embedder", "none"]
    acknowledged, busy = [], threading.Event()

    def write(writer):
        with suppress(httpx2.TransportError):
            for n in count():
                body = {"session": "s", "role": "user", "content": f"{writer} {n}"}
                acknowledged.append(client.post("/v1/session/append", json=body).json()["result"]["id"])
                if n == 10:
                    busy.set()

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            with mnemolog.open(path, embedder=None, create=False) as store:
                headers = {"Authorization": f"Bearer {store.grant(rights=['read', 'write'])}"}
            client = httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=20)
            with client, client.stream("GET", "/v1/feed") as feed, ThreadPoolExecutor(4) as pool:
                writers = [pool.submit(write, writer) for writer in range(4)]
                assert busy.wait(20)
                server.send_signal(signal.SIGTERM)
                assert feed.headers["content-type"].startswith("text/event-stream")
                feed.read()  # raises if the stream was cut rather than ended
            out, err = server.stdout.read(), server.stderr.read()
            assert (server.wait(20), err, [writer.result() for writer in writers]) == (0, "", [None] * 4)
        finally:
            server.kill()
    assert url.startswith("http://127.0.0.1:") and f"mnemolog grant --store {path}" in out
    with mnemolog.open(path, embedder=None) as store:
        assert {message.id for message in store.memory().session("s").messages()} == set(acknowledged)
        assert store.verify().ok


def test_a_taken_port_is_a_clear_error_and_makes_no_store(path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--store", str(path), "--port", str(taken.getsockname()[1])]) == 1
    assert "is in use" in capsys.readouterr().err and not path.exists()


def test_without_the_extra_it_says_what_to_install(path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "litestar", None)
    assert main(["serve", "--store", str(path), "--port", "0"]) == 1
    assert "pip install '.[server]'" in capsys.readouterr().err and not path.exists()
