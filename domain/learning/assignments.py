"""Drawing which instructions a task gets, and counting its outcome for them once it is in the log."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance import control
from mnemolog.domain.ids import new_id
from mnemolog.domain.learning import refinements
from mnemolog.domain.learning.episodes import EpisodeEvaluated, EpisodeRecorded
from mnemolog.domain.learning.refinements import (
    CHANCES,
    Arm,
    AssignmentCounted,
    AssignmentDrawn,
    RefinementDecided,
    RefinementTallied,
    Scored,
    Standing,
    TrialEnvelope,
)
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Log, Streams, read_stream

TRIALS_AT_ONCE = 5
TIED_TO_A_RUN = 16
OPEN_TO_CORRECTION = 50  # a later evaluation can still change the scores of this many of the newest outcomes
OPEN_MICROS = 3600 * 10**6  # a task that has had no episode for this long is taken to be over
SCORES = {"success": 1.0, "partial": 0.5, "failure": 0.0}
_NOT_OUTCOMES = topics_other_than([EpisodeRecorded, EpisodeEvaluated])
_POSITIONS_A_ROUND = 50_000
_OUTCOMES_A_ROUND = 1000
_IDLE_POSITIONS = 2000  # a trial with no news notes how far it has looked only this often

Drawn = Envelope[AssignmentDrawn]


class TaskResult(NamedTuple):
    """The score of a task, for one refinement that its assignment drew."""

    position: int
    episode: str
    episode_position: int
    score: float
    assignment: Drawn
    arm: Arm


class News(NamedTuple):
    """The outcomes for one trial after its last event, up to a position."""

    entry: TrialEnvelope
    outcomes: list[TaskResult]
    upto: int


def draw(batch: Batch, access: Access, candidates: Iterable[tuple[str, float]]) -> None:
    """Record which instructions a task gets. A candidate is a refinement's id and a random number from 0 to 1.

    Each candidate has a number of its own, so that trials on the same tasks don't bias one another.
    """
    arms, trials = [], 0
    for refinement, number in candidates:
        entry = refinements.latest(batch.streams, refinement)
        if entry is None or (standing := entry.facts.standing).status not in CHANCES:
            continue
        trials += standing.status == "on_trial"
        # What happens in a fork is no evidence, so its arms name version 0, which no trial has.
        if access.layers and standing.status == "adopted":
            arms.append(Arm(refinement, 0, True))
        elif not access.layers and (standing.status == "adopted" or trials <= TRIALS_AT_ONCE):
            arms.append(Arm(refinement, entry.facts.since, refinements.is_given(standing, number)))
    free = (stream for stream in _streams_of(access.origin.cause) if not batch.version(stream))
    if access.origin.cause:
        stream = batch.start(next(free, new_id()))
    else:
        stream = batch.start(_numbered(access, _drawn_count(batch, access) + 1))
    batch.add(access.origin, access.home, stream, AssignmentDrawn(tuple(arms), access.own_partitions))


def withheld_from(streams: Streams, run: str) -> set[str]:
    """The refinements that a run's assignments withheld."""
    return {refinement for refinement, (_, arm) in _arms(_tied_to(streams, run)).items() if not arm.given}


def withheld_by(streams: Streams, access: Access, assignment: str) -> set[str]:
    """The refinements that an assignment withheld. It must be one that this scope, or a wider one, drew."""
    drawn = _first(streams, assignment)
    if drawn is None or not isinstance(drawn.facts, AssignmentDrawn) or drawn.tenant != access.origin.tenant:
        raise access.not_found(assignment, "assignment")
    if not set(drawn.facts.places) <= set(access.own_partitions):
        raise access.not_found(assignment, "assignment")
    return {arm.refinement for arm in drawn.facts.arms if not arm.given}


def withheld_from_open_task(log: Log, access: Access) -> set[str]:
    """The refinements that the scope's newest assignment outside a run withheld, until its task is over.

    There are none in a fork, or in a run that has an assignment of its own.
    """
    if access.layers or any(_tied_to(log, access.origin.cause)):
        return set()
    drawn = _first(log, _numbered(access, _drawn_count(log, access))) if access.home else None
    if drawn is None or access.now - drawn.recorded_at > OPEN_MICROS:
        return set()
    withheld = {arm.refinement for arm in drawn.facts.arms if not arm.given}
    upto = min(log.end().position, drawn.position + _POSITIONS_A_ROUND) if withheld else drawn.position
    told = (event.envelope.facts for events in log.between(drawn.position, upto, _NOT_OUTCOMES) for event in events)
    is_over = any(isinstance(facts, EpisodeRecorded) and facts.assignment == drawn.stream for facts in told)
    return set() if is_over else withheld


def gather(streams: Streams, entries: Sequence[TrialEnvelope], end: int) -> tuple[list[News], bool]:
    """Read a bounded stretch of the log for outcomes of one tenant's trials, and say whether it reached `end`."""
    after = min((entry.facts.upto for entry in entries), default=end)
    upto, seen = min(end, after + _POSITIONS_A_ROUND), 0
    found: dict[str, list[TaskResult]] = {entry.facts.refinement: [] for entry in entries}
    for envelope in (e.envelope for events in streams.between(after, upto, _NOT_OUTCOMES) for e in events):
        for outcome in _outcomes(streams, envelope) if envelope.tenant == entries[0].tenant else ():
            found.get(outcome.arm.refinement, []).append(outcome)
            seen += 1
        if seen >= _OUTCOMES_A_ROUND:
            upto = envelope.position
            break
    news = [News(e, [o for o in found[e.facts.refinement] if _is_new(streams, e, o)], upto) for e in entries]
    patience = _IDLE_POSITIONS if upto == end else 1
    return [n for n in news if n.outcomes or upto - n.entry.facts.upto >= patience], upto == end


def count(batch: Batch, news: Iterable[News]) -> None:
    """Add the gathered outcomes to their trials, and change the status of those that they decide."""
    for one in news:
        # A newer version means that someone else has counted these outcomes, or has changed the status.
        if batch.version(one.entry.stream) == one.entry.version:
            _count(batch, one)


def _count(batch: Batch, news: News) -> None:
    entry, origin, counted = news.entry, Origin(news.entry.tenant), set()
    was, window = entry.facts, _recent(entry)
    needs_approval = control.rules_of(batch.streams, entry.tenant).refinement_needs_approval
    # A run that completes is a success until a check, often a moment later, says otherwise.
    latest = {outcome.episode_position: outcome.score for outcome in news.outcomes}
    recent = [Scored(one.episode, one.given, latest.get(one.episode, one.score)) for one in window]
    settled = getattr(was, "settled", None) or was.standing
    standing = was.standing if recent == list(window) else _after(settled, recent, needs_approval)
    corrected = {one.episode for one in recent}
    for outcome in (outcome for outcome in news.outcomes if outcome.episode_position not in corrected):
        drawn, given, score = outcome.assignment, outcome.arm.given, latest[outcome.episode_position]
        if drawn.stream not in counted and standing.status == was.standing.status:
            counted.add(drawn.stream)
            standing = refinements.observe(standing, given, score, needs_approval)
            recent.append(Scored(outcome.episode_position, given, score))
            mark = AssignmentCounted(was.refinement, outcome.episode, given, score)
            batch.add(origin, drawn.partition, drawn.stream, mark)
    if standing.status == was.standing.status:
        settled, recent = _after(settled, recent[:-OPEN_TO_CORRECTION], needs_approval), recent[-OPEN_TO_CORRECTION:]
        tallied = RefinementTallied(was.refinement, standing, was.since, news.upto, settled, tuple(recent))
        batch.add(origin, entry.partition, entry.stream, tallied)
    else:
        # No draw for the new status can be older than this batch.
        decided = RefinementDecided(was.refinement, standing, entry.version + 1, batch.first_position - 1, by_test=True)
        batch.add(origin, entry.partition, entry.stream, decided)


def _recent(entry: TrialEnvelope) -> tuple[Scored, ...]:
    return entry.facts.recent if isinstance(entry.facts, RefinementTallied) else ()


def _after(standing: Standing, outcomes: Iterable[Scored], needs_approval: bool) -> Standing:
    """The standing after these outcomes, or after the one among them that changes its status."""
    status = standing.status
    for outcome in outcomes:
        if standing.status == status:
            standing = refinements.observe(standing, outcome.given, outcome.score, needs_approval)
    return standing


def _is_new(streams: Streams, entry: TrialEnvelope, outcome: TaskResult) -> bool:
    if outcome.position <= entry.facts.upto or outcome.arm.since != entry.facts.since:
        return False
    if any(one.episode == outcome.episode_position for one in _recent(entry)):
        return True
    marks = (event.envelope.facts for event in read_stream(streams, outcome.assignment.stream))
    return not any(isinstance(m, AssignmentCounted) and m.refinement == entry.facts.refinement for m in marks)


def _outcomes(streams: Streams, told: Envelope[Any]) -> Iterator[TaskResult]:
    if (score := SCORES.get(told.facts.outcome)) is None:
        return
    episode = _first(streams, told.facts.episode) if isinstance(told.facts, EpisodeEvaluated) else told
    if episode is None or not isinstance(facts := episode.facts, EpisodeRecorded):
        return
    named = [_first(streams, facts.assignment)] if facts.assignment else _tied_to(streams, episode.cause)
    own = [drawn for drawn in named if drawn and _is_for(streams, drawn, episode)]
    for drawn, arm in _arms(own).values():
        yield TaskResult(told.position, episode.stream, episode.position, score, drawn, arm)


def _is_for(streams: Streams, drawn: Envelope[Any], episode: Envelope[Any]) -> bool:
    """Whether an episode may count for a draw. The draw must come first, and must not be another user's."""
    if not isinstance(drawn.facts, AssignmentDrawn) or drawn.position > episode.position:
        return False
    if episode.partition in drawn.facts.places:
        return True
    home = _first(streams, episode.partition)
    return home is not None and isinstance(home.facts, NameBound) and home.facts.parent == drawn.partition


def _arms(assignments: Iterable[Drawn]) -> dict[str, tuple[Drawn, Arm]]:
    """Find the first draw of each refinement."""
    first: dict[str, tuple[Drawn, Arm]] = {}
    for drawn in assignments:
        for arm in drawn.facts.arms:
            first.setdefault(arm.refinement, (drawn, arm))
    return first


def _tied_to(streams: Streams, run: str) -> Iterator[Drawn]:
    for stream in _streams_of(run):
        if (drawn := _first(streams, stream)) is None:
            return
        yield drawn


def _streams_of(run: str) -> Iterator[str]:
    return (refinements.stream_beside(run, f"assignment {n}") for n in range(TIED_TO_A_RUN if run else 0))


def _numbered(access: Access, number: int) -> str:
    """A scope's assignments outside runs are numbered from 1, so that finding the newest takes no view."""
    return refinements.stream_beside(access.home, f"assignment {number} of {sorted(access.own_partitions)}")


def _drawn_count(streams: Streams | Batch, access: Access) -> int:
    """How many assignments the scope has drawn outside runs, found by binary search."""

    def is_free(number: int) -> bool:
        return not streams.version(_numbered(access, number))

    bound = 1
    while not is_free(bound):
        bound *= 2
    return bisect_left(range(1, bound), True, key=is_free)


def _first(streams: Streams, stream: str) -> Envelope[Any] | None:
    event = streams.event(stream, 1)
    return event.envelope if event else None
