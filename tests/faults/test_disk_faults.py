"""A disk that fails, fills or loses power leaves a store as it was before a call, or as it is after."""

import os
import random
import shutil
from collections import Counter
from functools import cache
from typing import NamedTuple

import apsw
import pytest

import mnemolog
from tests.faults import faulty_disk
from tests.faults.faulty_disk import Fault, FullDisk, Outage
from tests.faults.power_cuts import Recording
from tests.faults.workloads import (
    CALLS,
    SECRET,
    contents,
    files_holding,
    noting,
    opened,
    populate,
    require_sound,
    topics,
)

FAULTS = [Fault, Outage, FullDisk]
SAMPLE = 1  # of each series of faults, at the quick size


class State(NamedTuple):
    topics: Counter
    contents: dict


class Trial:
    """One call, made again and again on fresh copies of one store."""

    def __init__(self, disk, template, folder, name):
        self.disk, self.template, self.folder = disk, template, folder
        self.call, self.erases = CALLS[name], name == "erase"
        with self.ready() as store:
            self.before = State(topics(folder), contents(store))
        self.counters = {kind: kind() for kind in FAULTS}
        with self.ready() as store:
            with disk.watched_by(lambda io: [count(io) for count in self.counters.values()]):
                self.call.make(store)
            self.after = State(topics(folder), contents(store))

    def ready(self):
        self.reset()
        return self.warmed()

    def reset(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(self.template, self.folder)

    def warmed(self):
        """With Eve's words in every write-ahead log, and the views behind."""
        store = opened(self.folder)
        store.memory(user="eve").session("chat").append("user", f"Again {SECRET}")
        store.sync()
        store.memory(user="ada").session("chat").append("user", "Not yet indexed")
        return store

    def fail(self, fault, reopen):
        with self.ready() as store:
            with self.disk.watched_by(fault):
                returned = succeeds(self.call.make, store)
            if not reopen:
                self.try_again(store)
                return
        self.require_before_or_after(returned)

    def try_again(self, store):
        self.call.make(store)
        assert not (self.erases and files_holding(self.folder, SECRET))
        assert contents(store) == self.after.contents
        require_sound(store)

    def require_before_or_after(self, returned, write_first=False):
        assert not (returned and self.erases and files_holding(self.folder, SECRET)), "erased text is back"
        with opened(self.folder) as store:
            events, holders = topics(self.folder), files_holding(self.folder, SECRET)
            if write_first:  # so that the log has other events where a view that ran ahead has the lost ones
                store.memory(user="bob").remember("Likes coffee")
            found = State(events, contents(store))
            allowed = [self.after] if returned else [self.before, self.after]
            if self.call.one_commit:
                assert found in allowed, "an acknowledged write is lost" if returned else "it is half done"
            assert found.contents in [state.contents for state in allowed]
            assert not (found.contents["erasures"] and holders)
            require_sound(store)
            if not self.call.one_commit:
                self.call.make(store)
                assert contents(store) == self.after.contents

    def record(self):
        """Gives the I/O, and where in it the call began, the call returned, and the store was closed."""
        self.reset()
        with self.disk.watched_by(Recording(self.folder)) as recording:
            with self.warmed() as store:
                began = recording.mark()
                self.call.make(store)
                returned = recording.mark()
            return recording, began, returned, recording.mark()

    def cut(self, recording, number, returned, rng, luck=None):
        shutil.rmtree(self.folder)
        recording.cut(number, rng, self.folder, luck)
        self.require_before_or_after(returned and self.call.durable, write_first=rng.random() < 0.5)


def succeeds(call, *arguments):
    """Any other error fails the test: nothing is corrupt, missing or invalid because a disk is unwell."""
    try:
        call(*arguments)
    except mnemolog.Unavailable:
        return False
    except (apsw.Error, SystemError) as error:
        if not faulty_disk.is_its_own(error):
            raise
        return False
    return True


def some(numbers, count, rng):
    return numbers if count is None else sorted(rng.sample(numbers, min(count, len(numbers))))


def create(folder):
    opened(folder).close()


def require_usable(folder):
    with opened(folder) as store:
        store.memory(user="ada").remember("Likes tea")
        assert [record.text for record in store.memory(user="ada").records()] == ["Likes tea"]
        require_sound(store)


@pytest.fixture(scope="module")
def disk():
    with faulty_disk.installed() as installed:
        yield installed


@pytest.fixture(scope="module")
def trials(disk, tmp_path_factory):
    root = tmp_path_factory.mktemp("disk").resolve()
    populate(root / "template", messages=3)
    return cache(lambda name: Trial(disk, root / "template", root / "store", name))


@pytest.fixture
def rng(request, seed):
    return random.Random(f"{seed} {request.node.name}")


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.parametrize("name", CALLS)
def test_a_call_on_a_failing_disk_happens_whole_or_not_at_all(trials, name, kind, rng, seed, sized, tally):
    trial = trials(name)
    assert trial.counters[kind].seen
    faults = [kind(number) for number in some(range(trial.counters[kind].seen), sized(SAMPLE, None), rng)]
    for fault in faults:
        with noting(lambda fault=fault: f"--seed {seed}: I/O {fault.number} failed, the {fault.struck}"):
            trial.fail(fault, reopen=rng.random() < 0.5)
    # Ids are random, so the last few numbers may lie past the end of another attempt's I/O.
    tally("full disks" if kind is FullDisk else "I/O errors", sum(fault.struck is not None for fault in faults))


@pytest.mark.parametrize("kind", FAULTS)
def test_a_store_that_could_not_be_created_can_be_later(disk, tmp_path, kind, rng, seed, sized, tally):
    with disk.watched_by(kind()) as counter:
        create(tmp_path / "counted")
    for number in some(range(counter.seen), sized(SAMPLE, None), rng):
        folder = tmp_path / "store"
        with noting(lambda number=number: f"--seed {seed}: I/O {number} failed"):
            with disk.watched_by(kind(number)) as fault:
                succeeds(create, folder)
            assert fault.struck
            require_usable(folder)
        shutil.rmtree(folder)
        tally("full disks" if kind is FullDisk else "I/O errors", 1)


@pytest.mark.parametrize("name", CALLS)
def test_a_power_cut_loses_nothing_acknowledged(trials, name, rng, seed, sized, tally):
    trial = trials(name)
    recording, began, returned, closed = trial.record()
    assert {"log.sqlite-wal", "items.sqlite-wal"} <= {io.path.name for io in recording.changes}
    cuts = [(returned, 0), *((number, None) for number in some(range(began, closed + 1), sized(SAMPLE, None), rng))]
    for number, luck in cuts:
        with noting(lambda number=number: f"--seed {seed}: cut at {number}, the {recording.changes[number]}"):
            trial.cut(recording, number, number >= returned, rng, luck)
    tally("power cuts", len(cuts))


def test_a_power_cut_while_creating_leaves_a_store_that_opens(disk, tmp_path, rng, seed, sized, tally):
    with disk.watched_by(Recording(tmp_path / "first")) as recording:
        create(tmp_path / "first")
        numbers = some(range(recording.mark() + 1), sized(SAMPLE, None), rng)
    for number in numbers:
        with noting(lambda number=number: f"--seed {seed}: cut at {number}, the {recording.changes[number]}"):
            recording.cut(number, rng, tmp_path / "store")
            require_usable(tmp_path / "store")
        shutil.rmtree(tmp_path / "store")
    tally("power cuts", len(numbers))


@pytest.mark.parametrize("level", ["normal", "off"])
def test_the_power_cut_catches_a_log_that_does_not_sync(trials, level, rng, monkeypatch):
    def weaken(db):
        db.pragma("synchronous", level)
        db.authorizer = lambda action, name, *_: apsw.SQLITE_IGNORE if name == "synchronous" else apsw.SQLITE_OK

    trial = trials("append")
    with monkeypatch.context() as patch:
        patch.setattr(apsw, "connection_hooks", [weaken])
        recording, _, returned, _ = trial.record()
    with pytest.raises(mnemolog.Corrupt, match="has lost events"):
        trial.cut(recording, returned, True, rng, luck=0)


def test_a_new_store_puts_the_names_of_its_folders_on_disk(tmp_path, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: (synced.append(os.fstat(descriptor).st_ino), fsync(descriptor)))
    mnemolog.open(tmp_path / "new" / "store", embedder=None).close()
    assert {tmp_path.stat().st_ino, (tmp_path / "new").stat().st_ino} <= set(synced)
