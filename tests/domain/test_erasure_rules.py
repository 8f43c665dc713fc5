import pytest
from msgspec.structs import replace

from mnemolog.domain import sessions
from mnemolog.domain.erasure import requests
from mnemolog.domain.erasure.closure import Closure
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.errors import Conflict, Erased, Invalid
from mnemolog.domain.governance import erasures, guard, holds
from mnemolog.domain.governance.control import ControlMoved
from mnemolog.domain.governance.erasures import (
    BodiesPurged,
    ErasureFinished,
    ErasuresOpen,
    ErasureStarted,
    ErasureSwept,
    Kept,
    ToReview,
)
from mnemolog.domain.governance.holds import HoldPlaced, HoldReleased
from mnemolog.domain.governance.targets import TargetChoice
from mnemolog.domain.ids import spans_of
from mnemolog.domain.messages import MessageBody, new_message
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.record_events import RecordBody, RecordWritten
from mnemolog.domain.sessions import MessageAppended
from tests.domain.scenario import Scenario

ERASURE = "e" * 24
SECRET = "Ada is recovering from knee surgery in Lisbon"


@pytest.fixture
def scene():
    return Scenario(user="ada")


def given_a_record(scene, text="Likes tea", **options):
    return scene.given_event(RecordWritten("internal"), body=RecordBody(text), **options).envelope


def chosen(*items):
    return TargetChoice("items", items=tuple(item.stream for item in items))


def fence(batch, access, selection):
    erasures.fence(batch, access.origin, ERASURE, requests.facts_for(batch.streams, access, selection), None)


def closure_of(scene, facts):
    """With an empty index, the closure works out every link from the log itself."""
    closure = Closure(Reach(scene.streams, lambda *_: [], facts), lambda *_: [], 0)
    closure.grow(len(scene.streams.events))
    return closure


def test_a_fence_names_its_targets_and_the_holds_in_force_and_opens_the_erasure(scene):
    record, other = given_a_record(scene), given_a_record(scene)
    hold = scene.given(holds.place, chosen(other), "case 4")[0].envelope.stream
    started = ErasureStarted("items", (record.stream,), (hold,))
    assert scene.when(fence, chosen(record)) == [started, ErasuresOpen((ERASURE,)), ControlMoved()]


def test_nothing_may_cite_the_target_of_an_open_erasure(scene):
    record = given_a_record(scene)
    scene.given(fence, chosen(record))

    def cite(batch, access):
        batch.add(access.origin, access.home, batch.start("c" * 24), record.facts, b"{}", (), (record.reference,))
        guard.check(batch, access)

    with pytest.raises(Erased, match="being erased"):
        scene.when(cite)


def test_a_handle_that_names_a_user_cannot_erase_the_whole_tenant(scene):
    given_a_record(scene)
    with pytest.raises(Invalid, match="whole tenant"):
        scene.when(fence, TargetChoice("tenant"))


def test_retention_starts_purges_and_ends_its_sweep_in_one_batch(scene):
    record = given_a_record(scene)
    facts, events = ErasureStarted("retention", (record.stream,)), scene.streams.read(record.stream)
    assert scene.when(lambda b, a: erasures.purge_at_once(b, a.origin, ERASURE, facts, events, ())) == [
        facts,
        ErasuresOpen((ERASURE,)),
        ControlMoved(),
        BodiesPurged(((record.position, record.position),), {"record": 1}, (record.stream,)),
        ControlMoved(),
        ErasureSwept(),
    ]
    assert scene.streams.event(record.stream, 1).payload is None


def test_an_erasure_is_completed_only_once(scene):
    started, signed = scene.given(fence, chosen(given_a_record(scene)))[0].envelope, ErasureFinished("key", "signature")
    assert scene.when(lambda b, _: erasures.finish(b, started, signed)) == [signed, ErasuresOpen(), ControlMoved()]
    assert scene.when(lambda b, _: erasures.finish(b, started, signed)) == []


def test_a_hold_is_released_only_once(scene):
    record = given_a_record(scene)
    assert scene.when(holds.place, chosen(record), "case 4") == [HoldPlaced("items", (record.stream,)), ControlMoved()]
    hold = scene.written[0].envelope.stream
    assert scene.when(holds.release, hold, None) == [HoldReleased(), ControlMoved()]
    with pytest.raises(Conflict, match="already been released"):
        scene.when(holds.release, hold, None)


@pytest.mark.parametrize(("selector", "takes_derived"), [("items", True), ("retention", False), ("pruning", False)])
def test_only_a_requested_erasure_takes_what_was_derived(scene, selector, takes_derived):
    record = given_a_record(scene)
    derived = given_a_record(scene, "Drinks hot things", sources=(record.reference,))
    given_a_record(scene, "Unrelated")
    taken = closure_of(scene, ErasureStarted(selector, (record.stream,))).take()
    assert taken == ([record.position, derived.position] if takes_derived else [record.position])


def test_a_hold_keeps_only_what_it_covers(scene):
    record = given_a_record(scene)
    derived = given_a_record(scene, "Drinks hot things", sources=(record.reference,))
    hold = scene.given(holds.place, chosen(derived), "case 4")[0].envelope.stream
    closure = closure_of(scene, ErasureStarted("items", (record.stream,), (hold,)))
    assert (closure.take(), closure.kept()) == ([record.position], (Kept(hold, (derived.stream,)),))


def test_a_readers_quotation_goes_first_and_their_paraphrase_is_left_to_review(scene):
    record = given_a_record(scene, SECRET)
    receipt = scene.given_event(ItemsRead("search", spans_of([(record.stream, 1)]), "internal")).envelope.stream
    chat = scene.given(sessions.append, "chat", [new_message({"role": "assistant", "content": SECRET})])[-1]

    def answer(text):
        body = MessageBody({"role": "assistant", "content": text})
        return scene.given_event(MessageAppended("internal", receipt=receipt), chat.envelope.stream, body).envelope

    quotation, paraphrase = answer(f"I hear that {SECRET}."), answer("She had an operation.")
    closure = closure_of(scene, ErasureStarted("items", (record.stream,)))
    assert closure.take_content() == [quotation.position, record.position]  # the first message cites no read
    assert closure.to_review() == (ToReview(paraphrase.reference, "read"),)


def test_an_erasure_for_one_project_leaves_what_lies_in_another_to_review(scene):
    record, project = given_a_record(scene), scene.access.place.project
    scene.address = replace(scene.address, project="other", user="bob")
    outside = given_a_record(scene, "Drinks hot things", sources=(record.reference,))
    closure = closure_of(scene, ErasureStarted("items", (record.stream,), project=project))
    assert (closure.take(), closure.to_review()) == ([record.position], (ToReview(outside.stream, "outside"),))


def test_the_reason_that_is_kept_loses_the_erased_name_but_no_longer_word():
    assert requests.without_name("ada's request, via canada", TargetChoice("user", "ada")) == (
        "[erased]'s request, via canada"
    )
