import pytest
from msgspec.structs import replace

from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance import control
from mnemolog.domain.governance.control import PolicySet, Rule, Rules
from mnemolog.domain.governance.deadlines import Age, Deadlines, Reset
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.learning import contracts
from mnemolog.domain.learning.contracts import Clause
from tests.domain.scenario import NOON, Scenario

DAY = 86_400_000_000


@pytest.fixture
def scene():
    return Scenario(agent="desk")


def set_rules(batch, access, **rules):
    control.set_rules(batch, access.origin, Rules(**rules), None)


def aged(kind="record", classification="internal", **fields):
    """An item that was written at noon, as the log's first event."""
    blank = Age(1, "a" * 24, "", kind, "agent", LEVEL[classification], NOON, "", 1, 0, 1, "", kind, "", 0)
    return blank._replace(**fields)


def deadlines(scene, *resets):
    return Deadlines(scene.streams, scene.access, lambda agent, partition: list(resets))


def test_the_floor_may_equal_the_ceiling_but_not_exceed_it(scene):
    equal = {"floor_micros": DAY, "ceiling_micros": DAY}
    assert scene.when(set_rules, **equal) == [PolicySet(Rules(**equal))]
    with pytest.raises(Invalid, match="floor"):
        scene.when(set_rules, floor_micros=DAY + 1, ceiling_micros=DAY)


def test_the_rule_with_most_conditions_decides_within_the_floor_and_the_ceiling(scene):
    rules = (Rule(DAY, "record"), Rule(9 * DAY, "record", classification="personal"))
    scene.given(set_rules, retention=rules, floor_micros=2 * DAY, ceiling_micros=30 * DAY)
    items = (aged(), aged(classification="personal"), aged("artifact"))
    assert [(deadlines(scene).due_at(item) - NOON) / DAY for item in items] == [2, 9, 30]


def test_a_trigger_takes_only_what_came_before_it_and_what_its_caller_could_see(scene):
    scene.given(contracts.settle, (Clause("record", None, None, "handover"),), None)
    fired = scene.given(contracts.trigger, "handover")[0].envelope
    facts = replace(fired.facts, clearance="internal")
    terms, own = deadlines(scene, Reset("", facts, fired.position, NOON)), scene.access.place.agent
    items = (aged(agent=own), aged(agent=own, last=fired.position + 1), aged(classification="personal", agent=own))
    assert list(map(terms.due_at, items)) == [NOON, None, None]


def test_a_run_stays_while_it_is_unfinished_or_a_relative_needs_it(scene):
    scene.given(set_rules, ceiling_micros=DAY)
    scene.now += DAY
    obstacle, run = deadlines(scene).obstacle_to, aged("run")
    assert obstacle(run, [aged("run")], False) is None
    assert obstacle(aged("run", unfinished=1), [], False) == "unfinished"
    assert obstacle(run, [aged("run", at=NOON + 1)], False) == "needed"
    assert obstacle(run, [aged("run", unfinished=1)], False) == "needed"
    assert obstacle(run, [], True) == "needed"
