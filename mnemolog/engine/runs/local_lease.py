"""Starting, loading and journalling a run in the log."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from mnemolog.domain import inheritance, sessions
from mnemolog.domain.access import Access, bind_purposes
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict, Erased
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import LEVEL, Protection
from mnemolog.domain.learning import run_episodes
from mnemolog.domain.names import bind_people
from mnemolog.domain.operations import Operation
from mnemolog.domain.ports import read_stream
from mnemolog.domain.receipts import Stale
from mnemolog.domain.runs import lifecycle, steps
from mnemolog.domain.runs.lifecycle import Lease, RunDecided, RunStarted, Status
from mnemolog.domain.runs.steps import Entry
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.runs.port import Loaded, Plan
from mnemolog.replay.runs.recording import Recording


def load(handle: Handle, name: str, operation: Operation) -> Loaded:
    """A run with its whole journal. This is a read of every step."""

    def query(access: Access) -> Reading[Loaded]:
        head = lifecycle.find(handle.log, access, name)
        started = handle.log.event(head.stream, 1)
        if started is None or started.payload is None:
            raise Erased(f"Run {name!r} has been erased.")
        facts: RunStarted = started.envelope.facts
        events = list(read_stream(handle.log, facts.journal))
        recording = Recording(body_of(started).name, facts.journal, events, facts.by_order)
        spans = ((head.stream, 1, 1), *([(facts.journal, 1, len(events))] if events else []))
        level = events[-1].envelope.facts.classification if events else facts.classification
        loaded = Loaded(head.stream, facts.parent, head.facts.status, recording)
        return Reading(loaded, spans=spans, classification=level)

    return handle.under(operation).read(query)[0]


def start(batch: Batch, access: Access, plan: Plan, **standing: object) -> tuple[str, RunStarted]:
    """Start a run. `standing` overrides fields of its first event."""
    session = sessions.ensure(batch, access, plan.session) if plan.session else ""
    parent = lifecycle.find(batch.streams, access, plan.parent) if plan.parent else None
    level, purposes, position = plan.classification, bind_purposes(batch, access, plan.purposes), 0
    inherited = [access.run_labels]
    if parent:
        # It may be handed anything that its parent had seen by then.
        journal, streams = parent.facts.journal, batch.streams
        at = streams.head(journal) if plan.cut is None else streams.event(journal, plan.cut)
        opened = access.require(streams, f"{parent.stream}.1", "run").envelope
        seen = at.envelope if at else opened
        inherited.append(Protection(seen.facts.classification, seen.facts.purposes, opened.subjects))
        position = 0 if plan.cut is None else seen.position
    given: dict[str, object] = {
        "classification": level, "journal": new_id(), "parent": parent.stream if parent else "", "session": session,
        "cut": plan.cut, "cut_position": position, "private": plan.private, "purposes": purposes,
    }  # fmt: skip
    facts = RunStarted(**given | standing)  # type: ignore[arg-type]
    subjects = bind_people(batch, access.origin.tenant, plan.subjects)
    facts, subjects = inheritance.tightened(facts, subjects, inherited)
    return lifecycle.start(batch, access, plan.body, facts, subjects), facts


class Link:
    """One worker's hold on one run. `open` it, unless the `run` that it holds is given."""

    started: RunStarted
    secrets: Secrets  # the policy, as of the control stream's version below
    control_version: int
    cites_other_tenants = True

    def __init__(self, handle: Handle, holder: str, run: str = "", left: Callable[[], None] = lambda: None) -> None:
        self._handle = handle
        self.holder = holder
        self.id = run
        self.resumed = False
        self._leave = left

    def open(self, plan: Plan) -> Self:
        self._handle.under("run").write(lambda batch, access: self._open(batch, access, plan))
        return self

    def append(self, entries: Sequence[Entry], durable: bool) -> int:
        """Gives the journal's new version. `Stale`, once, if an erasure may have taken what the entries refer to."""

        def command(batch: Batch, access: Access) -> None:
            head = lifecycle.require_lease(batch, self.id, self.holder)
            if access.control_version != self.control_version:
                lifecycle.require_unerased(batch.streams, self.id)
                self.secrets, self.control_version = access.rules.secrets, access.control_version
                raise Stale
            steps.append(batch, access, self.id, head.partition, head.facts, entries)

        return self._handle.under("step").write(command, durable=durable)[0][-1].envelope.version

    def pause(self, status: Status, step: int) -> None:
        self._handle.under("run").write(
            lambda batch, access: lifecycle.pause(batch, access, self.id, self.holder, status, step)
        )

    def decision(self, step: int, after_position: int) -> Event | None:
        """The latest decision on a step, if one has been made since that position."""
        for event in reversed(list(read_stream(self._handle.log, self.id))):
            facts = event.envelope.facts
            if isinstance(facts, RunDecided) and facts.step == step and event.envelope.position > after_position:
                return event
            if facts.status in lifecycle.FINISHED:
                raise lifecycle.LeaseLost("The run was cancelled while it waited for a decision.")
        return None

    def leave(self, status: Status, error: str | None) -> None:
        def command(batch: Batch, access: Access) -> None:
            lifecycle.require_unerased(batch.streams, self.id)
            lifecycle.leave(batch, access, self.id, self.holder, status, error)
            run_episodes.follow(batch, access)

        try:
            with suppress(Erased):  # there is no run left to end, and ending it would bind its user's name again
                self._handle.under("run").write(command)
        finally:
            self._leave()

    def _open(self, batch: Batch, access: Access, plan: Plan) -> None:
        lease, name = Lease(self.holder, plan.lease_micros), plan.body.name
        self.secrets, self.control_version = access.rules.secrets, access.control_version
        known = batch.lookup(lifecycle.run_name(access.shared_home, name))
        if not known or (started := batch.streams.event(known, 1)) is None:
            self.id, self.started = start(batch, access, plan, lease=lease)
            return
        self.id = lifecycle.claim(batch, access, name, lease, self._handle.engine.presence.is_gone)
        self.started = started.envelope.facts
        self.resumed = self.started.lease != lease  # a request may be sent twice
        parent = lifecycle.find(batch.streams, access, plan.parent).stream if plan.parent else ""
        was = self.started
        if was.by_order:
            raise Conflict(f"Run {name!r} was imported, and can't be resumed. Replay it, or fork it.")
        # Resuming a fork as a plain run would make every later step live.
        if (was.cut, was.private) != (plan.cut, plan.private) or (plan.cut is not None and parent != was.parent):
            raise Conflict(f"Run {name!r} was started in another way. Resume it with the call that started it.")
        if not _has_labels(batch, access, started.envelope, plan):
            raise Conflict(f"Run {name!r} was started with looser labels. Resume it with those, or start another run.")


def _has_labels(batch: Batch, access: Access, started: Envelope[RunStarted], plan: Plan) -> bool:
    """A run's labels are fixed at its start, so stricter ones that are given to resume it would protect nothing."""
    was, purposes = started.facts, bind_purposes(batch, access, plan.purposes)
    return (
        LEVEL[plan.classification] <= max(LEVEL[was.classification], LEVEL["internal"])
        and (not purposes or (bool(was.purposes) and set(was.purposes) <= set(purposes)))
        and set(bind_people(batch, access.origin.tenant, plan.subjects)) <= set(started.subjects)
    )
