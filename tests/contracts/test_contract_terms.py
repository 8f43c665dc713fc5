import asyncio
from datetime import timedelta

import pytest

import mnemolog
from mnemolog.operations.retention import enforcement

DAY = timedelta(days=1)


def note(memory, category, text="A note", **options):
    return memory.remember(text, metadata={"category": category}, **options).id


def test_a_kind_goes_at_its_term_and_only_what_that_agent_wrote(store, handle, agent, ada, mem, sweep):
    agent.contracts.set(kind="message", keep="2 days")
    mine = ada.session("s").append("user", "Lisbon by helper")
    others = [one.session("s").append("user", "Lisbon").id for one in (mem, handle(user="ada", agent="other"))]
    elsewhere = store.memory(tenant="acme", project="sales", agent="helper")
    elsewhere.session("s").append("user", "Lisbon")
    record = ada.remember("Lisbon")
    assert sweep(days=1) == set()
    assert sweep(days=1) == {mine.id}
    assert {hit.id for hit in ada.search("Lisbon")} == {*others, record.id}
    assert sweep(days=1000) == set() and store.verify().ok


def test_runs_artifacts_and_episodes_have_terms_of_their_own(agent, ada, sweep):
    kinds = ("run", "artifact", "episode", "record")
    agent.contracts.replace([{"kind": kind, "keep": days * DAY} for days, kind in enumerate(kinds, 1)])
    with ada.run("r1") as run:
        run.step("one", lambda: 1)
    run_id = ada.runs.get("r1").id
    artifact, record = ada.artifacts.put("a.txt", b"a").id, ada.remember("A fact").id
    episodes = {ada.episodes.list()[0].id, ada.episodes.record(task="Book", outcome="success").id}
    assert run_id in (first := sweep(days=1)) and first.isdisjoint({artifact, *episodes, record})
    assert [sweep(days=1) for _ in range(3)] == [{artifact}, episodes, {record}]


def test_a_category_outranks_its_kind_and_the_newest_version_names_it(agent, ada, sweep):
    agent.contracts.load('[kinds]\nrecord = "5d"\n[categories]\ndrafts = "1d"\nlikes = "forever"\nx = {reset_on = "t"}')
    draft, promoted = note(ada, "drafts"), note(ada, "drafts", key="k")
    assert note(ada, "likes", key="k") == promoted
    plain = {ada.remember("Plain").id, note(ada, ["drafts"]), note(ada, "Drafts"), note(ada, "x")}
    assert [sweep(days=1), sweep(days=4), sweep(days=9999)] == [{draft}, plain, set()]


def test_revising_someone_elses_record_does_not_bring_it_under_a_contract(agent, ada, mem, sweep):
    agent.contracts.set(kind="record", keep=DAY)
    mem.remember("Oslo", key="city"), ada.remember("Lima", key="city")
    own = ada.remember("Own")
    assert sweep(days=2) == {own.id}


def test_writes_under_the_agents_token_and_its_approved_proposals_are_its_own(store, agent, ada, mem, bearer, sweep):
    agent.contracts.set(kind="record", keep=DAY)
    store.set_policy(tenant="acme", promotion_needs_approval=True)
    held = bearer(user="ada", actor="service").remember("By token")
    proposal = ada.remember("Shared", scope="project")
    shared = store.memory(tenant="acme", project="support", actor="lead").review(proposal.id, approve=True).record
    assert sweep(days=1) >= {held.id, shared} and mem.records() == []


def test_a_contract_replaces_a_tenants_rule_but_not_one_for_a_classification(store, agent, ada, mem, sweep):
    rules = [{"kind": "record", "keep": 2 * DAY}, {"classification": "restricted", "keep": 5 * DAY}]
    store.set_policy(tenant="acme", retention=rules)
    agent.contracts.set(category="likes", keep="forever")
    note(ada, "likes")
    secret, ruled = note(ada, "likes", classification="restricted"), {note(mem, "likes"), note(ada, "other")}
    assert [sweep(days=2), sweep(days=3), sweep(days=999)] == [ruled, {secret}, set()]


@pytest.mark.parametrize(("keep", "bound"), [("1d", "floor of 2 days"), ("11d", "ceiling"), ("forever", "ceiling")])
def test_a_term_outside_the_bounds_is_refused_and_changes_nothing(store, agent, keep, bound):
    store.set_policy(tenant="acme", floor=2 * DAY, ceiling=10 * DAY)
    with pytest.raises(mnemolog.Denied, match=bound):
        agent.contracts.replace([{"kind": "run", "keep": "2d"}, {"kind": "message", "keep": keep}])
    assert agent.contracts.list() == []


def test_bounds_that_move_later_clamp_a_contract(store, agent, ada, sweep):
    toml = '[categories]\nshort = "1 day"\nlong = "forever"'
    agent.contracts.load(toml)
    short, long = note(ada, "short"), note(ada, "long")
    store.set_policy(tenant="acme", floor=3 * DAY, ceiling=6 * DAY)
    assert [(c.keep, c.effective) for c in agent.contracts.load(toml)] == [(DAY, 3 * DAY), ("forever", 6 * DAY)]
    assert [sweep(days=2), sweep(days=1), sweep(days=3)] == [set(), {short}, {long}]


def test_a_hold_wins_until_it_is_released(store, agent, ada, sweep):
    agent.contracts.set(category="drafts", keep=DAY)
    draft = note(ada, "drafts")
    hold = store.hold(tenant="acme", user="ada", reason="case 4")
    assert sweep(days=2) == set()
    store.release(hold.id)
    assert sweep(days=0) == {draft}


def test_a_contract_that_changes_during_a_sweep_is_obeyed(agent, ada, sweep, monkeypatch):
    agent.contracts.set(kind="record", keep=DAY)
    record, purge = ada.remember("Keep me"), enforcement.RetentionPass.purge

    def late(self, dues):
        agent.contracts.set(kind="record", keep="forever")
        return purge(self, dues)

    monkeypatch.setattr(enforcement.RetentionPass, "purge", late)
    assert sweep(days=2) == set() and ada.records() == [record]


def test_only_the_agents_own_token_changes_its_contracts(store, bearer):
    assert len(bearer().contracts.set(kind="run", keep=DAY)) == 1
    several = store.grant(tenant="acme", project="support", rights=["read", "write", "all_users"])
    for memory in (bearer(user="ada"), bearer(rights=["read"]), store.authorize(several, agent="helper")):
        with pytest.raises(mnemolog.Denied):
            memory.contracts.remove(kind="run")
        assert len(memory.contracts.list()) == 1
    assert bearer(agent="other").contracts.list() == []


def test_changes_repeat_safely_and_an_unchanged_one_is_not_recorded(store, agent):
    first = agent.contracts.set(kind="run", keep=DAY, idempotency_key="k")
    assert asyncio.run(agent.contracts.aset(kind="run", keep="24 hours")) == first
    assert agent.contracts.remove(kind="run") == []
    assert agent.contracts.set(kind="run", keep=DAY, idempotency_key="k") == first and agent.contracts.list() == []
    assert store.audit.sql("SELECT count(*) FROM events WHERE type = 'contracts.set'").fetchall() == [(2,)]
    with pytest.raises(mnemolog.NotFound):
        agent.contracts.remove(kind="run")


def test_names_stay_out_of_envelopes_and_go_with_the_tenant(store, path, agent, ada, sweep):
    def on_disk():
        return any(b"zqmarker" in file.read_bytes() for file in path.rglob("*") if file.is_file())

    agent.contracts.set(category="zqmarker", reset_on="zqmarker go")
    note(ada, "zqmarker")
    ada.contracts.trigger("zqmarker go")
    assert on_disk() and "zqmarker" not in str(store.audit.sql("FROM events").fetchall())
    store.erase(tenant="acme", everything=True, reason="closed")
    assert not on_disk() and agent.contracts.list() == [] and store.verify().ok


def test_contracts_outlive_the_user_whose_handle_set_them(store, agent, ada):
    made = ada.contracts.set(kind="run", keep=DAY, idempotency_key="k")
    store.erase(tenant="acme", user="ada", reason="request")
    assert agent.contracts.list() == made


def test_episodes_age_under_a_tenants_rules_like_records_with_their_evaluations(store, path, ada, sweep):
    store.set_policy(tenant="acme", retention=[{"kind": "record", "keep": DAY}])
    episode = ada.episodes.record(task="Book zqmarker", outcome="success")
    ada.episodes.evaluate(episode.id, outcome="failure", note="Wrong zqmarker")
    assert episode.id in sweep(days=1) and ada.episodes.list() == []
    assert not any(b"zqmarker" in file.read_bytes() for file in path.rglob("*") if file.is_file())


def test_a_runs_episode_outlives_the_run(agent, ada, sweep):
    agent.contracts.set(kind="run", keep=DAY)
    with ada.run("r1") as run:
        run.step("one", lambda: 1)
    episodes = ada.episodes.list()
    assert episodes and sweep(days=1) and ada.runs.list() == []
    assert [e.id for e in ada.episodes.list()] == [e.id for e in episodes]
