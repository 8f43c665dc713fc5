"""A run's blackboard: one stream of notes, one event that defines each task, and a stream of each task's moves.

Every move repeats the task's whole standing, so a command reads only heads. A fork copies nothing: its board is its own
events over its original's, up to the fork point. Notes are numbered, tasks are named and claims are counted, so nothing
that an agent holds depends on the run's id.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict, Denied, NotFound
from mnemolog.domain.events import Event, Facts, Name
from mnemolog.domain.ids import new_id, reference
from mnemolog.domain.labels import Labelled, narrowest, strictest
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.times import LATEST, later_by
from mnemolog.domain.values import encode

NoteKind = Literal["fact", "decision", "question", "answer", "summary"]
Standing = Literal["pending", "claimed", "done", "failed"]
_NOTES = "notes"


class BoardEvent(Labelled, frozen=True):
    run: str = ""


class NoteBody(Struct, frozen=True, omit_defaults=True):
    text: str
    metadata: dict[str, Any] = {}


class NotePosted(BoardEvent, frozen=True):
    TYPE = "board.noted"
    BODY = NoteBody
    ALONE = True
    kind: NoteKind = "fact"
    number: int = 0  # Notes are numbered from 1. A fork counts on from its original.
    question: int = 0  # In an answer, this is the number of its question.
    at: int | None = None  # None means the time at which it was recorded.


class TaskBody(Struct, frozen=True, omit_defaults=True):
    name: str
    payload: Any = None
    metadata: dict[str, Any] = {}


class TaskAdded(BoardEvent, frozen=True):
    """The id of its stream is the task's id. A task depends only on earlier ones, so there can be no cycle."""

    TYPE = "task.added"
    BODY = TaskBody
    priority: int = 0
    depends_on: tuple[str, ...] = ()
    at: int | None = None

    def binds(self, partition: str, body: TaskBody) -> Name:
        return Name(self.run, "task", body.name)


class MoveBody(Struct, frozen=True, omit_defaults=True):
    by: str | None = None
    result: Any = None
    error: str | None = None


class TaskMoved(BoardEvent, frozen=True):
    TYPE = "task.moved"
    BODY = MoveBody
    ALONE = True
    task: str = ""
    standing: Standing = "pending"
    attempt: int = 0  # How many times it has been claimed. This is the fencing token.
    expires_at: int | None = None


EVENT_TYPES: tuple[type[Facts], ...] = (NotePosted, TaskAdded, TaskMoved)


class Part(NamedTuple):
    """The board events of one run, up to a position of the log."""

    run: str
    upto: int


def parts_of(streams: Streams, run: str, upto: int = LATEST) -> tuple[Part, ...]:
    """List the parts of a board: that of its own run, and then those of the runs that it was forked from."""
    parts = [Part(run, upto)]
    while (started := streams.event(parts[-1].run, 1)) and isinstance(facts := started.envelope.facts, RunStarted):
        if facts.cut is None:
            break
        parts.append(Part(facts.parent, min(facts.cut_position, parts[-1].upto)))
    return tuple(parts)


def find(streams: Streams, access: Access, name: str) -> str:
    """Find the id of the run whose board a name means. Code in a fork that names the original gets the fork's."""
    run = lifecycle.find(streams, access, name).stream
    return next((fork for fork in access.forks if any(part.run == run for part in parts_of(streams, fork))), run)


class BoardEditor:
    """The commands on one board. Make a new one for each batch."""

    def __init__(self, batch: Batch, access: Access, name: str) -> None:
        self._batch, self._access, self._streams = batch, access, batch.streams
        self._run = find(batch.streams, access, name)
        self._parts = parts_of(batch.streams, self._run)
        self._started = access.require(batch.streams, reference(self._run, 1), "run").envelope
        lifecycle.require_unerased(batch.streams, self._run)
        if access.layers and not self._started.facts.private:
            raise Denied("A fork can't change another run's board. To let it, pass write_memory=True.")
        # The worker may post anything that its steps have seen.
        seen = batch.head(self._started.facts.journal)
        self._seen: Labelled = (seen.envelope if seen else self._started).facts

    def post(self, kind: NoteKind, body: NoteBody, sources: Iterable[str] = (), at: int | None = None) -> int:
        """Post a note, and return its number."""
        cited = [self._access.require(self._streams, source, "source") for source in sources]
        return self._post(body, cited, kind=kind, at=at)

    def answer(self, question: int, body: NoteBody, sources: Iterable[str] = ()) -> None:
        cited = [self._question(question), *(self._access.require(self._streams, s, "source") for s in sources)]
        self._post(body, cited, kind="answer", question=question)

    def add_task(self, body: TaskBody, priority: int, depends_on: Iterable[str], at: int | None = None) -> str:
        if self._lookup(body.name):
            raise Conflict(f"The board already has a task named {body.name!r}. Choose another name.")
        needs = tuple(map(self._task, depends_on))
        task = self._batch.start(new_id(), Name(self._run, "task", body.name))
        self._add(task, TaskAdded(priority=priority, depends_on=needs, at=at), body)
        return task

    def _task(self, name: str) -> str:
        if task := self._lookup(name):
            return task
        raise NotFound(f"The board has no task named {name!r}. Add it first.")

    def _obstacle(self, task: str) -> str | None:
        """Say why a task can't be claimed now, or return None if it can."""
        now, added = self._standing(task), self._streams.event(task, 1)
        if added is None or added.payload is None or self._access.objection(added.envelope):
            return "can no longer be read"
        if now.standing in ("done", "failed"):
            return f"has finished ({now.standing})"
        if now.expires_at is not None and now.expires_at > self._batch.now:
            return f"is claimed for another {(now.expires_at - self._batch.now) / 1e6:.0f} seconds"
        if any(self._standing(need).standing != "done" for need in added.envelope.facts.depends_on):
            return "depends on a task that is not done"
        return None

    def claim(self, name: str, by: str | None, lease_micros: int) -> None:
        task = self._task(name)
        if obstacle := self._obstacle(task):
            raise Conflict(f"Task {name!r} {obstacle}. Claim another.")
        self._claim(task, by, lease_micros)

    def claim_first(self, candidates: Iterable[str], by: str | None, lease_micros: int) -> None:
        """Claim the first of the tasks with these ids that is ready, if any is."""
        if task := next((task for task in candidates if self._obstacle(task) is None), None):
            self._claim(task, by, lease_micros)

    def _claim(self, task: str, by: str | None, lease_micros: int) -> None:
        attempt, until = self._standing(task).attempt + 1, later_by(self._batch.now, lease_micros)
        self._move(task, MoveBody(by), standing="claimed", attempt=attempt, expires_at=until)

    def renew(self, name: str, token: int, lease_micros: int) -> None:
        task, by = self._held(name, token)
        until = later_by(self._batch.now, lease_micros)
        self._move(task, MoveBody(by), standing="claimed", attempt=token, expires_at=until)

    def settle(self, name: str, token: int, standing: Standing, result: Any = None, error: str | None = None) -> None:
        task, by = self._held(name, token)
        self._move(task, MoveBody(by, result, error), standing=standing, attempt=token)

    def restore_answer(self, question: int, body: NoteBody, at: int) -> None:
        """Answer a question that was posted in this same batch, on a board that `require_empty` passed."""
        source = reference(_stream(self._run, _NOTES), question)
        self._post(body, [], (source,), kind="answer", question=question, at=at)

    def restore_standing(self, task: str, standing: Standing, attempt: int, body: MoveBody) -> None:
        moved = TaskMoved(task=task, standing=standing, attempt=attempt)
        self._add(_stream(self._run, task), moved, body, sources=(reference(task, 1),))

    def require_empty(self) -> None:
        if self._last(_NOTES):
            raise Conflict("This board already has notes. Restore into the board of a new run.")

    def _held(self, name: str, token: int) -> tuple[str, str | None]:
        """Return the id of a task and who claimed it, or raise `Conflict` if the token is not its current one.

        A lease that has lapsed is still good until another claim takes the task.
        """
        task = self._task(name)
        last = self._last(task)
        if last is None or (last.envelope.facts.standing, last.envelope.facts.attempt) != ("claimed", token):
            raise Conflict(f"This claim on task {name!r} has ended, or another has taken it. Stop working on it.")
        return task, getattr(body_of(last), "by", None)

    def _standing(self, task: str) -> TaskMoved:
        last = self._last(task)
        return last.envelope.facts if last else TaskMoved()

    def _lookup(self, name: str) -> str:
        for run, upto in self._parts[1:]:
            if (task := self._streams.lookup(Name(run, "task", name))) and _head_at(self._streams, task, upto):
                return task
        return self._batch.lookup(Name(self._run, "task", name))

    def _last(self, key: str, skip: int = 0) -> Event | None:
        heads = (_head_at(self._streams, _stream(run, key), upto) for run, upto in self._parts[skip:])
        return next(filter(None, heads), None)

    def _question(self, number: int) -> Event:
        for run, upto in self._parts:
            head = _head_at(self._streams, _stream(run, _NOTES), upto)
            if head and 0 <= (back := head.envelope.facts.number - number) < head.envelope.version:
                note = self._streams.event(head.envelope.stream, head.envelope.version - back)
                if note and note.envelope.facts.kind == "question":
                    return note
        raise NotFound(f"The board has no question number {number}. Use the number that ask() returned.")

    def _post(self, body: NoteBody, cited: list[Event], sources: tuple[str, ...] = (), **facts: Any) -> int:
        stream, inherited = _stream(self._run, _NOTES), self._last(_NOTES, skip=1)
        number: int = (inherited.envelope.facts.number if inherited else 0) + self._batch.version(stream) + 1
        self._add(stream, NotePosted(number=number, **facts), body, cited, sources)
        return number

    def _move(self, task: str, body: MoveBody, **facts: Any) -> None:
        cited = [event for event in (self._streams.event(task, 1), self._last(task)) if event]
        self._add(_stream(self._run, task), TaskMoved(task=task, **facts), body, cited)

    def _add(
        self, stream: str, facts: BoardEvent, body: Struct, cited: Sequence[Event] = (), sources: tuple[str, ...] = ()
    ) -> None:
        """Add an entry that is labelled as strictly as its run and as all that it cites."""
        labelled = [self._seen, *(e.envelope.facts for e in cited if isinstance(e.envelope.facts, Labelled))]
        level = strictest(*(source.classification for source in labelled))
        sources += tuple(e.envelope.reference for e in cited)
        payload, started = encode(body, "The board's entry", limits.RECORD_BYTES), self._started
        purposes = narrowest(*(source.purposes for source in labelled))
        made = replace(facts, classification=level, run=self._run, purposes=purposes)
        self._batch.add(self._access.origin, started.partition, stream, made, payload, started.subjects, sources)


def _stream(run: str, key: str) -> str:
    """Derive the id of a board's stream. It comes from random ids alone, so it needs no index and reveals nothing."""
    return sha256(f"board {run} {key}".encode()).hexdigest()[:24]


def _head_at(streams: Streams, stream: str, upto: int) -> Event | None:
    head = streams.event(stream, streams.version(stream))
    if head is None or head.envelope.position <= upto:
        return head

    def position(version: int) -> int:
        event = streams.event(stream, version)
        return event.envelope.position if event else 0

    return streams.event(stream, bisect_right(range(1, head.envelope.version), upto, key=position))
