from collections import Counter
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from mnemolog.domain import records
from mnemolog.domain.errors import Conflict, NotFound, StartAgain
from mnemolog.domain.learning import contracts, episodes, pattern_updates, refinement_decisions, refinements
from mnemolog.domain.learning.contracts import Clause
from mnemolog.domain.learning.episodes import EpisodeEvaluated, EpisodeRecorded, EvaluationBody
from mnemolog.domain.learning.findings import Case
from mnemolog.domain.learning.pattern_updates import Miner
from mnemolog.domain.learning.patterns import EpisodesPruned, LedgerEntry, SupportCounted, Totals
from mnemolog.domain.learning.population import Population, Studied
from mnemolog.domain.learning.prune_plan import PrunePlan, old_enough
from mnemolog.domain.learning.refinement_decisions import TrialPlan
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.record_events import Change, RecordWritten
from tests.domain.scenario import Scenario

ERROR = "No seats left on flight <id>"
DAY = 86_400 * 10**6


def failure(scene, error=ERROR, classification="internal", trust="stated"):
    """Record a failed episode, and return it as learning sees it."""
    (event,) = scene.given(episodes.record, Change("Book a flight"), EpisodeRecorded(outcome="failure"))
    e = event.envelope
    case = Case(e.stream, e.partition, e.position, True, None, None, Counter([error]), frozenset(), {})
    shown = {"outcome": "failure", "failure": "other", "agent": None, "role": None, "surprises": (), "metadata": {}}
    return Studied(
        case, SimpleNamespace(classification=classification, trust=trust, **shown), None, 1, (), scene.now, False
    )


def mined(scene, studied, shared=False):
    population = Population(scene.streams, tuple({one.case.owner for one in studied}), studied)
    return Miner(scene.streams, scene.access, population, lambda ids: set(), shared)


def learn(scene, studied, shared=False):
    return scene.when(pattern_updates.commit, scene.access.control_version, mined(scene, studied, shared).updates)


def plan_for(scene):
    return PrunePlan(scene.streams, scene.access, len(scene.streams.events))


def test_an_error_is_a_pattern_from_its_second_episode_and_is_as_guarded_as_any_of_them():
    scene = Scenario(user="ada")
    seen = [failure(scene)]
    assert learn(scene, seen) == []
    seen.append(failure(scene, classification="restricted", trust="untrusted"))
    events = learn(scene, seen)
    entries = tuple(LedgerEntry(one.case.id, one.case.owner, 1, True, True) for one in seen)
    assert events == [
        RecordWritten("restricted", "user", trust="untrusted", form="pattern"),
        SupportCounted(scene.written[0].envelope.stream, Totals(2, 2, 1, 2, 2), 1.0, entries=entries),
    ]
    assert learn(scene, seen) == []


def test_a_pattern_is_published_only_when_three_users_are_behind_it():
    scene, seen, written = Scenario(project="shop"), [], []
    for user in ("ada", "ada", "bo", "cy"):
        scene.address = replace(scene.address, user=user)
        seen.append(failure(scene))
        written.append([type(facts) for facts in learn(scene, seen, shared=True)])
    assert written == [[], [], [], [RecordWritten, SupportCounted]]


def test_a_forgotten_pattern_is_not_learned_again():
    scene = Scenario(user="ada")
    seen = [failure(scene), failure(scene)]
    learn(scene, seen)
    pattern = scene.written[0].envelope.stream
    scene.given(lambda batch, access: records.commit(batch, access, records.plan_forget(batch, access, pattern, None)))
    assert learn(scene, [*seen, failure(scene)]) == []


def test_updates_are_refused_if_another_learner_wrote_first():
    scene = Scenario(user="ada")
    seen = [failure(scene), failure(scene)]
    late = mined(scene, seen).updates
    learn(scene, seen)
    with pytest.raises(StartAgain):
        scene.when(pattern_updates.commit, scene.access.control_version, late)


def test_pruning_keeps_the_newest_of_each_kind_and_counts_the_rest():
    scene = Scenario(user="ada")
    first, second, newest, odd = failure(scene), failure(scene), failure(scene), failure(scene, "Timed out")
    scene.now += DAY
    miner, plan = mined(scene, [first, second, newest, odd, failure(scene)]), plan_for(scene)
    doomed = plan.choose(old_enough(scene.access, miner, DAY), DAY, lambda episode: [])
    assert doomed == [first, second]
    assert scene.when(plan.count, "e1", doomed) == [EpisodesPruned("e1", second.case.position, 2, 2, (newest.case.id,))]


@pytest.mark.parametrize(("action", "days_ago", "spared"), [("episodes", 1, 1), ("episodes", 3, 0), ("learn", 1, 0)])
def test_only_a_recent_recall_spares_an_episode(action, days_ago, spared):
    scene = Scenario(user="ada")
    old = [failure(scene), failure(scene)]
    receipt = scene.given_event(ItemsRead(operation=action, spans=((old[0].case.id, 1, 1),))).envelope.stream
    scene.now += days_ago * DAY
    plan = plan_for(scene)
    assert (plan.choose(old, 2 * DAY, lambda episode: [receipt]), plan.recalled) == (old[: 1 - spared], spared)


def test_an_agents_contract_spares_its_episodes_until_its_period_ends():
    scene = Scenario(project="shop", agent="helper")
    scene.given(contracts.settle, (Clause("episode", None, 2 * DAY),), None)
    old = [failure(scene), failure(scene)]
    assert plan_for(scene).choose(old, DAY, lambda episode: []) == []
    scene.now += 2 * DAY
    assert plan_for(scene).choose(old, DAY, lambda episode: []) == old[:1]


def test_an_evaluation_after_the_plan_stops_the_pruning():
    scene = Scenario(user="ada")
    old = [failure(scene), failure(scene)]
    plan = plan_for(scene)
    doomed = plan.choose(old, DAY, lambda episode: [])
    assert scene.when(plan.require_unchanged, doomed) == []
    episode = scene.streams.event(old[0].case.id, 1).envelope
    scene.given(episodes.evaluate, episode, EpisodeEvaluated(outcome="success"), EvaluationBody())
    with pytest.raises(StartAgain):
        scene.when(plan.require_unchanged, doomed)


def test_words_that_have_had_their_trial_get_no_second_one():
    scene, plan = Scenario(user="ada"), TrialPlan(Change("Check the date first."))
    refinement = scene.given(refinement_decisions.propose, plan)[0].envelope.stream
    rejected = refinements.RefinementDecided(refinement, refinements.Standing("rejected"), 2, 0, by_test=True)
    ended = scene.given_event(rejected, refinements.trial_stream(refinement)).envelope
    with pytest.raises(Conflict, match=f"as {refinement}, and is rejected"):
        scene.when(refinement_decisions.propose, plan, ended)


def test_a_contract_takes_the_place_of_the_one_for_the_same_kind_and_repeating_it_writes_nothing():
    scene = Scenario(project="shop", agent="helper")
    scene.given(contracts.settle, (Clause("message", None, DAY), Clause(None, "drafts", reset_on="done")), None)
    longer = Clause("message", None, "forever")
    changed, _ = scene.when(contracts.put, longer, None)  # the second event moves the tenant's control stream
    assert changed.terms == (contracts.Term("message", "forever", False), contracts.Term(None, None, True))
    assert scene.when(contracts.put, longer, None) == []
    with pytest.raises(NotFound, match="no contract for kind 'episode'"):
        scene.when(contracts.drop, Clause("episode", None), None)
