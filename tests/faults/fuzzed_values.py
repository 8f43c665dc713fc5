"""Arguments, recorded values and HTTP bodies to fuzz. The targets are as in `fuzzed_files`."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx2
import msgspec
import pytest

import mnemolog
from mnemolog.client import problems
from mnemolog.client.routes import routes
from mnemolog.integrations.http import RecordingTransport
from mnemolog.server.requests import decoded
from tests.faults import garbling
from tests.serving import ALL_RIGHTS, served
from tests.transport import conftest as provider

WHEN = datetime(2026, 1, 1, tzinfo=UTC)
QUERIES = ['where did Ada "move" on 3 March 2026?', "tea 2 weeks ago, or in May 2025", "C++ AND 部署 2026-03-22"]
WHERE = {"n": {"$gte": 1, "$lt": 9.5}, "topic": {"$in": ["tea", None]}, "tags": {"$contains": "a", "$exists": True}}
of_arguments = partial(garbling.of_value, others=garbling.PYTHON)


def with_keywords(bench, random, method, keywords):
    """Only a value changes: a wrong keyword is Python's to refuse."""
    name = random.choice(sorted(keywords))
    return method(**keywords | {name: bench.change(of_arguments, random, keywords[name])})


def queries(bench):
    def attempt(random):
        query = bench.change(garbling.of_text, random, random.choice(QUERIES))
        random.choice((bench.memory.search, bench.memory.context))(query)

    return attempt


def filters(bench):
    search = {"k": 5, "where": WHERE, "kinds": ["record"], "since": WHEN, "valid_at": None, "weights": {"recency": 1}}
    choices = [(partial(bench.memory.search, "tea"), search), (bench.memory.records, {"where": WHERE})]
    return lambda random: with_keywords(bench, random, *random.choice(choices))


def cursors(bench):
    memory, chat = bench.memory, bench.memory.session("s")
    first, last = (message.id for message in chat.messages())
    choices = [
        (chat.messages, {"after": first, "before": last, "last": 2}),
        (memory.records, {"after": f"{memory.records()[0].id}.1", "limit": 2}),
        (memory.sessions, {"after": memory.sessions()[0].id, "limit": 2}),
        (memory.runs.list, {"after": memory.runs.list()[0].id, "limit": 2}),
        (memory.artifacts.list, {"after": f"{memory.artifacts.list()[0].id}.1", "limit": 2}),
        (memory.episodes.list, {"after": memory.episodes.list()[0].id, "limit": 2}),
        (partial(memory.runs.steps, "r"), {"after": 1, "limit": 2}),
        (memory.feed, {"after": 3, "limit": 2}),
    ]
    return lambda random: with_keywords(bench, random, *random.choice(choices))


def step_values(bench):
    def attempt(random):
        value, memory = bench.change(of_arguments, random, bench.typed), bench.stranger()
        with memory.run("r") as run:
            run.step("echo", lambda given: given, value)
        with memory.replay("r") as run:
            run.step("echo", pytest.fail, value)

    return attempt


def step_trees(bench):
    """What a run from elsewhere may hold in place of a typed value, a reference to an item or an exception."""
    steps, item = list(bench.memory.runs.dump("r").steps), {"$": "item", "v": f"{bench.memory.records()[0].id}.1"}
    hits = {"$": "hits", "v": [[{"$": "hit", "v": [item, 0.5, None]}], None, "user", None]}
    steps += [mnemolog.StepData("cite", result=tree) for tree in (item, hits)]

    def attempt(random):
        step, name = random.choice(steps), f"run {bench.attempts}"
        result = bench.change(garbling.of_value, random, step.result)
        bench.memory.runs.add(name, [mnemolog.StepData("one", result=result, raised=step.raised)], by_order=True)
        bench.read_back(bench.memory, name)

    return attempt


REMOTE_CALLS = [
    lambda mem: mem.remember("Tea", key="k", valid_from=WHEN, ttl=timedelta(days=900), triple=("a", "b", "c")),
    lambda mem: mem.session("s").append("user", [{"type": "text", "text": "Hi"}], at=WHEN, metadata={"n": 1}),
    lambda mem: mem.session("s").extend([{"role": "tool", "content": "1", "at": WHEN, "subjects": ["ada"]}]),
    lambda mem: mem.session("s").messages(last=2),
    lambda mem: mem.records(limit=2, known_at=WHEN + timedelta(days=900)),
    lambda mem: mem.search("tea notes", 3, where={"n": {"$ne": 5}}, weights={"recency": 0.5}, expand=1),
    lambda mem: mem.context("tea", session="s", budget=500),
    lambda mem: mem.episodes.record(task="Book", outcome="failure", errors=["Full"], steps=[{"name": "find"}]),
    lambda mem: mem.contracts.replace([{"kind": "message", "keep": timedelta(days=900)}]),
    lambda mem: mem.entries.put(["a", "b"], {"n": [1]}),
    lambda mem: mem.documents.put("guide", "# One\n\nText"),
    lambda mem: mem.runs.steps("own", values=True, limit=3),
    lambda mem: mem.feed(after=0, limit=3),
]


def _exchanges(bench):
    """A client, and the path, request and answer of each call that it made to a real server."""
    seen, token = [], bench.store.grant(tenant="acme", agent="helper", rights=ALL_RIGHTS)
    bench.store.authorize(token).runs.add("own", [mnemolog.StepData("one", result=1)])
    with served(bench.store) as url:
        remote = bench.cleanup.enter_context(mnemolog.connect(url, token))
        remote.transport.connection._client.event_hooks = {"response": [seen.append]}
        last = [(call(remote), seen[-1])[1] for call in REMOTE_CALLS]
    return remote, [(answer.request.url.path, answer.request.content, answer.content) for answer in last]


def wire_requests(bench):
    by_path, exchanges = {call.path: call for call in routes()}, _exchanges(bench)[1]
    memory = bench.store.memory(tenant="acme", agent="helper")

    def attempt(random):
        path, request, _ = random.choice(exchanges)
        body = json.dumps({key: one for key, one in json.loads(request).items() if key != "idempotency_key"}).encode()
        call = by_path[path]
        msgspec.json.encode(call.invoke(memory.transport, decoded(bench.damaged(random, body), call.request)))

    return attempt


def wire_answers(bench):
    remote, exchanges = _exchanges(bench)
    problem = msgspec.json.encode(problems.problem_of(mnemolog.Invalid("No.")))
    remote.transport.connection._client.close()

    def attempt(random):
        number = random.randrange(len(exchanges))
        status, body = (400, problem) if bench.attempts and random.random() < 0.1 else (200, exchanges[number][2])
        # The damaged answer comes once. After it the server is as if gone, or a `next` could be followed for ever.
        answers = [httpx2.Response(status, content=bench.damaged(random, body))]
        transport = httpx2.MockTransport(lambda _: answers.pop() if answers else httpx2.Response(404))
        remote.transport.connection._pool = httpx2.Client(transport=transport)
        REMOTE_CALLS[number](remote)

    return attempt


def _provider_answer(bench, random):
    whole, events = random.choice((provider.chat, provider.responses, provider.messages))()
    headers = {"content-type": "application/json", "retry-after": "Sun, 22 Mar 2026 09:14:00 +0100"}
    headers |= {"location": "https://[::1]:80/a?key=b"}
    if random.random() < 0.3:
        name = random.choice(sorted(headers))
        odd = bench.change(garbling.of_bytes, random, headers[name].encode())
        headers[name] = random.choice(
            (odd, bench.change(garbling.of_text, random, headers[name]).encode(errors="replace"))
        )
    if random.random() < 0.4:
        return headers, bench.damaged(random, json.dumps(whole | {"next_token": "t", "error": None}).encode())
    lines = bench.damaged(random, "\n".join(map(json.dumps, events)).encode()).split(b"\n")
    return headers | {"content-type": "text/event-stream"}, b"".join(b"data: %b\n\n" % line for line in lines)


def provider_streams(bench):
    """Whatever a provider sends reaches the caller as it was sent, when recorded and when replayed."""

    def attempt(random):
        (headers, body), memory = _provider_answer(bench, random), bench.stranger()
        status, asked = random.choice((200, 200, 429)), json.dumps({"model": "m", "messages": [{"a": "b"}]}).encode()
        asked = bench.damaged(random, asked) if random.random() < 0.2 else asked
        chunks = [body[start : start + 50] for start in range(0, len(body), 50)]
        live = httpx2.MockTransport(lambda _: httpx2.Response(status, headers=headers, content=iter(chunks)))
        for entered in (memory.run, memory.replay):
            with entered("r"), httpx2.Client(transport=RecordingTransport(live)) as client:
                answer = client.post("http://model.test/", content=asked, headers={"content-type": "application/json"})
                assert (answer.status_code, answer.content) == (status, body)

    return attempt


TARGETS = {
    "queries": queries,
    "filters": filters,
    "cursors": cursors,
    "step-values": step_values,
    "step-trees": step_trees,
    "wire-requests": wire_requests,
    "wire-answers": wire_answers,
    "provider-streams": provider_streams,
}
