"""A worker that reaches its store through a server, which takes nothing on trust."""

import signal
import subprocess
import sys
from datetime import timedelta

import httpx2
import pytest

import mnemolog
from mnemolog import connect
from mnemolog.domain.runs import journal_checks
from tests.serving import served

pytestmark = pytest.mark.embedded  # they bring their own server
KEY = "sk-" + "a1B2c3D4" * 4
WORKER = """
import os, signal, sys
from mnemolog import connect
mem = connect(sys.argv[1], sys.stdin.read())
with mem.run("job") as run:
    run.step("first", lambda: "from the first worker")
    mem.remember("The parcel is late")
    run.step("second", lambda: os.kill(os.getpid(), signal.SIGKILL))
"""


@pytest.fixture
def url(store):
    with served(store) as address:
        yield address


def token_for(store, **terms):
    return store.grant(**{"tenant": "acme", "project": "support", "user": "ada", "rights": ["read", "write"]} | terms)


@pytest.fixture
def token(store):
    return token_for(store)


@pytest.fixture
def remote(url, token):
    with connect(url, token) as connected:
        yield connected


@pytest.fixture
def post(url, token):
    def post(route, body, token=token, run=None):
        headers = {"authorization": f"Bearer {token}"} | ({"mnemolog-run": run} if run else {})
        return http.post(f"/v1/{route}", json=body, headers=headers)

    with httpx2.Client(base_url=url, trust_env=False, verify=False) as http:
        yield post


class ByHand:
    """A worker in another language."""

    def __init__(self, post, **plan):
        asked = {"plan": {"body": {"name": "job"}, "lease_micros": 10**9, **plan}, "nonce": "n" * 16}
        opened = post("worker/open", asked).json()
        self.post, self.version, self.control = post, 0, opened["terms"]["control_version"]
        self.held = {"run": opened["run"], "holder": opened["holder"]}
        self.header = "{run}:{holder}".format(**opened)

    def append(self, *entries, **changed):
        asked = {**self.held, "after": self.version, "control_version": self.control, "entries": entries, **changed}
        answer = self.post("worker/append", asked)
        self.version = answer.json().get("version") or self.version
        return answer


def start(step, value=('"some text"',), **facts):
    body = {"name": "a step", "fingerprint": "0" * 24, "value": value}
    return {"type": "step.started", "facts": {"step": step, **facts}, "body": body}


def finish(step, value=("1",), sources=(), **facts):
    return {"type": "step.finished", "facts": {"step": step, **facts}, "body": {"value": value}, "sources": sources}


def test_a_killed_worker_is_alive_until_its_lease_ends_and_is_then_resumed(url, token, remote, mem, clock):
    died = subprocess.run([sys.executable, "-c", WORKER, url], input=token, text=True, capture_output=True)
    assert died.returncode == -signal.SIGKILL, died.stderr
    for other in (mem, remote):
        with pytest.raises(mnemolog.Conflict, match="Another worker"), other.run("job"):
            pass
    clock.advance(minutes=11)
    with remote.run("job") as run:
        assert (run.resumed, run.in_doubt) == (True, ["second"])
        assert run.step("first", lambda: "again") == "from the first worker"
        record = remote.remember("The parcel is late")
        run.step("second", lambda: 2)
    assert [found.id for found in mem.records()] == [record.id]
    assert [step.attempts for step in mem.runs.steps("job")] == [1, 1, 2]
    assert mem.runs.get("job").status == "completed"


def test_every_request_writes_once_though_its_first_answer_is_lost(remote, mem, monkeypatch):
    client, sent = remote.transport.connection._client, []
    send = client.send

    def lossy(request, **options):
        sent.append(send(request, **options))
        if len(sent) % 2:
            raise httpx2.ReadError("The connection broke.")
        return sent[-1]

    def agent(opening):
        with opening("job") as run:
            found = run.step("look", lambda: "x" * 200), remote.remember("Ada likes tea"), run.resumed
            run.checkpoint("done", "x" * 200)
            return found

    monkeypatch.setattr(client, "send", lossy)
    monkeypatch.setattr("mnemolog.client.connection._FIRST_PAUSE_SECONDS", 0)
    assert agent(remote.run) == agent(remote.replay)
    assert [step.name for step in mem.runs.steps("job")] == ["look", "memory.remember", "done"]
    assert (mem.runs.get("job").status, len(mem.records()), mem.runs.drift("job")) == ("completed", 1, [])


BAD = {
    "a number twice": start(2),
    "a number skipped": start(4),
    "a later parent": start(3, parent=3),
    "a time of its own": start(3, at=2**62),
    "an end twice": finish(1),
    "an end with no start": finish(9),
    "a retry of what ended": {"type": "step.retried", "facts": {"step": 1}},
    "a lone checkpoint": {"type": "checkpoint.taken", "facts": {"step": 1}},
    "no body": {"type": "step.finished", "facts": {"step": 2}},
    "another event": {"type": "run.ended", "facts": {}},
    "a piece of the future": finish(2, [[4, 0, 1]]),
    "a piece past its text": finish(2, [[1, 0, 99]]),
    "a piece too large": finish(2, [[1, 0, 2**40]]),
    "half a text": finish(2, [[1, 0, 4]]),
    "loose JSON": finish(2, ["[1, 2]"]),
    "a tag with no value": finish(2, ['{"$":"bytes"}']),
    "a deep value": finish(2, ["[" * 400 + "]" * 400]),
    "no exception": finish(2, raised=True),
    "too many tokens": finish(2, input_tokens=2**63),
    "a negative cost": finish(2, cost=-1),
    "text for a purpose": finish(2, purposes=["Ada Lovelace"]),
    "text for a source": finish(2, sources=["Ada Lovelace"]),
}


def test_entries_that_could_not_be_folded_or_replayed_are_refused(post, mem):
    worker = ByHand(post)
    assert worker.append(start(1), finish(1), start(2)).json()["version"] == 3
    statuses = {name: worker.append(entry).status_code for name, entry in BAD.items()}
    assert statuses == dict.fromkeys(BAD, 400) | {
        "a piece too large": 413,
        "a deep value": 413,
        "text for a source": 404,
    }
    assert worker.append(finish(2), after=2).status_code == worker.append(finish(2), holder="x").status_code == 409
    assert post("worker/pause", {**worker.held, "status": "paused", "step": 2**40}).status_code == 400
    assert worker.append(finish(2, [[1, 0, 11]])).json()["version"] == 4
    assert [step.result for step in mem.runs.steps("job", values=True)] == [1, "some text"]


def test_a_plan_that_makes_no_sense_starts_nothing(post, mem):
    mem.runs.add("first", [])
    for plan in ({"cut": 0}, {"private": True}, {"parent": "first", "cut": 9}, {"lease_micros": 0}):
        asked = {"plan": {"body": {"name": "job"}, "lease_micros": 1, **plan}, "nonce": "n" * 16}
        assert post("worker/open", asked).status_code == 400
    assert len(mem.runs.list()) == 1


def test_a_step_cites_only_what_its_token_can_see(post, store, mem):
    hidden = [
        store.memory(tenant="acme", project="support", user="bob").remember("Bob's"),
        store.memory(tenant="other", project="support", user="ada").remember("Another tenant's"),
        mem.remember("Above her clearance", classification="restricted"),
    ]
    own, worker = mem.remember("Her own"), ByHand(post)
    statuses = [worker.append(start(1), finish(1, sources=[f"{r.id}.1"])).status_code for r in (*hidden, own)]
    assert statuses == [404, 404, 404, 200]
    assert [post("worker/items", {"references": [f"{r.id}.1"]}).status_code for r in (*hidden, own)] == statuses


def test_a_secret_is_refused_even_in_halves_and_the_client_redacts_it(post, store, remote, mem):
    with remote.run("careful") as run:
        store.set_policy(tenant="acme", secrets="redact")
        run.step("read", lambda: f"key {KEY}")
    assert mem.runs.step("careful", 1).result == "key [redacted api key]"
    worker = ByHand(post)
    assert worker.append(start(1, [f'"{KEY[:12]}"'])).status_code == 200
    assert "secret" in worker.append(finish(1, [[1, 0, 13], f'{KEY[12:]}"'])).json()["detail"]


@pytest.mark.parametrize("terms", [{"user": "bob"}, {"tenant": "other"}, {"project": "sales", "rights": ["all_users"]}])
def test_a_run_is_nothing_to_a_token_that_cannot_see_it(post, store, terms):
    stranger = token_for(store, **terms | {"rights": ["read", "write", *terms.get("rights", ())]})
    worker = ByHand(post)
    asked = {
        "memory/remember": {"text": "Planted"},
        "worker/append": {**worker.held, "after": 0, "control_version": 0, "entries": [start(1)]},
        "worker/pause": {**worker.held, "status": "paused", "step": 1},
        "worker/decision": {**worker.held, "step": 1},
        "worker/leave": {**worker.held, "status": "completed"},
        "worker/load": {"name": worker.held["run"]},
        "worker/items": {"references": [], "run": worker.held["run"]},
    }
    for route, body in asked.items():
        assert post(route, body, stranger, None if "worker" in route else worker.header).status_code == 404, route


def test_the_log_says_that_a_fork_is_private_and_a_write_needs_the_lease(post, mem):
    mem.runs.add("first", [])
    worker = ByHand(post, parent="first", cut=0, private=True)
    assert post("memory/remember", {"text": "Only here"}, run=worker.header).status_code == 200
    assert post("memory/remember", {"text": "No lease"}, run=worker.held["run"]).status_code == 409
    assert [found["text"] for found in post("memory/records", {}, run=worker.header).json()["result"]] == ["Only here"]
    assert mem.records() == []


def test_one_token_for_all_users_may_use_several_in_one_run_and_another_tenant_too(url, store):
    wide = store.grant(tenant="acme", project="support", rights=["read", "write", "all_users"])
    other = token_for(store, tenant="other")
    with connect(url, wide, user="ada") as ada, connect(url, wide, user="bob") as bob, connect(url, other) as far:

        def agent(opening):
            with opening("job"):
                return bob.remember("Bob likes tea"), bob.records(), far.remember("Far away")

        assert agent(ada.run) == agent(ada.replay)


def test_a_value_that_is_costly_to_join_is_sent_whole(remote, mem, monkeypatch):
    monkeypatch.setattr(journal_checks, "_PIECES_FOLLOWED", 6)
    history = []
    with remote.run("job", lease=timedelta.max) as run:
        for turn in range(8):
            history.append(f"{turn} " * 100)
            run.step("model", len, history)
    assert mem.runs.step("job", 8).inputs == {"args": [history]}
