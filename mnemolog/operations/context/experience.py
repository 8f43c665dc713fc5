"""The sections of what has been learnt: adopted instructions, and the patterns and episodes that fit the question."""

from mnemolog.domain.ids import reference
from mnemolog.domain.labels import TRUST_LEVEL
from mnemolog.domain.learning import assignments
from mnemolog.domain.prompts.material import Entry, Excerpt
from mnemolog.engine import arguments
from mnemolog.operations.context.sources import Sources
from mnemolog.operations.episodes.finder import Criteria, EpisodeHit, Finder, patterns_for
from mnemolog.operations.episodes.queries import RECENCY
from mnemolog.operations.refinements import finder as refinements

_PATTERNS, _EPISODES = 3, 5
_LEAST_CHARACTERS, _QUOTED_CHARACTERS = 200, 1200


def adopted(sources: Sources) -> list[Entry]:
    """The adopted instructions that fit the task, without those that its assignment withheld."""
    least = TRUST_LEVEL[sources.request.min_trust or "untrusted"]
    request = sources.request
    items = refinements.adopted(sources.handle, sources.access, refinements.Tasks(request.task_type, request.domain))
    if request.assignment is not None:
        withheld = assignments.withheld_by(sources.handle.log, sources.access, request.assignment)
    else:
        withheld = assignments.withheld_from_open_task(sources.handle.log, sources.access) if items else set()
    items = [item for item in items if item.stream not in withheld]
    return [Entry(record=sources.present.record(item)) for item in items if item.trust >= least]


def episodes(sources: Sources) -> list[Entry]:
    """The patterns and episodes that fit the question. Patterns come first, since each stands for many episodes."""
    request, entries = sources.request, list[Entry]()
    kinds = (request.kinds or ("pattern", "episode")) if request.k else ()
    criteria = Criteria(arguments.selection(where=request.where, min_trust=request.min_trust))
    if "pattern" in kinds:
        matched = patterns_for(sources.handle, sources.access, request.query, _PATTERNS, criteria)
        entries += [Entry(record=sources.present.record(item)) for item, _ in matched]
    if "episode" in kinds:
        finder = Finder(sources.handle, sources.access, criteria)
        found = [one for one in finder.relevant(request.query, RECENCY) if one.score >= request.min_score]
        entries += _distinct(found, min(_QUOTED_CHARACTERS, max(_LEAST_CHARACTERS, request.budget // 4)))[:_EPISODES]
        sources.warnings += [finder.warning] if finder.warning and finder.warning not in sources.warnings else []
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
