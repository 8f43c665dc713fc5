import signal
from datetime import timedelta

import apsw
import pytest

import mnemolog
from mnemolog import Erased, NotFound, Unavailable
from mnemolog.operations.erasure.eraser import Eraser
from tests.governance.traces import assert_gone, on_disk, started

KILLED = """
import os, signal, sys, mnemolog
from mnemolog.operations.erasure import eraser
owner, name, left = eval(sys.argv[2]), sys.argv[3], [int(sys.argv[4])]
original = getattr(owner, name)
def dying(*arguments):
    result = original(*arguments)
    left[0] -= 1
    return result if left[0] else os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, dying)
eraser._TRANSACTION_EVENTS = 4
mnemolog.open(sys.argv[1], embedder=None).erase(tenant="acme", user="qzelda", reason="request 17")
"""
# The process dies when the call returns, for the given time. In `purge` and `finish` that is before the commit.
STAGES = {
    "fenced": ("eraser.Eraser", "plan", 1),
    "copies purged": ("eraser.erasures", "purge", 2),
    "half purged": ("eraser.erasures", "purge", 4),
    "swept": ("eraser.Eraser", "_sweep", 1),
    "blobs half deleted": ("eraser.blobs", "discard", 1),
    "views cleared": ("mnemolog.replay.derived.Derived", "scrub", 1),
    "signed": ("eraser.erasures", "finish", 1),
}
MARKS = ["qzelda", "zq7xk9", "qblob", "qsummary", "qquery"]


def fill(store):
    mem, desk = store.memory(tenant="acme", user="qzelda"), store.memory(tenant="acme", all_users=True)
    messages = mem.session("s").extend({"role": "user", "content": f"passport zq7xk9 {n}"} for n in range(12))
    mem.artifacts.put("f", "qblob")
    desk.remember("qsummary", sources=[messages[-1].id])
    with desk.run("r") as run:
        run.step("ask", len, desk.search("passport qquery")[0].text)
    store.memory(tenant="acme", user="bob").remember("stays")
    store.sync()
    return mem, messages


@pytest.mark.parametrize("stage", STAGES)
def test_opening_the_store_finishes_what_a_kill_left(path, stage):
    with mnemolog.open(path, embedder=None) as store:
        fill(store)
        plan = store.erase(tenant="acme", user="qzelda", dry_run=True)
    with started(KILLED, path, *STAGES[stage]) as process:
        assert process.wait(60) == -signal.SIGKILL
    with mnemolog.open(path, embedder=None) as store:
        (receipt,) = store.erasures("request 17")
        assert receipt.verify()
        assert (receipt.counts, set(receipt.items)) == (plan.counts, set(plan.items))
        assert store.memory(tenant="acme", all_users=True).count() == 1
        assert_gone(store, *MARKS)


def test_the_fence_refuses_writes_into_or_citing_its_targets(store, monkeypatch):
    mem, messages = fill(store)
    desk, plan, refused = store.memory(tenant="acme", all_users=True), Eraser.plan, []
    summary = desk.records(scope="global")[0]

    def racing(*arguments):
        closure = plan(*arguments)
        for write in (
            lambda: mem.session("s").append("user", "qlate"),
            lambda: mem.artifacts.put("g", "qlate"),
            lambda: desk.remember("qlate", subjects=["qzelda"]),
            lambda: desk.remember("qlate", sources=[messages[0].id]),
            lambda: store.memory(tenant="acme", project="new", user="qzelda").remember("qlate"),
            lambda: desk.remember("qlate", sources=[summary.id]),
        ):
            try:
                write()
            except Erased:
                refused.append(write)
        return closure

    monkeypatch.setattr(Eraser, "plan", racing)
    store.erase(tenant="acme", user="qzelda")
    assert len(refused) >= 3  # the others reach a target only by lineage: they may be written, and are then erased
    assert_gone(store, "qlate", *MARKS)


@pytest.mark.parametrize("file", ["log.sqlite", "derived/items.sqlite"])
@pytest.mark.parametrize("again", ["finish_erasures", "the same request"])
def test_a_long_reader_makes_it_say_that_it_is_not_finished(store, path, file, again):
    mem, _ = fill(store)
    request = {"tenant": "acme", "user": "qzelda", "reason": "request 17"}
    reader = apsw.Connection(str(path / file))
    reader.execute("BEGIN; SELECT count(*) FROM sqlite_schema").fetchall()
    with pytest.raises(Unavailable, match=f"not finished.*{file.rpartition('/')[2]}"):
        store.erase(**request, wait=timedelta(milliseconds=1))
    (unfinished,) = store.erasures("request 17")
    assert (unfinished.finished_at, unfinished.verify(), mem.count()) == (None, False, 0)
    assert on_disk(path, "zq7xk9") == ["zq7xk9"]
    reader.close()
    receipt = store.finish_erasures()[0] if again == "finish_erasures" else store.erase(**request)
    assert (receipt.id, receipt.verify()) == (unfinished.id, True)
    assert on_disk(path, *MARKS) == []


def test_a_mistyped_name_is_not_given_an_open_erasures_receipt(store, path):
    fill(store)
    reader = apsw.Connection(str(path / "log.sqlite"))
    reader.execute("BEGIN; SELECT count(*) FROM sqlite_schema").fetchall()
    with pytest.raises(Unavailable):
        store.erase(tenant="acme", user="qzelda", wait=timedelta(milliseconds=1))
    reader.close()
    with pytest.raises(NotFound):
        store.erase(tenant="acme", user="bpb")
