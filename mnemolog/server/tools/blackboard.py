"""The tools that share a blackboard by name, among agents that have no run of their own."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from mnemolog.api.generated.board import Board
from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Conflict, Invalid, NotFound
from mnemolog.domain.runs.board_state import BoardState, Claim
from mnemolog.server.tools.tool import NOTICE, REQUIRED, Argument, Quoted, Result, optional, tool

T = TypeVar("T")
_TAG = "blackboard"
_BOARD = Argument("The board's name. Agents that use the same name share it.", str, "main")
_NOTES = {
    "fact": "add_fact",
    "decision": "add_decision",
    "question": "ask",
    "answer": "answer",
    "summary": "set_summary",
}
"""The method of a board that posts each kind of note."""
_UNCHECKED = datetime.min.replace(tzinfo=UTC)  # a board identifies a claim by its task and token, not its expiry


class Contents(Quoted):
    exists: bool
    facts: list[dict[str, Any]]
    decisions: list[dict[str, Any]]
    questions: list[dict[str, Any]]
    tasks: list[dict[str, Any]]
    summary: str | UnsetType = UNSET


class Posted(Result):
    number: int | UnsetType = UNSET


class Moved(Quoted):
    status: Literal["added", "claimed", "nothing_ready", "done", "failed", "released"]
    task: str | UnsetType = UNSET
    claim: int | UnsetType = UNSET
    expires_at: datetime | UnsetType = UNSET
    details: Any = UNSET


@tool("Read a blackboard", ["board.read"], board=_BOARD)
def blackboard_read(memory: Memory, board: str) -> Contents:
    """Read a blackboard: the facts, decisions, questions, summary and tasks that agents on one job share.
    Read it before you start or resume that job."""
    try:
        state, exists = memory.runs.board(board).read(), True
    except NotFound:
        state, exists = BoardState(), False
    parts = (state.facts, state.decisions, state.questions, state.tasks)
    facts, decisions, questions, tasks = ([_brief(entry) for entry in part] for part in parts)
    return Contents(exists, facts, decisions, questions, tasks, optional(state.summary), notice=NOTICE)


@tool(
    "Post on a blackboard",
    [f"board.{method}" for method in _NOTES.values()],
    kind=Argument("What sort of note it is.", Literal[tuple(_NOTES)], REQUIRED),
    text="The note.",
    board=_BOARD,
    question="For an answer: the question's number.",
)
def blackboard_post(memory: Memory, kind: str, board: str, **given: Any) -> Posted:
    """Post a note on a blackboard, for the other agents on the job or for yourself later. The first note makes the
    board. A summary replaces the one before. For what should outlast the job, use remember."""
    post = partial(getattr(memory.runs.board(board), _NOTES[kind]), **given)
    if (kind == "answer") != ("question" in given):
        raise Invalid("An answer needs `question`, the number that blackboard_read shows. No other note takes it.")
    return Posted(optional(post() if kind == "answer" else _on_a_board(memory, board, post)))


@tool(
    "Add, claim or finish a task",
    ["board.add_task", "board.claim", "board.renew", "board.complete", "board.fail", "board.release"],
    action=Argument("What to do.", Literal["add", "claim", "renew", "complete", "fail", "release"], REQUIRED),
    board=_BOARD,
    task="The task's name, unique on the board.",
    text=Argument("For add, the details; for complete, the result; for fail, the error.", str),
    depends_on="For add: the tasks that must be done first.",
    priority="For add: a higher one is claimed first.",
    claim=Argument("The number that the claim action gave.", int),
    lease_seconds=Argument("For claim and renew: how long to hold it.", int, 1800, least=1, most=10**7),
)
def blackboard_task(memory: Memory, action: str, board: str, lease_seconds: int, **given: Any) -> Moved:
    """Share out work on a blackboard. 'add' a task; 'claim' one by name, or with no name the most urgent that is
    ready, so that no other agent takes it. Then, with its name and `claim` number, 'complete' it, 'fail' it,
    'release' it for another agent, or 'renew' the lease before it lapses."""
    tasks, lease, key = memory.runs.board(board), timedelta(seconds=lease_seconds), given.get("idempotency_key")
    if action == "claim":
        return _held(tasks.claim(given.get("task"), lease=lease, idempotency_key=key))
    needed = {"add": ["task"], "fail": ["task", "claim", "text"]}.get(action, ["task", "claim"])
    if missing := [name for name in needed if name not in given]:
        raise Invalid(f"To {action} a task, give `{missing[0]}` too.")
    if action == "add":
        options = {name: given[name] for name in given.keys() & {"depends_on", "priority", "idempotency_key"}}
        _on_a_board(memory, board, partial(tasks.add_task, given["task"], given.get("text") or None, **options))
        return Moved("added", given["task"], notice=NOTICE)
    claim = Claim(given["task"], given["claim"], _UNCHECKED)
    if action == "renew":
        return _held(tasks.renew(claim, lease=lease, idempotency_key=key))
    return Moved(_settle(tasks, action, claim, given.get("text", ""), key), claim.task, notice=NOTICE)


def _settle(
    board: Board, action: str, claim: Claim, text: str, key: str | None
) -> Literal["done", "failed", "released"]:
    if action == "complete":
        board.complete(claim, text or None, idempotency_key=key)
        return "done"
    if action == "fail":
        board.fail(claim, text, idempotency_key=key)
        return "failed"
    board.release(claim, idempotency_key=key)
    return "released"


def _on_a_board(memory: Memory, name: str, write: Callable[[], T]) -> T:
    """Write to a board, after making its run if there is none.

    The run is left unfinished, because a finished run would be recorded as an episode.
    """
    try:
        return write()
    except NotFound:
        with suppress(Conflict):  # it was there after all, or another agent has just made it
            memory.runs.add(name, [], tags=[_TAG], status="ready")
    return write()


def _held(claim: Claim | None) -> Moved:
    if claim is None:
        return Moved("nothing_ready", notice=NOTICE)
    return Moved("claimed", claim.task, claim.token, claim.expires_at, optional(claim.payload), notice=NOTICE)


def _brief(entry: object) -> dict[str, Any]:
    """Empty fields would only use up the model's context."""
    return {key: value for key, value in msgspec.to_builtins(entry).items() if value not in (None, {}, ())}


TOOLS = (blackboard_read, blackboard_post, blackboard_task)
