import json
import shutil
import subprocess
import sys
import threading

import pytest
from msgspec.structs import replace

import mnemolog
from mnemolog.domain.governance.epochs import epoch_of
from mnemolog.formats.restore import restore
from mnemolog.infrastructure.keys import Keys

pytestmark = pytest.mark.usefixtures("people")
KILLED = """
import os, sys
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.formats.restore import restore

Eraser.plan = lambda *_: os._exit(9)
restore(sys.argv[1], sys.argv[2], receipts=sys.argv[3])
"""


@pytest.fixture
def backup(store, people, tmp_path):
    store.backup(tmp_path / "backup")
    return tmp_path / "backup"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out" / "restored"


def texts(store, user):
    return [record.text for record in store.memory(tenant="acme", user=user).records()]


def test_a_restore_begins_a_new_epoch_and_keeps_earlier_seals(store, tmp_path, target, opened):
    seal, taken = store.seal(), store.backup(tmp_path / "b", include_key=True)
    assert restore(tmp_path / "b", target, receipts=store).epoch == 1
    copy = opened(target)
    added = copy.audit.sql("SELECT type, facts FROM events WHERE position > ?", [taken.position]).fetchall()
    assert [(t, json.loads(f)) for t, f in added] == [
        ("log.restored", {"epoch": 1, "restored_position": taken.position, "told": "store"})
    ]
    assert copy.verify(against=seal).ok and copy.public_key() == store.public_key()
    assert copy.memory(tenant="acme", user="ada").artifacts.read("map.bin") == b"\xff\x00zanzibar"
    assert (epoch_of(store.engine.log), restore(tmp_path / "b", tmp_path / "again", receipts=copy).epoch) == (0, 2)


def test_a_backup_beside_a_writer_is_whole(store, mem, tmp_path, target, opened):
    stop, wrote = threading.Event(), threading.Event()

    def write():
        while not stop.is_set():
            mem.artifacts.put("log.txt", str(store.status().position))
            wrote.set()

    writer = threading.Thread(target=write)
    writer.start()
    try:
        assert wrote.wait(30)
        taken = store.backup(tmp_path / "b")
    finally:
        stop.set()
        writer.join()
    restore(tmp_path / "b", target, receipts=store)
    assert taken.blobs > 2 and opened(target).verify().ok


def test_a_backup_that_an_erasure_overtakes_starts_again(store, tmp_path, files_with):
    erased = []

    def erase_once(*_):
        erased.append(erased or store.erase(tenant="acme", user="ben"))

    assert store.backup(tmp_path / "b", progress=erase_once).blobs == 1
    assert files_with(tmp_path / "b", "zanzibar") and not files_with(tmp_path / "b", "timbuktu")


def test_a_failed_backup_leaves_nothing_and_overwrites_nothing(store, backup, target):
    with pytest.raises(mnemolog.Conflict):
        store.backup(backup)
    with pytest.raises(mnemolog.Invalid, match="inside the store"):
        store.backup(store.path / "b")
    with pytest.raises(mnemolog.Invalid, match="is a backup"):
        mnemolog.open(backup, embedder=None)
    next(store.path.glob("blobs/*/*")).write_bytes(b"damaged")
    with pytest.raises(mnemolog.Corrupt):
        store.backup(target)
    assert list(target.parent.iterdir()) == []


@pytest.mark.parametrize("form", ["object", "file", "folder", "store", "store's path"])
def test_a_later_erasure_is_applied_again(store, backup, target, tmp_path, opened, files_with, form):
    receipt, file = store.erase(tenant="acme", user="ada", reason="request 17"), tmp_path / "receipts" / "17.json"
    file.parent.mkdir()
    file.write_text(json.dumps([json.loads(receipt.to_json())] * 2, indent=2), "utf-16", newline="\r\n")
    given = {"object": [receipt], "file": file, "folder": file.parent, "store": store, "store's path": str(store.path)}
    [again] = restore(backup, target, receipts=given[form]).erasures
    assert files_with(backup, "zanzibar") and not files_with(target.parent, "zanzibar")
    assert (again.id, again.items, again.counts) == (receipt.id, receipt.items, receipt.counts)
    copy = opened(target)
    assert copy.erasures("request 17") == [again] and again.verify(copy.public_key())
    assert texts(copy, "ben") == ["Lives in timbuktu"] and copy.verify().ok


def test_what_only_a_later_version_tied_to_a_person_goes_too(store, backup, target, files_with):
    store.memory(tenant="acme", user="ben").remember("Lives with Ada", key="city", subjects=["ada"])
    restore(backup, target, receipts=store.erase(tenant="acme", user="ada"))
    assert files_with(backup, "Lives in timbuktu") and not files_with(target, "Lives in timbuktu")


def test_erasures_that_the_backup_has_or_has_no_data_for_are_passed_over(store, tmp_path, target, opened):
    store.erase(tenant="acme", user="ada")
    store.backup(tmp_path / "b")
    store.memory(tenant="new").remember("x")
    store.erase(tenant="new", everything=True)
    assert restore(tmp_path / "b", target, receipts=store.erasures()).erasures == ()
    assert opened(target).verify().ok


def test_a_hold_known_only_from_receipts_keeps_what_it_kept(store, backup, target, opened, files_with):
    held = [store.memory(tenant="acme", user=user).records()[0].id for user in ("ada", "ben")]
    hold = store.hold(tenant="acme", items=held, reason="matter 3")
    receipts = [store.erase(tenant="acme", user=user) for user in ("ada", "ben")]
    assert restore(backup, target, receipts=receipts).holds == (hold.id,)
    assert not files_with(target, "I live in")
    assert texts(opened(target), "ada") + texts(opened(target), "ben") == ["Lives in zanzibar", "Lives in timbuktu"]


def test_a_hold_released_since_the_backup_keeps_nothing(store, tmp_path, target, files_with):
    hold = store.hold(tenant="acme", user="ada", reason="matter 3")
    store.backup(tmp_path / "b")
    store.release(hold)
    restore(tmp_path / "b", target, receipts=store.erase(tenant="acme", user="ada"))
    assert not files_with(target, "zanzibar")


def test_a_surviving_store_gives_its_revocations_and_holds(store, tmp_path, target, opened):
    token = store.grant(tenant="acme", user="ben", rights=["read"])
    store.backup(tmp_path / "b")
    [grant], hold = store.grants(tenant="acme"), store.hold(tenant="acme", user="ben", reason="matter 3")
    store.revoke(grant.id, tenant="acme")
    done = restore(tmp_path / "b", target, receipts=store)
    assert (done.revoked, done.holds) == ((grant.id,), (hold.id,))
    with pytest.raises(mnemolog.Denied):
        opened(target).authorize(token).records()
    assert [(h.reason, h.active) for h in opened(target).holds()] == [("matter 3", True)]


def test_false_receipts_are_refused(store, backup, target, tmp_path):
    with mnemolog.open(tmp_path / "other", embedder=None) as other:
        other.memory(user="cy").remember("x")
        foreign = other.erase(user="cy")
    dry, real = store.erase(tenant="acme", user="ada", dry_run=True), store.erase(tenant="acme", user="ada")
    key, signature = Keys(tmp_path / "keys").sign(real.signed_bytes())
    (tmp_path / "bad.json").write_text('\n{"id": 1}')
    for given, cause in [
        (foreign, "another log"), (tmp_path / "other", "its own store"), (dry, "dry run"),
        (replace(real, items=()), "bad signature"), (replace(real, key=key, signature=signature), "doesn't know"),
        (tmp_path / "bad.json", "bad.json, line 2"), (None, "Each of receipts"),
    ]:  # fmt: skip
        with pytest.raises(mnemolog.Invalid, match=cause):
            restore(backup, target, receipts=given)
        assert list(target.parent.iterdir()) == []


def test_a_key_from_after_the_backup_must_be_vouched_for(store, backup, target, files_with):
    key, receipt = store.rotate_key(), store.erase(tenant="acme", user="ada")
    with pytest.raises(mnemolog.Invalid, match="trust="):
        restore(backup, target, receipts=receipt)
    restore(backup, target, receipts=receipt, trust=[key])
    assert not files_with(target, "zanzibar")


def test_a_supplied_key_stays_out_of_a_backup(store, tmp_path, target, files_with):
    store.seal()
    pem = (store.path / "keys" / "signing.pem").read_bytes()
    shutil.rmtree(store.path / "keys")
    with mnemolog.open(store.path, embedder=None, signing_key=pem) as keyed:
        taken, receipt = keyed.backup(tmp_path / "b"), keyed.erase(tenant="acme", user="ada")
    [again] = restore(tmp_path / "b", target, receipts=receipt, signing_key=pem).erasures
    assert again.verify(taken.key) and not taken.holds_key and not files_with(tmp_path, "PRIVATE KEY")


@pytest.mark.parametrize("part", ["log.backup", "keys/*", "blobs/*/*", "backup.json"])
@pytest.mark.parametrize("damage", [lambda f: f.write_bytes(f.read_bytes()[:-9]), lambda f: f.unlink()])
def test_a_damaged_backup_makes_no_store(store, tmp_path, target, part, damage):
    store.backup(backup := tmp_path / "backup", include_key=True)
    damage(next(backup.glob(part)))
    with pytest.raises((mnemolog.Corrupt, mnemolog.NotFound)):
        restore(backup, target, receipts=store)
    assert not target.exists()


def test_a_restore_that_is_killed_leaves_nothing_that_opens(store, backup, target, files_with):
    store.erase(tenant="acme", user="ada")
    assert subprocess.run([sys.executable, "-c", KILLED, backup, target, store.path]).returncode == 9
    [left] = target.parent.iterdir()
    assert left != target and files_with(left, "zanzibar")
    with pytest.raises(mnemolog.Invalid, match="not finished"):
        mnemolog.open(left, embedder=None)
    restore(backup, target, receipts=store)
    assert list(target.parent.iterdir()) == [target] and not files_with(target, "zanzibar")


def test_the_commands_back_up_and_restore(store, cli, target, files_with):
    assert cli.json("backup", "b", "--store", store.path)["blobs"] == 2
    assert cli("backup", "c", "--store", store.path, "--tenant", "acme").code == 2
    assert "is back" in cli.ok("restore", "b", "--without-receipts").err
    assert "already exists" in cli("restore", "b", "--without-receipts").err
    store.erase(tenant="acme", user="ada")
    assert len(cli.json("restore", "b", "--store", target, "--receipts", store.path)["erasures"]) == 1
    assert not files_with(target, "zanzibar")
