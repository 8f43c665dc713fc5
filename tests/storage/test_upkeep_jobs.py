import json
import queue
import subprocess
import sys
import threading
from datetime import timedelta

import pytest

import mnemolog
from mnemolog.infrastructure.scheduler import turn_at
from mnemolog.operations.storage.upkeep import JOBS
from mnemolog.projections.audit import segments
from tests.fakes import WordEmbedder

pytestmark = pytest.mark.usefixtures("people")


def counts(upkeep):
    return {result.job: result.count for result in upkeep.jobs if result.count}


def test_one_pass_does_what_is_due_and_the_next_nothing(store, path, clock, files_with):
    store.set_policy(tenant="acme", retention=[{"kind": "message", "keep": timedelta(seconds=1)}])
    clock.advance(days=2)
    next(path.glob("blobs/*/*")).with_name("0" * 64).write_text("left by a crash")
    with mnemolog.open(path, embedder=WordEmbedder(), clock=clock) as store:
        done = store.maintain()
        assert done.ok and counts(done).keys() == {"retention", "embedding", "tidy", "seal"}
        assert not files_with(path, "I live in") and store.status().missing_vectors == 0
        position = store.status().position
        assert counts(store.maintain()) == {} and store.status().position == position


def test_a_failed_job_is_logged_and_reported_and_the_rest_run(path, caplog):
    embedder = WordEmbedder()
    embedder.broken = True
    with mnemolog.open(path, embedder=embedder) as store:
        done = store.maintain()
        assert not done.ok and len(store.seals()) == 1
    assert [(r.job, r.outcome, "RuntimeError" in r.error) for r in done.jobs if r.error] == [
        ("embedding", "failed", True)
    ]
    assert "job_failed job=embedding" in caplog.text


def test_a_job_that_someone_else_is_doing_is_skipped(store):
    with turn_at(store.path / "leases", "seal"):
        assert [result.outcome for result in store.maintain(["tidy", "seal"]).jobs] == ["done", "skipped"]
    assert store.seals() == []


def test_compaction_changes_no_answer_and_spares_open_connections(store, mem, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_EVENTS", 5)
    mem.session("s").extend([{"role": "user", "content": "hi"}] * 100)
    digest, notebook, end = store.digest(), store.audit.connect(), store.status().position
    assert counts(store.maintain(["audit"])) == {"audit": 2}
    assert notebook.sql("SELECT count(*) FROM events").fetchall() == [(end,)]
    store.rebuild("audit")
    monkeypatch.setattr(segments, "GRACE_SECONDS", -60)
    assert counts(store.maintain(["audit"])) == {}
    assert len(list(store.path.glob("derived/audit/*"))) == 2 + end % 50 // 5
    assert store.audit.sql("SELECT count(*), max(position) FROM events").fetchall() == [(end, end)]
    assert store.digest() == digest and store.verify().ok


def test_a_scheduler_goes_on_after_a_failure_and_ends_with_its_store(path):
    embedder, results, threads = WordEmbedder(), queue.SimpleQueue(), threading.active_count()
    embedder.broken = True
    with mnemolog.open(path, embedder=embedder) as store:
        scheduler = store.scheduler(["embedding"], every={"embedding": timedelta(seconds=0.02)}, on_result=results.put)
        assert results.get(timeout=30).outcome == "failed" and not scheduler.latest.ok
        embedder.broken = False
        while results.get(timeout=30).outcome != "done":
            pass
        assert scheduler.latest.ok and store.status().missing_vectors == 0
    assert threading.active_count() <= threads


@pytest.mark.parametrize(
    "options", [{"jobs": "seal"}, {"jobs": ["nope"]}, {"every": {"seal": 5}}, {"every": {"x": timedelta(1)}}]
)
def test_a_wrong_schedule_is_refused(store, options):
    with pytest.raises(mnemolog.Invalid):
        store.scheduler(**options)


def test_two_processes_maintain_one_store(store, files_with):
    store.set_policy(tenant="acme", retention=[{"kind": "message", "keep": timedelta(seconds=1)}])
    command = [sys.executable, "-m", "mnemolog", "maintain", "--json", "--embedder", "none", "--store", store.path]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    try:
        results = [json.loads(process.stdout.readline()) for process in both for _ in JOBS]
    finally:
        for process in both:
            process.terminate()
            process.communicate()
    assert [process.returncode for process in both] == [0, 0]
    assert [result for result in results if result["error"]] == []
    assert len(store.erasures()) == 1 and not files_with(store.path, "I live in")
    assert store.seals() and all(store.verify(against=seal).ok for seal in store.seals())


def test_the_command_exits_1_when_a_job_fails(store, cli):
    assert cli.json("maintain", "--once", "--store", store.path)["ok"]
    assert cli("maintain", "--every", "nope=1h", "--store", store.path).code == 2
    store.memory().remember("x")
    (store.path / "keys" / "signing.pem").write_text("damaged")
    result = cli("maintain", "--once", "--store", store.path)
    assert result.code == 1 and "seal: The signing key" in result.err and "tidy: 0" in result.out


def test_retention_destroys_nothing_from_inside_a_replay(store, mem, clock):
    with mem.run("r"):
        pass
    store.set_policy(tenant="acme", retention=[{"kind": "message", "keep": timedelta(seconds=1)}])
    with mem.replay("r"):
        clock.advance(days=2)
        [result] = store.maintain(["retention"]).jobs
    assert (result.outcome, result.count) == ("failed", 0) and "A replay or a fork" in result.error
