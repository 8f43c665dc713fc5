import pytest

import mnemolog


def test_a_hold_keeps_a_user_until_it_is_released_and_says_what_it_blocked(store, mem, clock):
    first = mem.session("s").append("user", "hello")
    hold = store.hold(tenant="acme", user="ada", reason="case 4", actor="counsel")
    later = mem.remember("likes tea")
    receipt = store.erase(tenant="acme", user="ada", reason="request 17")
    assert {first.id, later.id} <= set(receipt.kept[hold.id]) and mem.get(later.id).text == "likes tea"
    (listed,) = store.holds()
    assert (listed.name, listed.placed_by, listed.reason, listed.active) == ("ada", "counsel", "case 4", True)
    assert [(b.erasure, b.reason, b.items) for b in listed.blocked] == [
        (receipt.id, "request 17", receipt.kept[hold.id])
    ]

    clock.advance(days=1)
    store.release(hold.id, actor="judge", reason="settled")
    (ended,) = store.holds(tenant="acme")
    assert (ended.active, ended.released_by, ended.released_at) == (False, "judge", clock.now)
    (unnamed,) = store.holds()
    assert (mem.records(), unnamed.name, unnamed.blocked) == ([], None, listed.blocked)


def test_only_what_is_held_stays(store, mem):
    kept, lost = (mem.session(name).append("user", name) for name in ("kept", "lost"))
    store.hold(tenant="acme", project="support", user="ada", session="kept", reason="case 4")
    receipt = store.erase(tenant="acme", user="ada")
    assert lost.id in receipt.items and mem.session("kept").messages() == [kept]


def test_a_held_fork_keeps_the_steps_that_it_inherited(store, mem):
    with mem.run("r") as run:
        run.step("a", lambda: "first")
    with mem.fork("r", "f", after="a") as run:
        run.step("a", lambda: "never")
    mem.hold(run="f", reason="case 4")
    store.erase(tenant="acme", user="ada")
    with mem.replay("f") as run:
        assert run.step("a", lambda: "never") == "first"


def test_wrong_calls_place_and_release_nothing(store, mem):
    mem.remember("tea")
    for wrong in ({"user": "ada", "reason": None}, {"reason": "x"}, {"user": "", "reason": "x"}):
        with pytest.raises(mnemolog.Invalid):
            store.hold(tenant="acme", **wrong)
    with pytest.raises(mnemolog.NotFound):
        store.hold(tenant="acme", user="nobody", reason="x")
    hold = store.hold(tenant="acme", everything=True, reason="x", idempotency_key="k")
    assert store.hold(tenant="acme", everything=True, reason="x", idempotency_key="k") == hold
    with pytest.raises(mnemolog.NotFound):
        store.release(hold, tenant="other")
    assert (store.holds(), store.holds(tenant="other")) == ([hold], [])
    store.release(hold)
    with pytest.raises(mnemolog.Conflict):
        store.release(hold)


def test_a_user_who_may_erase_themselves_can_neither_see_nor_release_a_hold(store, mem):
    mem.remember("tea")
    hold = store.hold(tenant="acme", user="ada", reason="case 4")
    own = store.authorize(store.grant(tenant="acme", project="support", user="ada", rights=["erase", "audit"]))
    for call in (own.holds, lambda: own.release(hold.id)):
        with pytest.raises(mnemolog.Denied):
            call()
    assert store.holds()[0].active


def test_an_unknown_token_makes_no_tenant_that_would_stop_holds_and_retention(store, mem):
    mem.remember("likes tea")
    hold = store.hold(tenant="acme", user="ada", reason="case 4")
    with pytest.raises(mnemolog.Denied):
        store.authorize("mnl_unknown")
    assert store.holds() == [hold] and store.apply_retention() == []


def test_a_hold_on_a_document_keeps_its_chunks(store, mem):
    mem.documents.put("policy.md", "Refunds take 14 days.")
    (document,) = mem.documents.list()
    store.hold(tenant="acme", items=[document.id], reason="case 4")
    assert store.erase(tenant="acme", user="ada").items == ()
    assert [chunk.record.text for chunk in mem.documents.chunks("policy.md")] == ["Refunds take 14 days."]


def test_a_record_that_a_held_run_wrote_is_kept_with_its_later_versions(store, mem):
    with mem.run("r1"):
        record = mem.remember("likes tea")
    mem.revise(record.id, "likes coffee")
    hold = store.hold(tenant="acme", project="support", user="ada", run="r1", reason="case 4")
    assert record.id in store.erase(tenant="acme", items=[record.id]).kept[hold.id]
    assert [version.text for version in mem.history(record.id)] == ["likes tea", "likes coffee"]
