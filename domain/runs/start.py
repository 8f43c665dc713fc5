"""The rules for starting a run, and for resuming one."""

from collections.abc import Callable
from datetime import timedelta

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import inheritance, limits, sessions
from mnemolog.domain.access import Access, bind_purposes
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict, Invalid
from mnemolog.domain.events import Envelope
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import LEVEL, Classification, Protection
from mnemolog.domain.names import bind_people
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.lifecycle import Lease, RunBody, RunStarted
from mnemolog.domain.runs.steps import Terms
from mnemolog.domain.values import check_metadata, check_name, check_names, check_text

_LONGEST_LEASE_MICROS = timedelta(days=36_500) // timedelta.resolution


class Plan(Struct, frozen=True):
    """A run to start or to resume."""

    body: RunBody
    lease_micros: int
    classification: Classification = "internal"
    subjects: tuple[str, ...] = ()
    session: str | None = None
    parent: str | None = None
    cut: int | None = None
    """For a fork, the last version of its parent's journal that it inherits."""
    private: bool = False
    """Whether its memory writes are seen by it alone."""
    purposes: tuple[str, ...] = ()


class Opened(Struct, frozen=True):
    """What a worker knows of a run once it holds the lease. `version` is that of the journal."""

    run: str
    holder: str
    journal: str
    parent: str
    resumed: bool
    version: int
    terms: Terms


def run_body(name: object, objective: object, tags: object, metadata: object) -> RunBody:
    text = None if objective is None else check_text(objective, "objective")
    limits.enforce("The objective", len(text or ""), limits.RECORD_BYTES, "characters", "Shorten it.")
    return RunBody(check_name(name, "A run's name"), text, check_names(tags, "tags"), check_metadata(metadata))


def checked_plan(plan: Plan) -> Plan:
    """Check a plan that came from a remote worker, which need not be this library."""
    if plan.lease_micros <= 0:
        raise Invalid("A lease is a positive number of microseconds.")
    parent, session = (None if name is None else check_name(name, "A name") for name in (plan.parent, plan.session))
    if parent is None and (plan.cut is not None or plan.private):
        raise Invalid("A fork needs a parent.")
    body = run_body(plan.body.name, plan.body.objective, plan.body.tags, plan.body.metadata)
    subjects, purposes = check_names(plan.subjects, "subjects"), check_names(plan.purposes, "purposes")
    lease = min(plan.lease_micros, _LONGEST_LEASE_MICROS)
    return replace(plan, body=body, lease_micros=lease, session=session, subjects=subjects, purposes=purposes)


def start_or_resume(batch: Batch, access: Access, plan: Plan, holder: str, is_gone: Callable[[str], bool]) -> Opened:
    """Give a worker the lease on the run of the plan's name. `is_gone` says whether a local holder has died."""
    lease, name = Lease(holder, plan.lease_micros), plan.body.name
    run = batch.lookup(lifecycle.run_name(access.shared_home, name))
    if run and (started := batch.streams.event(run, 1)):
        lifecycle.claim(batch, access, name, lease, is_gone)
        _require_same_plan(batch, access, started.envelope, plan)
        facts = started.envelope.facts
    else:
        run, facts = start(batch, access, plan, RunStarted(lease=lease))
    # The lease is the same when the request that started the run is sent again, and that is no resume.
    resumed, version = facts.lease != lease, batch.version(facts.journal)
    return Opened(run, holder, facts.journal, facts.parent, resumed, version, Terms.of(access))


def start(batch: Batch, access: Access, plan: Plan, first: RunStarted) -> tuple[str, RunStarted]:
    """Start a run, and return its id and its first event. `first` holds the fields that a plan doesn't decide."""
    session = sessions.ensure(batch, access, plan.session) if plan.session else ""
    parent, cut_position, inherited = _parentage(batch, access, plan) if plan.parent else ("", 0, None)
    purposes = bind_purposes(batch, access, plan.purposes)
    facts = replace(first, classification=plan.classification, purposes=purposes, journal=new_id(), session=session)
    facts = replace(facts, parent=parent, cut=plan.cut, cut_position=cut_position, private=plan.private)
    subjects = bind_people(batch, access.origin.tenant, plan.subjects)
    facts, subjects = inheritance.tightened(facts, subjects, [access.run_labels, *([inherited] if inherited else [])])
    return lifecycle.start(batch, access, plan.body, facts, subjects), facts


def _parentage(batch: Batch, access: Access, plan: Plan) -> tuple[str, int, Protection]:
    """Return the parent's id, a fork point's position in the log, and the labels that the new run inherits.

    It may be handed anything that its parent had seen by then.
    """
    streams = batch.streams
    parent = lifecycle.find(streams, access, plan.parent or "")
    journal = parent.facts.journal
    if plan.cut is not None and not 0 <= plan.cut <= streams.version(journal):
        raise Invalid("A fork's cut is a version of its parent's journal, or 0.")
    started = access.require(streams, f"{parent.stream}.1", "run").envelope
    last = streams.head(journal) if plan.cut is None else streams.event(journal, plan.cut)
    seen = last.envelope if last else started
    labels = Protection(seen.facts.classification, seen.facts.purposes, started.subjects)
    return parent.stream, 0 if plan.cut is None else seen.position, labels


def _require_same_plan(batch: Batch, access: Access, started: Envelope[RunStarted], plan: Plan) -> None:
    was, name = started.facts, plan.body.name
    parent = lifecycle.find(batch.streams, access, plan.parent).stream if plan.parent else ""
    if was.by_order:
        raise Conflict(f"Run {name!r} was imported, and can't be resumed. Replay it, or fork it.")
    # Resuming a fork as a plain run would make every later step live.
    if (was.cut, was.private) != (plan.cut, plan.private) or (plan.cut is not None and parent != was.parent):
        raise Conflict(f"Run {name!r} was started in another way. Resume it with the call that started it.")
    # A run's labels are fixed at its start, so stricter ones that are given to resume it would protect nothing.
    purposes = bind_purposes(batch, access, plan.purposes)
    if (
        LEVEL[plan.classification] > max(LEVEL[was.classification], LEVEL["internal"])
        or (purposes and not (was.purposes and set(was.purposes) <= set(purposes)))
        or not set(bind_people(batch, access.origin.tenant, plan.subjects)) <= set(started.subjects)
    ):
        raise Conflict(f"Run {name!r} was started with looser labels. Resume it with those, or start another run.")
