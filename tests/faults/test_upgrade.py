"""A first-release log gets its checksums when it is opened, whatever happens meanwhile."""

import json
import os
import random
import shutil
import signal
from contextlib import closing
from datetime import datetime
from multiprocessing import get_context

import apsw
import msgspec
import pytest

import mnemolog
from mnemolog.domain.events import Envelope
from mnemolog.infrastructure.log import opening
from tests.faults import damage, faulty_disk
from tests.faults.power_cuts import Recording
from tests.faults.workloads import noting
from tests.releases.make_store import STORES

RELEASED = STORES / "format-1"
KEPT = json.loads((RELEASED / "kept.json").read_text(encoding="utf-8"))
SEAL = (RELEASED / "seal.txt").read_text(encoding="utf-8")


def fresh(tmp_path):
    shutil.rmtree(tmp_path / "store", ignore_errors=True)
    return shutil.copytree(RELEASED / "store", tmp_path.resolve() / "store")


def opened(folder):
    return mnemolog.open(folder, embedder=None, clock=lambda: datetime.fromisoformat(KEPT["now"]))


def rows(folder):
    with closing(apsw.Connection(f"file:{folder / 'log.sqlite'}?immutable=1", apsw.SQLITE_OPEN_URI | 1)) as db:
        return [[row[:5] for row in db.execute(f"SELECT * FROM {table}")] for table in ("events", "bodies", "names")]


def require_upgraded(folder):
    with opened(folder) as store:
        assert not store.engine.log.check(lambda events, total: None)[1]
    assert rows(folder) == rows(RELEASED / "store")
    assert (folder / "log.sqlite").read_bytes()[20] == 8
    assert holders_of_content(folder) == {"log.sqlite"} and not (folder / "log.damaged").exists()


def holders_of_content(folder):
    return {file.name for file in folder.iterdir() if file.is_file() and b"Lisbon" in file.read_bytes()}


def changes_of_an_upgrade(folder):
    with faulty_disk.installed() as disk, disk.watched_by(Recording(folder)) as recording:
        opened(folder).close()
        recording.mark()
    return recording


def some(changes, count, rng):
    """Every change that is no write, since the steps lie between those, and some of the writes."""
    writes = [number for number, io in enumerate(changes) if io.kind == "write"]
    steps = [number for number, io in enumerate(changes) if io.kind in ("sync", "truncate", "delete")]
    return range(len(changes)) if count is None else sorted([*steps, *rng.sample(writes, count)])


def die_at(folder, number):
    def watch(io):
        if io.kind != "read" and next(counter) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    counter = iter(range(10**9))
    with faulty_disk.installed() as disk, disk.watched_by(watch):
        opened(folder).close()


def test_it_survives_a_kill_at_any_point_and_leaves_no_copy(tmp_path, seed, sized, tally):
    changes, folder = [], fresh(tmp_path)
    with faulty_disk.installed() as disk, disk.watched_by(lambda io: io.kind == "read" or changes.append(io)):
        opened(folder).close()
    numbers = some(changes, sized(6, None), random.Random(seed))
    for number in numbers:
        with noting(lambda number=number: f"--seed {seed}: killed at {number}, the {changes[number]}"):
            child = get_context("fork").Process(target=die_at, args=(fresh(tmp_path), number))
            child.start()
            child.join()
            assert child.exitcode == -signal.SIGKILL
            assert holders_of_content(folder) <= {"log.sqlite", "log.sqlite-wal"}
            require_upgraded(folder)
    tally("kills", len(numbers))


def test_it_survives_a_power_cut_at_any_point(tmp_path, seed, sized, tally):
    rng, recording = random.Random(seed), changes_of_an_upgrade(fresh(tmp_path))
    numbers = some(recording.changes, sized(4, None), rng)
    for number in numbers:
        with noting(lambda number=number: f"--seed {seed}: cut at {number}, the {recording.changes[number]}"):
            shutil.rmtree(tmp_path / "store")
            recording.cut(number, rng, tmp_path / "store")
            require_upgraded(tmp_path / "store")
    tally("power cuts", len(numbers))


def open_and_write(folder, barrier, number):
    barrier.wait()
    with opened(folder) as store:
        store.memory(user="newcomer").remember(f"Note {number}")


def test_many_processes_may_open_it_at_once(tmp_path, sized):
    context = get_context("fork")
    for _ in range(sized(1, 20)):
        folder, barrier = fresh(tmp_path), context.Barrier(5)
        children = [context.Process(target=open_and_write, args=(folder, barrier, n)) for n in range(5)]
        for child in children:
            child.start()
        assert [child.join() or child.exitcode for child in children] == [0] * 5
        with opened(folder) as store:
            assert store.memory(user="newcomer").count() == 5
            assert store.verify(against=SEAL, key=KEPT["key"]).ok


def test_it_waits_until_the_first_release_has_closed_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "UPGRADE_WAIT_SECONDS", 0.1)
    folder = fresh(tmp_path)
    with closing(apsw.Connection(str(folder / "log.sqlite"))) as db:
        assert db.pragma("user_version") == 1
        with pytest.raises(mnemolog.Unavailable, match="earlier release"):
            opened(folder)
    require_upgraded(folder)


def change_a_streams_last_envelope(file):
    with closing(apsw.Connection(str(file))) as db:
        db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        position, stored = db.execute("SELECT position, envelope FROM events WHERE topic LIKE 'items.read%'").fetchone()
        envelope = msgspec.msgpack.decode(stored)
        envelope[Envelope.__struct_fields__.index("actor")] = "0" * 24
        db.execute("UPDATE events SET envelope = ? WHERE position = ?", (msgspec.msgpack.encode(envelope), position))


def change_a_name(file):
    with closing(apsw.Connection(str(file))) as db:
        db.execute("UPDATE names SET name = 'adb' WHERE name = 'ada'")


@pytest.mark.parametrize(
    "harm", [lambda file: damage.misspell(file, b"lives in Lisbon"), change_a_name, change_a_streams_last_envelope]
)
def test_damage_that_was_already_there_gets_no_checksum(tmp_path, harm):
    file = fresh(tmp_path) / "log.sqlite"
    harm(file)
    before = file.read_bytes()
    for _ in range(2):
        with pytest.raises(mnemolog.Corrupt, match="left as it is"):
            opened(file.parent)
    assert file.read_bytes() == before


def test_a_full_disk_leaves_the_old_log_for_another_attempt(tmp_path):
    folder = fresh(tmp_path)
    refused = pytest.raises(mnemolog.Unavailable, match="free space")
    with faulty_disk.installed() as disk, disk.watched_by(faulty_disk.FullDisk(3)), refused:
        opened(folder)
    require_upgraded(folder)
