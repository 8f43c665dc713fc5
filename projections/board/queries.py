"""Queries on a board, for a caller who may see its run. In each, `parts` has the board's own run first."""

from collections.abc import Sequence
from typing import NamedTuple

import apsw

from mnemolog.domain.runs.board import Part, Standing
from mnemolog.domain.times import LATEST

_WITHIN = "run = ? AND position <= ?"


class NoteRow(NamedTuple):
    stream: str
    version: int
    level: int
    purposes: str
    actor: str
    at: int
    body: bytes | None
    kind: str
    number: int
    question: int


class MoveRow(NamedTuple):
    stream: str
    version: int
    level: int
    purposes: str
    actor: str
    body: bytes | None
    standing: Standing
    attempt: int
    expires_at: int | None


class TaskRow(NamedTuple):
    stream: str
    version: int
    level: int
    purposes: str
    at: int
    body: bytes | None
    priority: int
    depends_on: str


def notes(db: apsw.Connection, parts: Sequence[Part]) -> list[NoteRow]:
    """Return the notes in order, and then the latest summary."""
    select = f"SELECT {', '.join(NoteRow._fields)} FROM notes WHERE {_WITHIN} AND kind"
    lasting = f"{select} IN ('fact', 'decision', 'question', 'answer') ORDER BY position"
    rows = [row for part in reversed(parts) for row in db.execute(lasting, part)]
    summaries = [
        row for part in parts for row in db.execute(f"{select} = 'summary' ORDER BY position DESC LIMIT 1", part)
    ]
    return [NoteRow(*row) for row in rows + summaries[:1]]


def tasks(db: apsw.Connection, parts: Sequence[Part]) -> list[tuple[TaskRow, MoveRow | None]]:
    """Return the tasks in the order that they were added, each with its last move."""
    sql = f"SELECT {', '.join(TaskRow._fields)} FROM tasks WHERE {_WITHIN} ORDER BY position"
    rows = [TaskRow(*row) for part in reversed(parts) for row in db.execute(sql, part)]
    return [(row, _last_move(db, parts, row.stream)) for row in rows]


def unfinished(db: apsw.Connection, parts: Sequence[Part]) -> list[str]:
    """Return the ids of the tasks that may be open, most urgent first. It is only a hint: the log decides a claim."""
    select = f"SELECT -priority, position, stream FROM tasks WHERE {_WITHIN} AND finished"
    rows = [row for part in parts for row in db.execute(f"{select} IS NULL", part)]
    rows += [row for part in parts if part.upto < LATEST for row in db.execute(f"{select} > ?", (*part, part.upto))]
    return [task for _, _, task in sorted(rows)]


def _last_move(db: apsw.Connection, parts: Sequence[Part], task: str) -> MoveRow | None:
    sql = f"SELECT {', '.join(MoveRow._fields)} FROM moves WHERE {_WITHIN} AND task = ? ORDER BY position DESC LIMIT 1"
    for part in parts:
        if rows := list(db.execute(sql, (*part, task))):
            return MoveRow(*rows[0])
    return None
