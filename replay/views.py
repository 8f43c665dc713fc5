"""A live view: caught up before each query, and rebuilt by itself when it can't be trusted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import apsw
import msgspec

from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.errors import StartAgain, Unavailable
from mnemolog.domain.events import START, Mark
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.domain.ports import Log
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.database import Setup
from mnemolog.infrastructure.page_checksums import is_bad_bytes
from mnemolog.infrastructure.view_files import DAMAGE, ViewFile
from mnemolog.projections.projector import Projector
from mnemolog.replay.loop import Progress, Tables, feed, quiet

T = TypeVar("T")
_TRANSACTION_EVENTS = 20_000
_ATTEMPTS = 10
_DAMAGE = (*DAMAGE, msgspec.DecodeError, UnicodeDecodeError)
# A scribbled header can mark a file read-only. One that truly is can't be wiped either, and so is reported.
_WORTH_WIPING = (*_DAMAGE, apsw.ReadOnlyError)
_NOT_PURGES = topics_other_than([BodiesPurged])
_TRACKING = "CREATE TABLE tracking (version TEXT NOT NULL, position INTEGER NOT NULL, hash BLOB NOT NULL) STRICT"


class View:
    """A projector and its file."""

    FILE_PREFIX = ""

    def __init__(
        self, projector: Projector, folder: Path, log: Log, prepare: Setup = lambda db: None, inside: Self | None = None
    ) -> None:
        """`prepare` sets up each connection.

        `inside` is a view whose queries query this one, and count on what a worker has added to it.
        """
        self.projector = projector
        self.name = projector.name
        self.file = ViewFile(folder / f"{self.FILE_PREFIX}{projector.name}.sqlite", prepare)
        self._log = log
        self._inside = inside

    def query(self, read: Callable[[apsw.Connection], T], progress: Progress = quiet) -> T:
        """Run `read` on one snapshot that holds every write acknowledged before this call."""
        return self._use(read, "BEGIN", progress)

    def update(self, write: Callable[[apsw.Connection], T]) -> T:
        """Like `query`, but in a write transaction. It is for a worker that adds to a view."""
        return self._use(write, "BEGIN IMMEDIATE", quiet)

    def position(self) -> int:
        """Return how far the view has come, without moving it, or 0 if it would have to be rebuilt."""
        if not self.file.path.exists():
            return 0
        try:
            with self._storage(), self.file.connection() as db:
                mark = self._live_mark(db)
        except _DAMAGE:
            return 0
        return mark.position if mark and self._log.mark(mark.position) == mark else 0

    def tracked(self, db: apsw.Connection) -> Mark | None:
        """Return the last event that the tables hold, or None if another version of the projector made them."""
        if not db.table_exists("main", "tracking") and not db.execute("SELECT count(*) FROM sqlite_schema").get:
            return START
        rows = list(db.execute("SELECT position, hash FROM tracking WHERE version = ?", (self.projector.version,)))
        return Mark(*rows[0]) if len(rows) == 1 else None

    @contextmanager
    def blank_copy(self, upto: Mark) -> Iterator[tuple[apsw.Connection, Tables]]:
        """Give private, empty tables, which the caller feeds the log from its start to `upto`."""
        with self._storage(), self.file.scratch() as scratch:
            scratch.execute("BEGIN")
            self._create(scratch, upto)
            yield scratch, Tables(self.projector, scratch)

    def adopt(self, scratch: apsw.Connection) -> None:
        """Make a filled copy the live view. Readers see the old tables or the new, never a mixture."""
        scratch.execute("COMMIT")
        try:
            with self._storage(_WORTH_WIPING):
                self._swap(scratch)
        except _WORTH_WIPING:
            self.file.wipe()
            self._swap(scratch)

    def scrub(self, wait_seconds: float) -> str | None:
        """Apply every erasure, and leave no old page on disk. Return the file's name if a reader prevented that."""
        if not self.file.path.exists():
            return None
        self.update(lambda db: None)  # the write lock waits out a swap that began before the erasure
        try:
            with self._storage():
                emptied = self.file.empty_wal(wait_seconds)
        except _DAMAGE:
            with self._storage():
                self.file.wipe()
                emptied = self.file.empty_wal(wait_seconds)
        return None if emptied else self.file.path.name

    def peek(self, read: Callable[[apsw.Connection], T], position: int) -> T:
        """Read without catching up, as one must under the log's write lock.

        Raise `StartAgain` if the view is behind `position`.
        """
        try:
            with self._storage(), self.file.transaction("BEGIN") as db:
                mark = self._live_mark(db)
                if mark is None or mark.position < position:
                    raise StartAgain
                return read(db)
        except _DAMAGE as error:
            with self._storage():
                self.file.wipe()  # the caller's next query fills it, outside the lock
            raise StartAgain from error

    def _live_mark(self, db: apsw.Connection) -> Mark | None:
        mark = self.tracked(db)
        self.file.require_checked(db)
        return mark

    def _swap(self, scratch: apsw.Connection) -> None:
        """Replace the live tables with a copy.

        A copy that was filled before an erasure applies it first, or it would put the text back on disk.
        """
        mark = self.tracked(scratch) or START
        while not self.file.replace_with(scratch, partial(none_purged_since, self._log, mark.position)):
            end = self._log.end()
            with scratch:
                feed(self._log, [Tables(self.projector, scratch)], mark.position, end.position)
                scratch.execute("UPDATE tracking SET position = ?, hash = ?", mark := end)

    def _use(self, work: Callable[[apsw.Connection], T], begin: str, progress: Progress) -> T:
        """Do the work on tables that are up to date, after whatever catching up, rebuilding or healing that takes."""
        target = self._log.end()
        damaged = False
        for _ in range(_ATTEMPTS):
            try:
                with self._storage(_DAMAGE if damaged else _WORTH_WIPING):
                    with self.file.transaction(begin) as db:
                        mark = self._live_mark(db)
                        # An unsynced receipt or a restored backup can leave a view ahead of its log.
                        trusted = mark is not None and (mark == target or self._log.mark(mark.position) == mark)
                        if mark is not None and trusted and mark.position >= target.position:
                            return work(db)
                    if trusted:
                        self._catch_up(target, progress)
                    else:
                        self._rebuild("outdated", progress)
            except _WORTH_WIPING as error:
                if damaged:
                    raise
                damaged = True
                self._heal(error, progress)
        raise Unavailable(f"The {self.name} view keeps being replaced. Is another release using this store?")

    def _heal(self, error: Exception, progress: Progress) -> None:
        """Empty a damaged view and fill it again."""
        nested = self._inside is not None and self._inside.file.held is not None
        with self._storage():
            if nested and self.file.is_sound():
                raise error  # it is the outer view's, which the work reads too
            self.file.wipe()
            self._rebuild(type(error).__name__, progress)
        if nested:
            raise StartAgain from error  # what the worker had added is gone, so the whole read must begin again

    def _catch_up(self, target: Mark, progress: Progress) -> None:
        first = None
        while True:
            # The position is read under the write lock and committed with the rows, so no event is folded twice.
            with self.file.transaction() as db:
                mark = self._live_mark(db)
                if mark is None or mark.position >= target.position:
                    return
                first = mark.position if first is None else first
                stop = mark.position + _TRANSACTION_EVENTS
                upto = target if stop >= target.position else self._log.batch_end(stop)
                if mark == START:
                    self._create(db, upto)
                feed(self._log, [Tables(self.projector, db)], mark.position, upto.position)
                db.execute("UPDATE tracking SET position = ?, hash = ?", upto)
            progress("Indexing", min(upto.position, target.position) - first, target.position - first)

    def _rebuild(self, reason: str, progress: Progress) -> None:
        logs.info("view_rebuilding", view=self.name, reason=reason)
        end = self._log.end()
        with self.blank_copy(end) as (scratch, tables):
            feed(self._log, [tables], 0, end.position, lambda done: progress("Rebuilding", done, end.position))
            self.adopt(scratch)

    def _create(self, db: apsw.Connection, mark: Mark) -> None:
        db.execute(f"{_TRACKING}; {self.projector.schema}").fetchall()
        db.execute("INSERT INTO tracking VALUES (?, ?, ?)", (self.projector.version, *mark))

    @contextmanager
    def _storage(self, damage: tuple[type[Exception], ...] = _DAMAGE) -> Iterator[None]:
        """Use the view's file for a block. Errors that mean damage pass through, and the rest become `Unavailable`."""
        try:
            self.file.follow_path()
            yield
        except damage:
            raise
        except (apsw.Error, OSError) as error:
            if is_bad_bytes(error):
                raise apsw.CorruptError("a page is not as it was written") from error
            raise Unavailable(
                f"The view {self.file.path} can't be used ({error}). Check the disk's space and permissions. "
                "The log is not affected."
            ) from error


def none_purged_since(log: Log, position: int) -> bool:
    """Return whether no erasure has purged anything after a position."""
    return not any(log.between(position, log.end().position, _NOT_PURGES))
