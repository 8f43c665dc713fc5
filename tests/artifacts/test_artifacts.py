import hashlib
import io
import subprocess
import sys

import pytest

import mnemolog
from mnemolog.cli import main
from mnemolog.domain.artifacts import INDEXED_BYTES
from mnemolog.operations.artifacts import blobs
from tests.fakes import WordEmbedder


def files(path):
    return sorted(path.glob("blobs/*/*"))


def test_every_form_of_content_comes_back_and_shares_one_blob(mem, path, tmp_path):
    data = "café".encode()
    (tmp_path / "f").write_bytes(data)
    for content in (data, memoryview(data), "café", tmp_path / "f", io.BytesIO(data), iter([b"c", b"", "afé"])):
        stored = mem.artifacts.put("../a", content)
        assert (mem.artifacts.read(stored), stored.sha256) == (data, hashlib.sha256(data).hexdigest())
    assert len(files(path)) == 1 and stored.sha256 not in str(files(path))
    assert mem.artifacts.read(mem.artifacts.put("empty", b"")) == b""


def test_versions_are_kept_and_listed(mem):
    put = mem.artifacts.put
    one, other, two = put("a", "1", session="s"), put("b", "x"), put("a", "2")
    assert mem.artifacts.versions("a") == [one, two]
    assert mem.artifacts.get("a") == mem.artifacts.get(one.id) == two
    assert mem.artifacts.read("a", version=1) == mem.artifacts.read(one) == b"1"
    assert mem.artifacts.list(limit=1) + mem.artifacts.list(after=other) == [other, two]
    assert (mem.artifacts.list(session="s"), mem.artifacts.list(session="t")) == ([one], [])
    with pytest.raises(mnemolog.NotFound):
        mem.artifacts.get("a", version=3)


def test_users_share_neither_artifacts_nor_blobs(store, mem, path):
    ben, mine = store.memory(tenant="acme", project="support", user="ben"), mem.artifacts.put("a", "secret")
    for name in ("a", mine.id, mine):
        with pytest.raises(mnemolog.NotFound):
            ben.artifacts.read(name)
    assert ben.search("secret") == ben.artifacts.list() == []
    ben.artifacts.put("a", "secret")
    assert len({file.name for file in files(path)}) == 2


def test_a_key_makes_a_retry_harmless(mem, path):
    assert mem.artifacts.put("a", "1", idempotency_key="k") == mem.artifacts.put("a", "1", idempotency_key="k")
    with pytest.raises(mnemolog.Conflict):
        mem.artifacts.put("a", "2", idempotency_key="k")
    assert len(files(path)) == 1


def test_a_refused_put_leaves_nothing(mem, path):
    for content in (None, {"a": 1}, [b"x", 1], "hi \ud83d", path / "absent"):
        with pytest.raises(mnemolog.Invalid):
            mem.artifacts.put("a", content)
    with pytest.raises(mnemolog.Invalid):
        mem.artifacts.put("a", "x", media_type="text/plain\r\nX: y")
    with pytest.raises(mnemolog.NotFound):
        mem.artifacts.put("a", "x", sources=["nothing"])
    assert files(path) == mem.artifacts.list() == []


@pytest.mark.parametrize("damage", [b"hellO", b"hell", b"hello!", None])
def test_damage_is_found_on_read_and_by_verify_and_a_put_repairs_it(store, mem, path, damage):
    mem.artifacts.put("a", b"hello")
    (file,) = files(path)
    file.unlink() if damage is None else file.write_bytes(damage)
    with pytest.raises(mnemolog.Corrupt), mem.artifacts.open("a") as content:
        content.read(5)
    (problem,) = store.verify().problems
    assert ("missing" if damage is None else "altered") in problem.text
    mem.artifacts.put("a", b"hello")
    assert store.verify().ok


def test_a_dead_writers_file_goes_and_a_live_ones_stays(store, mem, path):
    code = """import mnemolog, os, sys
mnemolog.open(sys.argv[1], embedder=None).memory().artifacts.put("a", (n or os._exit(0) for n in [b"x", b""]))"""
    subprocess.run([sys.executable, "-c", code, path], check=True)
    left, its_lock = files(path)

    def chunks():
        yield b"a"
        assert store.tidy() == 0 and not left.exists() and not its_lock.exists()
        yield b"b"

    assert mem.artifacts.read(mem.artifacts.put("a", chunks())) == b"ab"


def test_a_delete_spares_a_blob_that_a_put_has_named_since(store, mem, path):
    engine, before = store.engine, store.status().position
    mem.artifacts.put("a", "x")
    assert blobs.discard(engine, list(engine.blobs.names()), before) == 0
    (file,) = files(path)
    file.with_name("ab").write_text("stray")
    assert "tidy" in store.verify().caveats[-1]
    assert (store.tidy(), files(path)) == (1, [file])
    engine.blobs.delete_partition(file.parent.name)
    assert files(path) == []


def test_search_gives_the_best_passage_of_the_latest_version_once(path):
    with mnemolog.open(path, embedder=WordEmbedder()) as store:
        mem = store.memory()
        mem.artifacts.put("notes", "an old zebra")
        latest = mem.artifacts.put("notes", "filler " * 500 + "a striped zebra " + "filler " * 500 + "zebra")
        (hit,) = mem.search("striped zebra", kinds=["artifact"])
        assert (hit.kind, hit.item) == ("artifact", latest) and "striped zebra" in hit.text and len(hit.text) <= 700
        digest = store.digest()
        store.rebuild()
        assert store.digest() == digest


def test_only_the_start_of_text_is_indexed(mem):
    mem.artifacts.put("long", "early " + " " * INDEXED_BYTES + "late")
    mem.artifacts.put("picture", b"\xff\x00 hidden")
    assert [len(mem.search(word)) for word in ("early", "late", "hidden", "picture")] == [1, 0, 0, 1]


def agent(mem, text="first draft"):
    stored = mem.artifacts.put("a", text)
    return stored, mem.artifacts.read("a"), mem.artifacts.list(), list(mem.search("draft"))


def test_a_replay_sees_what_the_run_saw_and_writes_nothing(store, mem):
    with mem.run("r", session="s"):
        seen = agent(mem)
    mem.artifacts.put("a", "second draft")
    digest = store.digest()
    with mem.replay("r"):
        assert agent(mem) == seen
    assert store.digest() == digest
    assert mem.artifacts.list(run="r") == mem.artifacts.list(session="s") == [seen[0]]
    with pytest.raises(mnemolog.Diverged), mem.replay("r"):
        agent(mem, "another draft")


def test_a_recorded_search_holds_no_copy_of_an_artifact(store, mem):
    mem.artifacts.put("a", "a draft about zanzibar")
    before = store.status().position
    with mem.run("r"):
        assert "zanzibar" in mem.search("draft")[0].text
    bodies = [e.payload or b"" for events in store.engine.log.between(before, store.status().position) for e in events]
    assert bodies and b"zanzibar" not in b"".join(bodies)


def test_a_fork_reads_what_was_shared_then_and_writes_in_private(mem):
    mem.artifacts.put("a", "before")
    with mem.run("r") as run:
        run.checkpoint("start", {})
        mem.artifacts.put("a", "after")
    with mem.fork("r", "f", at="start") as run:
        run.checkpoint("start", {})
        assert mem.artifacts.read("a") == b"before"
        mem.artifacts.put("a", "private")
        assert mem.artifacts.read("a") == b"private"
    assert mem.artifacts.read("a") == b"after"


def test_the_commands_never_make_a_path_of_a_name_or_overwrite_unasked(path, tmp_path, capsysbinary):
    def cli(*words):
        return main([*map(str, words), "--store", str(path), "--embedder", "none"]), capsysbinary.readouterr().out

    source, copy = tmp_path / "in", tmp_path / "out"
    source.write_bytes(b"\xff\x00")
    assert cli("artifacts", "put", source, "--name", "../x")[0] == 0
    assert cli("artifacts", "get", "../x") == (0, b"\xff\x00")
    assert b"../x" in cli("artifacts", "list")[1] and b"../x" in cli("search", "x", "--kind", "artifact")[1]
    assert [cli("artifacts", "get", "../x", "-o", copy)[0] for _ in range(2)] == [0, 1]
    files(path)[0].write_bytes(b"no")
    assert cli("artifacts", "get", "../x", "-o", copy, "--force")[0] == 1
    assert copy.read_bytes() == b"\xff\x00" and sorted(tmp_path.iterdir()) == [source, copy, path]


def test_artifacts_and_sessions_are_listed_as_they_were_known(mem, clock):
    first, then = mem.artifacts.put("notes.txt", "one"), clock()
    clock.advance(days=1)
    mem.artifacts.put("notes.txt", "two")
    mem.session("later").append("user", "hello")
    assert (mem.artifacts.list(known_at=then), mem.sessions(known_at=then)) == ([first], [])
