"""A refinement's wording is a record. Its trial is a separate stream, whose events have no body.

Each event repeats the whole standing, so a decision reads only the last one, and the evidence outlives any erasure.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.events import Envelope, Facts
from mnemolog.domain.learning import sequential
from mnemolog.domain.learning.sequential import Tally
from mnemolog.domain.ports import Streams

Status = Literal["on_trial", "awaiting_approval", "adopted", "rejected", "undecided", "rolled_back", "withdrawn"]
# The statuses in which outcomes count, and the chance that a task is given the instruction.
CHANCES: dict[Status, float] = {"on_trial": sequential.TRIAL_CHANCE, "adopted": sequential.WATCH_CHANCE}
LIVE: tuple[Status, ...] = ("on_trial", "awaiting_approval", "adopted")


class Standing(Struct, frozen=True, omit_defaults=True, gc=False):
    status: Status = "on_trial"
    most_episodes: int = sequential.DEFAULT_EPISODES
    tested: bool = False  # its own trial showed that it helps
    trial: Tally = Tally()
    watch: Tally = Tally()


class TrialEvent(Facts, frozen=True):
    refinement: str
    standing: Standing
    since: int  # the version at which the status last changed
    upto: int  # the position in the log up to which outcomes have been counted


class RefinementProposed(TrialEvent, frozen=True):
    TYPE = "refinement.proposed"
    pattern: str = ""
    applies: str = ""  # the refinement that this one carries to another domain


class Scored(Struct, frozen=True, array_like=True, gc=False):
    """An outcome that has been counted."""

    episode: int  # its position
    given: bool
    score: float


class RefinementTallied(TrialEvent, frozen=True):
    TYPE = "refinement.tallied"
    # The standing is what the recent outcomes made of the settled one, so it can be worked out again if one changes.
    settled: Standing | None = None
    recent: tuple[Scored, ...] = ()


class RefinementDecided(TrialEvent, frozen=True):
    TYPE = "refinement.decided"
    by_test: bool = False


class Arm(Struct, frozen=True, array_like=True, gc=False):
    """Whether one task was given one refinement."""

    refinement: str
    since: int  # a draw counts only for the trial, or the watch, that it was made for
    given: bool


class AssignmentDrawn(Facts, frozen=True):
    TYPE = "assignment.drawn"
    arms: tuple[Arm, ...] = ()
    places: tuple[str, ...] = ()  # the partitions of the handle that asked


class AssignmentCounted(Facts, frozen=True):
    TYPE = "assignment.counted"
    refinement: str
    episode: str
    given: bool
    score: float


EVENT_TYPES: tuple[type[Facts], ...] = (
    RefinementProposed,
    RefinementTallied,
    RefinementDecided,
    AssignmentDrawn,
    AssignmentCounted,
)
TrialEnvelope = Envelope[TrialEvent]


def is_given(standing: Standing, draw: float) -> bool:
    """Whether a task gets the instruction. `draw` is a uniform random number from 0 to 1."""
    return draw < CHANCES[standing.status]


def observe(standing: Standing, given: bool, score: float, needs_approval: bool = False) -> Standing:
    """What one more outcome makes of a refinement that is on trial or adopted."""
    if standing.status == "adopted":
        watch = sequential.after_watch(standing.watch, given, score)
        return replace(standing, watch=watch, status="rolled_back" if sequential.has_regressed(watch) else "adopted")
    standing = replace(standing, trial=sequential.after_trial(standing.trial, given, score))
    match sequential.verdict(standing.trial, standing.most_episodes):
        case "helps":
            return replace(standing, status="awaiting_approval" if needs_approval else "adopted", tested=True)
        case "useless":
            return replace(standing, status="rejected")
        case "undecided":
            return replace(standing, status="undecided")
    return standing


def stream_beside(stream: str, role: str) -> str:
    """An id that can be worked out from another, so that finding it takes no name and no view."""
    return sha256(f"{stream} {role}".encode()).hexdigest()[: len(stream)]


def trial_stream(refinement: str) -> str:
    return stream_beside(refinement, "trial")


def latest(streams: Streams, refinement: str, known_at: int | None = None) -> TrialEnvelope | None:
    """The last event of a trial or, with `known_at`, the last change of its status by that time."""
    if known_at is not None:
        return next((entry for entry in changes(streams, refinement) if entry.recorded_at <= known_at), None)
    head = streams.head(trial_stream(refinement))
    return head.envelope if head else None


def changes(streams: Streams, refinement: str) -> Iterator[TrialEnvelope]:
    """Each change of status, newest first, skipping the tallies between them."""
    stream = trial_stream(refinement)
    last = streams.head(stream)
    while last and (change := streams.event(stream, last.envelope.facts.since)):
        yield change.envelope
        last = streams.event(stream, change.envelope.version - 1) if change.envelope.version > 1 else None
