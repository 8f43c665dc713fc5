"""The log on PostgreSQL, read through this node's own copy of it.

The copy is brought up to date before every read, and under PostgreSQL's write lock before every command. So a command
decides on the true end of the log without a round trip for each stream, and all queries stay in one SQL dialect.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

import psycopg

from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import binding_of
from mnemolog.domain.errors import Corrupt, Error, Unavailable
from mnemolog.domain.event_log import Problem, RawEvent
from mnemolog.domain.events import FORMAT_VERSION, START, Event, Mark
from mnemolog.domain.governance import upgrades
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.domain.times import Clock
from mnemolog.infrastructure.log.checks import MOST_PROBLEMS
from mnemolog.infrastructure.log.commits import Write
from mnemolog.infrastructure.log.sealed import checked
from mnemolog.infrastructure.log.sqlite import SqliteLog
from mnemolog.infrastructure.postgres import standby
from mnemolog.infrastructure.postgres.differences import differences
from mnemolog.infrastructure.postgres.recorder import PAGE_EVENTS, Appended, Purge, Recorder
from mnemolog.infrastructure.postgres.server import Connection, ConnectionLost, Server

_HEALS = "Open the store again, and it is fetched afresh from PostgreSQL."


class _Fresh(threading.local):
    depth = 0


class PostgresLog(SqliteLog):
    _SYNCHRONOUS = "normal"  # what a crash takes from the copy is fetched again

    def __init__(self, server: Server, recorder: Recorder, first: RawEvent, path: Path, clock: Clock) -> None:
        self.server, self._shared = server, recorder
        self._fresh = _Fresh()
        self._changes: list[list[Appended] | Purge] = []  # of the commit that is being made; one at a time
        self._replicated = START  # the last event that this process knows the synchronous standby to have
        self._marks_ends = False
        with self._assumed_current():
            super().__init__(path, clock, create=True, first=first, home=path.parent.parent)

    @contextmanager
    def current(self) -> Iterator[None]:
        self._refresh_if_needed()
        with self._assumed_current():
            yield

    def refresh(self) -> None:
        """Afterwards the copy has all that any node had acknowledged when this was called."""
        with self._assumed_current():
            self.server.retrying(self._catch_up)

    def resume(self) -> None:
        """Check that PostgreSQL has all that this node has ever seen. Until then, no newer end may cover that up."""
        self.require_tail()
        self._marks_ends = True
        with self._assumed_current():
            self._mark(self.end())

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        self._refresh_if_needed()
        return super().rows(sql, *parameters)

    def read(self, stream: str, *, after: int = 0, limit: int | None = None) -> list[Event]:
        self._refresh_if_needed()
        return super().read(stream, after=after, limit=limit)

    def raw_events(self, after: int = 0) -> Generator[tuple[RawEvent, Event], None, None]:
        self._refresh_if_needed()
        return super().raw_events(after)

    def check(self, see: Callable[[list[Event], int], None]) -> tuple[Mark, list[Problem]]:
        """The copy is checked against its own envelopes, and then PostgreSQL's rows against the copy."""
        refused = []
        try:
            self.refresh()
        except Corrupt as error:
            refused.append(Problem(None, str(error)))
        with self._assumed_current():
            end, problems = super().check(see)
        if problems:
            self._note_damage()
            advice = f"This was found in this node's copy of the log. {_HEALS} If it remains, restore the database."
            return end, [*problems, Problem(None, advice), *refused]
        return end, refused or list(islice(differences(self, end.position), MOST_PROBLEMS))

    def append_raw(self, rows: Iterable[RawEvent]) -> None:
        with self._locked() as db, self.translated(), self.database.transaction():
            for pairs in checked(rows, self, self._mapper, *self._last()):
                self._shared.insert(db, [_appended(row, event) for row, event in pairs])
                self._insert_raw(pairs)
            self._publish(db, [[]])
        self._mark(self._replicated)

    def close(self) -> None:
        self.server.close()
        super().close()

    def _commit(self, group: list[Write]) -> None:
        """Receipts wait for the disk too: a copy must never hold what a crash of the server could lose."""
        published = False
        try:
            with self._locked() as db, self.translated(), self.database.transaction():
                self._changes = []
                self._decide_all(group)
                self._publish(db, self._changes)
                published = True
            self._mark(self._replicated)
        except Error:
            self._tip.forget()
            if not published:  # else only the copy failed, and the next read fetches the events
                raise

    def _decide_all(self, group: list[Write]) -> None:
        def announce_format(batch: Batch) -> None:
            if any(write.events for write in group):  # opening, verifying or migrating a log adds nothing to it
                upgrades.announce(batch)

        is_older = self._first_format < FORMAT_VERSION
        super()._decide_all([*group, Write(announce_format, durable=True)] if is_older else group)

    def _mark(self, end: Mark) -> None:
        if self._marks_ends:
            self.end_mark.record(end)

    def _lost(self, mark: Mark) -> Corrupt:
        return Corrupt(
            f"This node has seen event {mark.position:,}, and {self.server.description} no longer has it. The database "
            "was restored, or has failed over to a standby that was behind. Bring back the database that has the "
            "event, or stop this node and run `mnemolog accept-loss` on it to go on without."
        )

    def _insert(self, events: list[Event], after: int) -> None:
        super()._insert(events, after)
        if events and (not self._changes or isinstance(self._changes[-1], Purge)):
            self._changes.append([])
        for event in events:
            body = None if event.payload is None else event.salt + event.payload
            row = RawEvent(event.envelope.topic, event.stored, event.envelope.position, body, None)
            self._changes[-1].append(_appended(row, event))  # type: ignore[union-attr]

    def _purge(self, order: int, events: list[Event]) -> None:
        super()._purge(order, events)
        self._changes.append(Purge(order, [event.envelope.position for event in events]))

    def _open(self, create: bool, first: RawEvent | None) -> str:
        try:
            log_id = super()._open(create, first)
            end = self.end().position
            next(self.between(end - 1, end))  # else a damaged end would pass for a database that was restored
        except Corrupt:
            self._note_damage()
            raise
        return log_id

    def _damaged(self, cause: object) -> Corrupt:
        self._note_damage()
        return Corrupt(f"This node's copy of the log, {self.database.path}, is damaged ({cause}). {_HEALS}")

    def _refresh_if_needed(self) -> None:
        """A thread that holds a connection to the copy is in the middle of one snapshot of it."""
        if not self._fresh.depth and self.database.held is None:
            self.refresh()

    @contextmanager
    def _assumed_current(self) -> Iterator[None]:
        self._fresh.depth += 1
        try:
            yield
        finally:
            self._fresh.depth -= 1

    @contextmanager
    def _locked(self) -> Iterator[Connection]:
        """Nothing has been decided or sent yet, so a dead connection is simply replaced."""
        for attempt in (1, 2):
            with self._assumed_current(), self.server.connection() as db:
                try:
                    end = self._shared.lock(db)
                except psycopg.OperationalError:
                    if attempt == 1 and db.broken:
                        continue
                    raise
                if end != (own := self.end()):
                    if end.position - own.position > PAGE_EVENTS and attempt == 1:
                        db.execute("ROLLBACK")  # a long way to catch up must not keep other writers waiting
                        self._catch_up(db)
                        continue
                    self._catch_up(db)
                yield db
                return

    def _publish(self, db: Connection, changes: list[list[Appended] | Purge]) -> None:
        """Commit, and return only once the synchronous standby has the log up to its new end."""
        end, has_waited = self.end(), False
        try:
            with standby.warnings_of(db) as warnings:
                self._shared.commit(db, changes)
            has_waited = any(changes) and not warnings
        except psycopg.Error as error:
            failure = self.server.translate(error)
            if not changes or not isinstance(failure, ConnectionLost):
                raise failure from None
            self._settle(end, failure)
        # A call that wrote nothing, such as a retry, may be answering with a commit that the standby never got.
        if not has_waited and (changes or end != self._replicated):
            standby.confirm(self.server)
        self._replicated = end

    def _settle(self, ours: Mark, failure: ConnectionLost) -> None:
        """The acknowledgement was lost. Once we have the lock again, that transaction has ended either way."""

        def is_there(db: Connection) -> bool:
            self._shared.lock(db)
            rows = self._shared.rows_from(db, ours.position)
            db.execute("ROLLBACK")
            return bool(rows) and sha256(rows[0].envelope).digest() == ours.hash

        outcome = "It may have been written. Retry, with an idempotency key."
        with suppress(Unavailable):
            if self.server.retrying(is_there):
                return
            outcome = "Nothing was written."
        raise Unavailable(f"{failure} {outcome}") from None

    def _catch_up(self, db: Connection) -> None:
        while rows := self._after(db, self.end()):
            with self.translated(), self.database.transaction():
                position = self._last()[0]  # another thread or process of this node may have been first
                for pairs in checked(self._to_a_batch_end(db, rows, position), self, self._mapper, *self._last()):
                    self._follow(pairs)
                end = self.end()
            self._mark(end)
            if len(rows) < PAGE_EVENTS - 1:
                return

    def _after(self, db: Connection, mark: Mark) -> list[RawEvent]:
        rows = self._shared.rows_from(db, mark.position)
        if not rows or sha256(rows[0].envelope).digest() != mark.hash:
            if mark.position > self.end_mark.read().position:
                self.end_mark.record(mark)
            raise self._lost(mark)
        return rows[1:]

    def _to_a_batch_end(self, db: Connection, rows: list[RawEvent], after: int) -> Iterator[RawEvent]:
        while rows:
            yield from (row for row in rows if row.position > after)
            last = rows[-1]
            if last.position <= after or self._ends_batch(last):
                return
            rows = self._shared.rows_from(db, last.position)[1:]

    def _follow(self, pairs: list[tuple[RawEvent, Event]]) -> None:
        """In order: a name can be erased, and then bound again."""
        start = 0
        for index, (row, event) in enumerate(pairs):
            if isinstance(facts := event.envelope.facts, BodiesPurged):
                self._insert_raw(pairs[start : index + 1])
                held = (e for first, last in facts.ranges for events in self.between(first - 1, last) for e in events)
                SqliteLog._purge(self, row.position, [e for e in held if e.payload is not None])
                start = index + 1
        self._insert_raw(pairs[start:])


def _appended(row: RawEvent, event: Event) -> Appended:
    envelope = event.envelope
    return Appended(row, envelope.stream, envelope.version, binding_of(event) if envelope.version == 1 else None)
