import pytest

from benchmarks.episodes import score
from mnemolog.operations.episodes.recall_requests import understood
from tests.public_data import public_data


@pytest.fixture
def past(mem, clock):
    for task, outcome, error, task_type in [
        ("Draft the report", "failure", "It was unclear which quarter", "writing"),
        ("Book a flight to Oslo", "failure", "The request timed out", "booking"),
        ("Plan the launch", "failure", "Ambiguous goal", "planning"),
        ("Book a flight to Lima", "success", None, "booking"),
        ("Refund an order", "failure", "Gateway timeout in billing", "billing"),
    ]:
        clock.advance(days=1)
        mem.episodes.record(task, outcome, errors=[error] if error else [], task_type=task_type)
    return mem.episodes


@pytest.mark.parametrize(
    ("query", "options", "last_words"),
    [
        ("", {"k": 2}, ["order", "Lima"]),
        ("a flight to Oslo", {}, ["Oslo", "Lima"]),
        ("a flight to Oslo", {"outcome": "success"}, ["Lima"]),
        ("flight", {"failure": "timeout", "k": 1}, ["Oslo"]),
        ("", {"task_type": "planning"}, ["launch"]),
        ("the last five failures with ambiguous requirements", {}, ["launch", "report"]),
        ("Show me the 2 most recent failures.", {}, ["order", "launch"]),
        ("my latest success", {}, ["Lima"]),
        ("failures with timeouts in billing", {}, ["order"]),
        ("failed runs about flights", {}, ["Oslo"]),
        ("sourdough", {}, []),
        ("*", {}, []),
    ],
)
def test_the_ways_of_recall_combine(past, query, options, last_words):
    assert [episode.task.split()[-1] for episode in past.recall(query, **options)] == last_words


@pytest.mark.parametrize(
    "task", ["My last attempt to pay failed", "run the tests", "Task for today", "failure of a pump"]
)
def test_a_task_is_not_taken_for_a_request(task):
    assert understood(task) == (task, None, None, False, None)


def test_recency_is_a_weight(mem, clock):
    old = mem.episodes.record("Book a flight to Oslo")
    clock.advance(days=200)
    new = mem.episodes.record("Book a train")
    assert [mem.episodes.recall("book a flight", recency=share)[0].id for share in (0, 1)] == [old.id, new.id]


def test_pages_join_up(past):
    first = past.list(limit=2)
    assert first + past.list(after=first[-1]) == past.list()


def test_matching_patterns_come_with_their_strategies_and_are_in_the_receipt(mem):
    for n in range(5):
        mem.episodes.record(f"Book trip {n}", "failure", errors=[f"Not enough seats on flight {n}"])
    mem.patterns.learn()
    found = mem.episodes.recall("seats on a flight", 1)
    (pattern,) = found.patterns
    assert pattern.strategy
    assert {item.partition(".")[0] for item in mem.receipt(found.receipt).items} == {found[0].id, pattern.id}
    assert pattern.id in str(mem.context("seats on a flight").messages)


def test_a_prefetch_in_a_run_replays_as_it_was(mem, past):
    with mem.run("r"):
        live = past.prefetch("flight").result()
    past.record("Another flight")
    with mem.replay("r"):
        assert past.prefetch("flight").result() == live
    assert len(live) == 2


@pytest.mark.parametrize(("budget", "most"), [(1600, 400), (100_000, 1500)])
def test_a_prompt_holds_episodes_within_their_share_and_only_if_relevant(mem, budget, most):
    for n in range(8):
        mem.episodes.record(f"Book flight {n}", "failure", errors=[f"no seat {n} " * 80])
    without = mem.context("book a flight", budget=budget, shares={"episodes": 0}).tokens
    assert most / 2 < mem.context("book a flight", budget=budget).tokens - without <= most
    assert mem.context("how do I bake sourdough?", budget=budget).items == ()


def test_an_adopted_instruction_is_in_the_system_message(mem):
    mem.refinements.adopt(mem.refinements.propose("Check the seats <first>.").id)
    system = mem.context("Hello", instructions="Be brief.").messages[0]
    assert system["role"] == "system" and "<instruction>Check the seats &lt;first>." in system["content"]
    assert "seats" not in str(mem.context("Hello", shares={"instructions": 0}).messages)


def test_tau_bench_requests_find_other_trials_by_keywords_alone(store):
    assert score(store, public_data("tau-bench/airline.json")) >= 83
