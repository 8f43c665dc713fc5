import asyncio
import json
import random
from collections import Counter

import pytest

import mnemolog
from benchmarks.patterns import record_runs
from mnemolog.cli import main
from mnemolog.domain.error_signatures import template
from mnemolog.domain.learning import findings
from mnemolog.domain.learning.findings import Case, Split
from tests.public_data import public_data


def fail(mem, error="No seats on flight TP1", times=1, **more):
    return [mem.episodes.record(task="Book", outcome="failure", errors=[error], **more).id for _ in range(times)]


def user(store, name, **more):
    return store.memory(tenant="acme", project="support", user=name, **more)


def on_disk(path, text):
    return any(text.encode() in file.read_bytes() for file in path.rglob("*") if file.is_file())


@pytest.fixture
def everyone(store):
    return store.memory(tenant="acme", project="support", all_users=True)


@pytest.mark.parametrize(
    ("error", "masked"),
    [
        ("Error: total is 1,200.50, but paid 305", "total is <n>, but paid <n>"),
        ("KeyError: 'salary'", "KeyError: <value>"),
        ("can't find Ada Lovelace, and won't retry", "can't find <name>, and won't retry"),
        ("cannot open /home/ada/cv.pdf or https://example.org/a?b=c", "cannot open <path> or <url>"),
        ("seats 1A, 2B, 14C are taken", "seats <n> are taken"),
        ('{"error": "rate limit", "retry": 30}', '{"error": "rate limit", "retry": <n>}'),
    ],
)
def test_values_are_masked(error, masked):
    assert template(error) == masked


def test_the_errors_of_real_runs_are_one_pattern_each(mem):
    record_runs(mem, public_data("tau-bench/airline.json"))
    found = mem.patterns.learn()
    wanted = {"not available on date": (15, 5), "does not add up": (14, 8), "not enough seats": (8, 7)}
    for words, counts in wanted.items():
        assert [(p.support, len(p.episodes)) for p in found if words in p.text] == [counts]


def test_learning_again_writes_only_what_is_new(store, mem):
    assert mem.patterns.learn() == []
    ids = fail(mem, times=2, task_type="booking")
    fail(mem, "It happened once")
    (first,) = mem.patterns.learn()
    digest = store.digest()
    assert asyncio.run(mem.patterns.alearn()) == [first] and store.digest() == digest
    ids += fail(mem, "No seats on flight LH22", task_type="change")
    (second,) = mem.patterns.learn()
    assert (first.task_type, second.task_type, second.id, second.episodes) == ("booking", None, first.id, tuple(ids))


def test_forgetting_an_episode_or_a_pattern_holds(mem):
    ids = fail(mem, times=3)
    mem.patterns.learn()
    mem.forget(ids[0])
    (pattern,) = mem.patterns.learn()
    assert pattern.episodes == tuple(ids[1:])
    mem.forget(pattern.id)
    assert mem.patterns.learn() == []


def test_a_skipped_step_is_found_and_goes_with_the_episodes_that_named_it(store, path, mem):
    def record(outcome, *names):
        return mem.episodes.record(task="Refund", outcome=outcome, steps=[{"name": name} for name in names]).id

    good = [record("success", "pay", "zebracheck") for _ in range(8)]
    bad = [record("failure", "pay") for _ in range(12)]
    (found,) = mem.patterns.learn()
    assert (found.kind, found.episodes, found.failure_rate, found.base_rate) == ("blind_spot", tuple(bad), 1, 0.6)
    store.erase(tenant="acme", items=good, reason="asked")
    assert mem.patterns.list() == [] and not on_disk(path, "zebracheck")


def test_chance_is_seldom_taken_for_a_finding():
    chance = random.Random(1)

    def case():
        steps = frozenset(step for step in "abcdefghijkl" if chance.random() < 0.4)
        return Case("", "", 0, chance.random() < 0.5, None, None, Counter(), steps, {})

    looks = [any(findings.telling_steps(findings.contrasts(case() for _ in range(100)))) for _ in range(200)]
    assert sum(looks) <= 6
    assert findings.fisher(Split(0, 5, 5, 5)) == pytest.approx(2 / 252)


def test_erasing_an_episode_lowers_support_and_erasing_the_last_takes_the_text(store, path, mem):
    ids = fail(mem, "the quokka is asleep", 3)
    mem.patterns.learn()
    store.erase(tenant="acme", items=ids[:1], reason="asked")
    assert [(p.support, p.episodes) for p in mem.patterns.list()] == [(2, tuple(ids[1:]))]
    store.erase(tenant="acme", items=ids[1:], reason="asked")
    assert mem.patterns.list() == [] and not on_disk(path, "quokka") and store.verify().ok


def test_an_old_version_keeps_no_word_that_only_erased_episodes_had(store, path, mem):
    first = fail(mem, times=2, task_type="wombat")
    mem.patterns.learn()
    fail(mem, times=2)
    mem.patterns.learn()
    store.erase(tenant="acme", items=first, reason="asked")
    assert not on_disk(path, "wombat") and [p.support for p in mem.patterns.learn()] == [2]


def test_publishing_takes_three_users_and_ends_when_an_erasure_leaves_two(store, everyone):
    ids = {name: fail(user(store, name), f"No seats on flight {name}1", 2) for name in "ab"}
    assert everyone.patterns.learn() == []
    ids |= {name: fail(user(store, name)) for name in "cd"}
    (shared,) = everyone.patterns.learn()
    assert (shared.support, shared.users, shared.scope) == (6, 4, "project")
    assert [user(store, name).patterns.get(shared.id).episodes for name in "az"] == [tuple(ids["a"]), ()]
    store.erase(tenant="acme", user="a", reason="asked")
    assert [(p.support, p.users) for p in everyone.patterns.list()] == [(4, 3)]
    store.erase(tenant="acme", user="b", reason="asked")
    assert everyone.patterns.list() == [] and not everyone.search("seats", kinds=["pattern"]) and store.verify().ok


def test_a_lesson_stays_with_its_user_until_promoted_and_approved(store, mem, everyone):
    fail(mem, times=2)
    (pattern,), bob = mem.patterns.learn(), user(store, "bob")
    with pytest.raises(mnemolog.NotFound):
        bob.patterns.get(pattern.id)
    store.set_policy(tenant="acme", promotion_needs_approval=True)
    with pytest.raises(mnemolog.Denied):
        everyone.patterns.learn()
    proposal = mem.patterns.promote(pattern.id, scope="project")
    assert bob.patterns.list() == []
    store.memory(tenant="acme", project="support", actor="eve").review(proposal.id, approve=True)
    assert [(p.text, p.support, p.episodes) for p in bob.patterns.list()] == [(pattern.text, 2, ())]
    assert len(mem.patterns.list()) == 1
    store.erase(tenant="acme", user="ada", reason="asked")
    assert bob.patterns.list() == []


def test_a_pattern_is_as_sensitive_as_its_episodes(store, mem):
    fail(mem, times=2)
    fail(mem, classification="restricted")
    mem.patterns.learn()
    token = store.grant(tenant="acme", project="support", user="ada", rights=["read", "write"], clearance="internal")
    assert store.authorize(token).patterns.learn() == [] and [p.support for p in mem.patterns.list()] == [3]


def test_a_model_rewords_once_and_sees_no_value(mem):
    asked = []

    def model(messages):
        asked.append(messages[-1]["content"])
        return '{"text": "Flights sell out.", "strategy": "Check the seats first."}'

    fail(mem, times=2)
    mem.patterns.learn(model=model)
    fail(mem)
    (found,) = mem.patterns.learn(model=model)
    assert (found.text, found.strategy, found.support) == ("Flights sell out.", "Check the seats first.", 3)
    assert asked == ["Recurring error: No seats on flight <id>"]


def test_only_relevant_patterns_match(mem):
    fail(mem, times=2)
    found = mem.patterns.learn()
    assert mem.patterns.match("book a flight") == found and mem.patterns.match("a recurring error in my soup") == []


def test_a_replay_gives_what_was_learned_then(mem):
    fail(mem, times=2)
    with mem.run("r"):
        found = mem.patterns.learn()
    fail(mem)
    with mem.replay("r"):
        assert mem.patterns.learn() == found


def test_the_commands(mem, path, capsys):
    def run(*words):
        scope = ["--store", str(path), "--tenant", "acme", "--project", "support", "--user", "ada"]
        assert main(["patterns", *words, *scope, "--embedder", "none"]) == 0
        return capsys.readouterr().out

    fail(mem, times=3)
    (found,) = json.loads(run("learn", "--json"))
    assert found["id"] in run("list", "--kind", "error") and "3 times in 3 episodes" in run("show", found["id"])
    assert "Promoted" in run("promote", found["id"])
    assert "Would prune 2 episodes" in run("prune", "--older-than", "1s", "--dry-run")


@pytest.mark.parametrize(
    "error",
    [
        "HTTP {} for order 17",
        "HTTP Error {}: no",
        "HTTP/1.1 {} for order 17",
        "Error code: {} - try later",
        "the server returned status {}",
        '{{"status_code": {}}}',
        "{} Client Error: no",
    ],
)
def test_errors_with_different_status_codes_are_different_patterns(mem, error):
    for code in (401, 503):
        fail(mem, error.format(code), times=2)
    assert sorted(("401" in p.text, "503" in p.text, p.support) for p in mem.patterns.learn()) == [
        (False, True, 2),
        (True, False, 2),
    ]


@pytest.mark.parametrize("error", ["order 404 is late", "status 4041", "zip code 401", "HTTP 401-555-0100", "paid 500"])
def test_other_numbers_stay_masked(error):
    assert not any(map(str.isdigit, template(error)))
