"""What a remote worker's token can see, however a request narrows it. One run may use handles for several users."""

from typing import Any

from msgspec.structs import replace

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.events import Envelope, Event, Name
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.within import Within


def admit(streams: Streams, access: Access, run: str, holder: str) -> Within:
    """Check the run that a request says it is part of. The log, and not the request, says whether that is private."""
    if (started := _start_of(streams, run)) is None:
        raise Refusal(access.not_found(run, "run"), "not_found")
    lease = (streams.head(run) or started).envelope.facts.lease
    # A worker may record what is above its own clearance, just as it may write such a message.
    holds = lease is not None and lease.holder == holder
    seen = started if holds else streams.head(started.envelope.facts.journal) or started
    require_visible(streams, access, seen.envelope, run, labels=not holds)
    return Within(run, holder, started.envelope.facts.private)


def is_run_of(streams: Streams, tenant: str, run: str) -> bool:
    """Whether an id is that of a run in the tenant of this name. That is enough to tie a read to the run."""
    started = _start_of(streams, run)
    return started is not None and started.envelope.tenant == streams.lookup(Name("", "tenant", tenant))


def require_visible(streams: Streams, access: Access, seen: Envelope[Any], name: str, *, labels: bool) -> None:
    """Refuse an event that the token could see under no narrowing. Without `labels`, only its scope is checked."""
    what = "item" if "." in name else "run"
    if seen.tenant != access.place.tenant:
        raise Refusal(access.not_found(name, what), "not_found")
    wide = replace(access, address=replace(access.address, purpose=None))
    if _covers(streams, access, seen.partition):
        wide = replace(wide, partitions=(seen.partition,))
    if not labels:
        wide = replace(wide, clearance=CLASSIFICATIONS[-1], terms=replace(wide.terms, purposes=()))
    if reason := wide.objection(seen):
        raise Refusal(access.not_found(name, what), reason, seen)


def _covers(streams: Streams, access: Access, partition: str) -> bool:
    """Whether a grant for all users reaches a partition."""
    first, terms = streams.event(partition, 1), access.terms
    if first is None or "all_users" not in terms.rights:
        return False
    if not isinstance(facts := first.envelope.facts, NameBound):
        return False
    project = partition if facts.kind == "project" else facts.parent
    return terms.project in ("", project) and (facts.kind != "agent" or terms.agent in ("", partition))


def _start_of(streams: Streams, run: str) -> Event | None:
    first = streams.event(run, 1) if run and parse_reference(run) == (run, None) else None
    return first if first and isinstance(first.envelope.facts, RunStarted) else None
