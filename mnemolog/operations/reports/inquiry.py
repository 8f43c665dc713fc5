"""How every report is run: its way into a tenant's events, its columns, and its read receipt."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from mnemolog.domain.access import Access, Refusal, classification_of
from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure.lineage import LineageLink, Relation
from mnemolog.domain.errors import NotFound
from mnemolog.domain.events import Envelope, Event, Name
from mnemolog.domain.governance import erasures, targets
from mnemolog.domain.ids import spans_of
from mnemolog.domain.labels import CLASSIFICATIONS, LEVEL
from mnemolog.domain.names import NameBound
from mnemolog.domain.times import EARLIEST, LATEST
from mnemolog.engine.handle import Handle, Reading
from mnemolog.operations.audit.sql import open_envelopes
from mnemolog.operations.reports.report import ColumnType, Report
from mnemolog.projections.audit import questions
from mnemolog.projections.audit.questions import Period
from mnemolog.projections.lineage.projector import links_to

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

T = TypeVar("T")
_ALL_TIME = Period(EARLIEST, LATEST)


class Column(NamedTuple, Generic[T]):
    name: str
    type: ColumnType
    value: Callable[["Inquiry", T], Any]
    """Works out the cell from what a row is about."""


class Layout(NamedTuple, Generic[T]):
    """What a report asks, and how it shows each thing that it finds as a row."""

    name: str
    question: str
    columns: Sequence[Column[T]]


Findings = tuple[Iterable[T], dict[str, Any]]
"""What each row of a report is about, and the report's summary."""


class Whose(NamedTuple):
    """The names of those whom a partition belongs to."""

    project: str | None = None
    user: str | None = None
    agent: str | None = None


class Inquiry:
    """One attempt at one report. It notes each item whose content it shows, for the read receipt."""

    def __init__(self, handle: Handle, access: Access) -> None:
        self.handle, self.access = handle, access
        self.engine, self.log, self.derived = handle.engine, handle.log, handle.derived
        self._present = handle.present(access)
        self.name: Callable[[str], str | None] = cache(self._name)
        self.whose = cache(self._whose)
        self.shown: dict[tuple[str, int], int] = {}
        """The level of each version whose content the report shows."""
        self._db: DuckDBPyConnection | None = None

    @property
    def tenant(self) -> str:
        """The tenant's id. A mistyped name raises, so that it can't pass for a tenant with nothing to report."""
        if not self.access.place.tenant:
            raise NotFound(f"There is no tenant {self.access.address.tenant!r}. Check the name.")
        return self.access.place.tenant

    @property
    def db(self) -> "DuckDBPyConnection":
        self._db = self._db or open_envelopes(self.derived)
        return self._db

    def close(self) -> None:
        if self._db:
            self._db.close()

    def lookup(self, kind: str, name: str) -> str:
        if found := self.log.lookup(Name(self.tenant, kind, name)):
            return found
        what = "user" if kind == "person" else kind
        raise NotFound(f"There is no {what} {name!r} in tenant {self.access.address.tenant!r}. Check the name.")

    def links(self, streams: Iterable[str], relation: Relation) -> list[LineageLink]:
        wanted = list(streams)
        return self.derived.lineage.query(
            lambda db: [link for target in wanted for link in links_to(db, target, relation, relation)]
        )

    def first_events(self, streams: Iterable[str]) -> list[Event]:
        events = filter(None, (self.log.event(stream, 1) for stream in set(streams)))
        return sorted(events, key=lambda event: event.envelope.position)

    def events_of(self, types: Iterable[str], within: Period = _ALL_TIME) -> Iterator[Event]:
        return erasures.events_at(self.log, questions.positions(self.db, self.tenant, list(types), within))

    def withheld(self, event: Event) -> str | None:
        """Return why an event's content can't be shown. If it can, the report's read receipt will name the event."""
        envelope = event.envelope
        if event.payload is None:
            return "erased"
        if self.access.origin.grant and (objection := self.access.objection_anywhere(envelope)):
            return objection
        self.shown[envelope.stream, envelope.version] = LEVEL[classification_of(envelope)]
        return None

    def name_or_erased(self, stream: str) -> str | None:
        return self.name(stream) or ("(erased)" if stream else None)

    def _name(self, stream: str) -> str | None:
        """Return a stream's name, or its id if the reader is not cleared for the name."""
        first = self.log.event(stream, 1) if stream and not self.access.clears("restricted") else None
        return stream if first and not self.access.may_know_name(first.envelope) else self._present.name(stream)

    def _whose(self, partition: str) -> Whose:
        first = self.log.event(partition, 1)
        if first is None:
            return Whose()
        facts = first.envelope.facts
        if not isinstance(facts, NameBound):  # a fork's private writes
            return self.whose(first.envelope.partition)
        if facts.kind == "member":
            return Whose(self.name(facts.parent), user=self.name(partition))
        if facts.kind == "agent":
            return Whose(self.name(facts.parent), agent=self.name(partition))
        return Whose(self.name(partition) if facts.kind == "project" else None)


def run_report(
    handle: Handle, layout: Layout[T], find: Callable[[Inquiry], Findings[T]], *, leaves_receipt: bool = True
) -> Report:
    """Check that the handle stands for its whole tenant, and make a report of what `find` returns."""
    names, types, cells = zip(*layout.columns, strict=True)

    def query(access: Access) -> Reading[Report]:
        targets.require_whole_tenant(access)
        with closing(Inquiry(handle, access)) as inquiry:
            found, summary = find(inquiry)
            rows = [tuple([cell(inquiry, one) for cell in cells]) for one in found]
        strictest = CLASSIFICATIONS[max(inquiry.shown.values(), default=0)]
        report = Report(layout.name, layout.question, names, types, rows, summary)
        return Reading(report, spans=spans_of(sorted(inquiry.shown)), classification=strictest)

    if leaves_receipt:
        report, receipt = handle.read(query)
        return replace(report, receipt=receipt)
    try:
        return query(handle.admitted()).answer
    except Refusal as refusal:
        raise handle.refused(refusal) from None


def kind_of(envelope: Envelope[Any]) -> str:
    family: str = envelope.facts.TYPE.partition(".")[0]
    return "query" if family == "items" else family


def reason_of(event: Event) -> str | None:
    return getattr(body_of(event), "reason", None)
