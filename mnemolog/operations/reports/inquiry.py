"""One attempt at one report: its way into a tenant's events, and its note of the content that it shows."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure.lineage import Link, Relation
from mnemolog.domain.errors import Invalid, NotFound, Unavailable
from mnemolog.domain.events import Envelope, Event, Name
from mnemolog.domain.ids import spans_of
from mnemolog.domain.labels import CLASSIFICATIONS, LEVEL
from mnemolog.domain.names import NameBound
from mnemolog.domain.times import EARLIEST, LATEST
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle, Reading
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.reports.report import Findings
from mnemolog.projections.lineage.projector import links_to

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from mnemolog.projections.audit.questions import Period


class Whose(NamedTuple):
    project: str | None = None
    user: str | None = None
    agent: str | None = None


class Inquiry:
    def __init__(self, handle: Handle, access: Access) -> None:
        self.engine, self.log, self.access = handle.engine, handle.log, access
        self._present = handle.present(access)
        self.name: Callable[[str], str | None] = cache(self._name)
        self.whose = cache(self._whose)
        self.shown: dict[tuple[str, int], int] = {}
        self._db: DuckDBPyConnection | None = None

    @property
    def tenant(self) -> str:
        """A mistyped name must not pass for a tenant with nothing to report."""
        if not self.access.place.tenant:
            raise NotFound(f"There is no tenant {self.access.address.tenant!r}. Check the name.")
        return self.access.place.tenant

    @property
    def db(self) -> "DuckDBPyConnection":
        from mnemolog.projections.audit.tables import envelopes

        self._db = self._db or envelopes(*audit_files(self.engine))
        return self._db

    def close(self) -> None:
        if self._db:
            self._db.close()

    def lookup(self, kind: str, name: str) -> str:
        if found := self.log.lookup(Name(self.tenant, kind, name)):
            return found
        what = "user" if kind == "person" else kind
        raise NotFound(f"There is no {what} {name!r} in tenant {self.access.address.tenant!r}. Check the name.")

    def links(self, targets: Iterable[str], relation: Relation) -> list[Link]:
        wanted = list(targets)
        return self.engine.derived.lineage.query(
            lambda db: [link for target in wanted for link in links_to(db, target, relation, relation)]
        )

    def first_events(self, streams: Iterable[str]) -> list[Event]:
        events = filter(None, (self.log.event(stream, 1) for stream in set(streams)))
        return sorted(events, key=lambda event: event.envelope.position)

    def events_at(self, positions: Iterable[int]) -> Iterator[Event]:
        return Eraser(self.engine).events_at(positions)

    def events_of(self, types: Iterable[str], within: "Period | None" = None) -> Iterator[Event]:
        from mnemolog.projections.audit import questions

        return self.events_at(questions.positions(self.db, self.tenant, list(types), within or period()))

    def withheld(self, event: Event) -> str | None:
        """Why an event's content can't be shown. If it can, the report's receipt will name the event."""
        envelope = event.envelope
        if event.payload is None:
            return "erased"
        if objection := self.objection(envelope):
            return objection
        self.shown[envelope.stream, envelope.version] = _level(envelope)
        return None

    def objection(self, envelope: Envelope[Any]) -> str | None:
        """A report reaches every partition of its tenant. The rest of the gate holds for a token."""
        if not self.access.origin.grant:
            return None
        if _level(envelope) > LEVEL[self.access.clearance]:
            return "clearance"
        return replace(self.access, partitions=(envelope.partition,)).objection(envelope)

    def reading(self, findings: Findings) -> Reading[Findings]:
        strictest = CLASSIFICATIONS[max(self.shown.values(), default=0)]
        return Reading(findings, spans=spans_of(sorted(self.shown)), classification=strictest)

    def _name(self, stream: str) -> str | None:
        """A personal or restricted run or session goes by its id, unless the reader is cleared for it."""
        is_limited = stream and self.access.clearance != "restricted"
        first = self.log.event(stream, 1) if is_limited else None
        is_hidden = first and _level(first.envelope) > max(LEVEL[self.access.clearance], LEVEL["internal"])
        return stream if is_hidden else self._present.name(stream)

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


def period(since: int | None = None, until: int | None = None) -> "Period":
    from mnemolog.projections.audit.questions import Period

    if since is not None and until is not None and until <= since:
        raise Invalid("until must be later than since. A period leaves out the moment that it ends at.")
    return Period(EARLIEST if since is None else since, LATEST if until is None else until)


def audit_files(engine: Engine) -> tuple[list[Path], Any]:
    try:
        segments, tail = engine.derived.audit.current()
    except OSError as error:
        raise Unavailable(f"The audit segments can't be written ({error}). Check the disk.") from error
    return [segment.path for segment in segments], tail


def kind_of(envelope: Envelope[Any]) -> str:
    family: str = envelope.facts.TYPE.partition(".")[0]
    return "query" if family == "items" else family


def reason_of(event: Event | None) -> str | None:
    return getattr(body_of(event), "reason", None) if event else None


def _level(envelope: Envelope[Any]) -> int:
    return LEVEL[getattr(envelope.facts, "classification", "public")]
