"""Checks on what is put on a board, made before the write lock is taken."""

from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar, get_args

from mnemolog.domain import limits, values
from mnemolog.domain.errors import Invalid
from mnemolog.domain.runs.board import BoardEditor, MoveBody, NoteBody, NoteKind, Standing, TaskBody
from mnemolog.domain.runs.board_state import BoardState, Note, Task, TaskStatus
from mnemolog.domain.times import to_micros

T = TypeVar("T")
_PRIORITY = 2**31
_RESTORED = 100_000


def note(text: object, metadata: object = None) -> NoteBody:
    return _within_limit(
        NoteBody(values.check_text(text, "A note's text"), values.check_metadata(metadata)), "The note"
    )


def value(given: object, what: str) -> Any:
    values.check_json(given, what)
    return _within_limit(given, what)


def task(
    name: object, payload: object, metadata: object, priority: object, depends_on: object
) -> tuple[TaskBody, int, tuple[str, ...]]:
    if isinstance(priority, bool) or not isinstance(priority, int) or not -_PRIORITY <= priority < _PRIORITY:
        raise Invalid("A task's priority must be a whole number that fits in 32 bits.")
    called = values.check_name(name, "A task's name")
    body = TaskBody(called, value(payload, f"The payload of task {called!r}"), values.check_metadata(metadata))
    return _within_limit(body, f"Task {called!r}"), priority, values.check_names(depends_on, "depends_on")


def restore_command(state: object) -> Callable[[BoardEditor], None]:
    """Check a whole state, and return the command that puts it on a board. Any fault in the state is raised here."""
    if not isinstance(state, BoardState):
        raise Invalid(f"restore() needs a BoardState, not {type(state).__name__}.")
    kinds: tuple[NoteKind, ...] = ("fact", "decision", "question")
    lists = (state.facts, state.decisions, state.questions)
    limits.enforce("The board", sum(map(len, lists)) + len(state.tasks), _RESTORED, "entries", "Split it.")
    given = ((kind, n) for kind, notes in zip(kinds, lists, strict=True) for n in notes)
    ordered = sorted(given, key=lambda pair: pair[1].number)
    notes = [(kind, _dated(n), n.answer and _dated(n.answer)) for kind, n in ordered]
    summary = None if state.summary is None else note(state.summary)
    tasks = [(task(t.name, t.payload, t.metadata, t.priority, t.depends_on), _progress(t)) for t in _in_order(state)]

    def restore(editor: BoardEditor) -> None:
        editor.require_empty()
        for kind, (body, at), answer in notes:
            number = editor.post(kind, body, (), at)
            if answer and kind == "question":
                editor.restore_answer(number, *answer)
        if summary:
            editor.post("summary", summary)
        for definition, (at, standing, attempts, last) in tasks:
            added = editor.add_task(*definition, at)
            if (standing, attempts, last) != ("pending", 0, MoveBody()):
                editor.restore_standing(added, standing, attempts, last)

    return restore


def _within_limit(body: T, what: str) -> T:
    values.encode(body, what, limits.RECORD_BYTES)
    return body


def _dated(given: Note) -> tuple[NoteBody, int]:
    return note(given.text, given.metadata), to_micros(given.at, "A note's time")


def _progress(given: Task) -> tuple[int, Standing, int, MoveBody]:
    status = values.check_choice(given.status, "A task's status", get_args(TaskStatus))
    by, error = (None if text is None else values.check_text(text, "A task's text") for text in (given.by, given.error))
    last = _within_limit(
        MoveBody(by, value(given.result, "A task's result"), error), f"The result of task {given.name!r}"
    )
    standing: Standing = status if status in ("done", "failed") else "pending"
    return to_micros(given.at, "A task's time"), standing, values.check_count(given.attempts, "attempts"), last


def _in_order(state: BoardState) -> list[Task]:
    """Keep the tasks in the order given, unless one comes before a task that it depends on."""
    named: dict[str, Task] = {}
    ordered = True
    for given in state.tasks:
        if given.name in named:
            raise Invalid(f"Two tasks are named {given.name!r}. Rename one.")
        ordered &= all(need in named for need in given.depends_on)
        named[given.name] = given
    try:
        order = named if ordered else TopologicalSorter({t.name: t.depends_on for t in state.tasks}).static_order()
        return [named[name] for name in order]
    except CycleError as error:
        raise Invalid(f"Task {error.args[1][0]!r} depends on itself, directly or not. Break the cycle.") from None
    except KeyError as error:
        raise Invalid(f"A task depends on {error}, and there is no such task. Add it.") from None
