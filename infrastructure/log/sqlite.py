"""The log in one SQLite file."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import cast

import apsw
from eventsourcing.persistence import IntegrityError

from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import binding_of
from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.errors import Corrupt, Unavailable
from mnemolog.domain.event_log import Problem, RawEvent, start_log
from mnemolog.domain.events import FORMAT_VERSION, START, Event, Mark
from mnemolog.domain.ports import Streams
from mnemolog.domain.times import EARLIEST, Clock, to_micros
from mnemolog.infrastructure.log.checks import check_log, may_mix_two_moments
from mnemolog.infrastructure.log.commits import CommitQueue, Write
from mnemolog.infrastructure.log.end_mark import EndMark
from mnemolog.infrastructure.log.failed_verification import FailedVerification
from mnemolog.infrastructure.log.file import APPLICATION_ID, LogFile, damage_note, note_damage, require_format
from mnemolog.infrastructure.log.mapper import EventMapper, damaged
from mnemolog.infrastructure.log.reader import LAST, WHOLE, LogReader, closing_cursor, stamp_of
from mnemolog.infrastructure.log.row_copy import copy_rows, new_file
from mnemolog.infrastructure.log.sealed import checked
from mnemolog.infrastructure.log.tip import Tip
from mnemolog.infrastructure.repack import repack

_ALWAYS = nullcontext()


class SqliteLog(LogReader):
    _SYNCHRONOUS = "full"
    database: LogFile

    def __init__(
        self, path: Path, clock: Clock, *, create: bool, first: RawEvent | None = None, home: Path | None = None
    ) -> None:
        """A new log that is given another's `first` event has that log's id, and can take the rest of its events.

        `home` is the folder for what must be remembered even if the log's file is lost. By default it is the file's.
        """
        super().__init__(LogFile(path, self._configure), EventMapper(EVENT_TYPES))
        self.end_mark = EndMark(home or path.parent)
        self.failed_verification = FailedVerification(home or path.parent)
        self._clock = clock
        self._commits = CommitQueue(self._lead)
        self._tip = Tip(self)
        try:
            with self.translated():
                self.id = self._open(create, first)
        except BaseException:
            self.database.abandon()
            raise

    def write(self, decide: Callable[[Batch], object], *, durable: bool = True) -> list[Event]:
        """Run a command under the write lock and commit its events. If durable, they are on disk on return."""
        return self._commits.submit(Write(decide, durable))

    def append_raw(self, rows: Iterable[RawEvent]) -> None:
        """Append whole batches of another copy of this log, byte for byte: all of them, or none."""
        with self.translated(), self.database.transaction():
            for pairs in checked(rows, self, self._mapper, *self._last()):
                self._insert_raw(pairs)
            end = self.end()
        self.end_mark.record(end)

    def raw_events(self, after: int = 0) -> Generator[tuple[RawEvent, Event], None, None]:
        """One snapshot of the events after a position, as stored and as read. Close it: it keeps erasures waiting."""
        sql = f"{WHOLE} WHERE position > ? ORDER BY position"
        # A connection of its own, so that the caller's other reads see the present.
        database = LogFile(self.database.path, self._configure)
        try:
            with self._reading(), database.connection() as db, closing_cursor(db.execute(sql, (after,))) as rows:
                for position, row in enumerate(map(RawEvent._make, rows), after + 1):
                    if row.position != position:
                        raise damaged(position, "it is missing")
                    yield row, self._mapper.decode(*row)
        finally:
            database.close()

    def copy_to(self, path: Path) -> None:
        """Write one snapshot to a new file, without stopping writers. Only live rows are copied, never old pages."""
        self.require_sound("No backup was made")
        with self.current(), self.translated(), self.database.transaction("BEGIN") as db:
            db.release_memory()  # so that damage on the disk is met, and not hidden by the cache
            with closing(new_file(path, db.pragma("page_size"))) as copy:
                copy_rows(db, copy)

    def current(self) -> AbstractContextManager[None]:
        """Inside this block, the log has at least what had been acknowledged when it began. One file always has."""
        return _ALWAYS

    def check(self, see: Callable[[list[Event], int], None]) -> tuple[Mark, list[Problem]]:
        """Read the whole log, showing `see` all that can be read, and how many events there were at the start."""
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
        """The last event that was acknowledged, if the log no longer has it."""
        mark = self.end_mark.read()  # before the log is read, since a writer moves the log first
        return None if self.mark(mark.position) == mark else mark

    def require_tail(self) -> None:
        if lost := self.lost_tail():
            raise self._lost(lost)

    def require_sound(self, refusal: str) -> None:
        """Call it before vouching for the log. `refusal` says what is not done, such as "No seal was made"."""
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
        """The time by which to judge validity: never before something that has been recorded."""
        return max(self.clock(), self._last()[1])

    def clock(self) -> int:
        """The time by which to judge expiry. A write made under a fast clock moves `now` for good, but not this."""
        return to_micros(self._clock(), "The clock's time")

    def scrub(self, wait_seconds: float) -> str | None:
        """Leave no old page on disk. Gives the file's name if a reader prevented that."""
        with self.translated():
            return None if self.database.empty_wal(wait_seconds) else self.database.path.name

    def sealed(self, after: int = 0) -> Generator[tuple[RawEvent, Event], None, None]:  # TRANSITIONAL
        return self.raw_events(after)

    def append_sealed(self, rows: Iterable[RawEvent]) -> None:  # TRANSITIONAL
        self.append_raw(rows)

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
        path, size = self.database.path, 0
        for file in path.parent.glob(f"{path.name}*"):
            with suppress(FileNotFoundError):
                size += file.stat().st_size
        return size

    def close(self) -> None:
        self.database.close()
        self.end_mark.close()

    def _lead(self, group: list[Write]) -> None:
        try:
            self._commit(group)
        except BaseException:
            self._tip.forget()
            raise

    def _commit(self, group: list[Write]) -> None:
        try:
            for write in group:
                if write.durable:
                    with self.database.transaction():
                        self._decide_all(group)
                    return self._mark_end(group)
            # The next durable commit syncs these frames too: they are in the same file, before its own.
            with self.database.connection() as db:
                try:
                    db.pragma("synchronous", "normal")
                    with self.database.transaction():
                        return self._decide_all(group)
                finally:
                    db.pragma("synchronous", "full")
        except (apsw.Error, IntegrityError) as error:
            raise self._translate(error) from error

    def _mark_end(self, group: list[Write]) -> None:
        """Only a commit that appended something was synced."""
        for write in reversed(group):
            if write.events:
                self.end_mark.record(Mark(write.events[-1].envelope.position, write.events[-1].hash))
                return

    def _decide_all(self, group: list[Write]) -> None:
        ((stored, position),) = self.rows(LAST) or [(b"", 0)]
        now = stamp_of(stored, position).recorded_at
        self._tip.start_at(stored)
        for write in group:
            try:
                now = max(now, clock := self.clock())
                batch = Batch(self._tip, position, now, clock)
                write.decide(batch)
                write.events = batch.seal()
            except (Unavailable, apsw.Error):
                raise  # SQLite may have rolled the whole transaction back
            except Exception as error:  # raised again in the thread whose command it was
                if not cast(apsw.Connection, self.database.held).in_transaction:
                    raise  # a page that fails its checksum rolls it back too
                write.error = error
                continue
            self._insert(write.events, position)
            for order, events in batch.purges:
                self._purge(order, events)
            position += len(write.events)

    def _insert_raw(self, pairs: list[tuple[RawEvent, Event]]) -> None:
        self._recorder.insert_events(
            [self._mapper.to_stored_event(event) for _, event in pairs],
            bodies=[(row.position, row.body) for row, _ in pairs if row.body is not None],
            purged=[(row.position, row.purged_by) for row, _ in pairs if row.purged_by is not None],
            names=[(*name, event.envelope.stream) for _, event in pairs if (name := binding_of(event))],
        )

    def _purge(self, order: int, events: list[Event]) -> None:
        names = [name for event in events if (name := binding_of(event))]
        self._tip.forget()
        self._recorder.purge(order, [event.envelope.position for event in events], names)

    def _insert(self, events: list[Event], after: int) -> None:
        if not events:
            return
        bodies = [(e.envelope.position, e.salt + e.payload) for e in events if e.payload is not None]
        names = [(name, e.envelope.stream) for e in events if e.envelope.version == 1 and (name := binding_of(e))]
        stored = list(map(self._mapper.to_stored_event, events))
        self._recorder.insert_events(stored, after=after, bodies=bodies, names=[(*n, stream) for n, stream in names])
        self._tip.appended(events, names)

    def _open(self, create: bool, first: RawEvent | None) -> str:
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
        self._first_format: int = created.facts.format
        if may_mix_two_moments(self) and (problems := check_log(self, lambda events: None)[1]):
            raise self._damaged(f"its main file and its write-ahead log don't agree: {problems[0].text.rstrip('.')}")
        return created.stream

    def _configure(self, db: apsw.Connection) -> None:
        db.pragma("synchronous", self._SYNCHRONOUS)
        db.pragma("cache_size", -16_000)

    def _lost(self, mark: Mark) -> Corrupt:
        return Corrupt(
            f"The log {self.database.path} has lost events. Event {mark.position:,} was acknowledged, and the log, "
            f"which ends at event {self.end().position:,}, does not have it. Its write-ahead log was damaged or "
            "deleted, or an older copy was put in its place. Restore the store from a backup, or run "
            "`mnemolog accept-loss` to go on without those events."
        )

    def _note_damage(self) -> None:
        note_damage(self.database.path)

    def _ends_batch(self, row: RawEvent) -> bool:
        return stamp_of(row.envelope, row.position).ends_batch

    def _is_blank(self) -> bool:
        return not self.rows("SELECT 1 FROM sqlite_schema LIMIT 1")

    def _create(self, db: apsw.Connection, first: RawEvent | None) -> None:
        self._recorder.create_tables()
        db.pragma("application_id", APPLICATION_ID)
        db.pragma("user_version", FORMAT_VERSION)
        for pairs in checked([first or first_event(self._clock)], self, self._mapper, 0, EARLIEST):
            self._insert_raw(pairs)


def first_event(clock: Clock) -> RawEvent:
    """Make the event that starts a new log."""
    batch = Batch(cast(Streams, None), 0, to_micros(clock(), "The clock's time"))  # a new stream reads nothing
    start_log(batch)
    (event,) = batch.seal()
    return RawEvent(event.envelope.topic, event.stored, 1, None, None)


def stream_of(row: RawEvent) -> str:
    return stamp_of(row.envelope, row.position).stream
