"""Inflating is bounded for each body, and a body that can't be read whole is never passed in silence."""

import base64
import gzip
import pickle
import tracemalloc
import zlib

import pytest

import mnemolog
from mnemolog.domain.encodings import archives
from mnemolog.domain.encodings.decoder import decoded_parts
from mnemolog.domain.secrets import Screen
from mnemolog.formats.runs import export_run
from tests.encodings.first_release import KEY

LIMIT = 2**16
SAID = "My neighbour Agnetha Vexley keeps bees"


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(archives, "INFLATED_BYTES", LIMIT)


def b64(data):
    return base64.b64encode(data).decode()


def packed(text):
    return b64(gzip.compress(text.encode()))


PADDING = ". " * (LIMIT // 3)
UNREADABLE = {
    "one large archive": packed(PADDING * 2 + SAID),
    "several small archives": [packed(PADDING), packed(PADDING + SAID)],
    "several in one string": f'["{packed(PADDING)}", "{packed(PADDING + SAID)}"]',
    "zlib": b64(zlib.compress((PADDING * 2 + SAID).encode())),
    "in a pickle": b64(pickle.dumps([gzip.compress((PADDING * 2 + SAID).encode())])),
    "an old checkpoint": {"type": "langgraph", "file_data": b64(zlib.compress((PADDING * 2 + SAID).encode()))},
    "compressed twice": b64(gzip.compress(gzip.compress(SAID.encode()))),
    "base64 in between": packed(f'{{"file": "{packed(SAID)}"}}'),
    "a wrong checksum": b64(gzip.compress(SAID.encode())[:-8] + bytes(8)),
}
READABLE = {
    "just under the limit": packed(PADDING + SAID),
    "base64 in an archive": packed(f'{{"file": "{b64(SAID.encode())}"}}'),
    "text after an archive": b64(gzip.compress(b"first ") + SAID.encode()),
    "two streams": b64(gzip.compress(SAID[:24].encode()) + gzip.compress(SAID[24:].encode())),
    "an archive in a pickle": b64(pickle.dumps([gzip.compress(SAID.encode())])),
    "text that starts as zlib does": b64(f"x^2 is what {SAID}".encode()),
}


@pytest.fixture
def value():
    return UNREADABLE["several small archives"]


def test_the_work_for_a_body_does_not_grow_with_its_archives():
    value = [packed(" " * 2**22)] * 100
    tracemalloc.start()
    try:
        size = sum(map(len, decoded_parts(value, archives.Allowance())))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == LIMIT + 1 and peak < 2**21


@pytest.mark.filterwarnings("error:find could not")
@pytest.mark.parametrize("value", READABLE.values(), ids=READABLE)
def test_each_body_has_an_allowance_of_its_own(store, mem, value):
    store.set_policy(tenant="acme", secrets="refuse")
    mem.session("s").extend([{"role": "user", "content": "Read", "file": value}] * 3)
    assert len(store.find("Vexley", tenant="acme")) == 3


def test_a_secret_in_base64_in_an_archive_is_redacted(store, mem):
    store.set_policy(tenant="acme", secrets="redact")
    stored = mem.entries.put(["file"], packed(b64(KEY.encode()))).metadata["value"]
    assert base64.b64decode(gzip.decompress(base64.b64decode(stored))) == b"[redacted api key]"


@pytest.mark.parametrize("value", UNREADABLE.values(), ids=UNREADABLE)
def test_the_allowance_notices_what_was_left_unread(value):
    allowance = archives.Allowance()
    list(decoded_parts(value, allowance))
    assert allowance.is_unreadable
    with pytest.raises(mnemolog.Invalid, match="can't be screened"):
        Screen("redact").value(value)


@pytest.mark.parametrize("policy", ["redact", "refuse"])
def test_screening_refuses_it(store, mem, value, policy):
    store.set_policy(tenant="acme", secrets=policy)
    with pytest.raises(mnemolog.Invalid, match="can't be screened"):
        mem.entries.put(["file"], value)
    with pytest.raises(mnemolog.Invalid, match="can't be screened"), mem.run("inputs") as run:
        run.step("save", lambda given: None, value)
    with pytest.raises(mnemolog.Invalid, match="can't be screened"), mem.run("result") as run:
        run.step("load", lambda: value)
    assert mem.entries.get(["file"]) is None
    assert [run.status for run in mem.runs.list()] == ["failed", "failed"]


def test_find_and_exports_say_so_and_a_replay_still_works(store, mem, value, tmp_path):
    entry = mem.entries.put(["file"], value)
    with mem.run("r") as run:
        run.step("echo", lambda given: given, value)
    with pytest.warns(UserWarning, match=f"could not read all of the items {entry.id}, ") as warned:
        assert store.find("Quennell", tenant="acme") == []
    assert str(store.audit.export(tenant="acme", user="ada").rows).count("'unreadable': True") == 3
    with mem.replay("r") as run:
        assert run.step("echo", lambda given: None, value) == value
    with pytest.raises(mnemolog.Invalid, match="redactor can't be shown"):
        export_run(mem, "r", tmp_path / "run.json", redact=str)
    store.erase(tenant="acme", items=str(warned[0].message).split("items ")[1].split(", which")[0].split(", "))
    assert store.find("echo", tenant="acme") == []


def test_a_run_that_holds_it_can_be_forked_and_replayed_under_a_later_policy(store, mem, value):
    with mem.run("r") as run:
        run.step("first", len, value)
    with mem.fork("r", "fork", after=1, live=["second"]) as run:
        assert [run.step("first", len, value), run.step("second", len, [*value, "more"])] == [2, 3]
    with pytest.raises(mnemolog.Diverged), mem.replay("r") as run:
        run.step("first", len, [*value, "more"])
    store.set_policy(tenant="acme", secrets="redact")
    with mem.replay("r") as run:
        assert run.step("first", lambda given: None, value) == 2


def test_erasure_lists_it_to_review_where_it_is_linked(store, mem, value):
    [said] = mem.session("s").extend([{"role": "user", "content": SAID}])
    for handle in (mem, store.memory(tenant="acme", user="bob")):
        with handle.run("r") as run:
            run.step("load", lambda: value)
    erasure = store.erase(tenant="acme", items=[said.id])
    listed = store.to_review(erasure.id, tenant="acme")
    assert [(found.kind, found.user, found.doubt) for found in listed] == [("step", "ada", "unreadable")]
    assert not store.audit.erased(erasure.id, tenant="acme").summary["ok"]
