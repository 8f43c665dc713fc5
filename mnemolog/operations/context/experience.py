"""The sections of what has been learnt: adopted instructions, and the patterns and episodes that fit the question."""

from mnemolog.domain.ids import reference
from mnemolog.domain.labels import TRUST_LEVEL
from mnemolog.domain.learning import assignments
from mnemolog.domain.prompts.material import Entry, Excerpt, Request
from mnemolog.engine import arguments
from mnemolog.operations.context.sources import Turn
from mnemolog.operations.episodes.finder import Criteria, EpisodeHit, Finder, patterns_for
from mnemolog.operations.episodes.queries import RECENCY
from mnemolog.operations.refinements import finder as refinements

_MOST_TOKENS = 1500
_PATTERNS, _EPISODES = 3, 5
_LEAST_CHARACTERS, _QUOTED_CHARACTERS = 200, 1200


def ceiling(request: Request, share: float) -> int:
    return min(int(share * request.budget), _MOST_TOKENS)


def adopted(turn: Turn) -> list[Entry]:
    least = TRUST_LEVEL[turn.request.min_trust or "untrusted"]
    request = turn.request
    items = refinements.adopted(turn.handle, turn.access, refinements.Tasks(request.task_type, request.domain))
    if request.assignment is not None:
        withheld = assignments.withheld_by(turn.handle.log, turn.access, request.assignment)
    else:
        withheld = assignments.withheld_from_open_task(turn.handle.log, turn.access) if items else set()
    items = [item for item in items if item.stream not in withheld]
    return [Entry(record=turn.present.record(item)) for item in items if item.trust >= least]


def experience(turn: Turn) -> list[Entry]:
    """Patterns first: each speaks for many episodes."""
    request, entries = turn.request, list[Entry]()
    kinds = (request.kinds or ("pattern", "episode")) if request.k else ()
    criteria = Criteria(arguments.selection(where=request.where, min_trust=request.min_trust))
    if "pattern" in kinds:
        matched = patterns_for(turn.handle, turn.access, request.query, _PATTERNS, criteria)
        entries += [Entry(record=turn.present.record(item)) for item, _ in matched]
    if "episode" in kinds:
        finder = Finder(turn.handle, turn.access, criteria)
        found = [one for one in finder.relevant(request.query, RECENCY) if one.score >= request.min_score]
        entries += _distinct(found, min(_QUOTED_CHARACTERS, max(_LEAST_CHARACTERS, request.budget // 4)))[:_EPISODES]
        turn.warnings += [finder.warning] if finder.warning and finder.warning not in turn.warnings else []
    return entries


def _distinct(found: list[EpisodeHit], characters: int) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for item, episode, _ in found:
        outcome = f"{episode.outcome} ({episode.failure})" if episode.failure else episode.outcome
        text = f"{episode.text[:characters]}\nOutcome: {outcome}"
        source = {"source": "episode", "date": episode.at.date().isoformat(), "trust": episode.trust, "id": episode.id}
        excerpt = Excerpt(text, source, (reference(item.stream, item.version),), episode.classification)
        entries.setdefault(text, Entry(excerpt=excerpt))
    return list(entries.values())
