"""Puts the state of a blackboard together from the rows of its view."""

from typing import Any

from mnemolog.domain.access import Access
from mnemolog.domain.bodies import decoder_for
from mnemolog.domain.ids import spans_of
from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.runs.board import MoveBody, NoteBody, TaskBody, parts_of
from mnemolog.domain.runs.board_state import BoardState, Note, Task, TaskStatus
from mnemolog.domain.times import optional_datetime, to_datetime
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.presenter import Presenter
from mnemolog.projections.board import queries
from mnemolog.projections.board.queries import MoveRow, NoteRow, TaskRow


def reading_of(handle: Handle, access: Access, run: str, position: int, now: int) -> Reading[BoardState]:
    """Read a board as it stood at a position of the log, judging its leases by the time `now`.

    An entry is left out if it has been erased, or if the reader's clearance or purpose doesn't allow it.
    """
    parts, present = parts_of(handle.log, run, position), handle.present(access)
    notes, every = handle.derived.board.query(lambda db: (queries.notes(db, parts), queries.tasks(db, parts)))
    notes = [row for row in notes if row.body is not None and _is_visible(access, row)]
    tasks = [(row, move) for row, move in every if row.body is not None and _is_visible(access, move or row)]
    done = {row.stream for row, move in every if move and move.standing == "done"}
    bodies = {row.stream: _decoded(TaskBody, row.body) for row, _ in tasks}
    answers = {row.question: _note(present, row, None) for row in notes if row.kind == "answer"}

    def of(kind: str) -> tuple[Note, ...]:
        return tuple(_note(present, row, answers.get(row.number)) for row in notes if row.kind == kind)

    listed = tuple(_task(present, row, move, _status(row, move, done, now), bodies) for row, move in tasks)
    state = BoardState(of("fact"), of("decision"), of("question"), next((n.text for n in of("summary")), None), listed)
    read: list[NoteRow | TaskRow | MoveRow] = [*notes, *(row for pair in tasks for row in pair if row)]
    level = CLASSIFICATIONS[max((row.level for row in read), default=0)]
    return Reading(state, spans=spans_of((row.stream, row.version) for row in read), classification=level)


def _is_visible(access: Access, row: NoteRow | TaskRow | MoveRow) -> bool:
    return access.clears(CLASSIFICATIONS[row.level]) and access.serves(row.purposes.split())


def _decoded(kind: type, body: bytes | None) -> Any:
    return None if body is None else decoder_for(kind).decode(body)


def _note(present: Presenter, row: NoteRow, answer: Note | None) -> Note:
    body = _decoded(NoteBody, row.body)
    return Note(row.number, body.text, to_datetime(row.at), present.name(row.actor), body.metadata, answer)


def _status(row: TaskRow, move: MoveRow | None, done: set[str], now: int) -> TaskStatus:
    if move and move.standing != "pending" and (move.expires_at is None or move.expires_at > now):
        return move.standing
    return "ready" if done.issuperset(row.depends_on.split()) else "blocked"


def _task(
    present: Presenter, row: TaskRow, move: MoveRow | None, status: TaskStatus, bodies: dict[str, TaskBody]
) -> Task:
    body, last = bodies[row.stream], (_decoded(MoveBody, move.body) if move else None) or MoveBody()
    return Task(
        name=body.name,
        status=status,
        at=to_datetime(row.at),
        payload=body.payload,
        priority=row.priority,
        depends_on=tuple(bodies[need].name for need in row.depends_on.split() if need in bodies),
        metadata=body.metadata,
        attempts=move.attempt if move else 0,
        by=last.by or (present.name(move.actor) if move and move.attempt else None),
        expires_at=optional_datetime(move.expires_at) if move and status == "claimed" else None,
        result=last.result,
        error=last.error,
    )
