"""The client behind a network that fails: a loopback proxy in front of a real server."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

import mnemolog
from mnemolog import Unavailable, connect
from mnemolog.client import connection
from tests.serving import ALL_RIGHTS, served

pytestmark = pytest.mark.embedded  # they bring their own server


class Faulty(BaseHTTPRequestHandler):
    def do_POST(self):
        proxy, body = self.server, self._body()
        fault = proxy.faults.pop(0) if proxy.faults else None
        proxy.paths.append(self.path)
        status, headers, content = fault, {"location": "/elsewhere"}, b"<html>"
        if not isinstance(fault, int):
            sent = {"authorization": self.headers["authorization"]}
            answer = proxy.upstream.post(self.path, content=body, headers=sent)
            status, headers, content = answer.status_code, answer.headers, answer.content
        if fault != "lost":
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write({"cut": content[:-1], "altered": content[::-1]}.get(fault, content))

    def _body(self):
        if "content-length" in self.headers:
            return self.rfile.read(int(self.headers["content-length"]))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, *ignored):
        pass


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with (
        mnemolog.open(tmp_path_factory.mktemp("retries") / "store", embedder=None) as opened,
        served(opened) as url,
        httpx2.Client(base_url=url, trust_env=False) as upstream,
        ThreadingHTTPServer(("127.0.0.1", 0), Faulty) as server,
    ):
        server.store, server.upstream = opened, upstream
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def remote(proxy, request, monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_PAUSE_SECONDS", 0)
    proxy.faults, proxy.paths = [], []
    token = proxy.store.grant(tenant=request.node.name, rights=ALL_RIGHTS, clearance="restricted")
    with connect(f"http://127.0.0.1:{proxy.server_port}", token) as connected:
        proxy.paths.clear()
        yield connected


def test_a_write_whose_answer_was_lost_is_stored_once(proxy, remote):
    proxy.faults = ["lost", 502, 429, "cut"]
    assert [remote.session("s").append("user", "hi")] == remote.session("s").messages()


def test_an_upload_from_an_iterator_is_sent_again_whole(proxy, remote):
    proxy.faults = ["lost"]
    assert remote.artifacts.put("a", iter([b"ab", b"cd"])).version == 1
    assert remote.artifacts.read("a") == b"abcd"


def test_retries_end(proxy, remote):
    proxy.faults = ["lost"] * 9
    with pytest.raises(Unavailable, match="may have been stored"):
        remote.remember("x")
    assert len(proxy.paths) == 5


def test_a_write_with_no_key_is_not_repeated(proxy, remote):
    proxy.faults = ["lost"]
    with pytest.raises(Unavailable):
        remote.apply_retention()
    assert len(proxy.paths) == 1


@pytest.mark.parametrize(("status", "words"), [(307, "not followed"), (404, "Check the URL"), (200, "can't be read")])
def test_an_answer_that_is_not_ours_is_neither_followed_nor_retried(proxy, remote, status, words):
    proxy.faults = [status]
    with pytest.raises(Unavailable, match=words):
        remote.count()
    assert proxy.paths == ["/v1/memory/count"]


@pytest.mark.parametrize(("fault", "error"), [("cut", Unavailable), ("altered", mnemolog.Corrupt)])
def test_a_spoilt_download_is_an_error(proxy, remote, fault, error):
    remote.artifacts.put("a", b"abcd")
    proxy.faults = [fault]
    with pytest.raises(error):
        remote.artifacts.read("a")
