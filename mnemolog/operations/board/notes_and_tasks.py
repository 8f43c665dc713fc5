"""`run.board` and `mem.runs.board(name)`: the notes and tasks that a run's agents share."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from msgspec.structs import replace

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict, Erased, Invalid
from mnemolog.domain.events import Facts
from mnemolog.domain.ids import reference
from mnemolog.domain.runs import board
from mnemolog.domain.runs import board_input as entries
from mnemolog.domain.runs.board import Desk, NoteKind, NotePosted, Standing, TaskMoved
from mnemolog.domain.times import LATEST, duration_micros, to_datetime
from mnemolog.domain.values import check_count, check_name, check_names, check_text
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.board.state import BoardState, Claim, reading_of
from mnemolog.projections.board import queries

F = TypeVar("F", bound=Facts)
_LEASE = timedelta(minutes=5)


@operation("board.read", "read", action="board")
def read(handle: Handle, run: str, /) -> BoardState:

    def query(access: Access) -> Reading[BoardState]:
        return reading_of(handle, access, board.find(handle.log, access, run), LATEST, access.now)

    return handle.read(query)[0]


@operation("board.add_fact", "write")
def add_fact(
    handle: Handle, run: str, /, text: str, *, sources: Sequence[str] = (), metadata: dict[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> int:  # fmt: skip
    """Gives the note's number. `sources` are the ids of the messages or records that it was taken from."""
    return _post(handle, run, "fact", text, sources, metadata, idempotency_key)


@operation("board.add_decision", "write")
def add_decision(
    handle: Handle, run: str, /, text: str, *, sources: Sequence[str] = (), metadata: dict[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> int:  # fmt: skip
    return _post(handle, run, "decision", text, sources, metadata, idempotency_key)


@operation("board.ask", "write")
def ask(
    handle: Handle, run: str, /, text: str, *, sources: Sequence[str] = (), metadata: dict[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> int:  # fmt: skip
    """Open a question. Gives the number to `answer` it by."""
    return _post(handle, run, "question", text, sources, metadata, idempotency_key)


@operation("board.answer", "write")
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
    """Close a question. A later answer replaces an earlier one."""
    given = check_count(question, "A question's number", 1), entries.note(text), check_names(sources, "sources")
    _write(handle, run, lambda desk: desk.answer(*given), idempotency_key, ("answer", given), NotePosted)


@operation("board.set_summary", "write")
def set_summary(
    handle: Handle, run: str, /, text: str, *, sources: Sequence[str] = (), idempotency_key: str | None = None
) -> None:
    _post(handle, run, "summary", text, sources, None, idempotency_key)


@operation("board.add_task", "write")
def add_task(
    handle: Handle, run: str, /, name: str, payload: Any = None, *, depends_on: Sequence[str] = (), priority: int = 0,
    metadata: dict[str, Any] | None = None, idempotency_key: str | None = None,
) -> None:  # fmt: skip
    """It can be claimed once every task in `depends_on` is done. A higher priority is claimed first."""
    given = entries.task(name, payload, metadata, priority, depends_on)
    _write(handle, run, lambda desk: desk.add_task(*given), idempotency_key, ("task", given), TaskMoved)


@operation("board.claim", "write", action="board")
def claim(
    handle: Handle, run: str, /, task: str | None = None, *, by: str | None = None, lease: timedelta = _LEASE,
    idempotency_key: str | None = None,
) -> Claim | None:  # fmt: skip
    """Take the most urgent task that is ready, or get None. For a named task that isn't ready, `Conflict`."""
    name = None if task is None else check_name(task, "A task's name")
    terms = None if by is None else check_name(by, "by"), duration_micros(lease, "lease")
    candidates = _unfinished(handle, run) if name is None else []

    def decide(desk: Desk) -> None:
        if name is not None and (obstacle := desk.obstacle(desk.task(name))):
            raise Conflict(f"Task {name!r} {obstacle}. Claim another.")
        free = (task for task in candidates if desk.obstacle(task) is None)
        if chosen := next(free, None) if name is None else desk.task(name):
            desk.claim(chosen, *terms)

    moves = _write(handle, run, decide, idempotency_key, ("claim", name, terms), TaskMoved)
    return handle.read(lambda access: _claim_of(handle, run, access, moves[0]))[0] if moves else None


@operation("board.renew", "write")
def renew(
    handle: Handle, run: str, /, claim: Claim, *, lease: timedelta = _LEASE, idempotency_key: str | None = None
) -> Claim:
    """Hold the task for `lease` from now. Like the three below, `Conflict` if the claim has been lost."""
    given = *_fence(claim), duration_micros(lease, "lease")
    (move,) = _write(handle, run, lambda desk: desk.renew(*given), idempotency_key, ("renew", given), TaskMoved)
    return replace(claim, expires_at=to_datetime(move.expires_at or 0))


@operation("board.complete", "write")
def complete(
    handle: Handle, run: str, /, claim: Claim, result: Any = None, *, idempotency_key: str | None = None
) -> None:
    _settle(handle, run, claim, "done", entries.value(result, "The task's result"), None, idempotency_key)


@operation("board.fail", "write")
def fail(
    handle: Handle, run: str, /, claim: Claim, error: str, *, retry: bool = False, idempotency_key: str | None = None
) -> None:
    """With `retry` the task can be claimed again. Without, it has failed, and what depends on it stays blocked."""
    _settle(handle, run, claim, "pending" if retry else "failed", None, check_text(error, "error"), idempotency_key)


@operation("board.release", "write")
def release(handle: Handle, run: str, /, claim: Claim, *, idempotency_key: str | None = None) -> None:
    """Give the task back, for another to claim at once."""
    _settle(handle, run, claim, "pending", None, None, idempotency_key)


@operation("board.restore", "write")
def restore(handle: Handle, run: str, /, state: BoardState, *, idempotency_key: str | None = None) -> None:
    """Fill a new run's board from a state, all or nothing. Claims are not carried over."""
    _write(handle, run, entries.restoring(state), idempotency_key, ("restore", state), NotePosted)


def _post(
    handle: Handle, run: str, kind: NoteKind, text: object, sources: object, metadata: object, key: object
) -> int:
    given = kind, entries.note(text, metadata), check_names(sources, "sources")
    return _write(handle, run, lambda desk: desk.post(*given), key, given, NotePosted)[0].number


def _settle(
    handle: Handle, run: str, claim: Claim, standing: Standing, result: Any, error: str | None, key: object
) -> None:
    given = *_fence(claim), standing, result, error
    _write(handle, run, lambda desk: desk.settle(*given), key, ("settle", given), TaskMoved)


def _write(
    handle: Handle, run: str, decide: Callable[[Desk], object], key: object, inputs: object, wanted: type[F]
) -> list[F]:
    events, _ = handle.under("board").write(lambda batch, access: decide(Desk(batch, access, run)), key, (run, inputs))
    return [facts for event in events if isinstance(facts := event.envelope.facts, wanted)]


def _unfinished(handle: Handle, run: str) -> list[str]:
    try:
        parts = board.parts_of(handle.log, board.find(handle.log, handle.access(), run))
    except Refusal as refusal:
        raise handle.under("board").refused(refusal) from None
    return handle.derived.board.query(lambda db: queries.unfinished(db, parts))


def _claim_of(handle: Handle, run: str, access: Access, move: TaskMoved) -> Reading[Claim]:
    """A claim hands over the task's content, so it is a read as well."""
    added = access.require(handle.log, reference(move.task, 1), "task")
    if (body := body_of(added)) is None:
        raise Erased("The task that was claimed has been erased. Claim another.")
    claim = Claim(body.name, move.attempt, to_datetime(move.expires_at or 0), body.payload)
    return Reading(claim, spans=((move.task, 1, 1),), classification=added.envelope.facts.classification)


def _fence(claim: object) -> tuple[str, int]:
    if not isinstance(claim, Claim):
        raise Invalid(f"This needs the Claim that board.claim() returned, not {type(claim).__name__}.")
    return check_name(claim.task, "A task's name"), check_count(claim.token, "A claim's token", 1)
