"""What a blackboard holds at one moment."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from mnemolog.domain.runs.classes import recorded_as

TaskStatus = Literal["blocked", "ready", "claimed", "done", "failed"]


@recorded_as("Note")
class Note(Struct, frozen=True):
    """A fact, a decision, a question or an answer on a board.

    Args:
        number: Its place among the board's notes, from 1.
        text: What it says.
        at: When it was posted.
        actor: Who posted it.
        metadata: The JSON values that were posted with it.
        answer: The latest answer, if this is a question that has one.
    """

    number: int
    text: str
    at: datetime
    actor: str | None = None
    metadata: dict[str, Any] = {}
    answer: "Note | None" = None


@recorded_as("Task")
class Task(Struct, frozen=True):
    """A task on a board.

    Args:
        name: Its name, which is unique on the board.
        status: Where it stands. It is `blocked` until all that it depends on is done.
        at: When it was added.
        payload: The JSON value that whoever claims it is handed.
        priority: A task with a higher priority is claimed first.
        depends_on: The names of the tasks that must be done first.
        metadata: The JSON values that were added with it.
        attempts: How many times it has been claimed.
        by: Who claimed it last.
        expires_at: When the lease of its claim runs out, if it is claimed.
        result: The JSON value with which it was completed.
        error: Why its last attempt failed.
    """

    name: str
    status: TaskStatus
    at: datetime
    payload: Any = None
    priority: int = 0
    depends_on: tuple[str, ...] = ()
    metadata: dict[str, Any] = {}
    attempts: int = 0
    by: str | None = None
    expires_at: datetime | None = None
    result: Any = None
    error: str | None = None


@recorded_as("Claim")
class Claim(Struct, frozen=True):
    """The right to finish a task. It lasts until it is given up, or until another claim takes the task.

    Args:
        task: The name of the task.
        token: A number that rises with each claim on the task, so that an outside system can refuse a stale worker too.
        expires_at: When the lease runs out, and another agent may claim the task.
        payload: The JSON value with which the task was added.
    """

    task: str
    token: int
    expires_at: datetime
    payload: Any = None


class BoardState(Struct, frozen=True):
    """What a run's blackboard holds at one moment.

    Args:
        facts: The facts, oldest first.
        decisions: The decisions, oldest first.
        questions: The questions, oldest first, each with its answer if it has one.
        summary: The latest summary.
        tasks: The tasks, in the order that they were added.
    """

    facts: tuple[Note, ...] = ()
    decisions: tuple[Note, ...] = ()
    questions: tuple[Note, ...] = ()
    summary: str | None = None
    tasks: tuple[Task, ...] = ()

    @property
    def open_questions(self) -> tuple[Note, ...]:
        """The questions that have no answer yet."""
        return tuple(question for question in self.questions if question.answer is None)
