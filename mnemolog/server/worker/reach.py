"""What a worker's token can see, however the request has narrowed it: one run may use handles for several users."""

from typing import Any

from msgspec.structs import replace

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.events import Envelope, Name
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.names import NameBound
from mnemolog.domain.operations import Operation
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.within import Within
from mnemolog.engine.handle import Handle


def admit(handle: Handle, run: str, holder: str, operation: Operation = "run") -> Within:
    """The run that a request says it is part of. Whether that is private is for the log to say."""
    try:
        access, log = handle.access(), handle.log
        started = log.event(run, 1) if _is_id(run) else None
        if started is None or not isinstance(facts := started.envelope.facts, RunStarted):
            raise Refusal(access.not_found(run, "run"), "not_found")
        head = log.head(run) or started
        # A worker may record what is above its own clearance, as it may write such a message.
        holds = head.envelope.facts.lease is not None and head.envelope.facts.lease.holder == holder
        require(log, access, (started if holds else log.head(facts.journal) or started).envelope, run, labels=not holds)
    except Refusal as refusal:
        raise handle.under(operation).refused(refusal) from None
    return Within(run, holder, facts.private)


def own_tenants_run(handle: Handle, run: str) -> str:
    """The id if it names a run of the handle's tenant, or else nothing. It only ties a read to the run."""
    started = handle.log.event(run, 1) if _is_id(run) else None
    tenant = handle.log.lookup(Name("", "tenant", handle.address.tenant))
    is_run = started and isinstance(started.envelope.facts, RunStarted) and started.envelope.tenant == tenant
    return run if is_run else ""


def require(streams: Streams, access: Access, seen: Envelope[Any], name: str, *, labels: bool = True) -> None:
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
    first, terms = streams.event(partition, 1), access.terms
    if first is None or "all_users" not in terms.rights:
        return False
    if not isinstance(facts := first.envelope.facts, NameBound):
        return False
    project = partition if facts.kind == "project" else facts.parent
    return terms.project in ("", project) and (facts.kind != "agent" or terms.agent in ("", partition))


def _is_id(text: str) -> bool:
    return parse_reference(text) == (text, None) and bool(text)
