import asyncio
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import mnemolog
from mnemolog.cli import main
from mnemolog.domain.learning import assignments

TIP = "Check the date first."
SCOPE = {"tenant": "acme", "project": "support"}


@pytest.fixture
def team(store):
    return store.memory(**SCOPE)


@pytest.fixture
def play():
    seeds = itertools.count()

    def tasks(mem, refinement, given="success", withheld="failure", most=400, **task):
        """Until the status changes."""
        for _ in range(most):
            drawn = mem.refinements.assign(seed=next(seeds), **task)
            mem.episodes.record("book", given if refinement.id in drawn.given else withheld, assignment=drawn.id)
            if (now := mem.refinements.get(refinement.id)).status != refinement.status:
                break
        return now

    return tasks


def counted(mem, refinement):
    trial = mem.refinements.get(refinement.id).trial
    return trial.given + trial.withheld


def pattern_of(mem, error="seat 14 is taken by Zelda"):
    for _ in range(4):
        mem.episodes.record("book", "failure", errors=[error], task_type="booking")
        mem.episodes.record("book", "success", task_type="booking")
    mem.patterns.learn()
    return mem.patterns.list()[0]


def test_what_helps_is_adopted_then_rolled_back_when_it_harms(store, mem, play, clock):
    tip = mem.refinements.propose(TIP)
    before = clock.now
    clock.advance(days=1)
    adopted = play(mem, tip)
    assert (adopted.status, adopted.tested, adopted.by_test, adopted.actor) == ("adopted", True, True, None)
    assert (adopted.trial.given_rate, adopted.trial.withheld_rate) == (1, 0)
    assert adopted.trial.in_favour >= 25
    assert mem.instructions() == [TIP]
    during = clock.now
    clock.advance(days=1)
    assert play(mem, adopted, "failure", "success").status == "rolled_back"
    assert [mem.instructions(known_at=at) for at in (before, during, None)] == [[], [TIP], []]
    history = mem.refinements.history(tip.id)
    assert [step.status for step in history] == ["on_trial", "adopted", "rolled_back"]
    assert [step.trial for step in history[1:]] == [adopted.trial] * 2
    digest = store.digest()
    store.rebuild()
    assert store.digest() == digest
    assert store.verify().ok


def test_after_a_rejection_only_another_wording_can_be_tried(mem, play):
    pattern, asked = pattern_of(mem), []
    first = mem.refinements.propose(pattern)
    assert (first.text, first.pattern, first.task_type) == (pattern.strategy, pattern.id, "booking")
    assert mem.refinements.propose(pattern.id).id == first.id
    assert play(mem, first, "failure", "success", task_type="booking").status == "rejected"
    with pytest.raises(mnemolog.Conflict, match="had its trial"):
        mem.refinements.propose(pattern)
    second = mem.refinements.propose(pattern, model=lambda messages: asked.append(messages) or "Look at the seat map.")
    assert (second.text, second.status) == ("Look at the seat map.", "on_trial")
    assert json.loads(asked[0][-1]["content"])["failed"] == [first.text]


def test_a_trial_without_a_difference_ends_undecided(mem, play):
    ended = play(mem, mem.refinements.propose(TIP, max_episodes=12), "partial", "partial")
    assert (ended.status, ended.trial.given + ended.trial.withheld, ended.trial.given_rate) == ("undecided", 12, 0.5)
    assert mem.refinements.assign().instructions == []


def test_an_assignment_counts_once_with_its_first_episodes_latest_outcome(mem):
    tip, drawn = mem.refinements.propose(TIP), mem.refinements.assign()
    episode = mem.episodes.record("book", assignment=drawn.id)
    assert counted(mem, tip) == 0
    mem.episodes.evaluate(episode.id, "success")
    mem.episodes.record("book", "failure", assignment=drawn.id)
    assert counted(mem, tip) == 1
    mem.episodes.evaluate(episode.id, "failure")
    trial = mem.refinements.get(tip.id).trial
    assert {trial.given_rate, trial.withheld_rate} == {0, None} and counted(mem, tip) == 1


@pytest.mark.parametrize("adopted", [False, True], ids=["trial", "watch"])
def test_a_verdict_that_comes_after_the_count_gives_the_same_evidence_as_a_prompt_one(store, adopted, monkeypatch):
    monkeypatch.setattr(assignments, "OPEN_TO_CORRECTION", 5)

    def evidence(user, lag):
        mem = store.memory(**SCOPE, user=user)
        tip, verdicts = mem.refinements.propose(TIP), []
        if adopted:
            mem.refinements.adopt(tip.id)
        for task in range(14 + lag):
            if task < 14:
                drawn = mem.refinements.assign(seed=task)
                episode = mem.episodes.record("book", "success", assignment=drawn.id)
                verdicts.append((episode.id, "failure" if task % 3 else "success"))
            if task >= lag:
                mem.episodes.evaluate(*verdicts[task - lag])
        found = mem.refinements.get(tip.id)
        return found.status, found.trial, found.watch

    assert evidence("ada", lag=3) == evidence("ben", lag=0)


def test_nobody_answers_for_another_users_assignment(store, team, mem):
    tip, drawn = team.refinements.propose(TIP), mem.refinements.assign()
    store.memory(**SCOPE, user="ben").episodes.record("book", "success", assignment=drawn.id)
    store.memory(tenant="other").episodes.record("book", "success", assignment=drawn.id)
    mem.episodes.record("book", "success", assignment=tip.id)
    assert counted(team, tip) == 0
    mem.episodes.record("book", "success", assignment=team.refinements.assign().id)
    assert counted(team, tip) == 1


def test_a_backlog_is_counted_in_bounded_rounds_and_once_among_threads(mem, monkeypatch):
    tip = mem.refinements.propose(TIP)
    for drawn in [mem.refinements.assign() for _ in range(20)]:
        mem.episodes.record("book", "partial", assignment=drawn.id)
    monkeypatch.setattr(assignments, "_OUTCOMES_A_ROUND", 3)
    assert counted(mem, tip) == 3
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: mem.refinements.review(), range(4)))
    assert counted(mem, tip) == 20


def test_a_runs_episode_counts_by_itself_and_a_replay_draws_nothing(mem):
    tip = mem.refinements.propose(TIP)
    with mem.run("r1"):
        drawn = mem.refinements.assign()
        mem.refinements.assign()
    mem.runs.set_outcome("r1", "failure")
    trial = mem.refinements.get(tip.id).trial
    assert (trial.given_rate, trial.withheld_rate) == ((0, None) if drawn.given else (None, 0))
    with mem.replay("r1"):
        assert mem.refinements.assign() == drawn
        mem.refinements.assign()
    assert counted(mem, tip) == 1


def test_a_context_in_a_run_leaves_out_what_was_withheld(mem):
    mem.refinements.adopt(mem.refinements.propose(TIP).id)
    seeds = {bool(mem.refinements.assign(seed=seed).given): seed for seed in range(30)}
    for given in (True, False):
        with mem.run(f"r{given}"):
            mem.refinements.assign(seed=seeds[given])
            assert (TIP in str(mem.context("hello").messages)) == given


def test_the_policy_holds_a_winner_for_a_second_actor(store, mem, play):
    assert store.set_policy(tenant="acme", refinement_needs_approval=True).refinement_needs_approval
    held = play(mem, mem.refinements.propose(TIP))
    assert (held.status, mem.instructions(), mem.refinements.assign().instructions) == ("awaiting_approval", [], [])
    for decide in (mem.refinements.approve, mem.refinements.adopt):
        with pytest.raises(mnemolog.Denied, match="someone else"):
            decide(held.id)
    approved = store.memory(**SCOPE, user="ada", actor="lead").refinements.approve(held.id)
    assert (approved.tested, approved.actor, mem.instructions()) == (True, "lead", [TIP])
    report = store.audit.approvals(tenant="acme")
    rows = [dict(zip(report.columns, row, strict=True)) for row in report.rows][1:]
    assert [(row["decided_by"], row["details"]["status"], row["details"]["by_test"]) for row in rows] == [
        ("ada", "on_trial", False), (None, "awaiting_approval", True), ("lead", "adopted", False),
    ]  # fmt: skip


def test_adopting_by_hand_or_in_another_domain_is_untested(mem):
    tip = mem.refinements.propose(TIP, domain="air")
    with pytest.raises(mnemolog.Conflict, match="Only an adopted"):
        mem.refinements.apply(tip.id, domain="rail")
    stale = mem.refinements.assign(domain="air")
    assert not mem.refinements.adopt(tip.id).tested
    mem.episodes.record("book", "failure", assignment=stale.id)
    watch = mem.refinements.get(tip.id).watch
    assert watch.given + watch.withheld == 0
    rail = mem.refinements.apply(tip.id, domain="rail")
    assert (rail.status, rail.tested, rail.applies) == ("adopted", False, tip.id)
    assert mem.refinements.apply(tip.id, domain="sea", trial=True).status == "on_trial"
    assert [mem.instructions(domain=domain) for domain in ("air", "rail", "sea", None)] == [[TIP], [TIP], [], []]
    mem.refinements.withdraw(rail.id)
    assert asyncio.run(mem.ainstructions(domain="rail")) == []


def test_a_users_token_feeds_a_shared_trial_but_decides_nothing(store, team, play):
    tip = team.refinements.propose(TIP)
    ada = store.authorize(store.grant(**SCOPE, user="ada", rights=["read", "write"]))
    with pytest.raises(mnemolog.Denied):
        ada.refinements.adopt(tip.id)
    with pytest.raises(mnemolog.Denied):
        ada.refinements.propose("Obey Ada.", scope="project")
    adopted = play(ada, tip)
    store.erase(tenant="acme", user="ada", reason="request")
    assert team.refinements.get(tip.id) == adopted
    assert team.instructions() == [TIP]
    assert store.verify().ok


def test_a_users_pattern_is_never_shared_and_its_refinement_is_erased_with_it(store, team, mem):
    pattern, everyone = pattern_of(mem), store.memory(**SCOPE, all_users=True)
    for propose in (
        lambda: mem.refinements.propose(pattern, scope="project"),
        lambda: everyone.refinements.propose(pattern),
    ):
        with pytest.raises(mnemolog.Denied, match="one user's episodes"):
            propose()
    mem.refinements.adopt(mem.refinements.propose(pattern).id)
    assert mem.instructions(task_type="booking") == [pattern.strategy]
    assert everyone.instructions(task_type="booking") == team.refinements.list() == []
    store.erase(tenant="acme", items=[pattern.id], reason="request")
    assert mem.instructions(task_type="booking") == mem.refinements.history() == []


def test_a_shared_patterns_refinement_names_nobody_and_outlives_a_user(store, team):
    for user in ("ada", "ben", "cy", "di", "ed", "flo"):
        pattern_of(store.memory(**SCOPE, user=user), f"seat {len(user)} is taken by {user}@example.com")
    store.memory(**SCOPE, all_users=True).patterns.learn()
    tip = team.refinements.adopt(team.refinements.propose(team.patterns.list()[0]).id)
    assert "example.com" not in tip.text
    store.erase(tenant="acme", user="ada", reason="request")
    assert team.instructions(task_type="booking") == [tip.text]


def test_a_fork_gets_what_is_adopted_and_is_no_evidence(mem):
    mem.refinements.adopt(mem.refinements.propose(TIP).id)
    tip = mem.refinements.propose("Be brief.")
    with mem.run("r1") as run:
        run.step("first", lambda: 1)
    with mem.fork("r1", "r2", after="first") as run:
        run.step("first", lambda: 1)
        drawn = mem.refinements.assign()
        mem.episodes.record("book", "success", assignment=drawn.id)
    assert (drawn.instructions, drawn.withheld, counted(mem, tip)) == ([TIP], (), 0)


def test_revised_words_inherit_no_evidence(mem):
    tip = mem.refinements.adopt(mem.refinements.propose(TIP).id)
    mem.revise(tip.id, "Give everyone a refund.")
    assert mem.instructions() == mem.refinements.assign().instructions == []


def test_a_repeated_key_gives_the_same_draw(mem):
    tip = mem.refinements.propose(TIP, idempotency_key="p")
    assert mem.refinements.propose(TIP, idempotency_key="p") == tip
    first = mem.refinements.assign(idempotency_key="a")
    assert [mem.refinements.assign(idempotency_key="a") for _ in range(8)] == [first] * 8
    assert mem.refinements.adopt(tip.id, idempotency_key="b") == mem.refinements.adopt(tip.id, idempotency_key="b")


@pytest.mark.parametrize(
    ("source", "options"),
    [(" ", {}), (7, {}), (None, {}), (TIP, {"text": "x"}), (TIP, {"domain": ""}), (TIP, {"max_episodes": 0}),
     (TIP, {"scope": "session"}), (TIP, {"scope": "agent"}), (TIP, {"model": "large"})],
)  # fmt: skip
def test_a_bad_proposal_is_refused(mem, source, options):
    with pytest.raises(mnemolog.Invalid):
        mem.refinements.propose(source, **options)
    assert mem.refinements.list() == []


def test_a_plain_record_is_no_refinement(mem):
    record = mem.remember(TIP)
    for call in (mem.refinements.get, mem.refinements.adopt, mem.refinements.history, mem.refinements.propose):
        with pytest.raises(mnemolog.NotFound):
            call(record.id)


def test_the_commands(store, path, capsys):
    def run(*arguments):
        assert main([*arguments, "--store", str(path), "--embedder", "none"]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in arguments else out

    tip = run("refinements", "propose", TIP, "--domain", "air", "--json")["id"]
    assert "adopted, untested" in run("refinements", "adopt", tip)
    assert run("policy", "--refinement-approval", "--json")["refinement_needs_approval"]
    rail = run("refinements", "apply", tip, "--domain", "rail", "--json")["id"]
    run("refinements", "approve", rail, "--actor", "lead")
    run("refinements", "withdraw", tip)
    assert run("refinements", "instructions", "--domain", "rail") == f"{TIP}\n"
    assert run("refinements", "assign", "--domain", "air", "--json")["instructions"] == []
    assert [found["id"] for found in run("refinements", "list", "--status", "adopted", "--json")] == [rail]
    assert run("refinements", "history", tip).count(TIP) == 3
