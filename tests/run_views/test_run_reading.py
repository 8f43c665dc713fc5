from contextlib import closing, suppress

import apsw
import pytest
from msgspec.structs import replace

import mnemolog
from mnemolog.domain.runs.steps import Tally
from mnemolog.engine.runs.call_context import CallContext, inside
from mnemolog.replay.runs.recording import projected


def record(mem, name, *calls, **options):
    with mem.run(name, **options) as run:
        for step, value in calls:
            run.step(step, str, value)


def model(run, **usage):
    run.step("ask", kind="model")(lambda: mnemolog.current_step().report(**usage))()


def names(runs):
    return [run.name for run in runs]


def test_filters_narrow_the_list_and_pages_join_up(mem):
    record(mem, "a", tags=["x%"], session="s")
    record(mem, "b", tags=["xy"], parent="a")
    with suppress(KeyError), mem.run("c"):
        raise KeyError("lost")
    mem.runs.set_outcome("b", "partial", score=0.5)
    asked = [
        {"tag": "x%"},
        {"session": "s"},
        {"session": "no"},
        {"parent": "a"},
        {"outcome": "partial"},
        {"status": "failed"},
    ]
    assert [names(mem.runs.list(**one)) for one in asked] == [["a"], ["a"], [], ["b"], ["b"], ["c"]]
    first = mem.runs.list(limit=2)
    assert names(first + mem.runs.list(after=first[-1])) == ["a", "b", "c"]
    assert (first[0].session, first[1].parent, mem.runs.get("c").error) == ("s", "a", "KeyError: 'lost'")
    with pytest.raises(mnemolog.Invalid):
        mem.runs.list(status="done")


@pytest.mark.parametrize("read", ["get", "steps", "checkpoints", "state", "drift"])
def test_another_user_sees_nothing_of_a_run(store, mem, read):
    record(mem, "r", ("ask", 1))
    bob = store.memory(tenant="acme", project="support", user="bob")
    record(bob, "own")
    assert names(bob.runs.list()) == ["own"]
    for name in ("r", mem.runs.get("r").id):
        with pytest.raises(mnemolog.NotFound):
            getattr(bob.runs, read)(name)


@pytest.mark.embedded
def test_a_run_is_as_secret_as_the_strictest_thing_that_it_read(store, mem):
    mem.remember("the safe's code", classification="restricted")
    record(mem, "plain")
    with mem.run("secret"):
        mem.search("safe")
    assert mem.runs.get("secret").classification == "restricted"
    mem = store.authorize(store.grant(tenant="acme", project="support", user="ada", clearance="internal"))
    assert names(mem.runs.list()) == ["plain"]
    with pytest.raises(mnemolog.NotFound):
        mem.runs.step("secret", 1)


def test_a_total_with_an_unknown_part_is_unknown_here_and_in_the_audit(store, mem):
    record(mem, "none", ("tool", 1))
    for name, second in [("known", {"input_tokens": 1, "output_tokens": 0, "cost": 0}), ("part", {"input_tokens": 1})]:
        with mem.run(name) as run:
            model(run, input_tokens=10, output_tokens=5, cost=0.5)
            run.step("tool", str, 1)
            model(run, **second)
    expected = [(None, None, None), (11, 5, 0.5), (11, None, None)]
    assert [(r.totals.input_tokens, r.totals.output_tokens, r.totals.cost) for r in mem.runs.list()] == expected
    assert (
        store.audit.sql("SELECT input_tokens, output_tokens, cost FROM runs ORDER BY position").fetchall() == expected
    )


def test_a_step_gives_whole_values_and_a_receipt_for_just_its_events(store, mem):
    history = [f"message {n} " * 30 for n in range(3)]
    record(mem, "r", *[("ask", history[: n + 1]) for n in range(3)])
    step = mem.runs.step("r", 3)
    assert (step.inputs, step.result) == ({"args": [history]}, str(history))
    read = store.audit.sql("SELECT kind, version, classification FROM read_items ORDER BY rank").fetchall()
    assert read == [("step", 5, "internal"), ("step", 6, "internal")]
    assert [step.number for step in mem.runs.steps("r", after=1, limit=1)] == [2]
    with pytest.raises(mnemolog.NotFound, match="no step 4"):
        mem.runs.step("r", 4)


def test_a_paused_run_says_what_it_waits_for(mem):
    with pytest.raises(mnemolog.Paused), mem.run("r") as run:
        run.approval("refund", 5)
    assert (mem.runs.get("r").status, mem.runs.get("r").waiting_for.name) == ("paused", "refund")
    mem.runs.approve("r")
    assert (mem.runs.get("r").status, mem.runs.get("r").waiting_for) == ("ready", None)


def test_state_is_what_the_live_view_showed_at_that_point(store, mem):
    with mem.run("r") as run:
        model(run, input_tokens=3)
        run.checkpoint("mid", {"n": 1})
        with inside(CallContext(None)):  # look without taking a step
            live = mem.runs.get("r"), mem.runs.steps("r")
        run.step("later", str, 1)
    for then in (mem.runs.state("r", at="mid"), mem.runs.state("r", at=2)):
        assert (then.run, then.steps, then.state, [then.checkpoint]) == (*live, {"n": 1}, mem.runs.checkpoints("r"))
    assert mem.runs.state("r").run == mem.runs.get("r")
    digest = store.digest()
    store.rebuild()
    assert store.digest() == digest


def test_drift_finds_an_altered_view(store, mem, path):
    with mem.run("r") as run:
        model(run, input_tokens=3)
        run.checkpoint("mid")
    assert mem.runs.drift("r") == []
    with closing(apsw.Connection(str(path / "derived/runs.sqlite"))) as db:
        db.execute("UPDATE steps SET input_tokens = 4 WHERE number = 1; DELETE FROM steps WHERE number = 2")
    assert [(d.field, d.projected, d.found) for d in mem.runs.drift("r")] == [
        ("input_tokens", 3, 4),
        ("exists", True, False),
    ]
    store.rebuild("runs")
    assert mem.runs.drift("r") == []


def test_drift_finds_a_checkpoint_that_miscounted(mem, monkeypatch):
    after = Tally.after
    with monkeypatch.context() as patch, mem.run("r") as run:
        patch.setattr(Tally, "after", lambda self, facts: replace(after(self, facts), failed=7))
        run.checkpoint("mid")
    assert [(d.where, d.field, d.projected, d.found) for d in mem.runs.drift("r")] == [
        ("the checkpoint at step 1", "failed", 0, 7)
    ]


def test_a_run_whose_bodies_are_gone_still_folds(store, mem):
    record(mem, "r", ("ask", 1), tags=["t"])
    log = store.engine.log
    events = [replace(event, payload=None) for batch in log.between(0, log.end().position) for event in batch]
    with projected(events) as db:
        assert db.execute("SELECT runs.name, tags, status, steps.name FROM runs, steps").get == (
            None,
            None,
            "completed",
            None,
        )


def test_a_diff_aligns_around_added_and_removed_steps(mem):
    record(mem, "a", ("ask", 1), ("old", 0), ("ask", 2), ("ask", "good day"))
    record(mem, "b", ("ask", 0), ("ask", 1), ("ask", 2), ("ask", "bad day"))
    steps = mem.runs.diff("a", "b").steps
    expected = [(None, 1, "added"), (1, 2, "same"), (2, None, "removed"), (3, 3, "same"), (4, 4, "changed")]
    assert [(step.a, step.b, step.change) for step in steps] == expected
    assert "a: 'good day'" in steps[-1].diff and "b: 'bad day'" in steps[-1].diff
    assert mem.runs.diff("a", "a").changes == []


def test_reads_inside_a_run_replay_as_they_were(mem):
    def look():
        runs = mem.runs
        return runs.list(), runs.step("a", 1), runs.state("a"), runs.diff("a", "a"), runs.drift("a")

    record(mem, "a", ("ask", b"x"))
    with mem.run("watcher"):
        seen = look()
    mem.runs.set_outcome("a", "failure")
    with mem.replay("watcher"):
        assert look() == seen


def test_state_has_the_blackboard_of_that_moment_and_a_receipt_for_it(store, mem):
    with mem.run("r") as run:
        run.board.add_fact("early")
        run.checkpoint("mid")
        run.board.add_fact("late")
    assert [fact.text for fact in mem.runs.state("r", at="mid").board.facts] == ["early"]
    assert store.audit.sql("SELECT count(*) FROM read_items WHERE kind = 'board'").fetchall() == [(1,)]
    assert [fact.text for fact in mem.runs.state("r").board.facts] == ["early", "late"]
