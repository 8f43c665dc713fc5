import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import mnemolog
from mnemolog.domain.batch import Origin
from mnemolog.domain.ids import new_id
from mnemolog.domain.sessions import SessionCleared
from tests.backends import sqlite_of


def adding(count, stream=None, then=lambda: None):
    def decide(batch):
        target = stream or batch.start(new_id())
        for _ in range(count):
            batch.add(Origin(""), "", target, SessionCleared())
        then()

    return decide


def refuse():
    raise mnemolog.Conflict("changed its mind")


def envelopes(log):
    return [event.envelope for events in log.between(0, log.end().position) for event in events]


def as_one_group(log, commands):
    """Hold the lead until every command is waiting, so that they share the next commit. Gives their futures."""
    leading, release, futures = Event(), Event(), []
    with ThreadPoolExecutor(len(commands) + 1) as pool:
        pool.submit(log.write, lambda batch: (leading.set(), release.wait(30)))
        leading.wait(30)
        for command in commands:
            futures.append(pool.submit(log.write, command))
            while len(log._commits._queue) <= len(futures) and not futures[-1].done():
                time.sleep(0.001)
        release.set()
    return futures


def test_a_batch_has_dense_positions_and_only_its_last_event_ends_it(log):
    log.write(adding(3))
    assert [(e.position, e.ends_batch) for e in envelopes(log)] == [(1, True), (2, False), (3, False), (4, True)]
    assert log.batch_end(2) == log.end()


def test_a_command_that_fails_half_way_leaves_no_event_or_name(store, mem, log):
    messages = [{"role": "user", "content": "fine"}, {"role": "user", "content": "bad", "receipt": new_id()}]
    with pytest.raises(mnemolog.NotFound):
        mem.session("s").extend(messages)
    assert [e.topic for e in envelopes(log) if e.topic.startswith(("message", "session"))] == []
    assert log.names_of_kinds(("session",)) == []
    assert store.verify().ok


def test_a_storage_failure_after_the_envelopes_takes_them_back(store, mem, log, raw):
    raw.execute("CREATE TRIGGER broken BEFORE INSERT ON names BEGIN SELECT RAISE(ABORT, 'broken'); END")
    with pytest.raises(mnemolog.Error):
        mem.remember("lost")
    assert log.end().position == 1
    raw.execute("DROP TRIGGER broken")
    mem.remember("kept")
    assert [record.text for record in mem.records()] == ["kept"]
    assert store.verify().ok


@pytest.mark.parametrize("failing", range(3))
def test_a_failing_command_does_not_spoil_its_commit_group(store, log, monkeypatch, failing):
    stream, sizes, commit = new_id(), [], log._commits._commit
    monkeypatch.setattr(log._commits, "_commit", lambda group: (sizes.append(len(group)), commit(group)))
    futures = as_one_group(log, [adding(2, stream, refuse) if n == failing else adding(2, stream) for n in range(3)])
    assert sizes == [1, 3]
    assert isinstance(futures.pop(failing).exception(), mnemolog.Conflict)
    written = [event for future in futures for event in future.result()]
    assert [(e.envelope.position, e.envelope.version) for e in written] == [(2, 1), (3, 2), (4, 3), (5, 4)]
    assert log.read(stream) == written
    assert store.verify().ok


def test_a_failed_commit_is_reported_to_every_writer_in_its_group(store, log):
    file = sqlite_of(log).database

    def fill_the_disk(batch):
        db = file.held
        db.pragma("max_page_count", db.pragma("page_count"))
        adding(2000)(batch)

    futures = as_one_group(log, [adding(1), fill_the_disk, adding(1)])
    assert [type(future.exception()) for future in futures] == [mnemolog.Unavailable] * 3
    assert log.end().position == 1
    file.disconnect()
    assert log.write(adding(1))[0].envelope.position == 2


def test_writes_wait_for_the_disk_even_after_a_receipt_that_did_not(log):
    modes = []
    for durable in (True, False, True):
        log.write(adding(1, then=lambda: modes.append(log.database.held.pragma("synchronous"))), durable=durable)
    full, normal = 2, 1
    assert modes == [full, normal, full]


def test_recording_time_never_decreases_even_across_a_restart(path, mem, log, clock):
    mem.remember("first")
    first = envelopes(log)[-1].recorded_at
    clock.advance(days=-1)
    mem.remember("second")
    with mnemolog.open(path, embedder=None, clock=clock) as other:
        other.memory().remember("third")
    assert {e.recorded_at for e in envelopes(log)} == {first}
    clock.advance(days=1, microseconds=1)
    mem.remember("fourth")
    assert envelopes(log)[-1].recorded_at == first + 1
