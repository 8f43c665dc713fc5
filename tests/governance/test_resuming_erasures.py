"""An erasure that a hold blocked runs when the hold is released."""

import pytest

import mnemolog
from mnemolog.operations.erasure import resumption
from tests.governance.traces import assert_gone

ACME = {"tenant": "acme"}


def proof(store, **user):
    return store.audit.erased("r1", **user, **ACME)


def test_it_runs_when_the_last_of_its_holds_ends(store):
    zelda = store.memory(**ACME, user="qzelda")
    zelda.session("s").append("user", "qmessage")
    first, second = (store.hold(**ACME, user="qzelda", reason=reason) for reason in ("case 4", "case 5"))
    blocked = store.erase(**ACME, user="qzelda", reason="r1", actor="grace")
    store.release(first)
    assert len(zelda.search("qmessage")) == 1 and not proof(store).summary["ok"]
    store.release(second, actor="judge")
    receipts = store.erasures("r1")
    assert [receipt.resumes for receipt in receipts] == [None, blocked.id, receipts[1].id]
    assert proof(store, user="qzelda").summary["ok"] and store.audit.erased(blocked.id, **ACME).summary["ok"]
    assert {row["erased_by"] for row in proof(store).objects()} == {"grace"}
    assert store.finish_erasures() == [] and store.audit.completeness(**ACME).summary["ok"]
    assert_gone(store, "qmessage", "qzelda")


def test_one_release_resumes_every_erasure_that_it_blocked(store, mem):
    records = [mem.remember(text) for text in ("qone", "qtwo", "stays")]
    hold = store.hold(**ACME, everything=True, reason="case 4")
    for record in records[:2]:
        store.erase(**ACME, items=[record.id], reason="r1")
    store.release(hold)
    assert mem.records() == records[2:] and proof(store).summary["ok"]
    assert_gone(store, "qone", "qtwo")


def test_what_was_written_after_the_request_stays_unless_it_was_made_from_what_goes(store, mem):
    said = mem.session("s").append("user", "qbefore")
    hold = store.hold(**ACME, user="ada", reason="case 4")
    store.erase(**ACME, user="ada", reason="r1")
    later = mem.session("s").append("user", "I am a customer again")
    mem.remember("qderived", sources=[said.id])
    store.release(hold)
    assert (mem.session("s").messages(), mem.records()) == ([later], [])
    assert proof(store).summary["ok"] and not proof(store, user="ada").summary["ok"]
    assert_gone(store, "qbefore", "qderived")


def test_a_held_copy_goes_though_its_original_and_the_name_went_first(store):
    store.memory(**ACME, user="ada").remember("Ada has qcanary syndrome")
    desk = store.memory(**ACME, all_users=True)
    hits = desk.search("syndrome")
    copy = desk.session("group").append("assistant", hits[0].text, receipt=hits.receipt)
    said = desk.session("group").append("user", "qspoken", name="ada")
    hold = store.hold(**ACME, items=[copy.id, said.id], reason="case 4")
    assert set(store.erase(**ACME, user="ada", reason="r1").kept[hold.id]) == {copy.id, said.id}
    store.release(hold)
    assert_gone(store, "qcanary", "qspoken")


def blocked_erasure(store):
    store.memory(**ACME, user="ada").remember("qcanary")
    hold = store.hold(**ACME, user="ada", reason="case 4")
    store.erase(**ACME, user="ada", reason="r1")
    return hold


def test_a_crash_just_after_the_release_does_not_lose_it(path, monkeypatch):
    with mnemolog.open(path, embedder=None) as store:
        hold = blocked_erasure(store)
        monkeypatch.setattr(resumption, "finish", lambda engine, due: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            store.release(hold)
    with mnemolog.open(path, embedder=None) as store:
        assert_gone(store, "qcanary")


def test_one_whose_hold_ended_without_resuming_it_is_reported_and_finished_by_upkeep(path, monkeypatch):
    with mnemolog.open(path, embedder=None) as store:
        hold = blocked_erasure(store)
        with monkeypatch.context() as patch:
            patch.setattr(resumption, "fence", lambda batch, due, releasing: None)
            store.release(hold)
        assert not store.audit.completeness(**ACME).summary["ok"]
        assert store.maintain(["erasures"]).ok and store.audit.completeness(**ACME).summary["ok"]
        assert_gone(store, "qcanary")
