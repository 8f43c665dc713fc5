import json
from datetime import timedelta

import pytest

import mnemolog
from mnemolog.cli import main


@pytest.fixture(autouse=True)
def policy(store):
    store.set_policy(tenant="acme", promotion_needs_approval=True)


@pytest.fixture
def lead(handle):
    return handle(actor="lead", all_users=True)


@pytest.fixture
def said(mem):
    return mem.session("s").append("user", "zanzibar office", purposes=["support"], classification="personal")


def test_only_the_live_record_is_returned(store, path, mem, lead, capsys):
    """Case 3: one live, one superseded and one rejected."""

    def cli(*arguments):
        scope = ["--store", str(path), "--tenant", "acme", "--project", "support", "--embedder", "none", "--json"]
        assert main([*arguments, *scope]) == 0
        return json.loads(capsys.readouterr().out)

    for city, verdict in (("Oslo", "approve"), ("Lima", "approve"), ("Rome", "reject")):
        options = "--key", "office", "--scope", "project", "--user", "ada", "--trust", "verified", "--for-purpose", "hr"
        proposal = cli("records", "remember", f"office in {city}", *options)
        assert cli("reviews", "list") == [proposal]
        cli("reviews", verdict, proposal["id"], "--actor", "lead")
    live = ["office in Lima"]
    assert (
        [r.text for r in mem.records()]
        == [h.text for h in mem.search("office")]
        == [mem.get(key="office").text]
        == live
    )
    assert [r["text"] for r in cli("records", "list", "--min-trust", "verified")] == live
    assert [hit["text"] for hit in cli("search", "office")] == live and cli(
        "search", "office", "--purpose", "ads"
    ) == []
    assert [p.status for p in lead.proposals(status=None)] == ["approved", "approved", "rejected"]
    digest = store.digest()
    store.rebuild()
    assert store.digest() == digest and store.verify().ok


def test_approval_writes_the_record_with_its_labels_and_lineage(mem, lead, said):
    proposal = mem.promote(said.id, scope="project", idempotency_key="k")
    assert proposal == mem.promote(said.id, scope="project", idempotency_key="k")
    assert mem.records() == [] and [hit.kind for hit in mem.search("zanzibar")] == ["message"]
    with pytest.raises(mnemolog.NotFound):
        mem.get(proposal.id)
    reviewed = lead.review(proposal.id, approve=True, note="fine")
    record = mem.get(reviewed.record)
    assert (reviewed.reviewer, reviewed.note, record.change) == ("lead", "fine", "promoted")
    assert (record.classification, record.purposes) == ("personal", ("support",))
    assert record.sources == (f"{proposal.id}.1", said.id)
    with pytest.raises(mnemolog.Conflict, match="already been approved"):
        lead.review(proposal.id, approve=False)


def test_remember_and_revise_are_no_way_round(mem, lead, said):
    own = mem.remember("mine")
    waiting = mem.remember("x", scope="project")
    shared = lead.review(mem.remember("shared", scope="project").id, approve=True).record
    held = [
        waiting, mem.remember("x", sources=[said.id]), mem.remember("x", scope="global", sources=[own.id]),
        mem.session("s").remember("x", scope="project"), mem.revise(shared, "x"), mem.revise(own.id, sources=[said.id]),
        lead.remember("x", sources=[own.id]), lead.remember("x", sources=[waiting.id]),
    ]  # fmt: skip
    assert lead.proposals() == held and [record.text for record in mem.records()] == ["mine", "shared"]
    assert lead.proposals(after=held[1], limit=2) == held[2:4]
    assert mem.remember("x", sources=[own.id, shared]).change == "written"


def test_the_reviewer_is_a_second_actor(store, mem, handle, grant):
    rights = ["read", "write", "promote", "approve", "grant", "all_users"]
    parent = store.authorize(grant(actor="boss", rights=rights))
    maker = store.authorize(parent.grant(actor="maker", rights=rights))
    child = store.authorize(maker.grant(actor="puppet", rights=rights))
    reader = store.authorize(grant(actor="reader", rights=["read"]))
    proposal = maker.propose("x")
    for reviewer in (maker, parent, child, reader, handle(), handle(actor="maker")):
        with pytest.raises(mnemolog.Denied):
            reviewer.review(proposal.id, approve=True)
    assert reader.proposals() == []
    assert store.authorize(grant(actor="lead", rights=["read", "approve"])).review(proposal.id, approve=True).record


def test_revisions_and_retractions_can_wait(mem, lead, clock):
    record = mem.remember("old", key="k")
    revision, stale = mem.propose("new", revises=record.id), mem.propose(retracts=record.id)
    assert (mem.get(key="k"), stale.text, stale.action) == (record, "old", "retract")
    lead.review(revision.id, approve=True)
    assert mem.get(key="k").text == "new"
    with pytest.raises(mnemolog.Conflict, match="has changed"):
        lead.review(stale.id, approve=True)
    lead.review(mem.propose(retracts=record.id).id, approve=True)
    assert [version.change for version in mem.history(record.id)] == ["written", "revised", "forgotten"]
    brief = mem.propose("brief", ttl=timedelta(seconds=60))
    clock.advance(seconds=61)
    assert lead.proposals() == [stale]
    with pytest.raises(mnemolog.Conflict, match="expired"):
        lead.review(brief.id, approve=True)


@pytest.mark.parametrize("erased", ["source", "record"])
def test_erasure_reaches_the_proposal(store, mem, lead, said, on_disk, erased):
    proposal = mem.promote(said.id, scope="project", text="kilimanjaro")
    record = lead.review(proposal.id, approve=True, note="kilimanjaro indeed").record
    assert on_disk("kilimanjaro")
    store.erase(tenant="acme", items=[said.id if erased == "source" else record], reason="request")
    assert not on_disk("kilimanjaro") and lead.proposals(status=None) == lead.records() == []


def test_a_replay_gets_the_proposal_as_it_was(mem, lead, said):
    with mem.run("r"):
        proposal = mem.promote(said.id)
    lead.review(proposal.id, approve=False)
    with mem.replay("r"):
        assert mem.promote(said.id) == proposal


def test_a_note_written_from_restricted_memory_is_kept_from_the_proposer(store):
    scope = {"tenant": "acme", "project": "support", "user": "ada"}
    reviewer, proposer = (
        store.memory(**scope, actor="lead"),
        store.authorize(store.grant(**scope, rights=["read", "write"])),
    )
    secret = reviewer.remember("Ada has cancer", classification="restricted")
    proposal = proposer.propose("Ada works nights")
    with reviewer.run("r"):
        reviewer.review(proposal.id, approve=False, note=reviewer.get(secret.id).text)
    assert [(one.status, one.note) for one in proposer.proposals(status=None)] == [("rejected", None)]
    assert reviewer.proposals(status=None)[0].note == secret.text
