import pytest
from msgspec.structs import replace

from mnemolog.domain import records, sessions
from mnemolog.domain.access import Refusal
from mnemolog.domain.errors import Conflict, Invalid, NotFound
from mnemolog.domain.messages import new_message
from mnemolog.domain.record_events import (
    Change,
    RecordForgotten,
    RecordPromoted,
    RecordRestored,
    RecordSuperseded,
    RecordWritten,
)
from tests.domain.scenario import NOON, Scenario

DAY = 86_400_000_000


def committed(plan):
    return lambda batch, access, *inputs: records.commit(batch, access, plan(batch, access, *inputs))


remember, revise, promote = map(committed, (records.plan_remember, records.plan_revise, records.plan_promote))
forget, restore = map(committed, (records.plan_forget, records.plan_restore))


@pytest.fixture
def scene():
    return Scenario(user="ada")


def given_a_record(scene, **fields):
    scene.given(remember, Change(**{"text": "Likes tea", **fields}))
    return scene.result


def test_a_record_is_internal_and_its_users_own_by_default(scene):
    assert scene.when(remember, Change("Likes tea")) == [RecordWritten("internal", "user", trust="stated")]


def test_a_key_names_one_record_whose_next_version_keeps_its_protection(scene):
    record = given_a_record(scene, key="drink", classification="restricted", ttl=DAY)
    assert scene.when(remember, Change("Likes coffee", "drink")) == [RecordWritten("restricted", expires_at=NOON + DAY)]
    assert scene.result == record


def test_a_stale_expected_version_is_a_conflict(scene):
    given_a_record(scene, key="drink")
    with pytest.raises(Conflict, match="version 1, not 0"):
        scene.when(remember, Change("Likes coffee", "drink", expected_version=0))


def test_an_inference_cannot_displace_what_the_user_stated(scene):
    given_a_record(scene, key="drink")
    with pytest.raises(Conflict, match="only inferred"):
        scene.when(remember, Change("Likes coffee", "drink", trust="inferred"))


def test_a_record_is_as_sensitive_and_as_weak_as_its_sources(scene):
    source = given_a_record(scene, classification="restricted", trust="inferred")
    derived = Change("Avoids coffee", sources=(source,))
    assert scene.when(remember, derived) == [RecordWritten("restricted", trust="inferred")]


def test_new_text_loses_its_verification_and_new_labels_do_not(scene):
    record = given_a_record(scene, trust="verified")
    relabelled = RecordWritten("personal", valid_from=NOON, trust="verified")
    assert scene.when(revise, record, Change(classification="personal")) == [relabelled]
    assert scene.when(revise, record, Change("Likes coffee")) == [RecordWritten("personal", trust="stated")]


def test_a_successor_ends_the_record_that_it_supersedes(scene):
    old = given_a_record(scene)
    events = scene.when(remember, Change("Likes coffee", supersedes=(old,)))
    assert events == [
        RecordSuperseded("internal", by=f"{scene.result}.1"),
        RecordWritten("internal", supersedes=(old,)),
    ]


def test_a_record_is_forgotten_once_and_can_be_restored_once(scene):
    record = given_a_record(scene)
    assert scene.when(forget, record, None) == [RecordForgotten("internal")]
    with pytest.raises(NotFound, match="already been forgotten"):
        scene.when(forget, record, None)
    restored = RecordRestored("internal", valid_from=NOON, restores=1, undoes=(2,))
    assert scene.when(restore, record, None, None) == [restored]
    with pytest.raises(Conflict, match="no retirement to undo"):
        scene.when(restore, record, None, None)


def test_a_promoted_message_cites_its_original(scene):
    said = new_message({"role": "user", "content": "I like tea", "classification": "personal"})
    message = scene.given(sessions.append, "chat", [said])[-1].envelope.reference
    assert scene.when(promote, message, Change()) == [RecordPromoted("personal")]
    assert scene.written[0].envelope.sources == (message,)


def test_a_record_is_promoted_only_to_a_wider_scope(scene):
    with pytest.raises(Invalid, match="no wider"):
        scene.when(promote, given_a_record(scene), Change(scope="user"))


def test_another_users_record_cannot_be_revised(scene):
    record = given_a_record(scene)
    scene.address = replace(scene.address, user="bob")
    with pytest.raises(Refusal, match="out_of_scope"):
        scene.when(revise, record, Change("Likes coffee"))
