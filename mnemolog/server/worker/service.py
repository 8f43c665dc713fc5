"""A worker's requests. Nothing is kept between two of them, and each may come twice."""

from datetime import timedelta
from hashlib import sha256
from itertools import pairwise

import msgspec
from msgspec.structs import asdict, replace

from mnemolog.api.generated.memory import Memory
from mnemolog.api.run_entry import run_body
from mnemolog.client import worker
from mnemolog.domain import limits
from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict, Invalid
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.ports import read_stream
from mnemolog.domain.receipts import Stale
from mnemolog.domain.runs import lifecycle, steps, within
from mnemolog.domain.runs.lifecycle import REMOTE, LeaseLost
from mnemolog.domain.runs.run_data import AddedRuns
from mnemolog.domain.runs.steps import Entry
from mnemolog.domain.runs.within import Within
from mnemolog.domain.values import check_name, check_names
from mnemolog.engine.arguments import optional_name
from mnemolog.engine.handle import Handle
from mnemolog.engine.local_transport import local_handle
from mnemolog.engine.runs.local_lease import Link
from mnemolog.engine.runs.port import Plan
from mnemolog.operations.sessions import message_retention
from mnemolog.server.worker import reach
from mnemolog.server.worker.vetting import Vetting

_LONGEST_LEASE = timedelta(days=36_500) // timedelta.resolution
_ITEMS = 10 * limits.SELECTED_ITEMS


def where(memory: Memory, asked: worker.Where) -> worker.Whereabouts:
    """The store's id and clock, the token's tenant and its shortest retention, and whether a run is in scope."""
    handle, run = local_handle(memory.transport), parse_reference(asked.run or "")[0]
    sees_run = bool(run) and handle.can_see(run)
    return worker.Whereabouts(*handle.tenant_key, handle.now(), sees_run, message_retention.shortest_micros(handle))


def open(memory: Memory, asked: worker.Open) -> worker.Opened:
    """Start a run, or take one that is unfinished and that no other worker holds."""
    handle = local_handle(memory.transport)
    holder = REMOTE + sha256(f"{handle.address.grant} {asked.nonce}".encode()).hexdigest()[:24]
    link = Link(handle, holder).open(_checked(handle, asked.plan))
    journal, terms = link.started.journal, worker.Terms(link.secrets, link.control_version)
    version = handle.log.version(journal)
    return worker.Opened(link.id, holder, journal, link.started.parent, link.resumed, version, terms)


def load(memory: Memory, asked: worker.Load) -> worker.SentRecording:
    """A run's whole journal, to replay, fork or resume it."""
    run, parent, status, got = memory.transport.run_store.load(check_name(asked.name, "A run's name"), asked.operation)
    events = list(map(worker.SentEvent.of, got.events.values()))
    return worker.SentRecording(run, got.name, got.journal, parent, status, got.by_order, events)


def append(memory: Memory, asked: worker.Append) -> worker.Appended:
    """Add one step's events to the journal of a run that this worker holds."""
    handle, entries = local_handle(memory.transport), [entry.entry() for entry in asked.entries]
    access, journal = _held(handle, asked)

    def command(batch: Batch, access: Access) -> None:
        head = lifecycle.require_lease(batch, asked.run, asked.holder)
        if batch.version(journal) == asked.after:
            if access.control_version != asked.control_version:
                raise Stale
            lifecycle.require_unerased(batch.streams, asked.run)
            steps.append(batch, access, asked.run, head.partition, head.facts, entries)

    try:
        # The journal only grows, so entries that are not vetted here are not written either.
        if (version := handle.log.version(journal)) == asked.after:
            lifecycle.require_unerased(handle.log, asked.run)
            if access.control_version != asked.control_version:
                raise Stale
            Vetting(handle.log, access, asked.run, journal, version).check(entries)
            written = handle.under("step").write(command, durable=asked.durable)[0]
        else:
            written = []
    except Stale:
        return worker.Appended(None, _terms(handle.under("step").admitted()))
    except Refusal as refusal:
        raise handle.under("step").refused(refusal) from None
    if not written and not _is_repeat(handle, journal, asked.after, entries):
        raise Conflict("The journal is not at the version that this worker knows. Resume the run.")
    return worker.Appended(asked.after + len(entries), _terms(access))


def pause(memory: Memory, asked: worker.Pause) -> worker.Done:
    """Say that an unfinished step is waiting for a decision."""
    handle = local_handle(memory.transport)
    access, journal = _held(handle, asked)
    Vetting(handle.log, access, asked.run, journal, handle.log.version(journal)).unfinished(asked.step)
    Link(handle, asked.holder, asked.run).pause(asked.status, asked.step)
    return worker.Done()


def decision(memory: Memory, asked: worker.Ask) -> worker.Decided:
    """The latest decision on a step, if one has been made since a position."""
    _held(local_handle(memory.transport), asked)
    event = Link(local_handle(memory.transport), asked.holder, asked.run).decision(asked.step, asked.after_position)
    return worker.Decided(worker.SentEvent.of(event) if event else None)


def leave(memory: Memory, asked: worker.Leave) -> worker.Done:
    """Give up the lease, finishing the run or leaving it to be resumed."""
    handle = local_handle(memory.transport)
    reach.admit(handle, asked.run, asked.holder)
    try:
        Link(handle, asked.holder, asked.run).leave(asked.status, asked.error)
    except LeaseLost:
        if not _has_left(handle, asked):
            raise
    return worker.Done()


def items(memory: Memory, asked: worker.Wanted) -> worker.Items:
    """The messages, records and decisions that a step refers to, as they were then."""
    limits.enforce("references", len(asked.references), _ITEMS, "entries", "Ask for fewer.")
    inside = None if asked.run is None else reach.admit(local_handle(memory.transport), asked.run, "", "replay")
    found = memory.transport.run_store.items(inside, asked.references)
    return worker.Items([worker.SentItem(type(item).__name__, item) for item in found])


def add(memory: Memory, asked: worker.Add) -> worker.Added:
    """Store a run that happened elsewhere, whole or not at all."""
    return worker.Added(
        memory.runs.add(
            **asdict(asked.run), steps=asked.steps, user_field=asked.user_field, idempotency_key=asked.idempotency_key
        )
    )


def add_all(memory: Memory, asked: worker.AddAll) -> AddedRuns:
    """Store many runs in one transaction, leaving out those that this route has stored before."""
    runs = [(one.run, one.steps) for one in asked.runs]
    return memory.runs.add_all(runs, user_field=asked.user_field, idempotency_key=asked.idempotency_key)


def dump(memory: Memory, asked: worker.Named) -> worker.WholeRun:
    """A run's header and steps, with the items in its results copied in."""
    run, taken = memory.runs.dump(asked.name)
    return worker.WholeRun(run, list(taken))


ROUTES = (where, open, load, append, pause, decision, leave, items, add, add_all, dump)


def _checked(handle: Handle, plan: Plan) -> Plan:
    if plan.lease_micros <= 0:
        raise Invalid("A lease is a positive number of microseconds.")
    parent, session = (None if name is None else optional_name(name, "A name") for name in (plan.parent, plan.session))
    if parent is None and (plan.cut is not None or plan.private):
        raise Invalid("A fork needs a parent.")
    if parent is not None and plan.cut is not None:
        try:
            journal = lifecycle.find(handle.log, handle.under("run").admitted(), parent).facts.journal
        except Refusal as refusal:
            raise handle.under("run").refused(refusal) from None
        if not 0 <= plan.cut <= handle.log.version(journal):
            raise Invalid("A fork's cut is a version of its parent's journal, or 0.")
    body = run_body(plan.body.name, plan.body.objective, plan.body.tags, plan.body.metadata)
    subjects, purposes = check_names(plan.subjects, "subjects"), check_names(plan.purposes, "purposes")
    lease = min(plan.lease_micros, _LONGEST_LEASE)
    return replace(plan, body=body, lease_micros=lease, session=session, subjects=subjects, purposes=purposes)


def _held(handle: Handle, asked: worker.Held) -> tuple[Access, str]:
    """The access of the run's own calls, and its journal. A write checks the lease again, under the lock."""
    access = handle.under("step").admitted()
    inside: Within = reach.admit(handle, asked.run, asked.holder, "step")
    head = lifecycle.require_lease(handle.log, asked.run, asked.holder)
    return within.enter(handle.log, access, inside), head.facts.journal


def _terms(access: Access) -> worker.Terms:
    return worker.Terms(access.rules.secrets, access.control_version)


def _is_repeat(handle: Handle, journal: str, after: int, entries: list[Entry]) -> bool:
    """Whether the journal ends with these entries, because the answer to an earlier request was lost."""
    stored = handle.log.read(journal, after=after, limit=len(entries) + 1)
    bodies = (None if entry.body is None else msgspec.json.encode(entry.body) for entry in entries)
    return len(stored) == len(entries) and all(
        replace(event.envelope.facts, classification=entry.facts.classification, purposes=entry.facts.purposes)
        == entry.facts
        and (event.payload is None or event.payload == body)
        for event, entry, body in zip(stored, entries, bodies, strict=True)
    )


def _has_left(handle: Handle, asked: worker.Leave) -> bool:
    for before, facts in pairwise(event.envelope.facts for event in read_stream(handle.log, asked.run)):
        if before.lease and before.lease.holder == asked.holder and facts.lease is None:
            released = isinstance(facts, lifecycle.RunReleased) and asked.status == "interrupted"
            return released or facts.status == asked.status
    return False
