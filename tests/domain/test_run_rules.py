import pytest
from msgspec.structs import replace

from mnemolog.domain.errors import Conflict, Invalid
from mnemolog.domain.learning.episodes import EpisodeRecorded
from mnemolog.domain.runs import lifecycle, steps
from mnemolog.domain.runs.journal_checks import JournalChecks
from mnemolog.domain.runs.lifecycle import (
    Lease,
    LeaseLost,
    OutcomeSet,
    Remark,
    RunBody,
    RunClaimed,
    RunDecided,
    RunEnded,
    RunReleased,
    RunStarted,
)
from mnemolog.domain.runs.run_data import RunData, StepData
from mnemolog.domain.runs.start import Plan, start_or_resume
from mnemolog.domain.runs.steps import Entry, Inputs, ResendEntries, Result, StepFinished, StepStarted
from mnemolog.domain.runs.whole_run import WholeRun
from tests.domain.scenario import Scenario

MINUTE = 60_000_000
JOB = Plan(RunBody("job"), MINUTE)


def alive(holder):
    return False


def dead(holder):
    return True


def start_of(step, classification="public", value=("null",), **facts):
    return Entry(StepStarted(classification, step, **facts), Inputs("a step", "0" * 24, list(value)))


def end_of(step, value=("1",)):
    return Entry(StepFinished("public", step), Result(list(value)))


@pytest.fixture
def scene():
    scene = Scenario(user="ada")
    scene.given(lambda batch, access: None)  # The first command creates the tenant, which moves its control stream.
    return scene


def given_a_run(scene, *entries, holder="one", plan=JOB):
    scene.given(start_or_resume, plan, holder, alive)
    run = scene.result
    scene.given(steps.append_as_worker, run.run, holder, run.terms.control_version, entries)
    return run


def check(scene, run, *entries):
    JournalChecks(scene.streams, scene.access, run.run, run.journal).check(entries, run.terms.control_version)


def test_a_new_name_starts_a_run_that_its_worker_holds(scene):
    decided = scene.when(start_or_resume, JOB, "one", alive)
    assert decided == [RunStarted(journal=scene.result.journal, lease=Lease("one", MINUTE))]
    assert not scene.result.resumed


def test_a_repeated_request_to_start_writes_nothing_and_is_no_resume(scene):
    run = given_a_run(scene)
    assert (scene.when(start_or_resume, JOB, "one", alive), scene.result) == ([], run)


def test_a_live_workers_lease_is_counted_from_its_last_step(scene):
    run = given_a_run(scene)
    scene.now += MINUTE // 2
    scene.given(steps.append_as_worker, run.run, "one", run.terms.control_version, [start_of(1)])
    scene.now += MINUTE - 1
    with pytest.raises(Conflict, match="Another worker"):
        scene.when(start_or_resume, JOB, "two", alive)
    scene.now += 1
    assert scene.when(start_or_resume, JOB, "two", alive) == [
        RunClaimed(journal=run.journal, lease=Lease("two", MINUTE))
    ]
    assert (scene.result.resumed, scene.result.version) == (True, 1)


def test_a_dead_worker_is_replaced_at_once_and_can_write_no_more(scene):
    run = given_a_run(scene)
    assert scene.when(start_or_resume, JOB, "two", dead) == [
        RunClaimed(journal=run.journal, lease=Lease("two", MINUTE))
    ]
    with pytest.raises(LeaseLost):
        scene.when(steps.append_as_worker, run.run, "one", run.terms.control_version, [start_of(1)])


def test_a_remote_worker_is_never_taken_for_dead(scene):
    given_a_run(scene, holder=f"{lifecycle.REMOTE}one")
    with pytest.raises(Conflict, match="Another worker"):
        scene.when(start_or_resume, JOB, "two", dead)


def test_a_finished_run_is_not_resumed(scene):
    run = given_a_run(scene)
    assert scene.when(lifecycle.leave, run.run, "one", "failed", "Oops") == [
        RunEnded("internal", "failed", run.journal)
    ]
    with pytest.raises(Conflict, match="has finished"):
        scene.when(start_or_resume, JOB, "two", dead)


@pytest.mark.parametrize("stricter", [{"classification": "personal"}, {"purposes": ("care",)}, {"subjects": ("bob",)}])
def test_a_resume_cannot_tighten_the_labels(scene, stricter):
    given_a_run(scene)
    with pytest.raises(Conflict, match="looser labels"):
        scene.when(start_or_resume, replace(JOB, **stricter), "two", dead)


def test_a_fork_inherits_what_its_parent_had_seen_by_the_cut(scene):
    parent = given_a_run(scene, start_of(1, "personal"), end_of(1), start_of(2, "restricted"))
    position = scene.streams.event(parent.journal, 2).envelope.position
    decided = scene.when(start_or_resume, Plan(RunBody("fork"), MINUTE, parent="job", cut=2), "two", alive)
    held = RunStarted("personal", journal=scene.result.journal, lease=Lease("two", MINUTE))
    assert decided == [replace(held, parent=parent.run, cut=2, cut_position=position)]


def test_a_fork_is_not_resumed_as_a_plain_run(scene):
    given_a_run(scene)
    given_a_run(scene, plan=Plan(RunBody("fork"), MINUTE, parent="job", cut=0, private=True))
    with pytest.raises(Conflict, match="started in another way"):
        scene.when(start_or_resume, Plan(RunBody("fork"), MINUTE), "two", dead)


def test_the_labels_of_a_journal_only_tighten(scene):
    run = given_a_run(scene, start_of(1, "restricted"))
    decided = scene.when(steps.append_as_worker, run.run, "one", run.terms.control_version, [end_of(1)])
    assert decided == [StepFinished("restricted", 1)]


def test_entries_made_under_other_terms_must_be_sent_again(scene):
    run = given_a_run(scene)
    with pytest.raises(ResendEntries) as refused:
        scene.when(steps.append_as_worker, run.run, "one", run.terms.control_version + 1, [start_of(1)])
    assert refused.value.terms == run.terms


def test_a_paused_run_waits_after_its_worker_leaves_and_is_ready_once_decided(scene):
    run = given_a_run(scene, start_of(1, kind="approval"))
    scene.given(lifecycle.pause, run.run, "one", "paused", 1)
    left = scene.when(lifecycle.leave, run.run, "one", "interrupted", None)
    assert left == [RunReleased("internal", "paused", run.journal, waiting=1)]
    decided = scene.when(lifecycle.decide, "job", 1, True, Remark())
    assert decided == [RunDecided("internal", "ready", run.journal, step=1, approved=True)]


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        (start_of(4), "next step's number is 3"),
        (start_of(3, parent=3), "earlier steps"),
        (end_of(1), "already ended"),
        (end_of(2, [(9, 0, 1)]), "an earlier version"),
        (end_of(2, ["[1, 2]"]), "compact JSON"),
    ],
)
def test_an_entry_that_could_not_be_folded_or_replayed_is_refused(scene, entry, complaint):
    run = given_a_run(scene, start_of(1), end_of(1), start_of(2))
    check(scene, run, end_of(2, [(1, 0, 4)]), start_of(3))
    with pytest.raises(Invalid, match=complaint):
        check(scene, run, entry)


def test_a_whole_run_ends_each_step_after_those_inside_it(scene):
    given = [StepData("outer"), StepData("inner", parent=1), StepData("last", finished=False)]
    decided = scene.when(WholeRun(RunData("job", outcome="partial"), given, "allow").add)
    journal = decided[0].journal
    assert type(decided.pop()) is EpisodeRecorded
    assert decided == [
        RunStarted(journal=journal),
        StepStarted("internal", 1),
        StepStarted("internal", 2, parent=1),
        StepFinished("internal", 2),
        StepFinished("internal", 1),
        StepStarted("internal", 3),
        RunEnded("internal", "completed", journal),
        OutcomeSet("internal", "completed", journal, outcome="partial"),
    ]


def test_an_imported_run_is_known_again_and_another_of_its_name_is_a_conflict(scene):
    scene.given(WholeRun(RunData("job"), [StepData("a")], "allow").add, marked=True)
    assert (scene.when(WholeRun(RunData("job"), [StepData("a")], "allow").was_imported), scene.result) == ([], True)
    with pytest.raises(Conflict, match="another run named"):
        scene.when(WholeRun(RunData("job"), [StepData("b")], "allow").was_imported)


def test_a_run_that_replays_by_order_is_not_resumed(scene):
    scene.given(WholeRun(RunData("job", status="interrupted", by_order=True), [], "allow").add)
    with pytest.raises(Conflict, match="was imported"):
        scene.when(start_or_resume, JOB, "one", dead)
