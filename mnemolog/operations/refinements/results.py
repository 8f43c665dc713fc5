"""Refinements and assignments as callers see them."""

from datetime import datetime

from msgspec import Struct

from mnemolog.domain.labels import Scope
from mnemolog.domain.learning import sequential
from mnemolog.domain.learning.refinements import RefinementDecided, Status, TrialEnvelope
from mnemolog.domain.learning.sequential import Tally
from mnemolog.domain.ports import Streams
from mnemolog.domain.times import to_datetime
from mnemolog.engine.presenter import Presenter
from mnemolog.operations.refinements.finder import Trial


class TrialEvidence(Struct, frozen=True):
    """How the tasks that were given an instruction fared, beside those that were not."""

    given: int
    """How many counted episodes had the instruction."""
    given_rate: float | None
    withheld: int
    withheld_rate: float | None
    in_favour: float | None
    """The evidence that it helps, as an e-value, which decides at 25. A watch doesn't test this, and has None."""
    against: float
    """The evidence that it is not worth having or, in a watch, that it does harm."""


class Refinement(Struct, frozen=True):
    """An instruction, with its status and the evidence for it."""

    id: str
    text: str
    status: Status
    tested: bool
    """Whether its own trial showed that it helps."""
    task_type: str | None
    domain: str | None
    scope: Scope
    pattern: str | None
    applies: str | None
    """The id of the refinement that this one carries to another domain."""
    trial: TrialEvidence
    watch: TrialEvidence
    """The evidence since it was adopted."""
    since: datetime
    """When it got this status."""
    actor: str | None
    by_test: bool
    """Whether the test, and not an actor, gave it this status."""


class Assignment(Struct, frozen=True):
    """The instructions that were drawn for one task. `given` and `withheld` are the ids of refinements."""

    id: str
    instructions: list[str]
    """All that this task's prompt should have: adopted refinements, and those on trial that it drew."""
    given: tuple[str, ...]
    withheld: tuple[str, ...]


def refinement_of(streams: Streams, present: Presenter, found: Trial) -> Refinement:
    record, entry, standing = present.record(found.item), found.entry, found.entry.facts.standing
    proposed, change = _earlier(streams, entry, 1).facts, _earlier(streams, entry, entry.facts.since)
    return Refinement(
        id=record.id,
        text=found.text,
        status=standing.status,
        tested=standing.tested,
        **found.tasks._asdict(),
        scope=record.scope,
        pattern=getattr(proposed, "pattern", "") or None,
        applies=getattr(proposed, "applies", "") or None,
        trial=evidence_of(standing.trial),
        watch=evidence_of(standing.watch),
        since=to_datetime(change.recorded_at),
        actor=present.name(change.actor),
        by_test=isinstance(change.facts, RefinementDecided) and change.facts.by_test,
    )


def evidence_of(tally: Tally) -> TrialEvidence:
    return TrialEvidence(
        tally.given,
        tally.given_score / tally.given if tally.given else None,
        tally.withheld,
        tally.withheld_score / tally.withheld if tally.withheld else None,
        sequential.strength(tally.pro) if tally.pro else None,
        sequential.strength(tally.contra),
    )


def _earlier(streams: Streams, entry: TrialEnvelope, version: int) -> TrialEnvelope:
    event = streams.event(entry.stream, version) if version != entry.version else None
    return event.envelope if event else entry
