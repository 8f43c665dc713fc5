"""What the calls on refinements give back."""

from datetime import datetime

from msgspec import Struct

from mnemolog.domain.labels import Scope
from mnemolog.domain.learning import sequential
from mnemolog.domain.learning.refinements import Entry, RefinementDecided, Status
from mnemolog.domain.learning.sequential import Tally
from mnemolog.domain.ports import Streams
from mnemolog.domain.times import to_datetime
from mnemolog.engine.presenter import Presenter
from mnemolog.operations.refinements.finder import Found


class TrialEvidence(Struct, frozen=True):
    given: int
    """How many counted episodes had the instruction."""
    given_rate: float | None
    withheld: int
    withheld_rate: float | None
    in_favour: float | None
    """An e-value, which decides at 25. A watch has none in favour."""
    against: float


class Refinement(Struct, frozen=True):
    id: str
    text: str
    status: Status
    tested: bool
    task_type: str | None
    domain: str | None
    scope: Scope
    pattern: str | None
    applies: str | None
    trial: TrialEvidence
    watch: TrialEvidence
    """Since it was adopted."""
    since: datetime
    """When it got this status."""
    actor: str | None
    by_test: bool
    """Whether the test, and not an actor, gave it this status."""


class Assignment(Struct, frozen=True):
    id: str
    instructions: list[str]
    """All that this task's prompt should have: adopted refinements, and those on trial that it drew."""
    given: tuple[str, ...]
    withheld: tuple[str, ...]


def refinement_of(streams: Streams, present: Presenter, found: Found) -> Refinement:
    record, entry, standing = present.record(found.item), found.entry, found.entry.facts.standing
    proposed, change = _earlier(streams, entry, 1).facts, _earlier(streams, entry, entry.facts.since)
    return Refinement(
        record.id, found.text, standing.status, standing.tested, *found.tasks, record.scope,
        getattr(proposed, "pattern", "") or None, getattr(proposed, "applies", "") or None,
        evidence_of(standing.trial), evidence_of(standing.watch), to_datetime(change.recorded_at),
        present.name(change.actor), isinstance(change.facts, RefinementDecided) and change.facts.by_test,
    )  # fmt: skip


def evidence_of(tally: Tally) -> TrialEvidence:
    return TrialEvidence(
        tally.given,
        tally.given_score / tally.given if tally.given else None,
        tally.withheld,
        tally.withheld_score / tally.withheld if tally.withheld else None,
        sequential.strength(tally.pro) if tally.pro else None,
        sequential.strength(tally.contra),
    )


def _earlier(streams: Streams, entry: Entry, version: int) -> Entry:
    event = streams.event(entry.stream, version) if version != entry.version else None
    return event.envelope if event else entry
