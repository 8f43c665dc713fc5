from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import mnemolog
from mnemolog import Conflict, Denied, Diverged, Invalid, LimitExceeded, NotFound
from mnemolog.domain.runs.board_state import BoardState


@pytest.fixture
def board(mem):
    with mem.run("r"):
        pass
    return mem.runs.board("r")


def statuses(board):
    return {task.name: task.status for task in board.read().tasks}


def test_notes_keep_their_order_and_an_answer_closes_a_question(board):
    fact = board.add_fact("The fare is 90", metadata={"page": 2})
    first, second = board.ask("Window?"), board.ask("Bags?")
    board.add_decision("Book it")
    board.answer(first, "Yes")
    board.set_summary("old")
    board.set_summary("new")
    state = board.read()
    assert [(n.text, n.actor, n.metadata) for n in state.facts] == [("The fare is 90", "ada", {"page": 2})]
    assert (state.decisions[0].text, state.summary, state.questions[0].answer.text) == ("Book it", "new", "Yes")
    assert [question.number for question in state.open_questions] == [second]
    for number in (fact, 99):
        with pytest.raises(NotFound, match="no question"):
            board.answer(number, "No")


def test_claims_follow_dependencies_and_then_priority(board):
    board.add_task("low")
    board.add_task("high", {"n": 1}, priority=5)
    board.add_task("last", depends_on=["low"], priority=9)
    with pytest.raises(Conflict, match="depends on"):
        board.claim("last")
    high, low = board.claim(), board.claim()
    assert (high.task, high.payload, low.task, board.claim()) == ("high", {"n": 1}, "low", None)
    board.complete(low, [1])
    board.fail(high, "no seats")
    assert statuses(board) == {"low": "done", "high": "failed", "last": "ready"}
    assert [(task.result, task.error) for task in board.read().tasks[:2]] == [([1], None), (None, "no seats")]


def test_a_lapsed_claim_that_another_has_taken_can_do_nothing(board, clock):
    board.add_task("t")
    stale = board.claim(by="one", lease=timedelta(seconds=10))
    clock.advance(seconds=9)
    stale = board.renew(stale, lease=timedelta(seconds=10))
    clock.advance(seconds=9)
    assert board.claim() is None
    clock.advance(seconds=1)
    assert statuses(board) == {"t": "ready"}
    fresh = board.claim(by="two")
    for attempt in (board.complete, board.renew, board.release, lambda claim: board.fail(claim, "late")):
        with pytest.raises(Conflict, match="another has taken"):
            attempt(stale)
    board.complete(fresh)
    assert [(task.status, task.by, task.attempts) for task in board.read().tasks] == [("done", "two", 2)]


def test_a_task_given_back_can_be_claimed_at_once(board):
    board.add_task("t")
    board.release(board.claim())
    board.fail(board.claim(), "flaky", retry=True)
    assert board.claim().token == 3


def test_racing_workers_on_two_stores_take_each_task_once(board, path, clock):
    for number in range(20):
        board.add_task(str(number))
    with mnemolog.open(path, embedder=None, clock=clock) as other, ThreadPoolExecutor(4) as pool:
        theirs = other.memory(tenant="acme", project="support", user="ada", agent="b").runs.board("r")
        taken = pool.map(lambda shared: [claim.task for claim in iter(shared.claim, None)], [board, theirs] * 2)
        assert sorted(int(name) for names in taken for name in names) == list(range(20))


def test_a_repeated_key_gives_the_same_claim(board):
    board.add_task("a")
    board.add_task("b")
    assert board.claim(idempotency_key="k") == board.claim(idempotency_key="k")
    assert statuses(board) == {"a": "claimed", "b": "ready"}


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (Invalid, lambda board: board.add_fact(None)),
        (LimitExceeded, lambda board: board.add_fact("x" * 2**21)),
        (NotFound, lambda board: board.add_fact("x", sources=["nothing"])),
        (Invalid, lambda board: board.add_task("t", float("nan"))),
        (Invalid, lambda board: board.add_task("t", priority=2**70)),
        (NotFound, lambda board: board.add_task("t", depends_on=["t"])),
        (Invalid, lambda board: board.complete(None)),
    ],
)
def test_bad_input_writes_nothing(board, error, call):
    with pytest.raises(error):
        call(board)
    assert board.read() == BoardState()


def test_another_user_cannot_reach_a_board_even_by_its_runs_id(store, mem):
    with mem.run("r") as run:
        run.board.add_task("t")
    theirs = store.memory(tenant="acme", project="support", user="bob").runs.board(run.id)
    for call in (theirs.read, theirs.claim, lambda: theirs.add_fact("x")):
        with pytest.raises(NotFound):
            call()


def test_a_read_leaves_a_receipt_as_strict_as_a_notes_source(store, mem, board):
    board.add_fact("In Lisbon", sources=[mem.remember("Lives in Lisbon", classification="personal").id])
    board.read()
    sql = "select items, classification from reads where operation = 'board'"
    assert store.audit.sql(sql).fetchall() == [(1, "personal")]


def agent(run, word, board=None):
    board = board or run.board
    question = board.ask("Which seat?")
    board.add_task("book")
    claim = board.claim()
    run.checkpoint("mid")
    board.answer(question, word)
    board.add_fact(word)
    board.complete(claim, word)
    board.add_task("pay", depends_on=["book"])
    board.claim()
    return board.read()


def test_a_replay_sees_the_board_as_it_was_and_writes_nothing(store, mem):
    with mem.run("r") as run:
        then = agent(run, "aisle")
    mem.runs.board("r").add_fact("later")
    before = store.digest()
    with mem.replay("r") as run:
        assert agent(run, "aisle") == then
    assert store.digest() == before
    with pytest.raises(Diverged), mem.replay("r") as run:
        agent(run, "window")


@pytest.mark.parametrize("by_name", [False, True])
def test_a_fork_starts_from_the_board_at_its_fork_point_and_leaves_the_original(store, mem, by_name):
    with mem.run("r") as run:
        then = agent(run, "aisle")
    for original, fork, word in [("r", "f", "window"), ("f", "g", "middle")]:
        with mem.fork(original, fork, at="mid") as run:
            state = agent(run, word, mem.runs.board("r") if by_name else None)
        assert [(note.number, note.text) for note in state.facts] == [(3, word)]
        assert [(task.status, task.result) for task in state.tasks] == [("done", word), ("claimed", None)]
        assert state.questions[0].answer.text == word
        assert mem.runs.board(fork).read() == state
    assert mem.runs.board("r").read() == then
    digest = store.digest()
    store.rebuild()
    assert (store.digest(), store.verify().ok) == (digest, True)


def test_a_fork_cannot_write_on_an_unrelated_board(mem, board):
    with mem.run("other") as run:
        run.checkpoint("start")
    with pytest.raises(Denied), mem.fork("other", at="start") as run:
        run.checkpoint("start")
        board.add_fact("leak")
    assert board.read() == BoardState()


def test_a_past_board_judges_leases_by_its_own_time(mem, clock):
    with mem.run("r") as run:
        run.board.add_task("t")
        claim, then = run.board.claim(), run.board.read()
        run.checkpoint("claimed")
        clock.advance(days=1)
        run.board.complete(claim)
    assert mem.runs.state("r", "claimed").board == then


def test_a_restored_board_equals_its_source_but_for_claims(mem, board):
    with mem.run("source") as run:
        state = agent(run, "aisle")
    board.restore(state)
    copy = board.read()
    assert (copy.facts, copy.questions, copy.tasks[0]) == (state.facts, state.questions, state.tasks[0])
    assert board.claim().token == 2
    with pytest.raises(Conflict):
        board.restore(state)
