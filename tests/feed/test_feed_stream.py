import json
from contextlib import ExitStack

import httpx2 as httpx
import pytest

from mnemolog import connect
from mnemolog.operations.feed.follower import follow
from mnemolog.server import feed
from tests.serving import served

pytestmark = pytest.mark.embedded


@pytest.fixture
def token(store, monkeypatch):
    monkeypatch.setattr(feed, "POLL_SECONDS", 0.005)
    return store.grant(tenant="acme", project="support", user="ada", rights=["read"])


@pytest.fixture
def url(store):
    with served(store) as address:
        yield address


@pytest.fixture
def http(url, token):
    with client(url, token) as opened:
        yield opened


def client(url, token):
    return httpx.Client(base_url=url, headers={"authorization": f"Bearer {token}"}, trust_env=False, timeout=20)


def messages(response):
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        else:
            yield fields
            fields = {}


def next_event(stream):
    return next((message["id"], json.loads(message["data"])) for message in stream if "data" in message)


def test_a_stream_gives_old_and_new_events_resumes_and_ends_on_revocation(store, mem, http, token):
    mem.remember("one\n\ndata: forged")
    with http.stream("GET", "/v1/feed") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        position, first = next_event(stream := messages(response))
        assert (first["body"]["text"], str(first["position"])) == ("one\n\ndata: forged", position)
        store.memory(tenant="other", project="support", user="ada").remember("theirs")
        mem.remember("two")
        assert next_event(stream)[1]["body"]["text"] == "two"
    with http.stream("GET", "/v1/feed?after=0", headers={"last-event-id": position}) as response:
        stream = messages(response)
        assert next_event(stream)[1]["body"]["text"] == "two"
        store.revoke(token)
        mem.remember("three")
        (last,) = stream
    assert last["event"] == "problem" and "revoked" in json.loads(last["data"])["detail"]
    assert http.get("/v1/feed").status_code == 401


def test_an_idle_stream_beats_and_adds_nothing_to_the_log(store, http, monkeypatch):
    monkeypatch.setattr(feed, "HEARTBEAT_SECONDS", 0.01)
    end = store.status().position
    with http.stream("GET", "/v1/feed") as response:
        stream = messages(response)
        assert [next(stream) for _ in range(3)] == [{"": "heartbeat", "id": str(end)}] * 3
    assert store.status().position == end


def test_streams_are_bounded_hold_no_worker_and_give_their_seats_back(mem, http, monkeypatch):
    monkeypatch.setattr(feed, "STREAMS_A_GRANT", 40)  # more than the server has workers
    with ExitStack() as streams:
        assert {streams.enter_context(http.stream("GET", "/v1/feed")).status_code for _ in range(40)} == {200}
        assert http.get("/v1/feed").status_code == 429
        assert http.post("/v1/memory/feed", json={}).status_code == 200

    def status():
        with http.stream("GET", "/v1/feed") as response:
            return response.status_code

    assert any(status() == 200 for _ in range(200))


def test_a_stream_ends_cleanly_when_the_server_stops(store, token):
    with ExitStack() as outliving:
        with served(store) as url:
            response = outliving.enter_context(outliving.enter_context(client(url, token)).stream("GET", "/v1/feed"))
            stream = messages(response)
            assert next(stream)[""] == "heartbeat"
        assert list(stream) == []


def test_a_bad_request_gets_a_status_and_the_route_is_described(store, http):
    assert [http.get(f"/v1/feed?after={after}").status_code for after in ("-1", "x", "", "999")] == [400, 400, 400, 409]
    writer = store.grant(tenant="acme", rights=["write"])
    assert http.get("/v1/feed", headers={"authorization": f"Bearer {writer}"}).status_code == 403
    described = http.get("/openapi.json").json()["paths"]["/v1/feed"]["get"]
    assert "text/event-stream" in described["responses"]["200"]["content"]


def test_a_remote_memory_gives_the_same_events(store, mem, url, token):
    mem.session("s").append("user", "hello", metadata={"n": 1.0})
    mem.remember("Lisbon", subjects=["ada"])
    with connect(url, token) as remote:
        found = list(follow(remote, wait=False))
        assert len(found) == 3 and found == list(follow(store.authorize(token), wait=False))
        assert remote.directory() == store.authorize(token).directory()
