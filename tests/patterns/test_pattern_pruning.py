from datetime import timedelta

import pytest

import mnemolog
from benchmarks.patterns import _sizes
from mnemolog.api.jobs import learning_job, pruning_job
from mnemolog.operations.patterns import pruner

MONTH = timedelta(days=30)


def repeat(mem, times, **more):
    story = {"task": "Refund", "outcome": "failure", **more}
    return [mem.episodes.record(errors=[f"Order {n} is locked"], **story).id for n in range(times)]


def left(mem):
    return {episode.id for episode in mem.episodes.list()}


def test_pruning_frees_the_space_and_keeps_the_counts(store, mem, clock):
    ids = repeat(mem, 200, reasoning="It seemed right. " * 120)
    for n in range(10):
        mem.episodes.record(task=f"Refund order {n}", outcome="success")
    found, before = mem.patterns.learn(), _sizes(store)
    clock.advance(days=31)
    preview, done = mem.patterns.prune(MONTH, dry_run=True), mem.patterns.prune(MONTH)
    assert (done.pruned, done.representatives, done.freed_bytes) == (208, 2, preview.freed_bytes)
    after, digest = _sizes(store), store.digest()
    assert all(after[name] < before[name] / 10 for name in ("log content", "view content"))
    assert before["used pages"] - after["used pages"] > done.freed_bytes
    store.rebuild()
    assert store.digest() == digest and store.verify().ok
    assert mem.patterns.learn() == found and ids[-1] in left(mem) and mem.patterns.prune(MONTH).pruned == 0


def test_the_young_the_recalled_the_held_and_the_unusual_are_spared(store, mem, clock):
    ids = repeat(mem, 5)
    odd = mem.episodes.record(task="Refund", outcome="failure", errors=["Something else"]).id
    mem.episodes.get(ids[0])
    clock.advance(days=31)
    mem.episodes.get(ids[1])
    store.hold(tenant="acme", items=[ids[2]], reason="dispute")
    young = repeat(mem, 2)
    done = mem.patterns.prune(MONTH)
    assert (done.pruned, done.recalled, done.held) == (2, 1, 1)
    assert left(mem) == {ids[1], ids[2], ids[4], odd, *young}


def test_a_recall_during_pruning_still_spares(mem, clock, monkeypatch):
    ids, purge = repeat(mem, 3), pruner._purge
    clock.advance(days=31)
    reads = iter([ids[0]])

    def late(*arguments):
        for id in reads:
            mem.episodes.get(id)
        purge(*arguments)

    monkeypatch.setattr(pruner, "_purge", late)
    assert mem.patterns.prune(MONTH).pruned == 1 and left(mem) == {ids[0], ids[2]}


def test_the_floor_and_contracts_win(store, clock):
    agent = store.memory(tenant="acme", agent="helper")
    repeat(agent, 3)
    clock.advance(days=31)
    store.set_policy(tenant="acme", floor=2 * MONTH)
    assert agent.patterns.prune(MONTH).pruned == 0
    clock.advance(days=31)
    agent.contracts.set(kind="episode", keep="forever")
    assert agent.patterns.prune(MONTH).held == 2


def test_pruned_episodes_count_until_their_user_is_erased(store, clock):
    everyone = store.memory(tenant="acme", all_users=True)
    for name in "abcd":
        repeat(store.memory(tenant="acme", user=name), 3)
    clock.advance(days=31)
    assert store.maintain().ok and len(everyone.episodes.list()) == 12
    clock.advance(days=31)
    done = store.maintain([learning_job(everyone), pruning_job(everyone, older_than=MONTH)])
    assert [(job.outcome, job.count) for job in done.jobs] == [("done", 5), ("done", 8)]
    store.erase(tenant="acme", user="a", reason="asked")
    assert [p.support for p in everyone.patterns.learn()] == [9, 3, 3, 3] and store.verify().ok


def test_pruning_needs_the_right_and_an_age(store, mem):
    repeat(mem, 2)
    token = store.grant(tenant="acme", project="support", user="ada", rights=["read", "write"])
    with pytest.raises(mnemolog.Denied):
        store.authorize(token).patterns.prune(MONTH)
    for age in (30, None, -MONTH):
        with pytest.raises(mnemolog.Invalid):
            mem.patterns.prune(age)
