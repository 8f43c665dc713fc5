"""Checks on what is put on a board, made before the write lock is taken."""

from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar, get_args

from mnemolog.domain import limits, values
from mnemolog.domain.errors import Invalid
from mnemolog.domain.runs.board import Desk, MoveBody, NoteBody, NoteKind, Standing, TaskBody
from mnemolog.domain.times import to_micros
from mnemolog.operations.board.state import BoardState, Note, Task, TaskStatus

T = TypeVar("T")
_PRIORITY = 2**31
_RESTORED = 100_000


def note(text: object, metadata: object = None) -> NoteBody:
    return _fitting(NoteBody(values.check_text(text, "A note's text"), values.check_metadata(metadata)), "The note")


def value(given: object, what: str) -> Any:
    values.check_json(given, what)
    return _fitting(given, what)


def task(
    name: object, payload: object, metadata: object, priority: object, depends_on: object
) -> tuple[TaskBody, int, tuple[str, ...]]:
    if isinstance(priority, bool) or not isinstance(priority, int) or not -_PRIORITY <= priority < _PRIORITY:
        raise Invalid("A task's priority must be a whole number that fits in 32 bits.")
    called = values.check_name(name, "A task's name")
    body = TaskBody(called, value(payload, f"The payload of task {called!r}"), values.check_metadata(metadata))
    return _fitting(body, f"Task {called!r}"), priority, values.check_names(depends_on, "depends_on")


def restoring(state: object) -> Callable[[Desk], None]:
    """The command that puts a whole state on a board. Every fault of the state itself is raised here."""
    if not isinstance(state, BoardState):
        raise Invalid(f"restore() needs a BoardState, not {type(state).__name__}.")
    lists: dict[NoteKind, tuple[Note, ...]] = {
        "fact": state.facts, "decision": state.decisions, "question": state.questions,
    }  # fmt: skip
    limits.enforce("The board", sum(map(len, lists.values())) + len(state.tasks), _RESTORED, "entries", "Split it.")
    ordered = sorted(((kind, n) for kind, notes in lists.items() for n in notes), key=lambda pair: pair[1].number)
    notes = [(kind, _dated(n), n.answer and _dated(n.answer)) for kind, n in ordered]
    summary = None if state.summary is None else note(state.summary)
    tasks = [(task(t.name, t.payload, t.metadata, t.priority, t.depends_on), _progress(t)) for t in _in_order(state)]

    def restore(desk: Desk) -> None:
        desk.require_empty()
        for kind, (body, at), answer in notes:
            number = desk.post(kind, body, (), at)
            if answer and kind == "question":
                desk.restore_answer(number, *answer)
        if summary:
            desk.post("summary", summary)
        for definition, (at, standing, attempts, last) in tasks:
            added = desk.add_task(*definition, at)
            if (standing, attempts, last) != ("pending", 0, MoveBody()):
                desk.restore_standing(added, standing, attempts, last)

    return restore


def _fitting(body: T, what: str) -> T:
    values.encode(body, what, limits.RECORD_BYTES)
    return body


def _dated(given: Note) -> tuple[NoteBody, int]:
    return note(given.text, given.metadata), to_micros(given.at, "A note's time")


def _progress(given: Task) -> tuple[int, Standing, int, MoveBody]:
    status = values.check_choice(given.status, "A task's status", get_args(TaskStatus))
    by, error = (None if text is None else values.check_text(text, "A task's text") for text in (given.by, given.error))
    last = _fitting(MoveBody(by, value(given.result, "A task's result"), error), f"The result of task {given.name!r}")
    standing: Standing = status if status in ("done", "failed") else "pending"
    return to_micros(given.at, "A task's time"), standing, values.check_count(given.attempts, "attempts"), last


def _in_order(state: BoardState) -> list[Task]:
    """As given, unless a task comes before one that it depends on."""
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
