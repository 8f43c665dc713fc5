import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

import mnemolog
from mnemolog import Conflict, Denied, Diverged, Paused, Unavailable
from tests.runs.agents import forbidden, in_new_process

# Each worker is a fork of a process that has no store open. It kills itself just before or after its nth commit.
KILLS = """
import itertools, json, os, signal, sys, mnemolog
from mnemolog.engine.handle import Handle

def effect(what):
    with open(f"{folder}.effects", "a") as file:
        print(what, mnemolog.current_step().idempotency_key, file=file)
    return what * 2

def work(mem, run):
    first = run.step("charge", effect, "a")
    mem.session("s").append("user", first)
    second = run.step("plan", lambda: run.step("book", effect, "b") + mem.remember("booked").text)
    run.checkpoint("booked", second)
    return [first, second, run.step("mail", effect, "c")]

def worker(moment):
    with mnemolog.open(folder, embedder=None) as store:
        mem, write, moments = store.memory(user="ada"), Handle.write, itertools.count()
        def dying(*args, **kwargs):
            if next(moments) == moment: os.kill(os.getpid(), signal.SIGKILL)
            written = write(*args, **kwargs)
            if next(moments) == moment: os.kill(os.getpid(), signal.SIGKILL)
            return written
        with mem.run("r") as run:
            Handle.write, doubted = dying, run.in_doubt
            result = work(mem, run)
            Handle.write = write
        with mem.replay("r") as run:
            assert work(mem, run) == result
        kept = [m.content for m in mem.session("s").messages()], [r.text for r in mem.records()]
        return result, kept, doubted, open(f"{folder}.effects").read().splitlines()

for moment in itertools.count():
    folder = f"{sys.argv[1]}/{moment}"
    if not (child := os.fork()):
        worker(moment)
        os._exit(0)
    if not (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])):
        break
    print(json.dumps([code, *worker(None)]), flush=True)
"""
APPROVE = """
import sys, mnemolog
with mnemolog.open(sys.argv[1], embedder=None) as store:
    store.memory(tenant="acme", project="support", user="ada", actor="manager").runs.approve("r", note="fine")
"""


def interrupt(*args):
    raise KeyboardInterrupt


def pay(mem, function):
    with mem.run("r") as run:
        return run.step("pay", in_doubt="stop")(function)(5)


def test_an_agent_killed_around_each_commit_resumes_and_repeats_nothing_finished(tmp_path):
    trials = [json.loads(line) for line in in_new_process(KILLS, tmp_path).splitlines()]
    assert len(trials) >= 30  # four steps, two memory writes and a checkpoint take 15 commits
    repeated = []
    for code, result, kept, doubted, effects in trials:
        assert (code, result, kept) == (-signal.SIGKILL, ["aa", "bbbooked", "cc"], [["aa"], ["booked"]])
        assert [effect[0] for effect in dict.fromkeys(effects)] == ["a", "b", "c"]  # a retry has the same key
        again = [{"a": "charge", "b": "book", "c": "mail"}[e[0]] for e in set(effects) if effects.count(e) > 1]
        assert set(again) <= set(doubted)
        repeated += again
    assert repeated == ["charge", "book", "mail"]  # only when killed between the effect and its record


def test_a_step_in_doubt_is_retried_with_the_same_key(mem):
    seen = []

    def flaky():
        step = mnemolog.current_step()
        seen.append((step.attempt, step.idempotency_key))
        return interrupt() if step.attempt < 3 else "done"

    for _ in range(3):
        with suppress(KeyboardInterrupt), mem.run("r") as run:
            run.step("a", flaky)
            run.step("a", lambda: seen.append(mnemolog.current_step().idempotency_key))
    assert seen[:3] == [(attempt, seen[0][1]) for attempt in (1, 2, 3)]
    assert seen[3] != seen[0][1]


@pytest.fixture
def doubted(mem):
    with pytest.raises(KeyboardInterrupt):
        pay(mem, interrupt)
    for _ in range(2):
        with pytest.raises(Paused, match="may have happened"):
            pay(mem, forbidden)
    return mem


def test_leave_to_retry_a_step_in_doubt_is_good_for_one_attempt(doubted):
    doubted.runs.approve("r")
    with pytest.raises(KeyboardInterrupt):
        pay(doubted, interrupt)
    with pytest.raises(Paused):
        pay(doubted, forbidden)
    doubted.runs.approve("r")
    assert pay(doubted, str) == "5"


def test_a_step_in_doubt_can_be_given_its_real_result(doubted):
    doubted.runs.approve("r", result=("paid", b"1"))
    assert pay(doubted, forbidden) == ("paid", b"1")


def test_a_rejected_step_in_doubt_raises(doubted):
    doubted.runs.reject("r")
    with pytest.raises(Denied):
        pay(doubted, forbidden)


def test_a_run_that_raised_has_finished(mem):
    with pytest.raises(ZeroDivisionError), mem.run("r") as run:
        run.step("a", divmod, 1, 0)
    with pytest.raises(Conflict, match="failed"), mem.run("r"):
        pass


def test_an_outage_of_the_store_is_not_recorded_as_a_steps_answer(mem):
    def outage():
        raise Unavailable("the disk is full")

    with pytest.raises(Unavailable), mem.run("r") as run:
        run.step("outer", lambda: run.step("a", outage))
    with mem.run("r") as run:
        assert run.step("outer", lambda: run.step("a", lambda: "back")) == "back"


def test_changed_code_cannot_resume_a_run_and_leaves_it_resumable(mem):
    with suppress(KeyboardInterrupt), mem.run("r") as run:
        interrupt(run.step("a", str, 1))
    with pytest.raises(Diverged), mem.run("r") as run:
        run.step("a", forbidden, 2)
    with mem.run("r") as run:
        assert (run.resumed, run.step("a", forbidden, 1)) == (True, "1")


def test_a_worker_whose_lease_ran_out_is_replaced_and_fenced(mem, clock):
    def rival():
        with mem.run("r") as run:
            return run.step("a", forbidden, 1), run.step("b", str, "rival")

    with ThreadPoolExecutor(1) as pool, pytest.raises(Conflict, match="no longer holds"):  # noqa: SIM117
        with mem.run("r", lease=timedelta(seconds=60)) as run:
            clock.advance(seconds=50)
            run.step("a", str, 1)
            clock.advance(seconds=50)
            assert "Another worker" in str(pool.submit(rival).exception())
            clock.advance(seconds=11)
            assert pool.submit(rival).result() == ("1", "rival")
            with pytest.raises(Conflict):
                mem.remember("stale")
            run.step("b", forbidden, "stale")
    assert mem.records() == []


def test_a_run_cancelled_during_a_step_stops(mem):
    with ThreadPoolExecutor(1) as pool, pytest.raises(Conflict, match="cancelled"), mem.run("r") as run:
        with suppress(Exception):
            run.step("a", lambda: pool.submit(mem.runs.cancel, "r").result())
        run.step("b", forbidden)


def test_another_process_approves_and_is_named(mem, path):
    with pytest.raises(Paused), mem.run("r") as run, suppress(Exception):
        run.approval("refund", {"amount": 5})
    in_new_process(APPROVE, path)
    with pytest.raises(Conflict, match="not waiting"):
        mem.runs.reject("r")
    with mem.run("r") as run:
        decision = run.approval("refund", {"amount": 5})
    assert (bool(decision), decision.actor, decision.note) == (True, "manager", "fine")
    with mem.replay("r") as run:
        assert run.approval("refund", {"amount": 5}) == decision


def test_a_decision_answers_only_the_request_that_it_was_made_for(mem):
    def work(amount):
        with mem.run("r") as run:
            return bool(run.approval("refund", amount)), bool(run.approval("refund", amount))

    with pytest.raises(Paused):
        work(5)
    mem.runs.approve("r", step=1)
    with pytest.raises(Diverged):
        work(5000)
    with pytest.raises(Paused):
        work(5)
    with pytest.raises(Conflict, match="waiting at step 2"):
        mem.runs.approve("r", step=1)
    mem.runs.reject("r")
    assert work(5) == (True, False)
