"""Text that a stream splits over its chunks is found, erased, screened and exported like any other."""

import json
import random
from dataclasses import dataclass

import anthropic
import httpx2
import openai
import pytest

import mnemolog
from mnemolog.domain.encodings import decoder
from mnemolog.domain.encodings.chunks import may_spell, spread
from mnemolog.domain.erasure import texts
from mnemolog.formats.runs import export_run, replay_file
from mnemolog.integrations.http import credentials, recording_client

KEY = "sk-" + "a1B2c3D4e5F6g7H8i9J0" * 2
SAID = f"Zoë Quennell has the key {KEY} now"
CLEAN = "Zoë Quennell has the key [redacted api key] now"


def cut(text, size=5):
    return [text[start : start + size] for start in range(0, len(text), size)]


def client(sdk, events, newline="\n"):
    body = "".join(f"event: {e.get('type', 'chunk')}{newline}data: {json.dumps(e)}{newline * 2}" for e in events)
    headers = {"content-type": "text/event-stream"}
    provider = httpx2.MockTransport(lambda request: httpx2.Response(200, text=body, headers=headers))
    return sdk(api_key="unused", http_client=recording_client(transport=provider))


def chat_chunks(choices, newline="\n"):
    events = [{"object": "chat.completion.chunk", "choices": [choice]} for choice in choices]
    return client(openai.OpenAI, events, newline).chat.completions.create(model="m", messages=[], stream=True)


def two_choices(run, text):
    choices = [{"index": i, "delta": {"content": t}} for piece in cut(text) for i, t in enumerate(("other ", piece))]
    return "".join(c.choices[0].delta.content for c in chat_chunks(choices, "\r\n") if c.choices[0].index == 1)


def with_logprobs(run, text):
    tokens = [{"token": piece, "logprob": -1.0, "bytes": list(piece.encode())} for piece in cut(text)]
    choices = [{"index": 0, "delta": {"content": t["token"]}, "logprobs": {"content": [t]}} for t in tokens]
    chunks = [chunk.choices[0] for chunk in chat_chunks(choices)]
    answer = "".join(chunk.delta.content for chunk in chunks)
    assert "".join(chunk.logprobs.content[0].token for chunk in chunks if chunk.logprobs) in ("", answer)
    return answer


def tool_arguments(run, text):
    pieces = cut(json.dumps({"note": text}))
    calls = [{"index": i, "function": {"arguments": t}} for piece in pieces for i, t in enumerate((piece, " "))]
    chunks = chat_chunks({"index": 0, "delta": {"tool_calls": [call]}} for call in calls)
    received = [chunk.choices[0].delta.tool_calls[0] for chunk in chunks]
    return json.loads("".join(call.function.arguments for call in received if call.index == 0))["note"]


def response_events(text):
    return [
        {"type": f"response.{kind}.delta", "item_id": kind, "output_index": 0, "delta": delta}
        for piece in cut(text)
        for kind, delta in (("output_text", piece), ("reasoning_text", "hm"))
    ]


def responses(run, text):
    events = client(openai.OpenAI, response_events(text)).responses.create(model="m", input="hi", stream=True)
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


def anthropic_messages(run, text):
    first, *rest = cut(text, 7)
    message = {"id": "m", "role": "assistant", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}}
    events = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": first}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": t}} for t in rest),
        {"type": "message_stop"},
    ]
    with client(anthropic.Anthropic, events).messages.stream(model="m", max_tokens=9, messages=[]) as stream:
        return stream.get_final_text()


def parsed_events(run, text):
    events = run.step("model", lambda: response_events(text))
    return "".join(event["delta"] for event in events if event["item_id"] == "output_text")


def sdk_objects(run, text):
    kind = openai.types.chat.ChatCompletionChunk
    fields = {"id": "c", "created": 1, "model": "m", "object": "chat.completion.chunk"}
    made = [kind(**fields, choices=[{"index": 0, "delta": {"content": piece}}]) for piece in cut(text)]
    return "".join(chunk.choices[0].delta.content for chunk in run.step("model", lambda: made))


def strings(run, text):
    chunks = run.step("model", lambda: cut(text))
    return run.step("join", "".join, chunks) if KEY in text else "".join(chunks)


def raw_bytes(run, text):
    return b"".join(run.step("model", lambda: cut(text.encode(), 3))).decode()


@dataclass
class Chunk:
    text: str


def own_objects(run, text):
    return "".join(chunk.text for chunk in run.step("model", lambda: list(map(Chunk, cut(text)))))


every_stream = pytest.mark.parametrize(
    "ask",
    [
        *(two_choices, with_logprobs, tool_arguments, responses, anthropic_messages),
        *(parsed_events, sdk_objects, strings, raw_bytes, own_objects),
    ],
)


@every_stream
def test_a_split_name_is_found_exported_and_erased_as_a_copy(store, ask):
    mem, text = store.memory(user="ada"), "I met Zoë Quennell at the clinic"
    with mem.run("r") as run:
        assert ask(run, text) == text
    assert len(store.find("Zoë Quennell")) == 1
    assert "Quennell at the clinic" in str(store.audit.export(user="ada").rows)
    store.erase(items=[mem.session("s").append("assistant", text).id])
    assert len(store.find("Quennell")) == 0
    with pytest.raises(mnemolog.Erased), mem.replay("r") as run:
        ask(run, text)


@every_stream
def test_a_split_secret_is_redacted_and_the_stream_still_replays(store, ask):
    store.set_policy(secrets="redact")
    mem = store.memory(user="ada")
    with mem.run("r") as run:
        assert ask(run, SAID) == SAID
    with mem.replay("r") as run:
        assert ask(run, SAID) == CLEAN
    assert len(store.find(KEY[-12:])) == 0


@every_stream
def test_a_split_secret_is_refused(store, ask):
    store.set_policy(secrets="refuse")
    with pytest.raises(mnemolog.Invalid, match="api key"), store.memory(user="ada").run("r") as run:
        ask(run, SAID)
    assert len(store.find(KEY[-12:])) == 0


@every_stream
def test_a_run_export_redacts_a_split_name(store, tmp_path, ask):
    mem, text = store.memory(user="ada"), "I met Dr Quennell at the clinic"
    with mem.run("r") as run:
        ask(run, text)
    export_run(mem, "r", tmp_path / "r.json", redact=lambda text: text.replace("Quennell", "Someone"))
    with replay_file(tmp_path / "r.json") as (run, _):
        assert ask(run, text) == "I met Dr Someone at the clinic"


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ([KEY, "other", KEY, KEY], ["[redacted api key]", "other", "[redacted api key]", "[redacted api key]"]),
        (["a word ", KEY[:30], KEY[30:] + " more"], ["a word ", "[redacted api key]", " more"]),
        (["4111 1111", " 1111 1111", " ok"], ["[redacted card number]", "", " ok"]),
        (['{"card": 4111111111111111}', "x"], ['{"card": "[redacted card number]"}', "x"]),
    ],
)
def test_redacting_a_list_leaves_its_other_items(store, given, kept):
    store.set_policy(secrets="redact")
    mem = store.memory(user="ada")
    with mem.run("r") as run:
        run.step("list", lambda: given)
    with mem.replay("r") as run:
        assert run.step("list", list) == kept


def test_an_answer_that_is_not_streamed_loses_its_tokens_with_its_secret(store):
    store.set_policy(secrets="redact")
    tokens = [{"token": piece, "logprob": -1.0} for piece in cut(SAID)]
    answer = {"choices": [{"message": {"content": SAID}, "logprobs": {"content": tokens}}]}
    http = recording_client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json=answer)))
    for enter in (store.memory().run, store.memory().replay):
        with enter("r"):
            received = http.post("http://provider.test/chat").json()
    assert received == {"choices": [{"message": {"content": CLEAN}, "logprobs": {"content": []}}]}


@pytest.mark.parametrize("edited", ["", "abcdef", "aXf", "abXXXXXXcdef", "Xabcdef", "abcdefX", "abcabcdef", "f"])
def test_an_edited_text_is_cut_into_as_many_pieces(edited):
    pieces = spread(["ab", "", "cd", "ef"], edited)
    assert "".join(pieces) == edited and len(pieces) == 4


def test_a_growing_history_is_decoded_once(store, monkeypatch):
    def looks(turns):
        mem, history, seen = store.memory(tenant=str(turns)), [], []
        with mem.run("r") as run:
            for turn in range(turns):
                history.append({"role": "user", "content": f"{turn} " * 300})
                run.step("model", len, history)
        with monkeypatch.context() as patch:
            patch.setattr(texts, "may_be_encoded", seen.append)
            assert len(store.find("absent", tenant=str(turns))) == 0
        return sum(map(len, seen))

    assert 0 < looks(120) < 3 * looks(40)


def test_plain_streams_steps_and_messages_are_never_decoded(store, mem, monkeypatch):
    said, looks = mem.session("s").extend([{"role": "user", "content": "Agnetha Vexley keeps bees"}]), []
    with mem.run("plain") as run:
        run.step("model", lambda given: {"role": "assistant", "content": "Fine", "tags": ["a", "b"]}, ["Hello"])
    monkeypatch.setattr(decoder, "decode", lambda value, allowance: looks.append(value))
    assert len(store.find("Vexley", tenant="acme")) == 1
    store.erase(tenant="acme", items=[said[0].id])
    monkeypatch.setattr(credentials, "decode", lambda value, allowance: looks.append(value))
    monkeypatch.setattr(credentials, "without_credentials", lambda value, *_: looks.append(value))
    body = "".join(f"data: {json.dumps({'delta': piece})}\n\n" for piece in cut("The key and the token are 0 or 1"))
    headers = {"content-type": "text/event-stream"}
    provider = httpx2.MockTransport(lambda request: httpx2.Response(200, text=body, headers=headers))
    with mem.run("streamed"):
        recording_client(transport=provider).get("http://provider.test/", headers={"authorization": f"Bearer {KEY}"})
    assert looks == []


def test_the_quick_look_at_a_stream_misses_no_credential_however_it_is_cut_or_escaped():
    chance = random.Random(0)
    for _ in range(2000):
        secret = "".join(chance.choices("abAB01/+=-\\u", k=chance.randrange(20, 40)))
        text = f'say "{secret}"\n'
        cuts = sorted(chance.choices(range(len(text)), k=chance.randrange(30)))
        body = "\n".join(json.dumps({"delta": text[a:b]}) for a, b in zip([0, *cuts], [*cuts, None], strict=True))
        body = body.replace(*chance.choice([("", ""), ("/", "\\/"), ("+", "\\u002B"), ("=", "\\u003d")]))
        assert may_spell(body, [secret])
    assert not may_spell('{"delta":"sk-a1B2"}\n{"delta":"J0"}', [KEY])


@pytest.mark.parametrize("name", ["access_token", "Access_Token", "\\u0061ccess\\u005Ftoken"])
def test_a_credential_in_one_event_is_withheld_however_its_name_is_written(mem, path, name):
    body = f'data: {{"delta":"a"}}\n\ndata: {{"{name}" : "sesame-1234"}}\n\n'
    headers = {"content-type": "text/event-stream"}
    provider = httpx2.MockTransport(lambda request: httpx2.Response(200, text=body, headers=headers))
    with mem.run("r"):
        recording_client(transport=provider).get("http://provider.test/")
    with mem.replay("r"):
        replayed = recording_client(transport=provider).get("http://provider.test/").text
    assert replayed.startswith('data: {"delta":"a"}') and "[redacted]" in replayed and "sesame" not in replayed
