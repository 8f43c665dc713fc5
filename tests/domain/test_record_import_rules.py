import pytest

from mnemolog.domain import records
from mnemolog.domain.imported_records import plan_import
from mnemolog.domain.record_events import Change, RecordWritten
from tests.domain.scenario import NOON, Scenario

DAY = 86_400_000_000
TEA, COFFEE = Change("Likes tea", "mem0:1"), Change("Likes coffee", "mem0:1")
ENDED_TEA = Change("Likes tea", "mem0:1", valid_until=NOON + DAY)


def committed(plan):
    def decide(batch, access, *inputs):
        write = plan(batch, access, *inputs)
        return write and records.commit(batch, access, write)

    return decide


import_, remember, forget = map(committed, (plan_import, records.plan_remember, records.plan_forget))


@pytest.fixture
def scene():
    return Scenario(user="ada")


def test_a_second_import_of_the_same_text_writes_nothing(scene):
    assert scene.when(import_, TEA) == [RecordWritten("internal")]
    assert scene.when(import_, TEA) == []


def test_text_that_changed_at_the_source_is_the_records_next_version(scene):
    (*_, first) = scene.given(import_, TEA)
    assert scene.when(import_, COFFEE) == [RecordWritten("internal")]
    assert scene.written[0].envelope.stream == first.envelope.stream


@pytest.mark.parametrize("again", [TEA, ENDED_TEA])
def test_an_import_does_not_undo_a_correction_made_here(scene, again):
    scene.given(import_, TEA)
    scene.given(remember, COFFEE)
    assert scene.when(import_, again) == []


def test_an_import_does_not_bring_back_a_forgotten_record(scene):
    scene.given(import_, TEA)
    scene.given(forget, scene.result, None, (), None)
    assert scene.when(import_, COFFEE) == []


def test_a_record_that_the_source_has_ended_since_is_ended_once(scene):
    scene.given(import_, TEA)
    assert scene.when(import_, ENDED_TEA) == [RecordWritten("internal", valid_from=NOON, valid_until=NOON + DAY)]
    assert scene.when(import_, ENDED_TEA) == []
