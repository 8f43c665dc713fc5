"""Every type of event that this release can read. A retired schema stays listed, with its `upcast`."""

from collections.abc import Iterable

from mnemolog.domain import (
    artifacts,
    carried_keys,
    events,
    idempotency,
    imports,
    links,
    names,
    receipts,
    record_events,
    reinforcement,
    sessions,
)
from mnemolog.domain.events import Facts
from mnemolog.domain.forming import progress
from mnemolog.domain.governance import control, epochs, erasures, grants, holds, proposals, seals, upgrades
from mnemolog.domain.learning import contracts, episodes, patterns, refinements
from mnemolog.domain.runs import board, lifecycle, steps

EVENT_TYPES: tuple[type[Facts], ...] = (
    events.LogCreated,
    names.NameBound,
    idempotency.KeyUsed,
    carried_keys.KeyCarried,
    sessions.SessionStarted,
    sessions.MessageAppended,
    sessions.MessagePopped,
    sessions.SessionCleared,
    sessions.SessionEnded,
    record_events.RecordWritten,
    record_events.RecordPromoted,
    record_events.RecordRestored,
    record_events.RecordForgotten,
    record_events.RecordSuperseded,
    reinforcement.ItemsReinforced,
    receipts.ItemsRead,
    receipts.AccessRefused,
    imports.ImportStarted,
    imports.ImportFinished,
    lifecycle.RunStarted,
    lifecycle.RunClaimed,
    lifecycle.RunReleased,
    lifecycle.RunPaused,
    lifecycle.RunDecided,
    lifecycle.RunEnded,
    lifecycle.OutcomeSet,
    steps.StepStarted,
    steps.StepRetried,
    steps.StepFinished,
    steps.CheckpointTaken,
    control.PolicySet,
    control.ControlMoved,
    grants.GrantIssued,
    grants.GrantRevoked,
    grants.GrantSuspended,
    grants.GrantReinstated,
    holds.HoldPlaced,
    holds.HoldReleased,
    erasures.ErasureStarted,
    erasures.BodiesPurged,
    erasures.ErasureSwept,
    erasures.ErasureFinished,
    erasures.ErasuresOpen,
    erasures.ItemsKept,
    *links.EVENT_TYPES,
    *progress.EVENT_TYPES,
    *seals.EVENT_TYPES,
    *epochs.EVENT_TYPES,
    upgrades.LogUpgraded,
    *proposals.EVENT_TYPES,
    *episodes.EVENT_TYPES,
    *patterns.EVENT_TYPES,
    *refinements.EVENT_TYPES,
    *contracts.EVENT_TYPES,
    *board.EVENT_TYPES,
    *artifacts.EVENT_TYPES,
)


def topics_other_than(wanted: Iterable[type[Facts]]) -> frozenset[str]:
    """List the topics that a projector may skip. An unknown topic is never among them, so it stops the projector."""
    types = {facts.TYPE for facts in wanted}
    return frozenset(facts.TOPIC for facts in EVENT_TYPES if facts.TYPE not in types)
