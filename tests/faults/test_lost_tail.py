"""A log that has lost acknowledged events says so, with no seal and no views, until its owner decides what to do."""

import json
import shutil

import pytest

import mnemolog
from mnemolog import Corrupt
from mnemolog.cli import main
from mnemolog.domain.events import Mark
from mnemolog.infrastructure.log.end_mark import EndMark
from tests.faults import damage
from tests.faults.workloads import opened

NO_VIEWS = shutil.ignore_patterns("derived")


def remember(store, numbers):
    for number in numbers:
        store.memory(user="ada").remember(f"fact {number:03}")


@pytest.fixture
def crashed(tmp_path):
    """Five facts in the main file and ten in the WAL. `older.sqlite` is the main file as it was after two."""
    live = tmp_path / "live"
    with opened(live) as store:
        token = store.grant(user="ada", rights=["read"])
        remember(store, range(2))
    shutil.copy(live / "log.sqlite", tmp_path / "older.sqlite")
    with opened(live) as store:
        remember(store, range(2, 5))
        store.memory(user="ben").session("s").extend([{"role": "user", "content": "tram " * 40}] * 40)
    with opened(live) as store:
        remember(store, range(5, 15))
        store.revoke(token)
        return shutil.copytree(live, tmp_path / "store", ignore=NO_VIEWS), token


def flip_the_wal(folder):
    wal = folder / "log.sqlite-wal"
    damage.overwrite(wal, wal.read_bytes().index(b"fact 008"), b"g")


def put_back_an_older_file(folder):
    shutil.copy(folder.parent / "older.sqlite", folder / "log.sqlite")


def delete(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


@pytest.mark.parametrize(
    "harms",
    [
        [flip_the_wal],
        [lambda folder: damage.overwrite(folder / "log.sqlite-wal", 17, b"salt")],
        [delete("log.sqlite-wal")],
        [put_back_an_older_file],
        [put_back_an_older_file, delete("log.sqlite-wal")],
        [delete("log.sqlite")],
        [delete("log.sqlite", "log.end")],
        [delete("log.sqlite", "log.sqlite-wal", "log.sqlite-shm")],
    ],
)
def test_a_loss_is_reported_at_every_opening(crashed, harms):
    folder, _ = crashed
    for harm in harms:
        harm(folder)
    for create in (True, False):
        with pytest.raises(Corrupt, match="Restore"):
            mnemolog.open(folder, embedder=None, create=create)


def test_a_refusal_keeps_the_damaged_wal_for_whoever_can_mend_it(crashed):
    folder, _ = crashed
    flip_the_wal(folder)
    with pytest.raises(Corrupt, match="has lost events"):
        opened(folder)
    wal = folder / "log.sqlite-wal"
    damage.overwrite(wal, wal.read_bytes().index(b"gact 008"), b"f")
    with opened(folder) as store:
        assert store.memory(user="ada").count() == 15


def test_an_accepted_loss_is_logged_and_suspends_tokens_whose_revocation_may_be_lost(crashed, capsys):
    folder, token = crashed
    flip_the_wal(folder)
    main(["accept-loss", "--store", str(folder), "--json"])
    done = json.loads(capsys.readouterr().out)
    assert (done["epoch"], len(done["suspended"])) == (1, 1) and done["kept_position"] < done["lost_position"]
    with opened(folder) as store:
        assert store.memory(user="ada").count() == 8
        with pytest.raises(mnemolog.Denied):
            store.authorize(token).records()
        logged = store.audit.sql("SELECT position FROM events WHERE type = 'log.loss_accepted'").fetchall()
        assert logged == [(done["kept_position"] + 1,)]
        assert store.verify().ok and store.seal().epoch == 1
    with pytest.raises(mnemolog.Conflict, match="not known to have lost"):
        mnemolog.accept_loss(folder)


def test_a_wal_whose_first_frames_hide_newer_pages_is_refused(tmp_path):
    """The checkpoint has copied every frame, so the log's end is there, while its middle is as it once was."""
    with opened(tmp_path / "live") as store:
        store.memory(user="ben").session("s").extend([{"role": "user", "content": "tram " * 40}] * 100)
    with opened(tmp_path / "live") as store:
        remember(store, range(3))
        store.memory(user="ben").session("s").extend([{"role": "user", "content": "tram " * 40}] * 400)
        store.engine.log.rows("PRAGMA wal_checkpoint(PASSIVE)")
        folder = shutil.copytree(tmp_path / "live", tmp_path / "store", ignore=NO_VIEWS)
    wal = folder / "log.sqlite-wal"
    damage.overwrite(wal, wal.read_bytes().index(b"fact 002"), b"g")
    for call in (opened, mnemolog.accept_loss):
        with pytest.raises(Corrupt):
            call(folder)


def test_lost_read_receipts_and_a_damaged_mark_raise_no_alarm(tmp_path):
    with opened(tmp_path / "live") as store:
        remember(store, range(3))
    with opened(tmp_path / "live") as store:
        store.memory(user="ada").records()
        folder = shutil.copytree(tmp_path / "live", tmp_path / "store")
    (folder / "log.sqlite-wal").unlink()
    with opened(folder) as store:
        end = store.engine.log.end()
    damage.misspell(folder / "log.end", end.hash)
    with opened(folder) as store:
        assert store.memory(user="ada").count() == 3 and store.verify().ok


def test_a_process_that_is_late_with_its_mark_covers_no_newer_one(tmp_path):
    early, late = EndMark(tmp_path), EndMark(tmp_path)
    early.record(Mark(8, b"8" * 32))
    late.record(Mark(7, b"7" * 32))
    assert late.read() == Mark(8, b"8" * 32)
