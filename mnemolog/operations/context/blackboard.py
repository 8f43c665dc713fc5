"""The section of a run's blackboard."""

from collections.abc import Iterator
from functools import partial

from mnemolog.domain.bodies import decoder_for
from mnemolog.domain.ids import reference
from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.prompts.chats import as_json
from mnemolog.domain.prompts.material import Entry, Excerpt
from mnemolog.domain.runs import board
from mnemolog.domain.runs.board_state import Task
from mnemolog.operations.board.state import reading_of
from mnemolog.operations.context.sources import Sources
from mnemolog.projections.board import queries
from mnemolog.projections.board.queries import MoveRow, NoteRow, TaskRow

_ORDER = ("summary", "decision", "open question", "open task", "fact", "answered question", "finished task")


def blackboard(sources: Sources) -> list[Entry]:
    """The board's entries, with the most important kinds first and the newest of each first, in case not all fit."""
    handle, access = sources.handle, sources.access
    if sources.request.run is not None:
        run = board.find(handle.log, access, sources.request.run)
    elif not (run := access.origin.cause) or not handle.can_see(run):
        return []
    # Both readings stop at one position, so that the rows are those of the state.
    end = handle.log.end().position
    reading, parts = reading_of(handle, access, run, end, access.now), board.parts_of(handle.log, run, end)
    allowed = {(stream, version) for stream, low, high in reading.spans for version in range(low, high + 1)}
    notes = [row for row in handle.derived.board.query(partial(queries.notes, parts=parts)) if row[:2] in allowed]
    tasks = [pair for pair in handle.derived.board.query(partial(queries.tasks, parts=parts)) if pair[0][:2] in allowed]
    states = {task.name: task for task in reading.answer.tasks}
    found = [*_notes([row for row in notes if row.body])]
    found += (_task(states[decoder_for(board.TaskBody).decode(r.body).name], r, move) for r, move in tasks if r.body)
    found.reverse()
    return [Entry(excerpt=e) for e in sorted(found, key=lambda e: _ORDER.index(e.source["kind"]))]


def _notes(rows: list[NoteRow]) -> Iterator[Excerpt]:
    answers = {row.question: row for row in rows if row.kind == "answer"}
    for row in rows:
        if row.kind == "question" and (answer := answers.get(row.number)):
            yield _excerpt("answered question", f"{_text(row)}\nAnswer: {_text(answer)}", row, answer)
        elif row.kind != "answer":
            yield _excerpt("open question" if row.kind == "question" else row.kind, _text(row), row)


def _text(row: NoteRow) -> str:
    return str(decoder_for(board.NoteBody).decode(row.body or b"").text)


def _task(task: Task, row: TaskRow, move: MoveRow | None) -> Excerpt:
    details = {"by": task.by, "payload": task.payload, "result": task.result, "error": task.error}
    lines = [f"{task.name}: {task.status}", *(f"{k}: {as_json(v)}" for k, v in details.items() if v is not None)]
    kind = "finished task" if task.status in ("done", "failed") else "open task"
    return _excerpt(kind, "\n".join(lines), row, *([move] if move else []))


def _excerpt(kind: str, text: str, *rows: NoteRow | TaskRow | MoveRow) -> Excerpt:
    references = tuple(reference(row.stream, row.version) for row in rows)
    return Excerpt(text, {"source": "board", "kind": kind}, references, CLASSIFICATIONS[max(r.level for r in rows)])
