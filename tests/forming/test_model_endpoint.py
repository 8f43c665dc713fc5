import json
import logging
import queue
import threading
import traceback

import pytest

import mnemolog
from mnemolog.api.jobs import forming_job
from mnemolog.cli import main
from mnemolog.infrastructure import chat_model
from mnemolog.infrastructure.chat_model import ChatModel
from tests.forming.models import Endpoint, Parrot, never

KEY = "sk-zanzibar"


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(chat_model, "sleep", waited.append)
    return waited


@pytest.fixture
def told(mem):
    mem.session("s").append("user", "Ada likes tea")
    return mem


def test_a_rate_limit_is_waited_out(told, endpoint, waits):
    past = "Wed, 21 Oct 2015 07:28:00 GMT"
    endpoint.script = [(429, {"Retry-After": "7"}, {}), (503, {"Retry-After": past}, {}), (500, {}, {})]
    model = ChatModel(f"{endpoint.url}/", "small", api_key=f"{KEY}\n", options={"temperature": 0})
    assert told.extract("s", model=model).records[0].metadata == {"model": "small"}
    assert waits[:2] == [7, 0] and 2 <= waits[2] <= 4
    path, authorization, request = endpoint.requests[-1]
    assert (path, authorization) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (request["model"], request["temperature"]) == ("small", 0)


@pytest.mark.parametrize(
    ("script", "error"),
    [
        (["hang", "hang"], "timeout"),
        ([(429, {}, {})] * 2, "429"),
        ([(429, {"Retry-After": "3600"}, {})], "3,600 s"),
        ([(401, {}, {"error": f"wrong key {KEY}"})], "API key"),
        ([(307, {"Location": "/elsewhere"}, {})], "307"),
        ([(200, {}, {"choices": []})], "no chat completion"),
        ([(200, {}, {"choices": [{"message": {"content": None}}]})], "declined"),
        ([(200, {}, {"choices": [{"message": {"content": "[]"}, "finish_reason": "length"}]})], "cut off"),
    ],
)
def test_a_failure_loses_nothing_and_never_shows_the_key(told, endpoint, waits, path, caplog, script, error):
    caplog.set_level(logging.DEBUG)
    endpoint.script = list(script)
    model = ChatModel(endpoint.url, "small", api_key=KEY, retries=1, timeout=0.1 if error == "timeout" else 60)
    with pytest.raises(mnemolog.Unavailable, match=error) as raised:
        told.extract("s", model=model)
    assert not endpoint.script
    with told.run("r"):
        assert len(told.extract("s", model=ChatModel(endpoint.url, "small", api_key=KEY)).records) == 1
    assert KEY not in caplog.text + repr(model) + "".join(traceback.format_exception(raised.value))
    assert not any(KEY.encode() in file.read_bytes() for file in path.rglob("*") if file.is_file())


def answered(reason, text="Ada plans a trip and is", *, message=None, choice=None, **top):
    said = {"message": {"content": text, **(message or {})}, **({"finish_reason": reason} if reason else {})}
    return 200, {}, {"choices": [{**said, **(choice or {})}], **top}


def test_an_answer_that_is_not_said_to_be_finished_is_never_the_summary(told, endpoint):
    reasons = [None, "length", "model_length", "error", "abort", "insufficient_system_resource", "content_filter"]
    unfinished = [
        *map(answered, [*reasons, "refusal", "tool_calls", "pause_turn", "a_reason_of_the_future"]),
        answered("stop", choice={"finish_reason": None}),
        answered("stop", message={"refusal": "I can't help with that."}),
        answered("stop", message={"tool_calls": [{"id": "c1"}]}),
        answered("stop", choice={"error": {"code": 502}}),
        answered("stop", error={"code": 502}),
    ]
    model = ChatModel(endpoint.url, "small", retries=0)
    for response in unfinished:
        endpoint.script = [response]
        with pytest.raises(mnemolog.Unavailable):
            told.summarize("s", model=model)
    with pytest.raises(mnemolog.Unavailable, match="<think>"):
        told.summarize("s", model=lambda messages: "<think>Ada seems to like")
    assert "Ada likes tea" in str(told.context("Suggest a drink", session="s").messages)
    endpoint.script = [answered("stop", "Ada likes tea.")]
    assert told.summarize("s", model=model).version == 1


@pytest.mark.parametrize("reason", ["stop", "STOP", "eos", "eos_token", "end_turn", "stop_sequence", "COMPLETE"])
def test_each_name_for_a_finished_answer_is_accepted(endpoint, reason):
    endpoint.script = [answered(reason, "Done.", message={"refusal": None, "tool_calls": []}, error=None)]
    assert ChatModel(endpoint.url, "small")([{"role": "user", "content": "Hi"}]) == "Done."


def test_no_use_of_a_model_writes_anything_from_an_unfinished_answer(told, endpoint):
    model = ChatModel(endpoint.url, "small", retries=0)
    told.remember("Ada likes green tea")
    told.remember("Ada likes tea very much")
    records = told.records()
    for text, use in [
        ('{"facts": []}', lambda: told.extract("s", model=model)),
        ('{"decisions": []}', lambda: told.consolidate(model=model)),
        ("timeout", lambda: told.episodes.record("Book a seat", "failure", model=model)),
    ]:
        endpoint.script = [answered("abort", text)]
        with pytest.raises(mnemolog.Unavailable, match="did not say that the model finished"):
            use()
    assert (told.records(), list(told.episodes.list())) == (records, [])
    assert [record.text for record in told.extract("s", model=model).records] == ["Ada likes tea"]  # not marked as read


def test_wrong_settings_are_refused_without_being_quoted(endpoint):
    urls = [{"base_url": url} for url in ("", "v1", "http://[", endpoint.url.replace("//", f"//me:{KEY}@"))]
    for wrong in [*urls, {"api_key": f"{KEY}\né"}, {"timeout": float("nan")}, {"retries": 99}, {"options": 1}]:
        with pytest.raises(mnemolog.Invalid) as raised:
            ChatModel(**{"base_url": endpoint.url, "model": "small", **wrong})
        assert KEY not in str(raised.value)


def test_the_job_serves_each_user_and_one_bad_session_stops_no_other(store):
    for user in ("ada", "ben", "cy"):
        store.memory(user=user).session("s").append("user", f"{user} likes tea")
    everyone = store.memory(all_users=True)

    def picky(messages):
        return "?" if "ada likes" in str(messages) else Parrot()(messages)

    assert "1 failed" in store.maintain([forming_job(everyone, model=picky)]).jobs[0].error
    assert [(r.user, r.text) for r in everyone.records()] == [("ben", "ben likes tea"), ("cy", "cy likes tea")]
    results = queue.SimpleQueue()
    with store.scheduler(
        [forming_job(everyone, model=Parrot(), summarize=True, consolidate=True)], on_result=results.put
    ):
        assert results.get(timeout=30).count == 4
    before = store.status().position
    assert store.maintain([forming_job(everyone, model=never, summarize=True, consolidate=True)]).ok
    assert store.status().position == before + 1


def test_the_commands_take_the_key_from_the_environment(told, endpoint, path, monkeypatch, capsys):
    scope = ["--store", str(path), "--tenant", "acme", "--project", "support", "--user", "ada", "--embedder", "none"]

    def cli(*arguments):
        return main([*arguments, *scope]), capsys.readouterr().out

    monkeypatch.delenv("MNEMOLOG_LLM_URL", raising=False)
    assert cli("extract", "s")[0] == 2
    for name, value in {"URL": endpoint.url, "MODEL": "small", "KEY": KEY}.items():
        monkeypatch.setenv(f"MNEMOLOG_LLM_{name}", value)
    code, out = cli("extract", "s")
    assert code == 0 and "Ada likes tea" in out and endpoint.requests[0][1] == f"Bearer {KEY}"
    assert cli("summarize", "s") == (0, "Ada likes tea\n")
    assert json.loads(cli("consolidate", "--json")[1]) == {"records": [], "proposals": [], "skipped": 1}
    told.session("t").append("user", "chess")
    assert cli("form", "--review") == (0, "forming: 1 formed result\n")
