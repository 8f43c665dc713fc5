"""`run.board` and `mem.runs.board(name)`: the notes and tasks that a run's agents share."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from msgspec.structs import replace

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased, Invalid
from mnemolog.domain.events import Facts
from mnemolog.domain.ids import reference
from mnemolog.domain.runs import board, board_input
from mnemolog.domain.runs.board import BoardEditor, NoteKind, NotePosted, Standing, TaskMoved
from mnemolog.domain.runs.board_state import BoardState, Claim
from mnemolog.domain.times import LATEST, duration_micros, to_datetime
from mnemolog.domain.values import check_count, check_name, check_names, check_text
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.board.state import reading_of
from mnemolog.projections.board import queries

F = TypeVar("F", bound=Facts)
_LEASE = timedelta(minutes=5)


@operation("board.read", "read", action="board")
def read(handle: Handle, run: str, /) -> BoardState:
    """Read the board's facts, decisions, questions, summary and tasks.

    An entry is left out if it has been erased, or if this handle's clearance or purpose doesn't allow it.
    """

    def query(access: Access) -> Reading[BoardState]:
        return reading_of(handle, access, board.find(handle.log, access, run), LATEST, access.now)

    return handle.read(query)[0]


@operation("board.add_fact", "write", action="board")
def add_fact(
    handle: Handle,
    run: str,
    /,
    text: str,
    *,
    sources: Sequence[str] = (),
    metadata: dict[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> int:
    """Post a fact for the run's other agents.

    Args:
        text: The fact.
        sources: The ids of the messages or records that it was taken from. It inherits their labels.
        metadata: JSON values of your own to keep with it.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The number of the note.
    """
    return _post(handle, run, "fact", text, sources, metadata, idempotency_key)


@operation("board.add_decision", "write", action="board")
def add_decision(
    handle: Handle,
    run: str,
    /,
    text: str,
    *,
    sources: Sequence[str] = (),
    metadata: dict[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> int:
    """Post a decision for the run's other agents.

    Args:
        text: What was decided.
        sources: The ids of the messages or records that it was taken from. It inherits their labels.
        metadata: JSON values of your own to keep with it.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The number of the note.
    """
    return _post(handle, run, "decision", text, sources, metadata, idempotency_key)


@operation("board.ask", "write", action="board")
def ask(
    handle: Handle,
    run: str,
    /,
    text: str,
    *,
    sources: Sequence[str] = (),
    metadata: dict[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> int:
    """Post a question, which stays open until it is answered.

    Args:
        text: The question.
        sources: The ids of the messages or records that it was taken from. It inherits their labels.
        metadata: JSON values of your own to keep with it.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The number by which to `answer` it.
    """
    return _post(handle, run, "question", text, sources, metadata, idempotency_key)


@operation("board.answer", "write", action="board")
def answer(
    handle: Handle,
    run: str,
    /,
    question: int,
    text: str,
    *,
    sources: Sequence[str] = (),
    idempotency_key: str | None = None,
) -> None:
    """Answer a question. A later answer replaces an earlier one.

    Args:
        question: The number that `ask` returned.
        text: The answer.
        sources: The ids of the messages or records that it was taken from. It inherits their labels.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        NotFound: The board has no question of that number.
    """
    given = check_count(question, "A question's number", 1), board_input.note(text), check_names(sources, "sources")
    _write(handle, run, lambda editor: editor.answer(*given), idempotency_key, ("answer", given), NotePosted)


@operation("board.set_summary", "write", action="board")
def set_summary(
    handle: Handle, run: str, /, text: str, *, sources: Sequence[str] = (), idempotency_key: str | None = None
) -> None:
    """Replace the board's summary.

    Args:
        text: The new summary.
        sources: The ids of the messages or records that it was taken from. It inherits their labels.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    _post(handle, run, "summary", text, sources, None, idempotency_key)


@operation("board.add_task", "write", action="board")
def add_task(
    handle: Handle,
    run: str,
    /,
    name: str,
    payload: Any = None,
    *,
    depends_on: Sequence[str] = (),
    priority: int = 0,
    metadata: dict[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> None:
    """Add a task for an agent to claim.

    Args:
        name: A name that is unique on this board.
        payload: A JSON value to hand to whoever claims the task.
        depends_on: The names of the tasks that must be done before this one can be claimed.
        priority: A task with a higher priority is claimed first.
        metadata: JSON values of your own to keep with it.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The board already has a task of that name.
        NotFound: A task in `depends_on` is not on the board.
    """
    given = board_input.task(name, payload, metadata, priority, depends_on)
    _write(handle, run, lambda editor: editor.add_task(*given), idempotency_key, ("task", given), TaskMoved)


@operation("board.claim", "write", action="board")
def claim(
    handle: Handle,
    run: str,
    /,
    task: str | None = None,
    *,
    by: str | None = None,
    lease: timedelta = _LEASE,
    idempotency_key: str | None = None,
) -> Claim | None:
    """Claim a task, so that no other agent works on it.

    Args:
        task: The name of the task. By default it is the oldest of the ready tasks with the highest priority.
        by: Who is claiming it. By default the board shows this handle's actor.
        lease: How long the claim keeps others from taking the task.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The claim, or None if no task was named and none is ready.

    Raises:
        Conflict: The task that was named is not ready.
    """
    name = None if task is None else check_name(task, "A task's name")
    terms = None if by is None else check_name(by, "by"), duration_micros(lease, "lease")
    candidates = _unfinished(handle, run) if name is None else []

    def decide(editor: BoardEditor) -> None:
        return editor.claim_first(candidates, *terms) if name is None else editor.claim(name, *terms)

    moves = _write(handle, run, decide, idempotency_key, ("claim", name, terms), TaskMoved)
    return handle.read(lambda access: _claim_of(handle, run, access, moves[0]))[0] if moves else None


@operation("board.renew", "write", action="board")
def renew(
    handle: Handle, run: str, /, claim: Claim, *, lease: timedelta = _LEASE, idempotency_key: str | None = None
) -> Claim:
    """Extend a claim's lease.

    Args:
        claim: The claim that `claim` returned.
        lease: How long from now the claim keeps others from taking the task.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The claim, with its new `expires_at`.

    Raises:
        Conflict: The claim has ended, or another claim has taken the task.
    """
    given = *_task_and_token(claim), duration_micros(lease, "lease")
    (move,) = _write(handle, run, lambda editor: editor.renew(*given), idempotency_key, ("renew", given), TaskMoved)
    return replace(claim, expires_at=to_datetime(move.expires_at or 0))


@operation("board.complete", "write", action="board")
def complete(
    handle: Handle, run: str, /, claim: Claim, result: Any = None, *, idempotency_key: str | None = None
) -> None:
    """Mark a claimed task as done, which unblocks the tasks that depend on it.

    Args:
        claim: The claim that `claim` returned.
        result: A JSON value to keep as the task's result.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The claim has ended, or another claim has taken the task.
    """
    _settle(handle, run, claim, "done", board_input.value(result, "The task's result"), None, idempotency_key)


@operation("board.fail", "write", action="board")
def fail(
    handle: Handle, run: str, /, claim: Claim, error: str, *, retry: bool = False, idempotency_key: str | None = None
) -> None:
    """Mark a claimed task as failed. The tasks that depend on it stay blocked.

    Args:
        claim: The claim that `claim` returned.
        error: What went wrong.
        retry: Whether to make the task ready again instead, so that it can be claimed once more.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The claim has ended, or another claim has taken the task.
    """
    _settle(handle, run, claim, "pending" if retry else "failed", None, check_text(error, "error"), idempotency_key)


@operation("board.release", "write", action="board")
def release(handle: Handle, run: str, /, claim: Claim, *, idempotency_key: str | None = None) -> None:
    """Give a claimed task back, so that another agent can claim it at once.

    Args:
        claim: The claim that `claim` returned.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The claim has ended, or another claim has taken the task.
    """
    _settle(handle, run, claim, "pending", None, None, idempotency_key)


@operation("board.restore", "write", action="board")
def restore(handle: Handle, run: str, /, state: BoardState, *, idempotency_key: str | None = None) -> None:
    """Fill the board of a new run from a state, in one transaction.

    Args:
        state: What `read` returned for another board. Its claims are not carried over.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The board already has notes, or a task of the same name.
    """
    _write(handle, run, board_input.restore_command(state), idempotency_key, ("restore", state), NotePosted)


def _post(
    handle: Handle, run: str, kind: NoteKind, text: object, sources: object, metadata: object, key: object
) -> int:
    given = kind, board_input.note(text, metadata), check_names(sources, "sources")
    return _write(handle, run, lambda editor: editor.post(*given), key, given, NotePosted)[0].number


def _settle(
    handle: Handle, run: str, claim: Claim, standing: Standing, result: Any, error: str | None, key: object
) -> None:
    given = *_task_and_token(claim), standing, result, error
    _write(handle, run, lambda editor: editor.settle(*given), key, ("settle", given), TaskMoved)


def _write(
    handle: Handle, run: str, decide: Callable[[BoardEditor], object], key: object, inputs: object, wanted: type[F]
) -> list[F]:
    events, _ = handle.write(lambda batch, access: decide(BoardEditor(batch, access, run)), key, (run, inputs))
    return [facts for event in events if isinstance(facts := event.envelope.facts, wanted)]


def _unfinished(handle: Handle, run: str) -> list[str]:
    try:
        parts = board.parts_of(handle.log, board.find(handle.log, handle.access(), run))
    except Refusal as refusal:
        raise handle.refused(refusal) from None
    return handle.derived.board.query(lambda db: queries.unfinished(db, parts))


def _claim_of(handle: Handle, run: str, access: Access, move: TaskMoved) -> Reading[Claim]:
    """A claim hands over the task's content, so it is also a read, with a receipt."""
    added = access.require(handle.log, reference(move.task, 1), "task")
    if (body := body_of(added)) is None:
        raise Erased("The task that was claimed has been erased. Claim another.")
    claim = Claim(body.name, move.attempt, to_datetime(move.expires_at or 0), body.payload)
    return Reading(claim, spans=((move.task, 1, 1),), classification=added.envelope.facts.classification)


def _task_and_token(claim: object) -> tuple[str, int]:
    if not isinstance(claim, Claim):
        raise Invalid(f"This needs the Claim that board.claim() returned, not {type(claim).__name__}.")
    return check_name(claim.task, "A task's name"), check_count(claim.token, "A claim's token", 1)
