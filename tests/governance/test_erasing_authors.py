"""A person's data includes what they wrote outside their own partition."""

from datetime import timedelta

import pytest

from mnemolog import NotFound
from tests.governance.traces import assert_gone

SCOPE = {"tenant": "acme", "project": "support"}


def erase_ada(store):
    plan = store.erase(tenant="acme", user="ada", dry_run=True)
    receipt = store.erase(tenant="acme", user="ada", reason="r1")
    assert (set(plan.items), plan.to_review) == (set(receipt.items), receipt.to_review)
    return receipt


def doubts(store):
    return {item.id: item.doubt for item in store.to_review("r1", tenant="acme")}


def is_proved(store):
    return store.audit.erased("r1", user="ada", tenant="acme").summary["ok"]


def test_what_they_wrote_in_shared_places_is_exported_and_erased(store, mem):
    ada, through_agent = store.memory(**SCOPE, actor="ada"), store.memory(**SCOPE, user="ada", agent="bot")
    mem.remember("qproject", scope="project")
    mem.remember("qglobal", scope="global")
    mem.propose("qproposal", scope="project")
    through_agent.remember("qagent", scope="agent")
    ada.artifacts.put("notes.txt", "qfile")
    ada.session("group").append("user", "qgroup")
    group = store.memory(**SCOPE).session("group")
    group.append("user", "qspeaker", name="ada")
    group.append("user", "qpopped", name="ada")
    group.pop()
    others = [group.append("user", "stays", name="ben"), group.append("tool", "stays", name="ada", tool_call_id="c")]
    store.memory(**SCOPE).remember("hello")
    ada.search("hello qquery")
    ada.session("qalone").append("user", "hello")
    marks = ["qalone", "qquery", "qproject", "qglobal", "qproposal", "qagent", "qgroup", "qspeaker", "qpopped"]

    export = store.audit.export("ada", tenant="acme")
    assert [mark for mark in [*marks, "notes.txt", "stays"] if mark not in export.to_json()] == ["stays"]
    assert erase_ada(store).to_review == () and is_proved(store)
    assert group.messages() == others
    assert_gone(store, *marks, "qfile")


def test_what_they_wrote_with_or_for_someone_else_is_left_to_review(store, mem):
    shared = store.memory(**SCOPE, actor="ben").remember("Refunds take 14 days", key="refunds")
    store.memory(**SCOPE, actor="ada").revise(shared.id, "Refunds take 10 days")
    for_ben = store.memory(**SCOPE, user="ben", actor="ada").remember("Prefers e-mail")
    relayed = store.memory(**SCOPE, actor="ada").session("group").append("user", "Hello all", name="ben")
    receipt = erase_ada(store)
    assert doubts(store) == {shared.id: "wrote", for_ben.id: "wrote", relayed.id: "wrote"}
    assert not set(receipt.items) & set(receipt.to_review) and not is_proved(store)


@pytest.mark.parametrize("first", ["export", "hold", "erase"])
def test_someone_who_has_only_spoken_in_a_group_chat_is_a_person_too(store, first):
    group = store.memory(**SCOPE).session("group")
    group.append("user", "qspoken", name="qzelda")
    other = group.append("user", "Is qnobody here?", name="ben")
    with pytest.raises(NotFound):
        store.erase(tenant="acme", user="qnobody")
    if first == "export":
        assert "qspoken" in store.audit.export("qzelda", tenant="acme").to_json()
    if first == "hold":
        hold = store.hold(tenant="acme", user="qzelda", reason="case 4")
        assert store.erase(tenant="acme", user="qzelda").items == ()
        store.release(hold)
    else:
        store.erase(tenant="acme", user="qzelda")
    assert group.messages() == [other]
    assert_gone(store, "qspoken", "qzelda")


def test_what_was_derived_from_their_expired_record_still_goes(store, mem, clock):
    shared = mem.remember("I am ill", scope="project", ttl=timedelta(hours=1))
    store.memory(**SCOPE, user="ben").remember("qderived", sources=[shared.id], ttl=timedelta(days=9))
    clock.advance(days=1)
    store.apply_retention()
    assert erase_ada(store).to_review == ()
    assert_gone(store, "qderived")


def test_approving_someone_elses_words_does_not_make_them_the_approvers(store):
    ben = store.memory(**SCOPE, user="ben")
    proposal = ben.propose("The office closes at five", scope="project")
    store.memory(**SCOPE, actor="ada").review(proposal.id, approve=True)
    assert erase_ada(store).to_review == ()
    assert [record.text for record in ben.records()] == ["The office closes at five"]


def test_a_triple_or_a_similar_speaker_that_names_them_is_left_to_review(store, mem):
    mem.remember("tea")
    ben = store.memory(**SCOPE, user="ben")
    triple = ben.remember("Married", triple=("Ben", "is married to", "Ada Lovelace"))
    ben.remember("Travels", triple=("Ben", "visited", "Canada"))
    store.memory(tenant="other", user="ben").remember("Another tenant's", entities=["Ada"])
    said = store.memory(**SCOPE).session("group").append("user", "Hello", name="Ada L.")
    rows = {row["item"]: row for row in store.audit.export("ada", tenant="acme").objects()}
    assert (rows[triple.id]["tie"], rows[triple.id]["content"]) == ("linked", None)
    erase_ada(store)
    assert doubts(store) == {triple.id: "named", said.id: "named"}


@pytest.mark.parametrize("selector", ["user", "items"])
def test_a_hold_on_a_person_covers_what_they_wrote_in_shared_places(store, mem, selector):
    record = store.memory(**SCOPE, user="ada", agent="bot").remember("Disputes an invoice", scope="agent")
    said = store.memory(**SCOPE).session("group").append("user", "I dispute it", name="ada")
    hold = store.hold(tenant="acme", user="ada", reason="case 4")
    receipt = store.erase(tenant="acme", **{selector: "ada" if selector == "user" else [record.id, said.id]})
    assert receipt.items == () and {record.id, said.id} <= set(receipt.kept[hold.id])
