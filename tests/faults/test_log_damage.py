"""Damage to the log's files gives `Corrupt` or the right answer, and a log known to be damaged is never vouched for."""

import random
import shutil
from contextlib import closing, suppress

import apsw
import pytest

import mnemolog
from mnemolog import Corrupt
from mnemolog.domain.batch import Origin
from mnemolog.domain.governance.upgrades import LogUpgraded
from mnemolog.domain.ids import new_id
from mnemolog.infrastructure import wal_frames
from mnemolog.infrastructure.log.commits import Write
from tests import log_files
from tests.faults import damage
from tests.faults.workloads import noting, opened

PAGE = 4096
LONG_NAME = "é" * 1000  # its row spills into a page of its own
USERS = ["user1000", "user1001", LONG_NAME]
RIGHT = {"user1000": ["private diagnosis"], "user1001": [], LONG_NAME: ["a long name"]}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A store that was closed, and a copy of it as a crash would leave it."""
    folder = tmp_path_factory.mktemp("original")
    with opened(folder / "closed") as store:
        store.memory(user="other").session("s").extend([{"role": "user", "content": "tram " * 40}] * 60)
        store.engine.log.scrub(10)
        for user, texts in RIGHT.items():
            for text in texts:
                store.memory(user=user).remember(text)
        shutil.copytree(folder / "closed", folder / "crashed", ignore=shutil.ignore_patterns("derived"))
    shutil.rmtree(folder / "closed" / "derived", ignore_errors=True)
    return folder


@pytest.fixture
def copy(original, tmp_path):
    def made(name="closed"):
        shutil.rmtree(tmp_path / "store", ignore_errors=True)
        return shutil.copytree(original / name, tmp_path / "store")

    return made


def require_right_or_refused(folder):
    """Returns whether anything was refused."""
    right = 0
    with suppress(Corrupt), mnemolog.open(folder, embedder=None) as store:
        for user in USERS:
            with suppress(Corrupt):
                assert [record.text for record in store.memory(user=user).records()] == RIGHT[user]
                right += 1
    return right < len(USERS)


def flip(file, at, bit=0):
    with file.open("rb") as opened_file:
        opened_file.seek(at)
        byte = opened_file.read(1)[0]
    damage.overwrite(file, at, bytes([byte ^ 1 << bit]))


def test_a_flipped_bit_of_the_header_misleads_no_read(copy, seed, sized, tally):
    bits = [(at, bit) for at in range(100) for bit in range(8)]
    chosen = [(20, 3), (63, 1), (63, 0), (18, 0), (68, 0), *random.Random(seed).sample(bits, sized(3, len(bits)))]
    for at, bit in chosen:
        with noting(lambda at=at, bit=bit: f"bit {bit} of byte {at}"):
            flip((folder := copy()) / "log.sqlite", at, bit)
            require_right_or_refused(folder)
    tally("trials with damaged files", len(chosen))


@pytest.mark.parametrize(("state", "name"), [("closed", "log.sqlite"), ("crashed", "log.sqlite-wal")])
def test_a_flipped_bit_gives_no_memory_to_another_user(copy, state, name, seed, sized, tally):
    data, rng = (copy(state) / name).read_bytes(), random.Random(seed)
    places = [at + 7 for at in range(len(data)) if data.startswith(b"user1000", at)]
    places += rng.sample([at for at, byte in enumerate(data) if byte], sized(4, 300))
    refused = 0
    for at in places:
        with noting(lambda at=at: f"byte {at}"):
            flip((folder := copy(state)) / name, at)
            refused += require_right_or_refused(folder)
    assert refused
    tally("trials with damaged files", len(places))


def test_a_zeroed_page_misleads_no_read(copy, sized, tally):
    data = (copy() / "log.sqlite").read_bytes()
    pages = [at for at in range(0, len(data), PAGE) if sized("éé".encode() in data[at : at + PAGE], True)]
    for at in pages:
        with noting(lambda at=at: f"page {at // PAGE + 1}"):
            damage.overwrite((folder := copy()) / "log.sqlite", at, bytes(PAGE))
            assert require_right_or_refused(folder) or not verifies(folder)
    tally("trials with damaged files", len(pages))


def verifies(folder):
    with opened(folder) as store:
        return store.verify().ok


@pytest.mark.parametrize("state", ["closed", "crashed"])
@pytest.mark.parametrize("lost_bytes", [9, 2000, PAGE, 5 * PAGE + 1])
def test_a_file_that_is_cut_short_misleads_no_read(copy, state, lost_bytes):
    file = copy(state) / "log.sqlite"
    with file.open("r+b") as cut:
        cut.truncate(file.stat().st_size - lost_bytes)
    assert require_right_or_refused(file.parent) or verifies(file.parent)


def test_damage_to_the_wal_of_an_open_store_is_refused_and_never_reaches_the_main_file(copy, monkeypatch):
    monkeypatch.setattr(wal_frames, "_INSPECTION_SECONDS", 0)
    monkeypatch.setattr(wal_frames, "_REST_PER_INSPECTION", 0)
    folder = copy("crashed")
    with opened(folder) as store:
        wal = folder / "log.sqlite-wal"
        flip(wal, wal.read_bytes().rindex(b"user1000") + 7)
        for call in (lambda: opened(folder), store.memory(user="user1001").records, store.seal):
            with pytest.raises(Corrupt, match="write-ahead log has changed"):
                call()
    with pytest.raises(Corrupt, match="has lost events"):
        opened(folder)


def test_a_crashed_store_that_another_sqlite_has_opened_is_repaired(copy):
    """The first release does this too, as it refuses the store: closing moves the WAL in, without checksums."""
    folder = copy("crashed")
    with closing(apsw.Connection(str(folder / "log.sqlite"))) as db:
        assert db.pragma("user_version") == 2
    with closing(log_files.connect(folder / "log.sqlite")) as db, pytest.raises(apsw.IOError):
        db.execute("SELECT * FROM events").fetchall()
    assert not require_right_or_refused(folder)
    with opened(folder) as store:
        assert store.verify().ok and store.seal()


def test_a_repair_blesses_no_change_to_the_last_envelope_of_a_stream(copy):
    file = copy() / "log.sqlite"
    with closing(log_files.connect(file)) as db:
        stored = db.execute("SELECT envelope FROM events ORDER BY position DESC LIMIT 1").get
    flip(file, file.read_bytes().index(stored) + stored.index(b"\xcf") + 8)  # a microsecond of its time
    with pytest.raises(Corrupt):
        opened(file.parent)


def test_a_backup_larger_than_sqlites_cache_has_its_checksums(tmp_path):
    with mnemolog.open(tmp_path / "store", embedder=None) as store:
        store.memory(user="ada").session("s").extend([{"role": "user", "content": "tram " * 2**18}] * 14)
        store.backup(tmp_path / "backup")
    with closing(log_files.connect(tmp_path / "backup" / "log.backup")) as db:
        assert (db.pragma("checksum_verification"), db.pragma("integrity_check")) == ("1", "ok")


def require_nothing_vouches(store, tmp_path, reason):
    for call in (
        store.seal,
        lambda: store.prove_inclusion(1),
        lambda: store.evidence(tmp_path / "evidence.jsonl", user="user1000"),
        lambda: store.backup(tmp_path / "backup"),
        lambda: mnemolog.export_log(store, tmp_path / "log.jsonl"),
    ):
        with pytest.raises(Corrupt, match=reason):
            call()
    assert [job.outcome for job in store.maintain(["seal"]).jobs] == ["failed"]
    assert store.seals() == []


def place_of_a_body(file):
    """That of event 40, on a page that opening the store doesn't read."""
    with closing(log_files.connect(file)) as db:
        return file.read_bytes().index(db.execute("SELECT body FROM bodies WHERE position = 40").get)


def test_a_command_that_meets_damage_leaves_no_part_of_a_shared_commit(copy):
    def add(batch):
        batch.add(Origin(""), "", batch.start(new_id()), LogUpgraded(2))

    file = copy() / "log.sqlite"
    flip(file, place_of_a_body(file))
    with opened(file.parent) as store:
        log, commands = store.engine.log, [add, lambda batch: next(batch.streams.between(39, 40)), add]
        end = log.end()
        with pytest.raises(Corrupt, match="a page is not as it was written"):
            log._commit([Write(command, True) for command in commands])
        assert log.end() == end
        assert store.verify().problems[0].position <= 40


@pytest.mark.parametrize("finder", ["a read", "verify"])
def test_a_log_found_damaged_is_not_vouched_for_by_any_process_until_it_verifies(copy, tmp_path, finder):
    file = copy() / "log.sqlite"
    at = place_of_a_body(file)
    with opened(file.parent) as store:
        store.sync()
    flip(file, at)
    with opened(file.parent) as store:
        if finder == "verify":
            assert not store.verify().ok
        else:
            with pytest.raises(Corrupt):
                store.rebuild()
    with opened(file.parent) as store:
        require_nothing_vouches(store, tmp_path, "the log is damaged")
    flip(file, at)
    with opened(file.parent) as store:
        assert store.verify().ok and store.seal()


def test_a_log_that_a_seal_shows_to_be_cut_is_not_vouched_for_until_the_loss_is_accepted(copy, tmp_path):
    folder = copy()
    with opened(folder) as store:
        store.public_key()
    later = shutil.copytree(folder, tmp_path / "later")
    with opened(later) as store:
        store.memory(user="ada").remember("Only in the later copy")
        seal = store.seal()
    with opened(folder) as store:
        assert not store.verify(against=seal).ok
        assert store.verify().ok
    with opened(folder) as store:
        require_nothing_vouches(store, tmp_path, "does not match a seal")
    assert mnemolog.accept_loss(folder).lost_position == seal.size
    with opened(folder) as store:
        assert "accepted a loss" in store.verify(against=seal).problems[0].text
        assert store.seal().epoch == 1


def test_a_foreign_seal_stops_no_sealing(copy, tmp_path):
    with opened(copy()) as store, opened(tmp_path / "other") as other:
        assert not store.verify(against=other.seal()).ok
        assert store.seal()
