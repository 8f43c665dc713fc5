"""Copies of one log that name the same place for blobs never delete each other's."""

import shutil
import subprocess
import sys

import pytest

import mnemolog

KILLED = """
import os, sys
import mnemolog
from mnemolog.operations.storage import transfer

transfer.chunks_of = lambda *_: os._exit(9)
store = mnemolog.open(sys.argv[1], embedder=None)
store.backup(sys.argv[3]) if sys.argv[2] == "backup" else mnemolog.export_log(store, sys.argv[3])
"""


def files_of(store, user="ada"):
    return store.memory(user=user).artifacts


def restored(live, target, work):
    with mnemolog.open(**live) as store:
        store.backup(work / "backup")
        mnemolog.restore(work / "backup", target, receipts=store)


def imported(live, target, work):
    with mnemolog.open(**live) as store:
        mnemolog.export_log(store, work / "log.jsonl")
        mnemolog.import_log(work / "log.jsonl", target)


def copied(live, target, work):
    shutil.copytree(live["path"], target)


@pytest.fixture
def live(tmp_path, place, impatient):
    """The arguments that open a store in which Ada and Ben each have a file."""
    arguments = {"path": tmp_path / "live", "blobs": place, "embedder": None}
    with mnemolog.open(**arguments) as store:
        for user in ("ada", "ben"):
            files_of(store, user).put("old", f"q{user}")
    return arguments


def require_apart(original, copy):
    for number, store in enumerate((original, copy)):
        files_of(store, "cy").put("new", f"only in {number}")
    original.erase(user="ada")
    copy.erase(user="ben")
    assert original.maintain().ok and copy.maintain().ok
    assert (files_of(original, "ben").read("old"), files_of(copy).read("old")) == (b"qben", b"qada")
    assert [files_of(store, "cy").read("new") for store in (original, copy)] == [b"only in 0", b"only in 1"]
    assert original.verify().ok and copy.verify().ok


@pytest.mark.parametrize("make", [restored, imported, copied])
def test_upkeep_and_erasure_stay_in_their_own_copy(live, tmp_path, make):
    make(live, tmp_path / "copy", tmp_path)
    with mnemolog.open(**live | {"path": tmp_path / "copy"}) as copy, mnemolog.open(**live) as original:
        require_apart(original, copy)


@pytest.mark.parametrize("make", [restored, imported, copied])
def test_a_copy_that_replaces_the_original_takes_over_and_erases_for_good(live, tmp_path, place, contents, make):
    make(live, tmp_path / "copy", tmp_path)
    shutil.rmtree(live["path"])
    with mnemolog.open(**live | {"path": tmp_path / "copy"}) as copy:
        assert any("other_copies" in caveat for caveat in copy.verify().caveats)
        assert copy.tidy(other_copies=True) == 2
        assert not any("other_copies" in caveat for caveat in copy.verify().caveats)
        files_of(copy).put("new", "qada again")
        copy.erase(user="ada")
        assert files_of(copy, "ben").read("old") == b"qben"
    assert b"qada" not in b"".join([*contents(place).values(), *contents(str(tmp_path / "copy")).values()])


def test_a_renamed_folder_is_the_same_store(live, tmp_path, place, contents):
    with mnemolog.open(**live | {"path": live["path"].rename(tmp_path / "renamed")}) as store:
        store.erase(user="ada")
    assert b"".join(contents(place).values()) == b"qben"


@pytest.mark.parametrize("place", ["folder"], indirect=True)
def test_a_place_without_marks_goes_to_the_store_that_names_all_its_blobs(live, tmp_path, place, contents):
    """The first release wrote no marks, and no note of its place."""
    shutil.copytree(live["path"], tmp_path / "older")
    with mnemolog.open(**live) as store:
        files_of(store).put("newer", "qada again")
        shutil.rmtree(f"{place}/{store.status().log_id}/copies")
    for folder in (live["path"], tmp_path / "older"):
        (folder / "blobs.elsewhere").unlink()
    with mnemolog.open(**live | {"path": tmp_path / "older"}) as older, mnemolog.open(**live) as store:
        assert older.tidy() == 0 and files_of(store).read("newer") == b"qada again"
        store.erase(user="ada")
    assert b"qada again" not in b"".join(contents(place).values())


def test_a_migration_and_a_restore_onto_postgres_get_areas_of_their_own(live, postgres, tmp_path, monkeypatch):
    first, second, place = postgres.url(), postgres.url(), live["blobs"]
    mnemolog.migrate(live["path"], first, node=tmp_path / "a", blobs=place, folder_blobs=place)
    with mnemolog.open(first, node=tmp_path / "a", blobs=place, embedder=None) as original:
        token = original.grant(user="ben")
        original.backup(tmp_path / "backup")
        original.revoke(token)
        monkeypatch.setenv("MNEMOLOG_NODE", str(tmp_path / "a"))
        with pytest.raises(mnemolog.Conflict, match="new folder"):
            mnemolog.restore(tmp_path / "backup", second, receipts=original)
        monkeypatch.setenv("MNEMOLOG_NODE", str(tmp_path / "b"))
        monkeypatch.setenv("MNEMOLOG_BLOBS", place)
        done = mnemolog.restore(tmp_path / "backup", second, receipts=original)
        with mnemolog.open(second, embedder=None) as copy:
            assert [grant.active for grant in copy.grants()] == [False] and copy.public_key() == done.key
            require_apart(original, copy)
    with mnemolog.open(**live) as folder:
        assert folder.verify().ok


@pytest.mark.parametrize(("kind", "cleaner"), [("backup", "open"), ("export", "tidy"), ("backup", "another backup")])
def test_what_a_killed_backup_or_export_left_is_deleted(tmp_path, contents, kind, cleaner):
    (out := tmp_path / "out").mkdir()
    with mnemolog.open(tmp_path / "live", embedder=None) as store:
        store.memory(user="ada").remember("qada " * 5000)
        files_of(store).put("old", "x")
        assert subprocess.run([sys.executable, "-c", KILLED, store.path, kind, out / "monday"]).returncode == 9
        assert b"qada" in b"".join(contents(str(out)).values())
        if cleaner == "open":
            mnemolog.open(store.path, embedder=None).close()
        elif cleaner == "tidy":
            assert store.tidy() == 1
        else:
            with mnemolog.open(tmp_path / "other", embedder=None) as other:
                other.backup(out / "tuesday")
        assert [path.name for path in out.iterdir() if path.name != "tuesday"] == []
