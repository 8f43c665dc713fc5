import http.client
import json
import re
from contextlib import asynccontextmanager, closing
from datetime import timedelta

import httpx2
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

import mnemolog
import mnemolog.server
from mnemolog.engine.table import OPERATIONS
from mnemolog.server.limits import Buckets
from tests.serving import ALL_RIGHTS, running

pytestmark = pytest.mark.embedded
REMEMBER, RECORDS = "/v1/memory/remember", "/v1/memory/records"


def bearer(token, **more):
    return {"Authorization": f"Bearer {token}", **more}


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json().keys() == {"type", "title", "status", "detail"} and response.json()["status"] == status
    return response.json()["detail"]


def test_only_the_live_record_comes_back(serve, store, token, mem):
    mem.remember("Ada lives in Oslo", key="city")
    live = mem.remember("Ada lives in Lisbon", key="city")
    reviewer = store.memory(tenant="acme", project="support", user="ada", actor="grace")
    reviewer.review(mem.propose("Ada lives in Rome").id, approve=False)
    client = serve()

    def ask(name, **body):
        return client.post(f"/v1/memory/{name}", json=body, headers=bearer(token)).json()["result"]

    assert [record["text"] for record in ask("records")] == [live.text]
    assert [hit["text"] for hit in ask("search", query="Ada lives")["hits"]] == [live.text]
    assert ask("get", key="city")["text"] == live.text and ask("count") == 1
    assert re.findall("Oslo|Lisbon|Rome", json.dumps(ask("context", query="Ada lives")["messages"])) == ["Lisbon"]


def test_every_failure_is_a_problem_that_leaks_nothing(serve, token, path, monkeypatch, caplog):
    client = serve()
    client.headers.update(bearer(token))
    problem(client.get("/nowhere"), 404)
    problem(wrong := client.get(REMEMBER), 405)
    assert "POST" in wrong.headers["allow"]
    problem(client.post("/v1/memory/get", json={"key": "none"}), 404)
    problem(client.post("/v1/memory/grant", json={}), 403)
    for body in (b"{", b"[]", b"\xff", b'{"text": 1}', b'{"text": "\\ud83d"}', b'{"text":"x","txet":1}', b"[" * 10**5):
        problem(client.post(REMEMBER, content=body), 400)
    for error, status in (
        (KeyError("private words"), 500),
        (mnemolog.Corrupt(path), 500),
        (mnemolog.Unavailable(path), 503),
    ):

        def fail(*_, error=error):
            raise error

        monkeypatch.setattr(OPERATIONS["memory.pins"], "function", fail)
        detail = problem(client.post("/v1/memory/pins"), status)
        assert "private" not in detail and str(path) not in detail
    assert "KeyError" in caplog.text and "private" not in caplog.text


def test_a_query_never_widens_a_handle_by_mistake(serve, store):
    client = serve()
    client.headers.update(bearer(store.grant(tenant="acme", rights=ALL_RIGHTS)))
    end = store.status().position
    for query in ("usr=ada", "user=", "user", "user=a&user=b", "all_users=1", "all_users=", "user=%ff", "tenant=b"):
        problem(client.post(f"{REMEMBER}?{query}", json={"text": "x"}), 400)
    assert store.status().position == end
    me = client.get("/v1/me", params={"user": "a/b &é"}).json()["result"]
    assert (me["tenant"], me["user"], me["tenant_wide"]) == ("acme", "a/b &é", False)
    assert (me["grant"], set(me["rights"])) == (store.grants(tenant="acme")[0].id, set(ALL_RIGHTS))


def test_keys_encodings_and_pages(serve, token, mem):
    client = serve(page_size=2, max_page_size=3)
    client.headers.update(bearer(token))
    first = client.post(REMEMBER, json={"text": "one"}, headers={"Idempotency-Key": '"k"'})
    assert client.post(REMEMBER, json={"text": "one", "idempotency_key": "k"}).json() == first.json()
    problem(client.post(REMEMBER, json={"text": "two"}, headers={"Idempotency-Key": "k"}), 409)
    problem(client.post(REMEMBER, json={"text": "x", "idempotency_key": "j"}, headers={"Idempotency-Key": "k"}), 400)
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-8"):
        assert client.post(REMEMBER, content='{"text":\r\n"é"}'.encode(encoding)).json()["result"]["text"] == "é"
    pages = [client.post(RECORDS).json()]
    while pages[-1]["next"]:
        pages.append(client.post(RECORDS, json={"after": pages[-1]["next"]}).json())
    assert [len(page["result"]) for page in pages] == [2, 2, 1]
    assert [record["id"] for page in pages for record in page["result"]] == [record.id for record in mem.records()]
    capped = client.post(RECORDS, json={"limit": 50}).json()
    assert len(capped["result"]) == 3 and capped["next"]


def test_a_body_is_limited_and_never_read_for_a_dead_token(serve, store, token, mem):
    client = serve(max_body_bytes=100)
    body = json.dumps({"text": "x" * 90}).encode()
    for content in (body, iter([body[:60], body[60:]])):
        assert "100 bytes" in problem(client.post(REMEMBER, content=content, headers=bearer(token)), 413)
    assert mem.records() == []
    store.revoke(token)
    for headers in (bearer(token), bearer("mnl_unknown"), {}):
        with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=10)) as connection:
            connection.request("POST", REMEMBER, headers=headers | {"Transfer-Encoding": "chunked"})  # none follows
            assert connection.getresponse().status == 401


def test_a_token_in_use_dies_when_it_expires_or_its_user_is_erased(serve, store, token, clock):
    client, brief = serve(), store.grant(tenant="acme", ttl=timedelta(seconds=60))
    assert [client.post(RECORDS, headers=bearer(one)).status_code for one in (brief, token)] == [200, 200]
    clock.advance(seconds=61)
    problem(client.post(RECORDS, content=b"{", headers=bearer(brief)), 401)
    store.erase(tenant="acme", user="ada", reason="request")
    problem(refused := client.post(RECORDS, headers=bearer(token)), 401)
    assert refused.headers["www-authenticate"].startswith("Bearer")


@pytest.mark.parametrize("text", ["fine", ""])
def test_a_write_under_a_token_that_was_just_revoked_is_a_401(serve, store, token, mem, text):
    client = serve()
    client.post(REMEMBER, json={"text": "before"}, headers=bearer(token)).raise_for_status()
    store.revoke(token)
    problem(client.post(REMEMBER, json={"text": text}, headers=bearer(token)), 401)
    assert [record.text for record in mem.records()] == ["before"]


def test_a_grant_has_a_rate_of_its_own(serve, store, token):
    client, other = serve(rate_limit=1, burst=3), store.grant(tenant="acme")
    answers = [
        client.get("/v1/me", params={"agent": f"a{n}"} if n % 2 else {}, headers=bearer(token)) for n in range(20)
    ]
    assert [answer.status_code for answer in answers[:3]] == [200, 403, 200]
    limited = [answer for answer in answers if answer.status_code == 429]
    assert problem(limited[0], 429) and limited[0].headers["retry-after"] == "1"
    assert client.get("/v1/me", headers=bearer(other)).status_code == 200


def test_a_bucket_refills_up_to_its_burst():
    times = iter([0, 0, 0, 0.25, 0.5, 100, 100, 100])
    buckets = Buckets(2, 2, lambda: next(times))
    assert [buckets.take("a") for _ in range(8)] == [0, 0, 0.5, 0.25, 0, 0, 0, 0.5]


def test_strangers_can_add_only_so_much_to_the_log(serve, store, token):
    store.revoke(token)
    client = serve(refusals_per_hour=3)
    problem(client.post(RECORDS, headers=bearer("mnl_first")), 401)
    end = store.status().position
    for n in range(10):
        problem(client.post(RECORDS), 401)
        problem(client.post(RECORDS, headers=bearer(f"mnl_{n}")), 401)
    assert store.status().position == end + 2
    for _ in range(10):
        problem(client.post(RECORDS, headers=bearer(token)), 401)
    assert store.status().position == end + 5  # strangers did not use up the revoked token's allowance


def test_monitoring_is_open_and_names_no_tenant(serve, token):
    client = serve(upkeep=True)
    client.post(f"{RECORDS}?user=ada", headers=bearer(token))
    client.get("/acme")
    assert [client.get(path).json()["status"] for path in ("/healthz", "/readyz")] == ["ok", "ready"]
    text = client.get("/metrics").text
    assert f'mnemolog_requests_total{{route="{RECORDS}",status="200"}} 1.0' in text
    assert 'mnemolog_view_lag_events{view="items"}' in text and not re.search("acme|ada|support", text)


def test_an_auditor_seals_and_verifies_and_learns_nothing_of_other_tenants(serve, store, path):
    client, auditor = serve(), store.grant(tenant="acme", rights=["audit", "all_users"])

    def ask(name, token=auditor, **body):
        return client.post(f"/v1/store/{name}", json=body, headers=bearer(token))

    seal = ask("seal", idempotency_key="k").json()["result"]
    store.memory(tenant="rival", user="bo").remember("plans")
    erasure = store.erase(tenant="rival", user="bo", reason="request")
    assert ask("seal", idempotency_key="k").json()["result"] == seal
    rival = store.grant(tenant="rival", rights=["audit", "all_users"])
    assert ask("seal", rival, idempotency_key="k").json()["result"]["size"] > seal["size"]
    assert ask("seals", limit=1).json() == {"result": [seal], "next": seal["size"]}
    assert ask("public_key").json()["result"] == store.public_key()
    verdict = ask("verify", against=seal["text"], key=store.public_key())
    assert verdict.json()["result"]["ok"] and verdict.json()["result"]["sealed"] == seal["size"]
    assert erasure.id in str(store.verify(against=seal["text"])) and erasure.id not in verdict.text
    assert str(path) not in ask("status").raise_for_status().text
    for terms in ({"rights": ["audit"]}, {"rights": ["read", "all_users"]}, {"rights": ALL_RIGHTS, "project": "p"}):
        narrow = store.grant(tenant="acme", **terms)
        for name in ("seal", "seals", "verify", "public_key", "status"):
            problem(ask(name, narrow), 403)


def test_a_host_mounts_it_under_a_prefix(store, token):
    app = mnemolog.server.create_app(store)

    @asynccontextmanager
    async def lifespan(_):
        async with app.lifespan():
            yield

    host = Starlette(routes=[Mount("/memory", app)], lifespan=lifespan)
    with (
        running(uvicorn.Server(uvicorn.Config(host, log_config=None))) as url,
        httpx2.Client(trust_env=False) as client,
    ):
        written = client.post(f"{url}/memory{REMEMBER}", json={"text": "mounted"}, headers=bearer(token))
        assert written.json()["result"]["text"] == "mounted"
        assert client.get(f"{url}/memory/openapi.json").json()["servers"] == [{"url": "/memory"}]
        problem(client.get(f"{url}/memory/v1/me"), 401)
