"""Checks that a log is what its own envelopes say it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import islice

import apsw

from mnemolog.domain.bodies import binding_of
from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.errors import Corrupt
from mnemolog.domain.event_log import Problem
from mnemolog.domain.events import Event, Facts, Mark
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.domain.times import EARLIEST
from mnemolog.infrastructure import wal_frames
from mnemolog.infrastructure.log.reader import LogReader
from mnemolog.infrastructure.log.recorder import checksum_of

MOST_PROBLEMS = 20
_RECENT_STREAMS = 50_000
_RECENT_EVENTS = 250
_BIND_NO_NAME = frozenset(facts.TOPIC for facts in EVENT_TYPES if facts.binds is Facts.binds)
_INDEXED = """SELECT count(*) FROM events e WHERE position > ?
    AND position = (SELECT position FROM events WHERE stream = e.stream AND version = e.version)"""


def check_log(log: LogReader, see: Callable[[list[Event]], None]) -> tuple[Mark, list[Problem]]:
    """Check one snapshot of the whole log, and give `see` every readable event. Problems are in order of position."""
    problems: list[Problem] = []
    with _snapshot(log) as db:
        db.release_memory()  # so that the pages come from the disk
        end = log.end()
        try:
            for problem in islice(_Walk(log, see).problems(end.position), MOST_PROBLEMS):
                problems.append(problem)  # one at a time: those found before a `Corrupt` are reported too
            verdicts = log.rows("PRAGMA integrity_check(5)")
            problems += [Problem(None, f"SQLite: {verdict}") for (verdict,) in verdicts if verdict != "ok"]
        except Corrupt as error:
            problems.append(Problem(None, str(error)))
    return end, problems


def may_mix_two_moments(log: LogReader) -> bool:
    """Look quickly for a WAL that doesn't continue its main file. Every page of such a log passes its checksum.

    It happens when the WAL has lost frames that a checkpoint had copied, and when an older main file was put under it.
    """
    with log.translated(), log.database.connection() as db:
        if not wal_frames.has_frames(db):
            return False
        if wal_frames.hides_newer_pages(db):
            return True
        with _snapshot(log):
            end = log.end().position
            after = max(0, end - _RECENT_EVENTS)
            if log.rows(_INDEXED, after)[0][0] != end - after:
                return True
            with suppress(Corrupt):  # an event that can't be read is refused by each read that needs it
                recent = (event for events in log.between(after, end, _BIND_NO_NAME) for event in events)
                return any((name := binding_of(e)) and log.lookup(name) != e.envelope.stream for e in recent)
    return False


@contextmanager
def _snapshot(log: LogReader) -> Iterator[apsw.Connection]:
    """Hold a read transaction for a block that carries on after it has met damage."""
    with log.translated(), log.database.transaction("BEGIN") as db:
        yield db
        if not db.in_transaction:  # a page that fails its checksum ends the transaction, and then none could commit
            db.execute("BEGIN")


class _Walk:
    """One pass over a log's events, which compares each with those before it and with the indexes."""

    def __init__(self, log: LogReader, see: Callable[[list[Event]], None]) -> None:
        self._log = log
        self._see = see
        self._recent: dict[str, tuple[int, bytes]] = {}
        self._time = EARLIEST
        self._names = 0
        self._bodies = 0
        self._end = log.end().position
        self._listing: tuple[int, set[int]] = (0, set())

    def problems(self, end: int) -> Iterator[Problem]:
        last = None
        for last in self._events(0, end):
            if isinstance(last, Problem):
                yield last
            else:
                position = last.envelope.position
                yield from (Problem(position, f"Event {position}: {fault}.") for fault in self._faults(last))
        if isinstance(last, Event) and not last.envelope.ends_batch:
            yield Problem(end, f"Event {end} is in the middle of a batch: the log has been cut off.")
        if self._log.rows("SELECT count(*) FROM names")[0][0] > self._names:
            yield Problem(None, "The name index holds a name that no intact event binds.")
        if self._log.rows("SELECT count(*) FROM bodies")[0][0] > self._bodies:
            yield Problem(None, "The log holds a body that belongs to no intact event.")
        if self._log.rows("SELECT count(*) FROM events WHERE position < 1")[0][0]:
            yield Problem(None, "The log holds an event before its first.")

    def _events(self, after: int, upto: int) -> Iterator[Event | Problem]:
        """Yield every event that can be read. A range that fails is halved until the bad event is alone."""
        try:
            for events in self._log.between(after, upto):
                self._see(events)
                yield from events
                after = events[-1].envelope.position
        except Corrupt as error:
            if upto - after == 1:
                yield Problem(upto, str(error))
            else:
                middle = (after + upto) // 2
                yield from self._events(after, middle)
                yield from self._events(middle, upto)

    def _faults(self, event: Event) -> Iterator[str]:
        envelope = event.envelope
        if envelope.recorded_at < self._time:
            yield "it was recorded before the event that it follows"
        self._time = envelope.recorded_at
        self._bodies += bool(envelope.body_hash)
        sql = "SELECT position, checksum FROM events WHERE stream = ? AND version = ?"
        filed = self._log.rows(sql, envelope.stream, envelope.version)
        if [position for position, _ in filed] != [envelope.position]:
            yield "it is filed under another stream or version than its envelope says"
        elif filed[0][1] != checksum_of(event.stored):
            yield "its envelope does not match its checksum"
        if self._previous(event) != (envelope.version - 1, envelope.previous):
            yield self._broken_link(event)
        if len(self._recent) > _RECENT_STREAMS:
            self._recent.clear()
        self._recent[envelope.stream] = (envelope.version, event.hash)
        if envelope.body_hash and event.payload is None and not self._is_listed(envelope.position):
            yield "its body has been removed, and no erasure lists it"
        if isinstance(envelope.facts, BodiesPurged) and self._survivors(envelope.facts):
            yield "a body that it erased is there again"
        if name := binding_of(event):
            self._names += 1
            if self._log.lookup(name) != envelope.stream:
                yield "the name index does not lead to it"

    def _is_listed(self, position: int) -> bool:
        """Return whether the erasure that a purged body names does list that body."""
        order = self._log.rows("SELECT purged_by FROM bodies WHERE position = ?", position)[0][0]
        if order != self._listing[0]:
            try:
                events = next(self._log.between(order - 1, order)) if position < order <= self._end else []
            except Corrupt:
                return True  # the fault is the list's, and is reported at its own position
            lists = (event.envelope.facts for event in events)
            listed = {at for facts in lists if isinstance(facts, BodiesPurged) for at in facts.positions()}
            self._listing = order, listed
        return position in self._listing[1]

    def _survivors(self, facts: BodiesPurged) -> int:
        """Count the bodies that an erasure lists and that are still there."""
        sql = "SELECT count(*) FROM bodies WHERE position BETWEEN ? AND ? AND body IS NOT NULL"
        return sum(self._log.rows(sql, first, last)[0][0] for first, last in facts.ranges)

    def _broken_link(self, event: Event) -> str:
        sql = "SELECT position FROM events WHERE stream = ? AND version = ?"
        if rows := self._log.rows(sql, event.envelope.stream, event.envelope.version - 1):
            return f"either it or event {rows[0][0]}, the one before it in its stream, has been changed"
        return "the event before it in its stream has been moved or removed"

    def _previous(self, event: Event) -> tuple[int, bytes]:
        """Return the version and the hash of the event before this one in its stream."""
        envelope = event.envelope
        # An event that couldn't be read is not among the recent ones, though its envelope may be intact.
        if (recent := self._recent.get(envelope.stream)) and recent[0] >= envelope.version - 1:
            return recent
        if envelope.version == 1:
            return 0, b""
        sql = "SELECT version, envelope FROM events WHERE stream = ? AND version = ? AND position < ?"
        rows = self._log.rows(sql, envelope.stream, envelope.version - 1, envelope.position)
        return (rows[0][0], sha256(rows[0][1]).digest()) if rows else (0, b"")
