import multiprocessing
import os
import signal
from pathlib import Path

import pytest

import mnemolog
from mnemolog.operations.migration import log_copy
from mnemolog.operations.migration.store_migration import migrate

psycopg = pytest.importorskip("psycopg")
MARKER = "zanzibar-marker"


class Stop(Exception):
    pass


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    monkeypatch.setattr(log_copy, "_TRANSACTION_EVENTS", 10)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture
def url(postgres):
    return postgres.url()


@pytest.fixture(params=["to PostgreSQL", "to a folder"])
def ends(request, url, path):
    return (path, url) if request.param == "to PostgreSQL" else (url, path)


def opened(where, **options):
    return mnemolog.open(where, embedder=None, **options)


def fill(where):
    with opened(where) as store:
        for user, text in (("ada", MARKER), ("ben", "a\x00b")):
            mem = store.memory(user=user)
            mem.remember(text, key="note")
            mem.artifacts.put("notes.txt", text.encode())
            for turn in range(8):
                mem.session("s").append("user", f"{text} {turn}")
        return store.seal()


def stop_at(task, then=None):
    def progress(doing, done, total):
        if doing == task:
            (then or pytest.fail)()

    return progress


def stop():
    raise Stop


def holders(text, folder):
    return [file for file in Path(folder).rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


def test_there_and_back_keeps_digest_seals_blobs_and_key(url, path, tmp_path):
    seal, places = fill(path), {"node": tmp_path / "node", "blobs": tmp_path / "blobs"}
    there = migrate(path, url, **places)
    with opened(path) as old, opened(url, node=tmp_path / "second", blobs=places["blobs"]) as new:
        assert old.digest() == new.digest() == there.digest and new.verify(against=seal).ok
        assert (there.events, there.copied, there.blobs) == (old.status().position, there.events, 2)
    with opened(
        url, node=tmp_path / "second", blobs=places["blobs"], signing_key=Path(there.key_file).read_bytes()
    ) as new:
        new.memory(user="cy").remember("written on a node")
        later = new.seal()
    back = migrate(url, tmp_path / "back", **places)
    with opened(tmp_path / "back", create=False) as home:
        assert home.digest() == back.digest != there.digest
        assert home.verify(against=seal).ok and home.verify(against=later).ok
        assert home.memory(user="ben").artifacts.read("notes.txt") == b"a\x00b"
    assert Path(back.key_file).read_bytes() == (path / "keys/signing.pem").read_bytes()


def test_blobs_that_both_stores_share_are_not_deleted_from_under_the_source(url, path, tmp_path):
    places = {"blobs": tmp_path / "shared", "folder_blobs": tmp_path / "shared"}
    with opened(path, blobs=places["blobs"]) as store:
        first, _ = (store.memory().artifacts.put(name, b"the same bytes") for name in ("a", "b"))
        migrate(path, url, **places)
        store.erase(items=[first.id], reason="request 17")
        assert migrate(path, url, **places).blobs == 1
        assert store.memory().artifacts.read("b") == b"the same bytes"


def _killed_migration(source, target):
    log_copy._TRANSACTION_EVENTS = 10
    migrate(source, target, progress=stop_at("Copying events", lambda: os.kill(os.getpid(), signal.SIGKILL)))


def test_a_killed_migration_is_no_store_and_resumes(ends):
    source, target = ends
    seal = fill(source)
    child = multiprocessing.get_context("fork").Process(target=_killed_migration, args=ends)
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    with pytest.raises(mnemolog.Error, match="has not finished"):
        opened(target)
    done = migrate(source, target)
    assert 0 < done.copied < done.events
    assert migrate(source, target).copied == 0
    with opened(target, create=False) as store:
        assert store.digest() == done.digest and store.verify(against=seal).ok


def test_an_erasure_between_two_attempts_reaches_what_was_copied(ends, url):
    source, target = ends
    fill(source)
    with pytest.raises(Stop):
        migrate(source, target, progress=stop_at("Verifying artifacts", stop))
    with opened(source) as store:
        store.erase(user="ada", reason="request 17")
        store.memory(user="ada").remember("a stranger with the same name", key="note")
    files = Path(source).parent if target == url else target
    assert holders(MARKER, files)
    done = migrate(source, target)
    assert done.blobs == 1 and holders(MARKER, files) == []
    address, _, schema = url.partition("?schema=")
    with psycopg.connect(address) as db:
        assert not any(MARKER.encode() in (body or b"") for (body,) in db.execute(f"SELECT body FROM {schema}.bodies"))
    with opened(target) as store:
        assert [record.text for record in store.memory(user="ada").records()] == ["a stranger with the same name"]


def test_a_target_that_is_only_behind_is_brought_up_and_one_with_other_events_is_left(ends):
    source, target = ends
    fill(source)
    migrate(source, target)
    with opened(source) as store:
        store.erase(user="ada", reason="request 17")
    assert migrate(source, target).blobs == 1
    for where in ends:
        with opened(where) as store:
            store.memory().remember(f"only in {type(where).__name__}")
            digest = store.digest()
    with pytest.raises(mnemolog.Conflict, match="that the source doesn't have"):
        migrate(source, target)
    with opened(target) as store:
        assert store.digest() == digest


def test_another_log_is_never_overwritten(ends, tmp_path):
    for where in ends:
        opened(where).close()
    with pytest.raises(mnemolog.Conflict, match="that the source doesn't have"):
        migrate(*ends)
    with opened(ends[1], create=False) as store:
        assert store.status().position == 1


def test_a_source_in_use_is_not_published_and_neither_is_a_second_migration_let_in(ends):
    source, target = ends
    with opened(source) as store:
        store.memory().remember("first")

        def meanwhile():
            store.memory().remember("late")
            with pytest.raises(mnemolog.Conflict, match="Another process"):
                migrate(source, target)

        with pytest.raises(mnemolog.Conflict, match="still being used"):
            migrate(source, target, progress=stop_at("Copying events", meanwhile))
        assert migrate(source, target).digest == store.digest()


def test_wrong_places_are_refused(url, path, tmp_path):
    opened(url).close()
    for source, target in ((url, url), (path, tmp_path / "other")):
        with pytest.raises(mnemolog.Invalid, match="one of each"):
            migrate(source, target)
    with pytest.raises(mnemolog.NotFound):
        migrate(path, url)
    with pytest.raises(mnemolog.Invalid, match="inside the store"):
        migrate(path, url, blobs=path / "blobs")
    path.mkdir()
    (path / "thesis.txt").write_text("mine")
    with pytest.raises(mnemolog.Conflict, match="other files"):
        migrate(url, path)
    assert [file.name for file in path.iterdir()] == ["thesis.txt"]
