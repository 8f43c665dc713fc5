"""Erasure follows read receipts and runs. Copies go, and whatever else is linked waits for a review."""

import pytest

from mnemolog import Denied, Invalid, NotFound
from tests.governance.traces import assert_gone

SCOPE = {"tenant": "acme", "project": "support"}
TOLD = "Ada told us on Monday that she has qcanary syndrome and wants a refund"
ACME = {"tenant": "acme"}


@pytest.fixture
def desk(store):
    return store.memory(**SCOPE, actor="grace", all_users=True)


@pytest.fixture
def ben(store):
    return store.memory(**SCOPE, user="ben")


def proof(store, **user):
    return store.audit.erased("r1", **user, **ACME)


def test_copies_and_quotations_go_through_receipts_runs_and_further_readers(store, mem, desk, ben):
    mem.remember(TOLD)
    hits = desk.search("syndrome")
    desk.session("desk").append("assistant", f"I see: {TOLD.upper()}", receipt=hits.receipt)
    with desk.run("r") as run:
        text = desk.search("syndrome")[0].text
        run.step("model", lambda prompt: "ok", TOLD[:51])
        desk.remember("Case 7", metadata={"quote": TOLD[12:60]})
        desk.artifacts.put("note.txt", text)
        with desk.run("child"):
            desk.entries.put(("cases", "7"), {"note": TOLD})
    passed_on = ben.search("qcanary")
    ben.session("s").append("assistant", TOLD, receipt=passed_on.receipt)
    receipt = store.erase(user="ada", reason="r1", **ACME)
    assert receipt.to_review == (desk.runs.get("child").id,)  # its name was chosen after the read
    assert_gone(store, "qcanary")


def test_a_paraphrase_keeps_the_proof_from_passing_until_each_item_is_decided(store, mem, desk):
    mem.remember(TOLD)
    with desk.run("r") as run:
        before = desk.remember("Written before the read")
        hits = desk.search("syndrome")
        run.step("notify", str, "a customer is qill")
        note = desk.remember("A customer is qill")
    answer = desk.session("desk").append("assistant", "We open at nine", receipt=hits.receipt)
    receipt = store.erase(user="ada", reason="r1", **ACME)
    step, *items = listed = store.to_review("r1", **ACME)
    assert [item.id for item in listed] == list(receipt.to_review) and before.id not in receipt.to_review
    assert (step.kind, step.run, "qill" in step.excerpt) == ("step", "r", True)
    assert [(item.id, item.doubt, item.excerpt) for item in items] == [
        (note.id, "read", note.text),
        (answer.id, "read", answer.text),
    ]
    assert (proof(store).summary["ok"], proof(store).summary["to_review"]) == (False, 3)

    store.erase(items=[step, note], reason="r1", **ACME)
    assert (proof(store).summary["ok"], store.to_review("r1", **ACME)) == (False, items[1:])
    desk.keep("r1", items=items[1:], reason="Says nothing of the customer")
    report = proof(store, user="ada")
    assert report.summary["ok"] and store.to_review(receipt.id, **ACME) == []
    [decision] = report.objects()[0]["decisions"]
    assert (decision["items"], decision["kept_by"]) == ([answer.id], "grace")
    assert decision["reason"] == "Says nothing of the customer"
    assert_gone(store, "qcanary", "qill")


@pytest.mark.parametrize(
    ("role", "words"),
    [
        ("user", "Thank you very much"),
        ("user", "I would like to cancel my subscription today"),
        ("assistant", "Your parcel has left our warehouse and should reach you within three working days"),
    ],
)
def test_being_read_beside_their_data_destroys_nobody_elses_message(store, mem, desk, ben, role, words):
    mem.session("s").append(role, words)
    earlier = ben.session("s").append(role, words)
    with desk.run("batch"):
        hits = desk.search(words)
        assert len(hits) == 2
        later = [handle.session("s").append(role, words) for handle in (ben, store.memory(**SCOPE))]
    receipt = store.erase(user="ada", **ACME)
    assert ben.session("s").messages() == [earlier, later[0]] and later[1].id not in receipt.items
    assert {message.id for message in later} <= set(receipt.to_review) and earlier.id not in receipt.to_review


def test_the_same_short_fact_in_another_users_memory_is_reviewed_not_destroyed(store, mem, desk, ben):
    mem.remember("Prefers green tea")
    with desk.run("batch"):
        desk.search("tea")
        his = ben.remember("Prefers green tea")
    assert store.erase(user="ada", **ACME).to_review == (his.id,)


def test_an_everyday_phrase_in_a_group_chat_takes_no_step_of_an_unrelated_run(store, mem, desk):
    mem.remember("tea")
    desk.session("group").append("user", "Thank you", name="ada")
    with desk.run("r") as run:
        run.step("reply", str, "Thank you for waiting")
    assert "step" not in store.erase(user="ada", **ACME).counts


@pytest.mark.parametrize("read", ["find", "export"])
def test_a_read_that_is_no_step_links_its_run_too(store, mem, desk, read):
    mem.remember(TOLD)
    with desk.run("r"):
        copied = desk.find("qcanary")[0].excerpt if read == "find" else desk.reports.export("ada").to_json()
        desk.artifacts.put("saved.txt", copied)
    store.erase(user="ada", **ACME)
    assert_gone(store, "qcanary")


def test_a_quotation_in_one_version_or_in_a_note_destroys_no_one_elses_record(store, mem, desk, ben):
    mem.remember(TOLD)
    record, proposal = ben.remember("Allergic to nuts", key="notes"), ben.propose("Gets a discount")
    with desk.run("r"):
        text = desk.search("syndrome")[0].text
        store.memory(**SCOPE, user="ben", actor="grace").remember(text, key="notes")
        desk.review(proposal.id, approve=True, note=text)
    ben.remember("Allergic to nuts and eggs", key="notes")
    assert {record.id, proposal.id} <= set(store.erase(user="ada", **ACME).to_review)
    assert {record.text for record in ben.records()} == {"Allergic to nuts and eggs", "Gets a discount"}


def test_erasing_a_run_names_the_messages_and_records_that_it_left(store, mem):
    with mem.run("r") as run:
        run.board.add_fact("The parcel went to the wrong depot")
        left = mem.session("s").append("user", "Where is it?"), mem.remember("The parcel went to the wrong depot")
    receipt = mem.erase(run="r", reason="r1")
    assert receipt.to_review == tuple(item.id for item in left) and mem.count() == 2
    assert {item.doubt for item in store.to_review("r1", **ACME)} == {"run"} and not proof(store).summary["ok"]


def test_a_review_needs_a_reason_listed_items_and_a_token_that_can_see_them(store, mem, desk):
    mem.remember(TOLD)
    hits = desk.search("syndrome")
    answer = desk.session("desk").append("assistant", "Ill", receipt=hits.receipt, classification="restricted")
    unlisted = desk.remember("Unrelated")
    store.erase(user="ada", reason="r1", **ACME)
    rights = ["read", "erase", "all_users"]
    low, narrow = (store.authorize(store.grant(**scope, rights=rights)) for scope in (ACME, SCOPE))
    assert low.to_review("r1") == []
    for error, officer, items, reason in [
        (Invalid, desk, [answer.id], ""),
        (Invalid, desk, [], "fine"),
        (NotFound, desk, [answer.id, unlisted.id], "fine"),
        (NotFound, low, [answer.id], "fine"),
        (Denied, narrow, [answer.id], "fine"),
    ]:
        with pytest.raises(error):
            officer.keep("r1", items=items, reason=reason)
    with pytest.raises(Denied):
        narrow.to_review("r1")
    assert [item.id for item in desk.to_review("r1")] == [answer.id]
