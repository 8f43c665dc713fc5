"""A memory call is the same step however its arguments are spelled, and another step if their values differ."""

from datetime import timedelta

import pytest

import mnemolog
from mnemolog.engine import step_inputs

CARD = "4111 1111 1111 1111"


def replays(mem, recorded, replayed):
    with mem.run("r"):
        recorded(mem)
    try:
        with mem.replay("r"):
            replayed(mem)
    except mnemolog.Diverged:
        return False
    return True


@pytest.mark.parametrize(
    ("recorded", "replayed"),
    [
        (lambda m: m.search("tea"), lambda m: m.search(query="tea", k=10, min_score=0, half_life=timedelta(30))),
        (lambda m: m.search("tea", 3), lambda m: m.search(k=3, query="tea")),
        (lambda m: m.search("tea", kinds=["record"]), lambda m: m.search("tea", kinds=("record",))),
        (lambda m: m.entries.list(), lambda m: m.entries.list([])),
        (lambda m: m.entries.renew([["a", "b"]]), lambda m: m.entries.renew((("a", "b"),))),
        (lambda m: m.session("s").extend([]), lambda m: m.session("s").extend(iter([]))),
        (lambda m: m.refinements.propose("Go."), lambda m: m.refinements.propose(source="Go.", max_episodes=400)),
        (lambda m: m.artifacts.put("a", "text"), lambda m: m.artifacts.put(content="text", name="a", sources=[])),
        (lambda m: m.context("tea", kinds=["record"]), lambda m: m.context(query="tea", kinds=("record",), head=0)),
    ],
)
def test_another_spelling_replays(mem, recorded, replayed):
    assert replays(mem, recorded, replayed)


@pytest.mark.parametrize(
    ("recorded", "replayed"),
    [
        (lambda m: m.search("tea"), lambda m: m.search("tea", 9)),
        (lambda m: m.search("tea"), lambda m: m.search("tea", expand=False)),
        (lambda m: m.search("tea"), lambda m: m.search("tea", kinds=[])),
        (lambda m: m.episodes.recall("tea"), lambda m: m.episodes.recall(task_type="tea")),
        (lambda m: m.entries.list(["a", "b"]), lambda m: m.entries.list(["b", "a"])),
        (lambda m: m.session("s").append("user", "Hi"), lambda m: m.session("other").append("user", "Hi")),
        (lambda m: m.session("s").append("user", "Hi"), lambda m: m.session("s").append("user", "Hi", audio=None)),
        (lambda m: m.refinements.propose("Go."), lambda m: m.refinements.propose("Go.", max_episodes=200)),
    ],
)
def test_another_value_diverges(mem, recorded, replayed):
    assert not replays(mem, recorded, replayed)


@pytest.mark.parametrize("call", [lambda m: m.context("tea", kinds=["record"]), lambda m: m.count(kinds=("record",))])
def test_a_tuple_that_the_first_release_recorded_still_matches(mem, call):
    with pytest.MonkeyPatch.context() as patch, mem.run("r"):
        patch.setattr(step_inputs, "_listed", lambda value: value)
        call(mem)
    assert "tuple" in str(next(mem.runs.dump("r").steps).inputs)
    with mem.replay("r"):
        call(mem)


@pytest.mark.embedded  # a model can't be sent
def test_a_call_that_takes_a_model_is_recorded_and_replays_with_another(mem):
    def recording(model):
        return lambda m: m.episodes.record("Book a flight", outcome="failure", errors=["Timeout"], model=model)

    assert replays(mem, recording(lambda *given, **options: "timeout"), recording(lambda *given, **options: 1 / 0))


def test_a_redacted_call_replays_under_another_spelling(store, mem):
    store.set_policy(tenant="acme", secrets="redact")
    text = f"Pays with {CARD}"
    assert replays(mem, lambda m: m.remember(text, key="card"), lambda m: m.remember(key="card", text=text, ttl=None))
    assert CARD not in str(mem.runs.step("r", 1).inputs)


def test_a_users_step_of_the_same_name_is_left_as_it_is(mem):
    def step(**kwargs):
        return lambda m: mnemolog.step("memory.search")(lambda query, k=10: 0)("tea", **kwargs)

    assert not replays(mem, step(k=10), step())


@pytest.mark.embedded
def test_loading_a_run_looks_at_each_call_once(mem, monkeypatch):
    def calls(m):
        for n in range(20):
            m.entries.get([str(n)])

    seen, original = [], step_inputs._normalized_tree
    monkeypatch.setattr(step_inputs, "_normalized_tree", lambda *given: seen.append(given) or original(*given))
    assert replays(mem, calls, calls)
    assert len(seen) == 20
