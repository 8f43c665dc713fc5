"""A host's own projector, fitted to the loop that keeps the built-in views."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Protocol

import apsw

from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.errors import Invalid
from mnemolog.domain.events import Event, Mark
from mnemolog.domain.feed.events import ERASED, PUBLIC_TYPES, FeedEvent, Publisher
from mnemolog.domain.ports import Log
from mnemolog.domain.values import check_name, check_names, check_text

_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
_FORMAT = 1  # the version of `FeedEvent`. A change to it rebuilds every host's view
_OURS = "CREATE TABLE tracking_erasures (position INTEGER NOT NULL, hash BLOB NOT NULL) STRICT"
# Virtual tables first, since they take their shadow tables with them.
_THEIRS = """SELECT type, name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'
    AND name <> 'tracking' ORDER BY rootpage <> 0"""
_STORAGE = (apsw.CorruptError, apsw.NotADBError, apsw.IOError, apsw.FullError, apsw.BusyError)


class Projector(Protocol):
    """A view of your own, for `Store.register`.

    It may also have `types`, the event types that it wants, and `erase(db, event)`, which spares it a rebuild.
    """

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str | int:
        """Change it with the schema or with `apply`, and the view rebuilds."""

    @property
    def schema(self) -> str:
        """SQLite statements that create its tables."""

    def apply(self, db: apsw.Connection, event: FeedEvent, /) -> None:
        """Fold one event into the tables. It must not commit, and should depend on nothing but its arguments.

        Args:
            db: The connection to the view's own SQLite database.
            event: The next event of the log.
        """


def select(db: apsw.Connection, view: str, sql: str, parameters: Any) -> list[tuple[Any, ...]]:
    """Run a host's query on its own view, which the query can't change."""
    db.pragma("query_only", True)
    try:
        with _blamed(f"The query on the {view} view failed"):
            return db.execute(sql, parameters).fetchall()
    finally:
        db.pragma("query_only", False)


class FittedProjector:
    """A host's projector in the form of the built-in ones. It is given public events, and is cleared by erasures."""

    content: tuple[str, ...] = ()

    def __init__(self, projector: Projector, log: Log) -> None:
        _check(projector)
        self._projector, self._log, self._types = projector, log, _types_of(projector)
        self.erase = getattr(projector, "erase", None)
        self.name, self.version = projector.name, f"{_FORMAT}/{projector.version}"
        self.schema = f"{_OURS}; {projector.schema}"
        self.skips = frozenset(f.TOPIC for f in EVENT_TYPES if f.TYPE not in self._types and f.TYPE != ERASED)
        with closing(apsw.Connection(":memory:")) as db, _blamed(f"The schema of projector {self.name!r} failed"):
            db.execute(f"CREATE TABLE tracking (reserved); {self.schema}").fetchall()

    def apply(self, db: apsw.Connection, events: list[Event]) -> None:
        purges = [event.envelope.position for event in events if event.envelope.facts.TYPE == ERASED]
        if purges and self.erase is None and purges[-1] > self._clean_at(db):
            self._start_again(db, events[-1].envelope.position)
        else:
            self._fold(db, events)

    def _fold(self, db: apsw.Connection, events: list[Event]) -> None:
        publisher = Publisher(self._log)
        for event in events:
            kind = event.envelope.facts.TYPE
            if kind == ERASED and self.erase:
                call, published = self.erase, publisher.event(event, facts=publisher.erasure(event, lambda e: True))
            elif kind != ERASED and kind in self._types:
                call, published = self._projector.apply, publisher.event(event)
            else:
                continue
            with _blamed(f"Projector {self.name!r} failed on event {published.position} ({kind})"):
                call(db, published)

    def _clean_at(self, db: apsw.Connection) -> int:
        """The tables hold nothing that was purged up to this position."""
        marks = [Mark(*row) for row in db.execute("SELECT position, hash FROM tracking_erasures")]
        return next((mark.position for mark in marks if self._log.mark(mark.position) == mark), 0)

    def _start_again(self, db: apsw.Connection, upto: int) -> None:
        """In the caller's transaction, so that a copy being built during an erasure loses the text too."""
        for kind, name in db.execute(_THEIRS).fetchall():
            quoted = str(name).replace('"', '""')
            db.execute(f'DROP {kind!s} IF EXISTS "{quoted}"')
        db.execute(self.schema).fetchall()
        db.execute("INSERT INTO tracking_erasures VALUES (?, ?)", self._log.end())
        for events in self._log.between(0, upto, self.skips):
            self._fold(db, events)


@contextmanager
def _blamed(what: str) -> Iterator[None]:
    """A mistake in a host's SQL must not pass for a damaged file, which would be wiped."""
    try:
        yield
    except _STORAGE:
        raise
    except Exception as error:
        raise Invalid(f"{what}: {type(error).__name__}: {error}. Correct it; the log is not affected.") from error


def _check(projector: Any) -> None:
    name, version = getattr(projector, "name", None), getattr(projector, "version", None)
    if isinstance(projector, type) or not callable(getattr(projector, "apply", None)):
        raise Invalid("A projector is an object, not a class, with .name, .version, .schema and .apply(db, event).")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise Invalid("A projector's name is a lower-case letter and then up to 63 more, digits or underscores.")
    check_name(str(version) if isinstance(version, int) else version, f"The version of projector {name!r}")
    check_text(getattr(projector, "schema", None), f"The schema of projector {name!r}")
    if not callable(getattr(projector, "erase", None) or projector.apply):
        raise Invalid(f"The erase of projector {name!r} must be a method that takes (db, event).")


def _types_of(projector: Projector) -> frozenset[str]:
    if (wanted := getattr(projector, "types", None)) is None:
        return PUBLIC_TYPES
    types = frozenset(check_names(list(wanted) if isinstance(wanted, set | frozenset) else wanted, "types"))
    if unknown := types - PUBLIC_TYPES:
        raise Invalid(f"There is no event type {min(unknown)!r}. The types are: {', '.join(sorted(PUBLIC_TYPES))}.")
    return types
