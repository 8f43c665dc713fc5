"""Replay, resume, fork, diff and dump get their steps from the projector that builds the live view."""

from contextlib import suppress

import pytest

import mnemolog
from mnemolog.domain.runs.steps import StepFinished
from mnemolog.projections.runs.projector import RunsProjector
from tests.runs.agents import forbidden
from tests.serving import served

pytestmark = pytest.mark.embedded  # they bring their own server


def agent(run, function):
    return [run.step("first", function, 1), run.step("second", function, 2)]


def replay(mem):
    with mem.replay("done") as run:
        return agent(run, forbidden)


def resume(mem):
    with mem.run("cut off") as run:
        return agent(run, lambda number: "run again")


def fork(mem):
    with mem.fork("done", after=2) as run:
        return agent(run, forbidden)


def diff(mem):
    return [step.change for step in mem.runs.diff("done", "other").steps]


def dump(mem):
    return [step.result for step in mem.runs.dump("done").steps]


SOUND = {replay: ["1", "2"], resume: ["1", "2"], fork: ["1", "2"], diff: ["changed", "changed"], dump: ["1", "2"]}


@pytest.fixture(params=["local", "connected"])
def worker(request, store, mem):
    for name, function in (("done", str), ("other", float)):
        with mem.run(name) as run:
            agent(run, function)
    with suppress(KeyboardInterrupt), mem.run("cut off") as run:
        agent(run, str)
        raise KeyboardInterrupt
    mem.runs.list()  # The live view is now up to date, so only a fresh fold can go wrong.
    if request.param == "local":
        yield mem
        return
    token = store.grant(tenant="acme", project="support", user="ada", rights=["read", "write"])
    with served(store) as url, mnemolog.connect(url, token) as connected:
        yield connected


def test_a_sound_projector_gives_the_recorded_steps(worker):
    assert {use: use(worker) for use in SOUND} == SOUND


def test_a_projector_that_raises_stops_each_use(worker, monkeypatch):
    def apply(self, db, events):
        raise mnemolog.Corrupt("The projector is broken.")

    monkeypatch.setattr(RunsProjector, "apply", apply)
    for use in SOUND:
        with pytest.raises(mnemolog.Corrupt):
            use(worker)


def test_a_projector_that_loses_the_ends_of_steps_misleads_replay_fork_diff_and_dump(worker, monkeypatch):
    def apply(self, db, events, sound=RunsProjector.apply):
        sound(self, db, [event for event in events if type(event.envelope.facts) is not StepFinished])

    monkeypatch.setattr(RunsProjector, "apply", apply)
    with pytest.raises(mnemolog.Diverged, match="has no end for step 1"):
        replay(worker)
    with pytest.raises(mnemolog.Invalid, match="never finished step 2"):
        fork(worker)
    assert (diff(worker), dump(worker)) == (["same", "same"], [None, None])


def test_a_projector_that_swaps_two_results_makes_a_replay_return_them_swapped(worker, monkeypatch):
    def apply(self, db, events, sound=RunsProjector.apply):
        sound(self, db, events)
        db.execute("UPDATE steps SET finished_version = 6 - finished_version")

    monkeypatch.setattr(RunsProjector, "apply", apply)
    assert [replay(worker), resume(worker), dump(worker)] == [["2", "1"]] * 3
