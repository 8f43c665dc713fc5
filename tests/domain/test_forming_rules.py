import pytest

from mnemolog.domain import records
from mnemolog.domain.forming import echoes, progress, verdicts, windows
from mnemolog.domain.forming.progress import Cursor, Overtaken, RecordsConsolidated
from mnemolog.domain.forming.verdicts import Known, Ruling, Verdict
from mnemolog.domain.forming.windows import Turn
from mnemolog.domain.governance.proposals import ProposalMade
from mnemolog.domain.record_events import Change, RecordBody, RecordForgotten, RecordWritten
from mnemolog.domain.times import LATEST
from tests.domain.scenario import NOON, Scenario

MODEL = {"model": "small"}


def stored(scene, text, trust="inferred", **fields):
    change = Change(text, trust=trust, **fields)
    (event,) = scene.given(
        lambda batch, access: records.commit(batch, access, records.plan_remember(batch, access, change))
    )
    return Known(event.envelope.stream, 1, 1, event.envelope.partition, RecordBody(text), trust, scene.now, LATEST)


def known(name, trust="inferred", key=None, at=NOON, lasts_until=LATEST):
    return Known(name, 1, 1, "home", RecordBody("Ada plays the oboe", key), trust, at, lasts_until)


def turn(text, name="1", is_new=True):
    return Turn(None, name, NOON, "user", text, is_new)


def kinds(events):
    return [type(facts) for facts in events]


@pytest.mark.parametrize(
    ("trust", "review", "expected"),
    [("inferred", False, RecordWritten), ("stated", False, ProposalMade), ("inferred", True, ProposalMade)],
)
def test_a_model_revises_by_itself_only_what_was_inferred(trust, review, expected):
    scene = Scenario(user="ada")
    record = stored(scene, "Ada lives in Porto", trust)
    verdict = Verdict("revise", Change("Ada lives in Lisbon", trust="inferred"), record)
    assert kinds(scene.when(verdicts.carry_out, verdict, review)) == [expected]


@pytest.mark.parametrize(("said_at", "expected"), [(NOON - 1, ProposalMade), (NOON, RecordForgotten)])
def test_a_message_retracts_by_itself_only_a_record_that_is_no_newer(said_at, expected):
    scene = Scenario(user="ada")
    record = stored(scene, "Ada has a cat")
    verdict = Verdict("retract", Change(valid_from=said_at, trust="inferred", metadata=MODEL), record)
    assert kinds(scene.when(verdicts.carry_out, verdict, False)) == [expected]


def test_a_fact_is_added_beside_a_record_of_a_wider_scope_and_beside_one_just_retracted():
    scene = Scenario(project="shop", user="ada")
    shared, own = stored(scene, "The shop opens at nine", scope="project"), stored(scene, "Ada has a cat")
    facts = [Change(text) for text in ("It opens at ten", "The cat is gone", "Ada has a dog", "Ada is Ada")]
    rulings = [Ruling("revise", shared), Ruling("retract", own), Ruling("revise", own), Ruling("skip")]
    expected = [Verdict("add", facts[0]), Verdict("retract", facts[1], own), Verdict("add", facts[2])]
    assert list(verdicts.for_new_facts(scene.access, facts, rulings)) == expected


@pytest.mark.parametrize(
    ("new", "old", "choice", "going"),
    [
        (known("new"), known("old"), "skip", ["new"]),
        (known("new", trust="stated"), known("old"), "skip", ["old"]),
        (known("new", key="hobby"), known("old"), "skip", ["old"]),
        (known("new", trust="stated", lasts_until=NOON + 1), known("old"), "skip", []),
        (known("new"), known("old"), "revise", ["old"]),
        (known("new", at=NOON - 1), known("old"), "revise", ["new"]),
    ],
)
def test_consolidation_keeps_the_worthier_copy_and_the_later_truth(new, old, choice, going):
    assert [gone.id for gone, _ in verdicts.for_records([new], [Ruling(choice, old)])] == going


def test_of_two_rounds_from_one_place_only_the_first_counts():
    scene = Scenario(user="ada")
    home = stored(scene, "Ada has a cat").partition
    before = progress.reached(scene.streams, scene.access, "", home)
    assert scene.when(progress.advance, before, 7, "small", 1) == [
        RecordsConsolidated((Cursor(7, "restricted", None),), "", 1)
    ]
    with pytest.raises(Overtaken):
        scene.when(progress.advance, before, 9, "small", 0)


def test_what_a_lower_clearance_passed_over_waits_for_a_higher_one():
    reached = progress.Reached("", "home", 1, (Cursor(7, "internal", None),))
    assert reached.start(Scenario(user="ada").access) == 0
    assert (reached.covers(7, 1, ()), reached.covers(7, 2, ()), reached.covers(8, 1, ())) == (True, False, False)


def test_a_long_message_is_shown_whole_in_pieces_that_each_fit_a_window():
    long = "A sentence of some length. " * 500
    assert windows.fitting([turn(long), turn("Hi")]) == [turn(long)]
    pieces = [shown.text for (shown,) in windows.showings([turn(long)])]
    assert "".join(pieces) == long and max(map(len, pieces)) <= windows.WINDOW_CHARACTERS
    assert [piece[-1] for piece in pieces[:-1]] == [".", "."]


def test_a_fact_is_no_news_if_only_an_echo_and_its_question_say_it():
    recalled = {"2": echoes.Recalled(["Ada lives in Lisbon"], str.split)}
    asked, answered = turn("Where do I live?"), turn("Ada lives in Lisbon", "2")
    assert not echoes.is_news("Ada lives in Lisbon", [asked, answered], recalled)
    assert echoes.is_news("Ada lives in Lisbon", [turn("I live in Lisbon"), answered], recalled)
    assert echoes.is_news("Ada plays the oboe", [answered], recalled)
