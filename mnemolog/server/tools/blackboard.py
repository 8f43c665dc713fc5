"""A blackboard by name, for agents that have no run of their own."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from mnemolog.api.generated.board import Board
from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Conflict, Invalid, NotFound
from mnemolog.domain.runs.board_state import BoardState, Claim
from mnemolog.server.tools.tool import NOTICE, RETRY_KEY, Quoted, Result, Tool, about, optional

T = TypeVar("T")
_TAG = "blackboard"
_BOARD = about("The board's name. Agents that use the same name share it.")
_UNCHECKED = datetime.min.replace(tzinfo=UTC)  # a board knows a claim by its task and token alone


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


class ReadBoard(Tool):
    """Read a blackboard: the facts, decisions, questions, summary and tasks that agents on one job share.
    Read it before you start or resume that job."""

    NAME, TITLE, EFFECT = "blackboard_read", "Read a blackboard", "reads"

    board: Annotated[str, _BOARD] = "main"

    def run(self, memory: Memory) -> Contents:
        try:
            state, exists = memory.runs.board(self.board).read(), True
        except NotFound:
            state, exists = BoardState(), False
        parts = (state.facts, state.decisions, state.questions, state.tasks)
        facts, decisions, questions, tasks = ([_brief(entry) for entry in part] for part in parts)
        return Contents(exists, facts, decisions, questions, tasks, optional(state.summary), notice=NOTICE)


class PostNote(Tool):
    """Post a note on a blackboard, for the other agents on the job or for yourself later. The first note makes the
    board. A summary replaces the one before. For what should outlast the job, use remember."""

    NAME, TITLE, EFFECT = "blackboard_post", "Post on a blackboard", "adds"

    kind: Annotated[Literal["fact", "decision", "question", "answer", "summary"], about("What sort of note it is.")]
    text: Annotated[str, about("The note.")]
    board: Annotated[str, _BOARD] = "main"
    question: Annotated[int, about("For an answer: the question's number.")] | UnsetType = UNSET
    idempotency_key: Annotated[str, RETRY_KEY] | UnsetType = UNSET

    def run(self, memory: Memory) -> Posted:
        board, given = memory.runs.board(self.board), self.given("text", "question", "idempotency_key")
        if (self.kind == "answer") != ("question" in given):
            raise Invalid("An answer needs `question`, the number that blackboard_read shows. No other note takes it.")
        if self.kind == "answer":
            board.answer(**given)
            return Posted()
        posts: dict[str, Callable[..., int | None]] = {
            "fact": board.add_fact, "decision": board.add_decision, "question": board.ask, "summary": board.set_summary,
        }  # fmt: skip
        return Posted(optional(_on_a_board(memory, self.board, lambda: posts[self.kind](**given))))


class MoveTask(Tool):
    """Share out work on a blackboard. 'add' a task; 'claim' one by name, or with no name the most urgent that is
    ready, so that no other agent takes it. Then, with its name and `claim` number, 'complete' it, 'fail' it,
    'release' it for another agent, or 'renew' the lease before it lapses."""

    NAME, TITLE, EFFECT = "blackboard_task", "Add, claim or finish a task", "adds"

    action: Annotated[Literal["add", "claim", "renew", "complete", "fail", "release"], about("What to do.")]
    board: Annotated[str, _BOARD] = "main"
    task: Annotated[str, about("The task's name, unique on the board.")] | UnsetType = UNSET
    text: Annotated[str, about("For add, the details; for complete, the result; for fail, the error.")] | UnsetType = (
        UNSET
    )
    depends_on: Annotated[list[str], about("For add: the tasks that must be done first.")] | UnsetType = UNSET
    priority: Annotated[int, about("For add: a higher one is claimed first.")] | UnsetType = UNSET
    claim: Annotated[int, about("The number that the claim action gave.")] | UnsetType = UNSET
    lease_seconds: Annotated[int, about("For claim and renew: how long to hold it.", ge=1, le=10**7)] = 1800
    idempotency_key: Annotated[str, RETRY_KEY] | UnsetType = UNSET

    def run(self, memory: Memory) -> Moved:
        board = memory.runs.board(self.board)
        if self.action == "add":
            given = self.given("depends_on", "priority", "idempotency_key")
            name, details = self._needed("task"), self.text or None
            _on_a_board(memory, self.board, lambda: board.add_task(name, details, **given))
            return Moved("added", name, notice=NOTICE)
        if self.action == "claim":
            return _held(board.claim(**self.given("task", "idempotency_key"), lease=self._lease()))
        return self._settle(board, Claim(self._needed("task"), self._needed("claim"), _UNCHECKED))

    def _settle(self, board: Board, claim: Claim) -> Moved:
        key = self.given("idempotency_key")
        if self.action == "renew":
            return _held(board.renew(claim, lease=self._lease(), **key))
        if self.action == "complete":
            board.complete(claim, self.text or None, **key)
            return Moved("done", claim.task, notice=NOTICE)
        if self.action == "fail":
            board.fail(claim, self._needed("text"), **key)
            return Moved("failed", claim.task, notice=NOTICE)
        board.release(claim, **key)
        return Moved("released", claim.task, notice=NOTICE)

    def _lease(self) -> timedelta:
        return timedelta(seconds=self.lease_seconds)

    def _needed(self, name: str) -> Any:
        if (value := getattr(self, name)) is UNSET:
            raise Invalid(f"To {self.action} a task, give `{name}` too.")
        return value


def _on_a_board(memory: Memory, name: str, write: Callable[[], T]) -> T:
    """A board belongs to a run, so the first write makes one. It is left unfinished, or it would be an episode."""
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


TOOLS: tuple[type[Tool], ...] = (ReadBoard, PostNote, MoveTask)
