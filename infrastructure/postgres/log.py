"""The log on PostgreSQL, read through this node's own copy of it.

The copy is brought up to date before every read, and under PostgreSQL's write lock before every command. So a command
decides on the true end of the log without a round trip for each stream, and all queries stay in one SQL dialect.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import ParamSpec, TypeVar

import psycopg

from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import binding_of
from mnemolog.domain.errors import Corrupt, Error, Unavailable
from mnemolog.domain.event_log import CheckProgress, Problem, RawEvent
from mnemolog.domain.events import FORMAT_VERSION, START, Event, Mark
from mnemolog.domain.governance import upgrades
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.infrastructure.log.checks import MOST_PROBLEMS
from mnemolog.infrastructure.log.commits import CommitQueue, Write
from mnemolog.infrastructure.log.continuation import Pairs, continuation
from mnemolog.infrastructure.log.file import note_damage
from mnemolog.infrastructure.log.reader import stamp_of
from mnemolog.infrastructure.log.sqlite import Role, SqliteLog
from mnemolog.infrastructure.postgres import standby
from mnemolog.infrastructure.postgres.differences import differences
from mnemolog.infrastructure.postgres.recorder import PAGE_EVENTS, Appended, Purge, Recorder
from mnemolog.infrastructure.postgres.server import Connection, ConnectionLost, Server

P = ParamSpec("P")
T = TypeVar("T")
Changes = list[list[Appended] | Purge]
_HEALS = "Open the store again, and it is fetched afresh from PostgreSQL."


def role_of_a_copy(server: Server, path: Path) -> Role:
    """A copy need not wait for its own disk, because what a crash takes from it is fetched again."""
    damaged = "This node's copy of the log, {path}, is damaged ({cause}). " + _HEALS
    return Role(path.parent.parent, "normal", lambda mark: _loss_message(server, mark), damaged)


class _CurrentBlocks(threading.local):
    """How many `current` blocks this thread is inside."""

    depth = 0


class PostgresLog:
    """An `EventLog`, whose docstrings explain the methods."""

    def __init__(self, server: Server, copy: SqliteLog) -> None:
        self.server, self.copy, self.id = server, copy, copy.id
        self._shared = Recorder(server)
        self._commits = CommitQueue(self._commit)
        self._blocks = _CurrentBlocks()
        self._replicated = START  # the last event that this process knows the synchronous standby to have
        self._marks_ends = False
        # What any node has written can change these answers, so the copy is brought up to date first.
        fresh = self._after_refresh
        self.head, self.version, self.event = fresh(copy.head), fresh(copy.version), fresh(copy.event)
        self.read, self.raw_events, self.copy_to = fresh(copy.read), fresh(copy.raw_events), fresh(copy.copy_to)
        self.lookup, self.named, self.names_of_kinds = fresh(copy.lookup), fresh(copy.named), fresh(copy.names_of_kinds)
        self.end, self.mark, self.now = fresh(copy.end), fresh(copy.mark), fresh(copy.now)
        self.lost_tail, self.require_sound = fresh(copy.lost_tail), fresh(copy.require_sound)
        # These are about positions that the caller has already seen, or about this machine alone.
        self.between, self.batch_end, self.clock, self.is_held = copy.between, copy.batch_end, copy.clock, copy.is_held
        self.scrub, self.repack, self.size_bytes = copy.scrub, copy.repack, copy.size_bytes
        self.check_remains, self.forget_lost_tail = copy.check_remains, copy.forget_lost_tail
        self.failed_verification = copy.failed_verification

    def write(self, decide: Callable[[Batch], object], *, durable: bool = True) -> list[Event]:
        """Every write is durable here, because a copy must never hold what a crash of the server could lose."""
        return self._commits.submit(Write(decide, durable))

    def append_raw(self, rows: Iterable[RawEvent]) -> None:
        with self._locked() as db, self.copy.translated(), self.copy.database.transaction():
            for pairs in continuation(self.copy, rows):
                self._shared.insert(db, [_appended(row, event) for row, event in pairs])
                self.copy.insert_raw(pairs)
            self._publish(db, [[]])
        self._mark_end(self._replicated)

    @contextmanager
    def current(self) -> Iterator[None]:
        self._refresh_if_needed()
        self._blocks.depth += 1
        try:
            yield
        finally:
            self._blocks.depth -= 1

    def check(self, see: CheckProgress) -> tuple[Mark, list[Problem]]:
        """Check the copy against its own envelopes, and then PostgreSQL's rows against the copy."""
        refused = []
        try:
            self.refresh()
        except Corrupt as error:
            refused.append(Problem(None, str(error)))
        end, problems = self.copy.check(see)
        if problems:
            note_damage(self.copy.database.path)
            advice = f"This was found in this node's copy of the log. {_HEALS} If it remains, restore the database."
            return end, [*problems, Problem(None, advice), *refused]
        found = differences(self.server, self.copy, self.refresh, end.position)
        return end, refused or list(islice(found, MOST_PROBLEMS))

    def close(self) -> None:
        self.server.close()
        self.copy.close()

    def refresh(self) -> None:
        """Fetch all that any node had acknowledged when this was called."""
        self.server.retrying(self._catch_up)

    def resume(self) -> None:
        """Check that PostgreSQL has every event that this node has seen, and only then begin to move the end mark.

        If the mark moved before that, a newer end could cover up a loss.
        """
        self.copy.require_tail()
        self._marks_ends = True
        self._mark_end(self.copy.end())

    def _after_refresh(self, read: Callable[P, T]) -> Callable[P, T]:
        def refresh_and_read(*args: P.args, **kwargs: P.kwargs) -> T:
            self._refresh_if_needed()
            return read(*args, **kwargs)

        return refresh_and_read

    def _refresh_if_needed(self) -> None:
        """A thread that holds a connection to the copy is in the middle of one snapshot of it, and must not fetch."""
        if not self._blocks.depth and not self.copy.is_held():
            self.refresh()

    def _commit(self, group: list[Write]) -> None:
        def announce_format(batch: Batch) -> None:
            if any(write.events for write in group):  # opening, verifying or migrating a log adds nothing to it
                upgrades.announce(batch)

        writes = [*group, Write(announce_format, durable=True)] if self.copy.first_format < FORMAT_VERSION else group
        published = False
        try:
            with self._locked() as db, self.copy.translated(), self.copy.database.transaction():
                self.copy.decide_all(writes)
                self._publish(db, _changes_of(writes))
                published = True
            self._mark_end(self._replicated)
        except BaseException as error:
            self.copy.tip.forget()
            # If PostgreSQL has the events then only the copy failed, and the next read fetches them.
            if not (published and isinstance(error, Error)):
                raise

    def _mark_end(self, end: Mark) -> None:
        if self._marks_ends:
            self.copy.end_mark.record(end)

    @contextmanager
    def _locked(self) -> Iterator[Connection]:
        """Take PostgreSQL's write lock, and bring the copy up to the log's end."""
        for attempt in (1, 2):
            with self.server.connection() as db:
                try:
                    end = self._shared.lock(db)
                except psycopg.OperationalError:
                    if attempt == 1 and db.broken:
                        continue  # nothing has been decided or sent yet, so a dead connection is simply replaced
                    raise
                if end != (own := self.copy.end()):
                    if end.position - own.position > PAGE_EVENTS and attempt == 1:
                        db.execute("ROLLBACK")  # a long way to catch up must not keep other writers waiting
                        self._catch_up(db)
                        continue
                    self._catch_up(db)
                yield db
                return

    def _publish(self, db: Connection, changes: Changes) -> None:
        """Commit, and return only once the synchronous standby has the log up to its new end."""
        end, has_waited = self.copy.end(), False
        try:
            with standby.warnings_of(db) as warnings:
                self._shared.commit(db, changes)
            has_waited = any(changes) and not warnings
        except psycopg.Error as error:
            failure = self.server.translate(error)
            if not changes or not isinstance(failure, ConnectionLost):
                raise failure from None
            self._require_committed(end, failure)
        # A call that wrote nothing, such as a retry, may be answering with a commit that the standby never got.
        if not has_waited and (changes or end != self._replicated):
            standby.confirm(self.server)
        self._replicated = end

    def _require_committed(self, ours: Mark, failure: ConnectionLost) -> None:
        """Find out whether a commit whose acknowledgement was lost took effect, and raise unless it did."""

        def is_there(db: Connection) -> bool:
            self._shared.lock(db)  # once we have the lock again, that transaction has ended either way
            found = self._shared.has(db, ours)
            db.execute("ROLLBACK")
            return found

        outcome = "It may have been written. Retry, with an idempotency key."
        with suppress(Unavailable):
            if self.server.retrying(is_there):
                return
            outcome = "Nothing was written."
        raise Unavailable(f"{failure} {outcome}") from None

    def _catch_up(self, db: Connection) -> None:
        copy = self.copy
        while rows := self._page_after(db, copy.end()):
            with copy.translated(), copy.database.transaction():
                position = copy.end().position  # another thread or process of this node may have been first
                for pairs in continuation(copy, self._to_a_batch_end(db, rows, position)):
                    self._apply(pairs)
                end = copy.end()
            self._mark_end(end)
            if len(rows) < PAGE_EVENTS - 1:
                return

    def _page_after(self, db: Connection, mark: Mark) -> list[RawEvent]:
        """Fetch the events that follow a mark. Raise `Corrupt` if PostgreSQL no longer has the mark itself."""
        rows = self._shared.rows_from(db, mark.position)
        if not rows or rows[0].mark != mark:
            if mark.position > self.copy.end_mark.read().position:
                self.copy.end_mark.record(mark)
            raise Corrupt(_loss_message(self.server, mark))
        return rows[1:]

    def _to_a_batch_end(self, db: Connection, rows: list[RawEvent], after: int) -> Iterator[RawEvent]:
        """Yield the rows after a position, and fetch more pages until one ends with the end of a batch."""
        while rows:
            yield from (row for row in rows if row.position > after)
            last = rows[-1]
            if last.position <= after or stamp_of(last.envelope, last.position).ends_batch:
                return
            rows = self._shared.rows_from(db, last.position)[1:]

    def _apply(self, pairs: Pairs) -> None:
        """Insert fetched events and carry out their purges in order, since an erased name can be bound again."""
        start = 0
        for index, (row, event) in enumerate(pairs):
            if isinstance(facts := event.envelope.facts, BodiesPurged):
                self.copy.insert_raw(pairs[start : index + 1])
                held = (e for first, last in facts.ranges for events in self.between(first - 1, last) for e in events)
                self.copy.purge(row.position, [e for e in held if e.payload is not None])
                start = index + 1
        self.copy.insert_raw(pairs[start:])


def _changes_of(writes: list[Write]) -> Changes:
    """List what decided writes have done to the copy, in order. Events between two purges make one insert."""
    changes: Changes = []
    for write in writes:
        appended = [_appended(_raw(event), event) for event in write.events]
        if changes and isinstance(changes[-1], list):
            changes[-1].extend(appended)
        elif appended:
            changes.append(appended)
        changes += [Purge(order, [event.envelope.position for event in events]) for order, events in write.purges]
    return changes


def _raw(event: Event) -> RawEvent:
    body = None if event.payload is None else event.salt + event.payload
    return RawEvent(event.envelope.topic, event.stored, event.envelope.position, body, None)


def _appended(row: RawEvent, event: Event) -> Appended:
    envelope = event.envelope
    return Appended(row, envelope.stream, envelope.version, binding_of(event) if envelope.version == 1 else None)


def _loss_message(server: Server, mark: Mark) -> str:
    return (
        f"This node has seen event {mark.position:,}, and {server.description} no longer has it. The database "
        "was restored, or has failed over to a standby that was behind. Bring back the database that has the "
        "event, or stop this node and run `mnemolog accept-loss` on it to go on without."
    )
