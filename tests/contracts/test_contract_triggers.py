from datetime import timedelta

import pytest

import mnemolog
from mnemolog.operations.contracts import commands

GO = "new briefing"


@pytest.fixture(autouse=True)
def drafts_reset(agent):
    agent.contracts.set(category="drafts", reset_on=GO)


def draft(memory, **options):
    return memory.remember("A draft", metadata={"category": "drafts"}, **options).id


def test_a_trigger_reaches_only_its_handles_own_memory(store, handle, agent, ada, sweep):
    own, shared = draft(ada), {draft(ada, scope="agent"), draft(agent, scope="project"), draft(agent, scope="global")}
    draft(handle(user="ben")), draft(handle(user="ada", agent="other")), ada.remember("No category")
    assert ada.contracts.trigger(GO).removed == (own,)
    assert set(handle(all_users=True).contracts.trigger(GO).removed) == shared
    assert sweep(days=1) == set() and store.verify().ok


def test_what_is_written_after_a_trigger_waits_for_the_next(ada, sweep):
    ada.contracts.trigger(GO, idempotency_key="k")
    later = draft(ada)
    assert ada.contracts.trigger(GO, idempotency_key="k").removed == () and sweep(days=1) == set()
    assert ada.contracts.trigger(GO).removed == (later,)


def test_a_trigger_does_no_other_retention_and_an_unknown_one_nothing(store, agent, ada, clock):
    agent.contracts.set(kind="record", keep="1d")
    overdue = ada.remember("Old")
    clock.advance(days=2)
    assert ada.contracts.trigger("other") == commands.Reset((), (), ())
    assert [c.category for c in ada.contracts.trigger(GO).contracts] == ["drafts"]
    assert [receipt.items for receipt in store.apply_retention(dry_run=True)] == [(overdue.id,)]


def test_a_category_is_spared_its_kinds_reset_even_if_its_contract_ends_later(agent, ada, sweep):
    agent.contracts.replace([{"kind": k, "reset_on": GO} for k in ("record", "message")])
    agent.contracts.set(category="drafts", keep="forever")
    spared, gone = draft(ada), {ada.remember("Plain").id, ada.session("s").append("user", "Hi").id}
    assert set(ada.contracts.trigger(GO).removed) == gone
    agent.contracts.remove(category="drafts")
    assert sweep(days=1) == set() and [record.id for record in ada.records()] == [spared]


def test_a_token_resets_only_what_it_may_see_and_write(agent, ada, bearer, sweep):
    seen, labelled = draft(ada), draft(ada, purposes=["billing"])
    draft(ada, classification="restricted"), draft(agent, scope="project"), draft(agent, scope="global")
    own = draft(agent)
    with pytest.raises(mnemolog.Denied):
        bearer(user="ada", rights=["read"]).contracts.trigger(GO)
    assert bearer(user="ada", purposes=["support"]).contracts.trigger(GO).removed == (seen,)
    assert bearer(user="ada").contracts.trigger(GO).removed == (labelled,)
    assert bearer().contracts.trigger(GO).removed == (own,)
    assert sweep(days=1) == set()


def test_the_floor_and_holds_put_a_reset_off(store, ada, clock, sweep):
    store.set_policy(tenant="acme", floor=timedelta(days=2))
    held = draft(ada)
    clock.advance(days=2)
    young, hold = draft(ada), store.hold(tenant="acme", items=[held], reason="case 4")
    reset = ada.contracts.trigger(GO)
    assert (reset.removed, reset.waiting) == ((), (held, young))
    assert [sweep(days=1), sweep(days=1)] == [set(), {young}]
    store.release(hold.id)
    assert sweep(days=0) == {held}


def test_retention_finishes_a_reset_that_was_cut_short(store, ada, sweep, monkeypatch):
    def crash(*given):
        raise KeyboardInterrupt

    item = draft(ada)
    monkeypatch.setattr(commands, "apply_trigger", crash)
    with pytest.raises(KeyboardInterrupt):
        ada.contracts.trigger(GO)
    store.rebuild()
    assert sweep(days=0) == {item}


def test_a_replay_resets_nothing(ada):
    def work():
        return ada.contracts.set(kind="run", keep="3d"), ada.contracts.trigger(GO), ada.contracts.list()

    first = draft(ada)
    with ada.run("r1"):
        recorded = work()
    assert recorded[1].removed == (first,)
    second = draft(ada)
    with ada.replay("r1"):
        assert work() == recorded
    assert [record.id for record in ada.records()] == [second]
