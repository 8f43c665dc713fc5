import json
from datetime import timedelta

import pytest

import mnemolog
from mnemolog.cli import main

MARKER = "zqxjkvmarker"


def on_disk(path):
    return any(MARKER.encode() in file.read_bytes() for file in path.rglob("*") if file.is_file())


def test_an_episode_comes_back_whole_and_cannot_change(store, mem):
    episode = mem.episodes.record(
        "Book a flight", "failure", errors=["HTTP 429"], input={"to": "LIS"}, steps=["search", {"name": "pay", "n": 1}],
        latency=timedelta(seconds=2), cost=0.25, input_tokens=7, metadata={"ticket": 4},
    )  # fmt: skip
    assert (episode.failure, episode.user, episode.metadata) == ("rate_limit", "ada", {"ticket": 4})
    assert (episode.steps, episode.latency.seconds) == (({"name": "search"}, {"name": "pay", "n": 1}), 2)
    store.rebuild()
    assert mem.episodes.get(episode.id) == episode
    with pytest.raises(mnemolog.Invalid, match="evaluate"):
        mem.revise(episode.id, "Another task")
    with pytest.raises(mnemolog.Invalid, match="stays"):
        mem.promote(episode.id, scope="project")
    mem.forget(episode.id)
    assert mem.episodes.list() == []
    mem.restore(episode.id)
    assert mem.episodes.list() == [episode]


def test_episodes_stay_out_of_plain_reads_and_with_their_user(store, mem):
    episode = mem.episodes.record("Book a flight")
    assert (list(mem.search("flight")), mem.records(), mem.count()) == ([], [], 0)
    assert mem.count(kinds=["episode"]) == len(mem.search("flight", kinds=["episode"])) == 1
    ben = store.memory(tenant="acme", project="support", user="ben")
    assert ben.episodes.list() == list(ben.episodes.recall("flight")) == []
    for call in (ben.episodes.get, lambda id: ben.episodes.evaluate(id, "success")):
        with pytest.raises(mnemolog.NotFound):
            call(episode.id)


def test_the_latest_evaluation_gives_the_outcome_and_goes_with_its_episode(store, mem, clock, path):
    episode = mem.episodes.record("Plan a trip", "success")
    before = clock()
    clock.advance(seconds=1)
    mem.episodes.evaluate(episode.id, "partial", by="check")
    mem.episodes.evaluate(episode.id, "failure", score=0.1, note=f"Too vague, {MARKER}")
    (now,) = mem.episodes.list(outcome="failure")
    assert (now.failure, now.score, len(now.evaluations)) == ("ambiguous_requirements", 0.1, 2)
    assert mem.episodes.list(outcome="success") == []
    assert mem.episodes.list(outcome="success", known_at=before) == [episode]
    assert on_disk(path)
    store.erase(tenant="acme", items=[episode.id], reason="asked")
    assert not on_disk(path)
    digest = store.digest()
    store.rebuild()
    assert store.digest() == digest


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ([], "silent"),
        (["Something odd"], "other"),
        (["FileNotFoundError: x"], "not_found"),
        (["timed out", "PermissionError: no"], "permission"),
        (["Order 429 is odd"], "other"),
    ],
)
def test_rules_classify_a_failure(mem, errors, expected):
    assert mem.episodes.record("Do it", "failure", errors=errors).failure == expected


def test_a_model_classifies_and_a_retry_stores_nothing_more(mem):
    answers = iter(["Hard to say", "Rate limit.", "timeout"])

    def record():
        return mem.episodes.record("Do it", "failure", model=lambda _: next(answers), idempotency_key="k")

    assert record().failure == record().failure == "rate_limit"
    with pytest.raises(mnemolog.Error, match="can't be used"):
        mem.episodes.record("Do it", "failure", model=lambda _: "no idea")
    assert len(mem.episodes.list()) == 1


@pytest.mark.parametrize(
    "bad",
    [
        {"task": " "}, {"outcome": "won"}, {"errors": "one"}, {"steps": [{}]}, {"cost": float("nan")},
        {"input": b"x"}, {"assignment": "ada@example.com"}, {"metadata": {"task": 1}}, {"errors": ["\ud83d"]},
    ],
)  # fmt: skip
def test_bad_input_is_refused(mem, bad):
    with pytest.raises(mnemolog.Invalid):
        mem.episodes.record(**{"task": "Do it", **bad})
    assert mem.episodes.list() == []


def fail(text):
    raise TimeoutError(text)


def failing_run(mem, name, error):
    objective = "Find the cheapest flight from Lisbon to Oslo for two adults in the first week of May"
    with pytest.raises(TimeoutError), mem.run(name, objective=objective, metadata={"domain": "air"}) as run:
        run.step("search", lambda: 1)
        mem.search("anything")
        run.step("book", fail, error)


def test_a_run_yields_one_episode_and_a_later_outcome_evaluates_it(store, mem):
    failing_run(mem, "r", "slow")
    with pytest.raises(TimeoutError), mem.replay("r") as run:
        run.step("search", lambda: 1)
        mem.search("anything")
        run.step("book", fail, "slow")
    (episode,) = mem.episodes.recall("cheapest flight", domain="air")
    assert episode.steps == ({"name": "search"}, {"name": "book", "error": "TimeoutError: slow"})
    assert (episode.run, episode.outcome, episode.failure) == ("r", "failure", "timeout")
    mem.runs.set_outcome("r", "partial", score=0.5)
    assert [(e.outcome, e.score, len(e.evaluations)) for e in mem.episodes.list()] == [("partial", 0.5, 1)]
    assert store.verify().ok


def test_a_long_run_yields_a_small_episode_that_keeps_its_last_error(mem):
    with pytest.raises(TimeoutError), mem.run("r") as run:
        for _ in range(210):
            run.step("think", lambda: 1)
        run.step("book", fail, "x" * 5000)
    (episode,) = mem.episodes.list()
    assert (len(episode.steps), len(episode.steps[-1]["error"])) == (200, 400)


@pytest.mark.parametrize("target", ["run", "step"])
def test_erasure_takes_a_runs_episode_and_spares_other_runs_of_the_task(store, mem, path, target):
    failing_run(mem, "other", "slow")
    failing_run(mem, "r", MARKER)
    (episode,) = mem.episodes.list(where={"run": "r"})
    step = mem.runs.steps("r")[-1].id
    assert on_disk(path)
    store.erase(tenant="acme", items=[step if target == "step" else mem.runs.get("r").id], reason="asked")
    assert [e.run for e in mem.episodes.list()] == ["other"]
    assert mem.runs.get("other").objective == episode.task
    assert not on_disk(path)


@pytest.mark.parametrize(("own_error", "left"), [(f"Gave up: {MARKER}", None), ("Gave up", "RuntimeError: Gave up")])
def test_erasing_a_failed_step_takes_the_runs_error_only_if_it_repeats_the_steps(store, mem, path, own_error, left):
    with pytest.raises(RuntimeError), mem.run("r") as run:
        with pytest.raises(TimeoutError):
            run.step("book", fail, MARKER)
        raise RuntimeError(own_error)
    store.erase(tenant="acme", items=[mem.runs.steps("r")[0].id], reason="asked")
    assert (mem.runs.get("r").status, mem.runs.get("r").error) == ("failed", left)
    assert not on_disk(path)


def test_a_run_that_read_an_erased_episode_loses_its_copy(store, mem, path):
    failing_run(mem, "r", MARKER)
    with mem.run("reader") as run:
        messages = mem.context("the cheapest flight to Oslo").messages
        run.step("ask", lambda messages: 1, messages)
    assert MARKER in str(messages)
    store.erase(tenant="acme", items=[mem.runs.get("r").id], reason="asked")
    assert not on_disk(path)


def test_a_cancelled_run_of_an_agent_leaves_its_episode_with_that_agent(store):
    mem = store.memory(project="p", agent="helper")
    with mem.run("done"):
        pass
    with pytest.raises(mnemolog.Conflict), mem.run("cut") as run:
        run.step("stop", lambda: store.memory(project="p", agent="helper").runs.cancel("cut"))
    assert [(e.run, e.outcome, e.agent) for e in mem.episodes.list()] == [
        ("cut", "unknown", "helper"), ("done", "success", "helper"),
    ]  # fmt: skip
    assert store.memory(project="p", agent="other").episodes.list() == []


def test_the_commands_record_judge_and_recall(tmp_path, capsys):
    def cli(*arguments):
        assert main([*arguments, "--store", str(tmp_path / "s"), "--embedder", "none", "--user", "ada"]) == 0
        return capsys.readouterr().out

    id = json.loads(cli("episodes", "record", "Book a flight", "--error", "timed out", "--step", "a", "--json"))["id"]
    cli("episodes", "evaluate", id, "failure", "--by", "person", "--note", "Too slow")
    assert "failure (timeout)" in cli("episodes", "list")
    assert "Too slow" in cli("episodes", "show", id)
    assert id in cli("episodes", "recall", "the last two failures with timeouts")
