"""The log in one SQLite file."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import NamedTuple, cast

import apsw
from eventsourcing.persistence import IntegrityError

from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import binding_of
from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.errors import Corrupt, Unavailable
from mnemolog.domain.event_log import CheckProgress, Problem, RawEvent, start_log
from mnemolog.domain.events import FORMAT_VERSION, START, Envelope, Event, LogCreated, Mark
from mnemolog.domain.ports import Streams
from mnemolog.domain.times import Clock, to_micros
from mnemolog.infrastructure.log.checks import check_log, may_mix_two_moments
from mnemolog.infrastructure.log.commits import CommitQueue, Write
from mnemolog.infrastructure.log.continuation import Pairs, continuation
from mnemolog.infrastructure.log.end_mark import EndMark
from mnemolog.infrastructure.log.failed_verification import FailedVerificationFile
from mnemolog.infrastructure.log.file import APPLICATION_ID, LogFile, damage_note, note_damage, require_format
from mnemolog.infrastructure.log.mapper import EventMapper, damaged
from mnemolog.infrastructure.log.reader import DAMAGED, LAST, WHOLE, LogReader, closing_cursor, stamp_of
from mnemolog.infrastructure.log.row_copy import copy_rows, new_file
from mnemolog.infrastructure.log.tip import Tip
from mnemolog.infrastructure.repack import repack
from mnemolog.infrastructure.store_folder import size_of_files

_ALWAYS = nullcontext()


class Role(NamedTuple):
    """What a log's file is to its store. That decides how it is synced, and what to advise when it is damaged."""

    home: Path  # the folder for what must be remembered even if the file is lost
    synchronous: str
    lost: Callable[[Mark], str]  # the message for an acknowledged event that is missing
    damaged: str = DAMAGED  # the message for damage, with places for its {path} and its {cause}


class SqliteLog(LogReader):
    """An `EventLog`, whose docstrings explain the methods. A node on PostgreSQL keeps its copy in one too."""

    database: LogFile

    def __init__(
        self, path: Path, clock: Clock, *, create: bool, first: RawEvent | None = None, role: Role | None = None
    ) -> None:
        """A new log that is given another's `first` event has that log's id, and can take the rest of its events."""
        self._role = role or Role(path.parent, "full", self._loss_message)
        super().__init__(LogFile(path, self._configure), EventMapper(EVENT_TYPES), self._role.damaged)
        self.end_mark = EndMark(self._role.home)
        self.failed_verification = FailedVerificationFile(self._role.home)
        self.tip = Tip(self)
        self._clock = clock
        self._commits = CommitQueue(self._commit)
        try:
            with self.translated():
                created = self._open(create, first)
        except BaseException:
            self.database.abandon()
            raise
        self.id, self.first_format = created.stream, created.facts.format

    def write(self, decide: Callable[[Batch], object], *, durable: bool = True) -> list[Event]:
        return self._commits.submit(Write(decide, durable))

    def append_raw(self, rows: Iterable[RawEvent]) -> None:
        with self.translated(), self.database.transaction():
            for pairs in continuation(self, rows):
                self.insert_raw(pairs)
            end = self.end()
        self.end_mark.record(end)

    def raw_events(self, after: int = 0) -> Generator[tuple[RawEvent, Event], None, None]:
        # The notification log can't hold one snapshot across its pages. This uses a connection of its own, so that
        # the caller's other reads see the present.
        sql = f"{WHOLE} WHERE position > ? ORDER BY position"
        with (
            closing(LogFile(self.database.path, self._configure)) as file,
            self._reading(),
            file.connection() as db,
            closing_cursor(db.execute(sql, (after,))) as rows,
        ):
            for position, row in enumerate(map(RawEvent._make, rows), after + 1):
                if row.position != position:
                    raise damaged(position, "it is missing")
                yield row, self.mapper.decode(*row)

    def copy_to(self, path: Path) -> None:
        self.require_sound("No backup was made")
        with self.current(), self.translated(), self.database.transaction("BEGIN") as db:
            db.release_memory()  # so that damage on the disk is met, and not hidden by the cache
            with closing(new_file(path, db.pragma("page_size"))) as copy:
                copy_rows(db, copy)

    def current(self) -> AbstractContextManager[None]:
        """A file is always up to date."""
        return _ALWAYS

    def check(self, see: CheckProgress) -> tuple[Mark, list[Problem]]:
        try:
            with self.translated():
                self.database.inspect()
            total = self.end().position
            end, problems = check_log(self, lambda events: see(events, total))
        except Corrupt as error:
            return START, [Problem(None, str(error))]
        if problems:
            self._note_damage()
        else:
            damage_note(self.database.path).unlink(missing_ok=True)
        try:
            self.require_tail()
        except Corrupt as error:
            problems.append(Problem(None, str(error)))
        return end, problems

    def lost_tail(self) -> Mark | None:
        mark = self.end_mark.read()  # before the log is read, since a writer moves the log first
        return None if self.mark(mark.position) == mark else mark

    def require_tail(self) -> None:
        """Raise `Corrupt` if the log lacks an event that was acknowledged."""
        if lost := self.lost_tail():
            raise Corrupt(self._role.lost(lost))

    def require_sound(self, refusal: str) -> None:
        with self.translated():
            self.database.inspect()
        self.require_tail()
        if sealed := self.failed_verification.seal_size():
            raise Corrupt(
                f"{refusal}, because the log does not match a seal of {sealed:,} events that it was verified against. "
                "Restore the store from a backup, or run `mnemolog accept-loss` to go on with the log as it is."
            )
        if sealed == 0 or damage_note(self.database.path).exists():
            raise Corrupt(
                f"{refusal}, because the log is damaged. Run `mnemolog verify`, and restore from a backup if it fails."
            )

    def now(self) -> int:
        return max(self.clock(), self.last_position_and_time()[1])

    def clock(self) -> int:
        return to_micros(self._clock(), "The clock's time")

    def scrub(self, wait_seconds: float) -> str | None:
        with self.translated():
            return None if self.database.empty_wal(wait_seconds) else self.database.path.name

    def is_held(self) -> bool:
        return self.database.held is not None

    def check_remains(self) -> list[Problem]:
        return check_log(self, lambda events: None)[1]

    def forget_lost_tail(self, end: Mark) -> None:
        self.end_mark.move_back(end)

    def repack(self, positions: Sequence[int]) -> None:
        with self.translated(), self.database.transaction() as db:
            repack(db, "bodies", positions)

    def size_bytes(self) -> int:
        return size_of_files(self.database.path.parent, f"{self.database.path.name}*")

    def close(self) -> None:
        self.database.close()
        self.end_mark.close()

    def decide_all(self, group: list[Write]) -> None:
        """Decide each write and insert its events, in the caller's transaction. If that fails, call `tip.forget`."""
        ((position, stored),) = self.rows(LAST) or [(0, b"")]
        now = stamp_of(stored, position).recorded_at
        self.tip.start_at(stored)
        for write in group:
            try:
                now = max(now, clock := self.clock())
                batch = Batch(self.tip, position, now, clock)
                write.decide(batch)
                write.events, write.purges = batch.seal(), batch.purges
            except (Unavailable, apsw.Error):
                raise  # SQLite may have rolled the whole transaction back
            except Exception as error:  # raised again in the thread whose command it was
                if not cast(apsw.Connection, self.database.held).in_transaction:
                    raise  # a page that fails its checksum rolls it back too
                write.error = error
                continue
            self._insert(write.events, position)
            for order, events in write.purges:
                self.purge(order, events)
            position += len(write.events)

    def insert_raw(self, pairs: Pairs) -> None:
        """Insert events that `continuation` has checked, in the caller's transaction."""
        self._recorder.insert_events(
            [self.mapper.to_stored_event(event) for _, event in pairs],
            bodies=[(row.position, row.body) for row, _ in pairs if row.body is not None],
            purged=[(row.position, row.purged_by) for row, _ in pairs if row.purged_by is not None],
            names=[(*name, event.envelope.stream) for _, event in pairs if (name := binding_of(event))],
        )

    def purge(self, order: int, events: list[Event]) -> None:
        """Remove these events' bodies and names, in the caller's transaction, by order of the event at `order`."""
        names = [name for event in events if (name := binding_of(event))]
        self.tip.forget()
        self._recorder.purge(order, [event.envelope.position for event in events], names)

    def _commit(self, group: list[Write]) -> None:
        try:
            for write in group:
                if write.durable:
                    with self.database.transaction():
                        self.decide_all(group)
                    return self._mark_end(group)
            # The next durable commit syncs these frames too: they are in the same file, before its own.
            with self.database.connection() as db:
                try:
                    db.pragma("synchronous", "normal")
                    with self.database.transaction():
                        return self.decide_all(group)
                finally:
                    db.pragma("synchronous", "full")
        except BaseException as error:
            self.tip.forget()
            if isinstance(error, apsw.Error | IntegrityError):
                raise self._translate(error) from error
            raise

    def _mark_end(self, group: list[Write]) -> None:
        """Record the commit's last event. A commit that appended nothing was not synced, and so vouches for nothing."""
        for write in reversed(group):
            if write.events:
                self.end_mark.record(Mark(write.events[-1].envelope.position, write.events[-1].hash))
                return

    def _insert(self, events: list[Event], after: int) -> None:
        if not events:
            return
        bodies = [(e.envelope.position, e.salt + e.payload) for e in events if e.payload is not None]
        names = [(name, e.envelope.stream) for e in events if e.envelope.version == 1 and (name := binding_of(e))]
        # `EventStore.put` would also make a notification of each event, which adds a tenth to a large batch's time.
        stored = list(map(self.mapper.to_stored_event, events))
        self._recorder.insert_events(stored, after=after, bodies=bodies, names=[(*n, stream) for n, stream in names])
        self.tip.appended(events, names)

    def _open(self, create: bool, first: RawEvent | None) -> Envelope[LogCreated]:
        """Make the tables if the file is blank, and return the log's first envelope."""
        path = self.database.path
        if self._is_blank():
            if not create:
                raise Corrupt(f"{path} is empty or missing. Restore it, or remove its folder to start a new store.")
            with self.database.transaction() as db:
                if self._is_blank():
                    self._create(db, first)
            if self.end_mark.read() == START:
                self.end_mark.record(cast(Mark, self.mark(1)))
        created = next(self.between(0, 1))[0].envelope
        require_format(path, created.facts.format)
        if may_mix_two_moments(self) and (problems := self.check_remains()):
            raise self._damaged(f"its main file and its write-ahead log don't agree: {problems[0].text.rstrip('.')}")
        return created

    def _configure(self, db: apsw.Connection) -> None:
        db.pragma("synchronous", self._role.synchronous)
        db.pragma("cache_size", -16_000)

    def _loss_message(self, mark: Mark) -> str:
        return (
            f"The log {self.database.path} has lost events. Event {mark.position:,} was acknowledged, and the log, "
            f"which ends at event {self.end().position:,}, does not have it. Its write-ahead log was damaged or "
            "deleted, or an older copy was put in its place. Restore the store from a backup, or run "
            "`mnemolog accept-loss` to go on without those events."
        )

    def _note_damage(self) -> None:
        note_damage(self.database.path)

    def _is_blank(self) -> bool:
        return not self.rows("SELECT 1 FROM sqlite_schema LIMIT 1")

    def _create(self, db: apsw.Connection, first: RawEvent | None) -> None:
        self._recorder.create_tables()
        db.pragma("application_id", APPLICATION_ID)
        db.pragma("user_version", FORMAT_VERSION)
        for pairs in continuation(self, [first or first_event(self._clock)]):
            self.insert_raw(pairs)


def first_event(clock: Clock) -> RawEvent:
    """Make the event that starts a new log."""
    batch = Batch(cast(Streams, None), 0, to_micros(clock(), "The clock's time"))  # a new stream reads nothing
    start_log(batch)
    (event,) = batch.seal()
    return RawEvent(event.envelope.topic, event.stored, 1, None, None)
