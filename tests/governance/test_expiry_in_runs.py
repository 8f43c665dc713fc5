"""What becomes of a run when an item that it wrote or read is past its time."""

import logging

import pytest

import mnemolog
from mnemolog.formats.runs import export_run
from tests.governance.test_retention import DAY, on_disk


@pytest.fixture(params=["ttl", "rule"])
def ttl(request, store):
    """The ttl to give a record so that it lasts a day."""
    if request.param == "rule":
        store.set_policy(tenant="acme", retention=[{"kind": "record", "keep": DAY}])
    return DAY if request.param == "ttl" else None


def test_the_step_of_a_write_goes_with_its_item_and_takes_no_other(store, mem, clock, path, ttl):
    shared = "long enough to be stored as a reference " * 10
    with mem.run("r") as run:
        mem.remember("quokka", metadata={"note": shared}, ttl=ttl)
        run.step("count", len, shared)
    clock.advance(days=1)
    store.apply_retention()
    assert not on_disk(path, "quokka") and store.verify().ok
    assert mem.runs.step("r", 2).inputs == {"args": [shared]}


def test_a_hold_on_a_run_keeps_what_it_read_and_wrote(store, mem, clock, path, tmp_path_factory, ttl):
    def agent():
        return mem.get(key="code").text, mem.remember("wombat", ttl=ttl).text

    mem.remember("quokka", key="code", ttl=ttl)
    mem.remember("numbat", ttl=ttl)
    with mem.run("r"):
        agent()
    hold = store.hold(tenant="acme", project="support", user="ada", run="r", reason="case 4")
    clock.advance(days=1)
    store.apply_retention()
    assert not on_disk(path, "numbat") and (ttl is None or mem.records() == [])
    with mem.replay("r"):
        assert agent() == ("quokka", "wombat")
    export_run(mem, "r", file := tmp_path_factory.mktemp("exports") / "run")
    assert "quokka" in file.read_text()
    store.release(hold.id)
    store.apply_retention()
    assert not on_disk(path, "quokka") and not on_disk(path, "wombat")


def test_a_paused_run_whose_reading_is_gone_fails_for_good(store, mem, clock, ttl):
    def agent():
        with mem.run("r") as run:
            mem.records()
            run.approval("refund", {"amount": 80})

    mem.remember("quokka", ttl=ttl)
    with pytest.raises(mnemolog.Paused):
        agent()
    clock.advance(days=1)
    store.memory(tenant="acme", project="support", user="ada", actor="grace").runs.approve("r")
    with pytest.raises(mnemolog.Erased, match="has since"):
        agent()
    assert mem.runs.get("r").status == "failed"


@pytest.mark.embedded
def test_a_sweep_that_lacks_the_key_logs_the_cause_and_the_cure(store, mem, clock, monkeypatch, caplog):
    def refuse(*arguments):
        raise mnemolog.Conflict("Give every node that key.")

    mem.remember("quokka", ttl=DAY)
    clock.advance(days=1)
    for method in ("require", "sign"):
        monkeypatch.setattr(store.engine.keys, method, refuse)
    with caplog.at_level(logging.WARNING, "mnemolog"):
        assert mem.records() == []
    assert "can't sign the receipts of expiry. Give every node that key." in caplog.text
