"""The client against a real server, with real tokens."""

import asyncio
import io
import json
import tracemalloc
from datetime import UTC, datetime, timedelta

import httpx2
import msgspec
import pytest

import mnemolog
from mnemolog import Conflict, Corrupt, Denied, Invalid, Unavailable, aconnect, connect
from mnemolog.client.arguments import body_of
from mnemolog.client.routes import routes
from mnemolog.engine.table import OPERATIONS
from mnemolog.formats import tandem
from tests.serving import ALL_RIGHTS, served

pytestmark = pytest.mark.embedded  # they bring their own server


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client") / "store"
    with mnemolog.open(folder, embedder=None) as opened, served(opened, page_size=2, max_page_size=3) as url:
        yield opened, url


@pytest.fixture
def token(home, request):
    return home[0].grant(tenant=request.node.name, rights=ALL_RIGHTS, clearance="restricted")


@pytest.fixture
def remote(home, token):
    with connect(home[1], token, user="ada") as connected:
        yield connected


@pytest.fixture
def local(home, token):
    return home[0].authorize(token, user="ada")


def test_every_operation_has_a_route_or_a_sender_unless_it_needs_a_model_or_a_folder(remote):
    mine = (one for one in OPERATIONS.values() if one.effect and one.group not in ("store", "audit"))
    unreachable = {one.name for one in mine if not one.served and one.name not in remote.transport.senders}
    assert unreachable == {"memory.extract", "memory.consolidate", "memory.summarize", "tandem.attach"}


def test_a_connection_has_the_same_classes_as_a_local_handle(remote, local):
    assert type(remote) is type(local)
    assert type(remote.session("s")) is type(local.session("s"))
    assert type(remote.runs.board("r")) is type(local.runs.board("r"))


def test_every_request_and_response_has_a_schema():
    shapes = [shape for call in routes() for shape in (call.request, call.response)]
    assert len(msgspec.json.schema_components(shapes)[0]) == len(shapes)


def test_every_field_of_every_request_is_described():
    schemas = msgspec.json.schema_components([route.request for route in routes()])[1]
    requests = (schemas[route.request.__name__] for route in routes())
    fields = {f"{one['title']}.{name}": field for one in requests for name, field in one["properties"].items()}
    assert len(fields) > 500 and [name for name, field in fields.items() if not field.get("description")] == []


def test_only_an_argument_that_is_its_own_default_is_left_out():
    def body(name, *arguments, **keywords):
        return body_of(OPERATIONS[name], OPERATIONS[name].bind(*arguments, **keywords).arguments)

    assert body("memory.search", "tea") == {"query": "tea"}
    assert body("memory.search", "", 0, kinds=[], where={}) == {"query": "", "k": 0, "kinds": [], "where": {}}
    assert body("runs.approve", "r", result=None) == {"name": "r", "result": None}
    assert body("session.append", "s", "user", None, tool_call_id=None)["fields"] == {"tool_call_id": None}
    for equal_to_its_default in ({"expand": False}, {"min_score": False}):
        with pytest.raises(Invalid):
            body("memory.search", "tea", **equal_to_its_default)


def test_a_connection_is_a_memory_that_keeps_its_token_to_itself(home, token, local):
    with connect(home[1] + "/", token + "\n", user="ada") as remote:
        assert isinstance(remote, mnemolog.Memory)
        assert str(remote) == str(local)
        assert token not in f"{remote!r} {remote.transport!r} {remote.session('s')!r}"
    with pytest.raises(Unavailable, match="closed"):
        remote.count()


def test_the_async_twins_reach_the_server(home, token, local):
    async def talk():
        async with await aconnect(home[1], token, user="ada") as remote:
            return await (await remote.asession("s")).aappend("user", "hi")

    assert [asyncio.run(talk())] == local.session("s").messages()


@pytest.mark.parametrize("names", [{"user": None}, {"user": ""}, {"all_users": 1}, {"timeout": 5}])
def test_a_missing_name_never_widens_a_connection(home, token, names):
    with pytest.raises(Invalid):
        connect(home[1], token, **names)


def test_a_bad_url_or_token_is_refused_without_repeating_the_token(home, token):
    for url in (token, None, f"{home[1]}?token={token}", home[1].replace("//", f"//ada:{token}@")):
        with pytest.raises(Invalid) as caught:
            connect(url, token)
        assert token not in str(caught.value)
    for wrong in (token + "x", token + "\r\nx: y", "é", "", None):
        with pytest.raises(Denied) as caught:
            connect(home[1], wrong)
        assert token not in str(caught.value)


def test_any_name_narrows_a_connection(home, token):
    name = "a&user=b/../% +é\0\n"
    with connect(home[1], token, user=name) as remote:
        assert remote.remember("x").user == name


def test_lists_follow_the_servers_pages(remote):
    chat = remote.session("s")
    sent = chat.extend({"role": "user", "content": str(n)} for n in range(8))
    assert (chat.messages(), chat.messages(limit=7), chat.messages(last=5)) == (sent, sent[:7], sent[3:])
    assert chat.messages(after=sent[0], before=sent[7]) == sent[1:7]
    records = [remote.remember(str(n)) for n in range(6)]
    assert (remote.records(), remote.records(after=records[0], limit=4)) == (records, records[1:5])


@pytest.mark.parametrize(
    "options",
    [
        {"metadata": {"a": (1,)}}, {"metadata": {1: 2}}, {"metadata": {"a": float("nan")}}, {"key": "\ud800"},
        {"metadata": {"a": b"x"}}, {"ttl": "P1D"}, {"valid_from": "2026-01-01T00:00:00Z"}, {"subjects": "ada"},
        {"valid_from": datetime.fromisoformat("2026-01-01")}, {"importance": float("nan")}, {"key": b"k"},
    ],
)  # fmt: skip
def test_what_json_would_alter_is_refused_before_it_is_sent(remote, local, options):
    remote.close()
    for memory in (local, remote):
        with pytest.raises(Invalid):
            memory.remember("x", **options)


def test_a_model_is_refused_and_never_dropped(remote):
    model = pytest.fail
    for call in (
        lambda: remote.extract("s", model=model),
        lambda: remote.consolidate(model=model),
        lambda: remote.summarize("s", model=model),
        lambda: remote.patterns.learn(model=model),
        lambda: remote.episodes.record("t", "failure", model=model),
        lambda: remote.refinements.propose("p", model=model),
    ):
        with pytest.raises(Invalid, match="model="):
            call()
    assert remote.episodes.list() == []


def test_a_tokenizer_chooses_as_it_does_embedded_and_the_receipt_lists_only_what_went_in(remote, local):
    remote.session("s").extend({"role": "user", "content": f"message {n} " + "word " * 20} for n in range(20))
    here, there = (m.context("word", session="s", budget=150, tokenizer=str.split) for m in (local, remote))
    assert (there.messages, there.tokens, there.items) == (here.messages, here.tokens, here.items)
    assert 0 < len(there.items) < 20
    assert local.receipt(there.receipt).items == local.receipt(here.receipt).items


def test_reports_keep_their_times(home, token, local):
    local.remember("x")
    at = datetime.now(UTC) + timedelta(days=1)
    with connect(home[1], token) as remote:
        here, there = (m.reports.report("beliefs", at=at) for m in (home[0].authorize(token), remote))
        assert here.rows
        assert (there.rows, there.summary) == (here.rows, here.summary)
        with pytest.raises(Invalid, match="takes no 'nope'"):
            remote.reports.report("holds", nope=1)


def test_evidence_is_written_on_the_clients_side(home, token, local, tmp_path):
    local.remember("x")
    with connect(home[1], token) as remote:
        made = remote.evidence(tmp_path / "e.jsonl", user="ada")
        with pytest.raises(Conflict):
            remote.evidence(tmp_path / "e.jsonl", user="ada")
    checked = mnemolog.verify_evidence(tmp_path / "e.jsonl", home[0].public_key())
    assert (checked.ok, checked.events, checked.header) == (True, made.events, made.header)
    assert made.receipt


def test_a_big_import_is_checked_whole_and_says_where_it_failed(remote):
    rows = [{"session": "s", "role": "user", "content": str(n)} for n in range(10_001)]
    with pytest.raises(Invalid, match=r"line 9: .*no 'session'"):
        remote.import_messages([rows[0], {"role": "user", "content": "x"}], locate=lambda: "line 9")
    assert remote.import_messages(iter(rows)).stored == len(rows)


def test_files_on_the_clients_side_can_be_imported(remote, local, tmp_path):
    (tmp_path / "a.md").write_text("# Tea\n\nSteep it.")
    mnemolog.import_documents(remote, tmp_path)
    assert len(local.documents.list()) == 1


def test_a_tandem_folder_is_refused_before_any_of_it_is_stored(remote, local, tmp_path):
    with local.run("r"):
        local.artifacts.put("a.txt", "text")
    folder = tandem.write_folder(local, "r", tmp_path)
    with pytest.raises(Invalid, match="through connect"):
        tandem.read_folder(remote, folder, name="copy")
    assert [run.name for run in local.runs.list()] == ["r"]


def test_an_artifact_is_never_held_whole(remote):
    tracemalloc.start()
    try:
        stored = remote.artifacts.put("big.bin", (bytes([n]) * 2**20 for n in range(40)))
        with remote.artifacts.open("big.bin") as file:
            size = sum(map(len, iter(lambda: file.read(2**20), b"")))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == stored.size == 40 * 2**20
    assert peak < size / 2


@pytest.mark.parametrize("name", ["../a/b.html", 'x"\r\nSet-Cookie: a=b', "日本\u202e" * 300, "..", "\0%2F?#"], ids=len)
def test_any_name_can_be_downloaded_and_a_browser_runs_none(home, token, remote, name):
    remote.artifacts.put(name, io.BytesIO(b"<script>"), media_type="text/html", metadata={"a": "é" * 100_000})
    assert remote.artifacts.read(name) == b"<script>"
    headers = {"authorization": f"Bearer {token}"}
    got = httpx2.post(f"{home[1]}/v1/artifacts/read?user=ada", json={"name": name}, headers=headers, trust_env=False)
    assert got.headers["content-type"] == "application/octet-stream"
    assert got.headers["content-disposition"].count('"') == 2
    assert got.headers["content-disposition"].startswith("attachment;")
    assert "set-cookie" not in got.headers
    assert (got.headers["x-content-type-options"], got.headers["cache-control"]) == ("nosniff", "no-store")


def test_the_streamed_routes_need_no_client(home, token, local):
    with httpx2.Client(base_url=home[1], headers={"authorization": f"Bearer {token}"}, trust_env=False) as http:
        put = [http.post("/v1/artifacts/put?user=ada&name=a.txt", content=b"hi", headers={"idempotency-key": "k"})]
        put += [http.post("/v1/artifacts/put?user=ada&name=a.txt&idempotency_key=k", content=b"hi")]
        assert [response.json()["result"]["version"] for response in put] == [1, 1]
        for query in ("", "options_bytes=x", "options_bytes=2", "name=a&trust=no"):
            assert http.post(f"/v1/artifacts/put?{query}", content=b"hi").status_code == 400
        line = json.dumps({"message": {"session": "s", "role": "user", "content": "x", "at": "2026-01-31T09:00:00Z"}})
        bad = http.post("/v1/memory/import_stream?user=ada", content=f"{line}\n{{")
        assert bad.json()["detail"].startswith("Message 2:")
        assert http.post("/v1/memory/import_stream?user=ada", content=f"\ufeff{line}\r\n\r\n").is_success
    assert local.artifacts.read("a.txt") == b"hi"
    assert [m.at for m in local.session("s").messages()] == [datetime(2026, 1, 31, 9, tzinfo=UTC)]


def test_a_damaged_artifact_is_corrupt(home, remote):
    before = set(home[0].path.glob("blobs/**/*"))
    remote.artifacts.put("a", b"to be damaged")
    (blob,) = (file for file in set(home[0].path.glob("blobs/**/*")) - before if file.is_file())
    blob.chmod(0o600)
    blob.write_bytes(b"to be DAMAGED")
    with pytest.raises(Corrupt):
        remote.artifacts.read("a")
