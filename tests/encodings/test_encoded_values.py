"""Text in base64, compressed, pickled or in another character set is read like any other."""

import base64
import gzip
import json
import pickle
import random
import zlib

import httpx2
import pytest

import mnemolog
from mnemolog.domain.encodings.archives import Allowance
from mnemolog.domain.encodings.decoder import decoded_parts, may_be_encoded
from mnemolog.domain.secrets import Screen
from mnemolog.formats.runs import export_run, replay_file
from mnemolog.integrations.http import recording_client

KEY = "sk-" + "a1B2c3D4e5F6g7H8i9J0" * 2
SAID = f"Dr Иванова Quennell has the key {KEY} now???"
CLEAN = SAID.replace(KEY, "[redacted api key]")


def b64(data):
    return base64.b64encode(data).decode()


def from_url(url):
    return base64.b64decode(url.partition(",")[2]).decode()


# How each form is written, and read back.
IN_JSON = {
    "data URL": (lambda text: f"data:text/plain;base64,{b64(text.encode())}", from_url),
    "document block": (lambda text: {"data": b64(text.encode())}, lambda v: base64.b64decode(v["data"]).decode()),
    "URL-safe": (
        lambda t: base64.urlsafe_b64encode(t.encode()).decode(),
        lambda v: base64.urlsafe_b64decode(v).decode(),
    ),
    "JSON in a string": (
        lambda text: json.dumps({"data": b64(text.encode()), "other": "Lisbon12"}),
        lambda line: base64.b64decode(json.loads(line)["data"]).decode(),
    ),
    "pickle": (lambda t: b64(pickle.dumps({"a": (t, 1)})), lambda v: pickle.loads(base64.b64decode(v))["a"][0]),
    "gzip": (lambda t: b64(gzip.compress(t.encode())), lambda v: gzip.decompress(base64.b64decode(v)).decode()),
}
IN_STEPS = IN_JSON | {
    "bytes": (str.encode, bytes.decode),
    "UTF-16": (lambda text: text.encode("utf-16"), lambda data: data.decode("utf-16")),
    "zlib": (lambda text: zlib.compress(text.encode()), lambda data: zlib.decompress(data).decode()),
    "pickled bytes": (lambda t: pickle.dumps(bytearray(t.encode()), 5), lambda v: pickle.loads(v).decode()),
}


def step_value(form):
    write, read = IN_STEPS[form]
    return lambda run: read(run.step("load", lambda: {"value": write(SAID)})["value"])


def http_body(charset):
    def ask(run):
        headers = {"content-type": f"text/plain; charset={charset}"}
        provider = httpx2.MockTransport(lambda _: httpx2.Response(200, content=SAID.encode(charset), headers=headers))
        return recording_client(transport=provider).get("http://provider.test/file").text

    return ask


CHARSETS = ("cp1251", "shift_jis", "utf-16", "utf-16-le")
in_a_run = pytest.mark.parametrize(
    "ask", [*map(step_value, IN_STEPS), *map(http_body, CHARSETS)], ids=[*IN_STEPS, *CHARSETS]
)


@in_a_run
def test_a_steps_encoded_text_is_found_exported_and_erased(store, tmp_path, ask):
    mem = store.memory(user="ada")
    with mem.run("r") as run:
        ask(run)
    assert len(store.find("Иванова Quennell")) == 1
    assert "Иванова Quennell" in str(store.audit.export(user="ada").rows)
    export_run(mem, "r", tmp_path / "r.jsonl", redact=lambda text: text.replace("Иванова", "X"))
    with replay_file(tmp_path / "r.jsonl") as (run, _):
        assert ask(run) == SAID.replace("Иванова", "X")
    store.erase(items=[mem.session("s").append("user", SAID).id])
    assert len(store.find("Quennell")) == 0


@in_a_run
def test_a_steps_encoded_secret_is_redacted(store, ask):
    store.set_policy(secrets="redact")
    for enter, expected in ((store.memory().run, SAID), (store.memory().replay, CLEAN)):
        with enter("r") as run:
            assert ask(run) == expected


@pytest.mark.parametrize("form", IN_JSON)
def test_a_messages_encoded_text_is_screened_found_and_exported(store, form):
    (write, read), chat = IN_JSON[form], store.memory(user="ada").session("s")
    message = {"role": "user", "content": "See the file", "file": write(SAID)}
    store.set_policy(secrets="refuse")
    with pytest.raises(mnemolog.Invalid, match="api key"):
        chat.extend([message])
    store.set_policy(secrets="redact")
    chat.extend([message])
    assert read(chat.messages()[0].fields["file"]) == CLEAN
    assert len(store.find("Иванова Quennell")) == 1
    assert CLEAN in str(store.audit.export(user="ada").rows)


def test_a_text_file_is_read_in_the_character_set_that_it_names(store):
    store.memory(user="ada").artifacts.put("a.txt", SAID.encode("cp1251"), media_type="text/plain; charset=cp1251")
    assert len(store.find("Иванова")) == 1
    assert SAID in str(store.audit.export(user="ada").rows)


def test_a_pickle_is_read_without_being_loaded(store):
    class Unloadable:
        def __reduce__(self):
            return int, ("Quennell is no number",)

    store.memory().session("s").extend([{"role": "user", "content": "", "state": b64(pickle.dumps(Unloadable()))}])
    assert len(store.find("Quennell")) == 1


def test_a_key_that_is_also_valid_base64_is_still_a_key():
    key = b64(b"a client's own password 1234567890")
    assert Screen("redact").value({"api_key": key, "note": f'api_key="{key}"'}) == {
        "api_key": "[redacted api key]",
        "note": 'api_key="[redacted api key]"',
    }


def test_ordinary_messages_are_not_parsed_by_a_search():
    assert not may_be_encoded(b'{"message":{"role":"assistant","content":"Ada lives in Lisbon."},"id":"0123456789ab"}')


def test_damaged_values_are_read_as_far_as_they_go_and_never_changed():
    chance = random.Random(0)
    wholes = [pickle.dumps(["a name", b"bytes", 1.5], 5), gzip.compress(b"words " * 9), "word".encode("utf-16")]
    wholes.append(b'data: {"delta":"a"}\n\ndata: {"choices":[{"index":[],"delta":{"content":"b"}}],"delta":"c"}\n\n')
    for _ in range(2000):
        data = bytearray(chance.choice(wholes))
        data[chance.randrange(len(data))] = chance.randrange(256)
        data = bytes(data[: chance.randrange(1, 2 * len(data))])
        value = [b64(data), {"$": "bytes", "v": b64(data)}, data.decode("latin-1")]
        json.dumps(list(decoded_parts(value, Allowance(), in_step=True)), ensure_ascii=False).encode()
        assert Screen("redact", passes_unreadable=True).value(value, tagged=True) == value
    assert next(decoded_parts(b64(gzip.compress(b"Quennell " * 9)[:-8]), Allowance())).startswith("Quennell")
