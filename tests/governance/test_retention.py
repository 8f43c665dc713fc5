from datetime import timedelta

import pytest

import mnemolog
from mnemolog.domain.governance.control import Rule, Rules
from mnemolog.domain.governance.retention import Category, keep_micros
from mnemolog.domain.names import Address
from mnemolog.engine.handle import Handle
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.retention import enforcement

DAY = timedelta(days=1)


def gone(receipts):
    return {item for receipt in receipts for item in receipt.items}


def overdue(store):
    return list(enforcement.overdue(store.engine, Handle(store.engine, Address(tenant="acme")).access()))


def on_disk(path, text):
    return any(text.encode() in file.read_bytes() for file in path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        (Rules(floor_micros=5), None),
        (Rules(retention=(Rule(3, "run"),)), None),
        (Rules(ceiling_micros=9), 9),
        (Rules(retention=(Rule(3), Rule(7, "record"), Rule(8, "record", "user"))), 8),
        (Rules(retention=(Rule(7, "record"), Rule(4, classification="personal"))), 4),
        (Rules(retention=(Rule(3),), floor_micros=5), 5),
        (Rules(retention=(Rule(30),), ceiling_micros=9), 9),
    ],
)
def test_the_most_specific_rule_decides_between_the_floor_and_the_ceiling(rules, kept):
    assert keep_micros(rules, Category("record", "user", "personal")) == kept


def test_every_kind_goes_from_every_file_when_its_time_comes(store, mem, clock, path):
    mem.session("s").append("user", "marker-message", idempotency_key="k")
    mem.remember("marker-record")
    mem.artifacts.put("a.txt", "marker-artifact")
    mem.search("marker-query")
    with mem.run("r") as run:
        run.step("a", lambda: "marker-step")
    store.memory(tenant="other").remember("not theirs")
    store.set_policy(tenant="acme", ceiling=30 * DAY)
    clock.advance(days=30, microseconds=-1)
    assert store.apply_retention() == []
    clock.advance(microseconds=1)
    assert [item.kind for item in overdue(store)] == ["message", "record", "record", "run", "artifact", "query"]
    (planned,) = store.apply_retention(dry_run=True)
    assert planned.id is None and on_disk(path, "marker-")
    (receipt,) = store.apply_retention()
    assert (receipt.selector, receipt.counts, receipt.items) == ("retention", planned.counts, planned.items)
    assert receipt.verify() and store.erasures() == [receipt] and not on_disk(path, "marker-")
    assert overdue(store) == [] and store.verify().ok and len(store.memory(tenant="other").records()) == 1


def test_what_was_derived_has_its_own_time(store, mem, clock):
    message = mem.session("s").append("user", "I like tea")
    record = mem.remember("likes tea", sources=[message.id])
    secret = mem.remember("takes insulin", classification="restricted")
    rules = [{"kind": "message", "keep": DAY}, {"scope": "user", "classification": "restricted", "keep": DAY}]
    mem.set_policy(retention=rules)
    clock.advance(days=2)
    assert gone(mem.apply_retention()) == {message.id, secret.id}
    assert mem.records() == [record]


def test_a_record_ages_from_its_newest_version(store, mem, clock):
    mem.set_policy(ceiling=10 * DAY)
    record = mem.remember("Oslo", key="city")
    clock.advance(days=8)
    mem.remember("Lima", key="city")
    clock.advance(days=8)
    assert store.apply_retention() == []
    clock.advance(days=2)
    assert gone(store.apply_retention()) == {record.id}


@pytest.mark.parametrize("race", ["revise", "hold", "policy"])
def test_a_change_just_before_the_purge_saves_the_record(store, mem, clock, monkeypatch, race):
    mem.set_policy(ceiling=DAY)
    record, plan = mem.remember("Oslo"), Eraser.plan
    clock.advance(days=1)

    def revise_a_moment_before_it_is_due():
        clock.advance(seconds=-1)
        mem.revise(record.id, "Lima")
        clock.advance(seconds=1)

    changes = {
        "revise": revise_a_moment_before_it_is_due,
        "hold": lambda: mem.hold(items=[record.id], reason="case 4"),
        "policy": lambda: mem.set_policy(ceiling=None),
    }

    def plan_then_race(*arguments):
        closure = plan(*arguments)
        changes.pop(race, lambda: None)()
        return closure

    monkeypatch.setattr(Eraser, "plan", plan_then_race)
    assert gone(store.apply_retention()) == set() and race not in changes
    assert mem.history(record.id)[0].text == "Oslo"


def test_a_running_run_stays_and_so_does_one_that_a_younger_fork_needs(store, mem, clock):
    mem.set_policy(ceiling=10 * DAY)
    with mem.run("r") as run:
        run.step("a", lambda: "first")
        clock.advance(days=11)
        assert store.apply_retention() == [] and [item.obstacle for item in overdue(store)] == ["unfinished"]
    clock.advance(days=9)
    with mem.fork("r", "f", after="a") as run:
        run.step("a", lambda: "never")
    clock.advance(days=9)
    assert [receipt.counts for receipt in store.apply_retention()] == [{"episode": 1}]
    assert [item.obstacle for item in overdue(store)] == ["needed"]
    clock.advance(days=1)
    assert [receipt.counts["run"] for receipt in store.apply_retention()] == [2]


def test_a_hold_is_recorded_once_for_each_item_and_an_idle_pass_writes_nothing(store, mem, clock):
    mem.set_policy(ceiling=DAY)
    first = mem.remember("one")
    hold = store.hold(tenant="acme", user="ada", reason="case 4")
    clock.advance(days=2)
    second = mem.remember("two")
    assert [receipt.kept for receipt in store.apply_retention()] == [{hold.id: (first.id,)}]
    position = store.status().position
    assert store.apply_retention() == [] and store.status().position == position
    clock.advance(days=2)
    store.apply_retention()
    assert [blocked.items for blocked in store.holds()[0].blocked] == [(first.id,), (second.id,)]
    assert [item.holds for item in overdue(store)] == [(hold.id,)] * 2
    store.release(hold)
    assert gone(store.apply_retention()) == {first.id, second.id}


def test_batches_are_bounded_and_a_later_pass_reads_only_what_is_new(store, mem, clock, monkeypatch):
    monkeypatch.setattr(enforcement, "_BATCH_EVENTS", 500)
    mem.session("s").extend([{"role": "user", "content": "hi"}] * 1200)
    mem.set_policy(ceiling=DAY)
    clock.advance(days=2)
    assert [receipt.counts for receipt in store.apply_retention()] == [{"message": n} for n in (500, 500, 200)]
    log, read = store.engine.log, []
    between = log.between
    monkeypatch.setattr(log, "between", lambda a, b, *rest: read.append(b - a) or between(a, b, *rest))
    assert store.apply_retention() == [] and sum(read) < 50


def test_only_a_token_for_the_whole_tenant_applies_retention(store):
    with pytest.raises(mnemolog.Denied):
        store.authorize(store.grant(tenant="acme", user="ada", rights=["erase"])).apply_retention()
    assert store.authorize(store.grant(tenant="acme", rights=["erase", "all_users"])).apply_retention() == []
