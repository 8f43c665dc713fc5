"""The section of what a search finds for the question."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.forming.summaries import summary_streams
from mnemolog.domain.ids import reference
from mnemolog.domain.prompts.markup import is_recalled, same_words
from mnemolog.domain.prompts.material import Entry, Excerpt, references_of
from mnemolog.domain.results import Message, Record
from mnemolog.engine import arguments
from mnemolog.operations.context.sources import Sources
from mnemolog.operations.search import retrieval
from mnemolog.projections.items.rows import MESSAGE, Item
from mnemolog.projections.search.passages import best_passage

if TYPE_CHECKING:
    from mnemolog.projections.search.ranking import Ranked

_SEARCHES = 3
_SPARE_HITS = 10


def recalled(sources: Sources) -> list[Entry]:
    """The search's hits. There are more than `k`, since only the budget decides which of them the history holds."""
    request = sources.request
    hits = _hits(sources) if request.k else []
    if not hits or hits[0].score < request.min_score:
        return []
    summaries = summary_streams(sources.handle.log, sources.parts)
    return [
        _entry(sources, h.item) for h in hits if h.score >= request.min_score / 2 and h.item.stream not in summaries
    ]


def _hits(sources: Sources) -> "list[Ranked]":
    """Search for the question. It searches again if it found a copy of the question, or mostly the history itself."""
    request, question = sources.request, same_words(sources.request.query)
    selection = arguments.selection(kinds=request.kinds, where=request.where, min_trust=request.min_trust)
    history = {message.id: message.text for message in (*sources.head, *sources.tail)}
    # A stored copy of the question matches it perfectly. Scores are relative to the best, so it would skew them all.
    left_out = {sources.positions[id] for id, text in history.items() if _is_echo(text, question)}
    most = request.k + _SPARE_HITS
    for _ in range(_SEARCHES):
        options = retrieval.options(min(most, limits.HITS))
        search = retrieval.Retrieval(
            sources.handle, sources.access, replace(selection, without=tuple(left_out)), options
        )
        hits = search.best(request.query)
        echoes = {h.item.position for h in hits if h.item.kind == MESSAGE and _is_echo(h.item.decoded().text, question)}
        fresh = sum(reference(hit.item.stream, hit.item.version) not in history for hit in hits) - len(echoes)
        is_crowded = len(hits) == most and fresh < request.k
        left_out |= echoes
        if not echoes and not is_crowded:
            break
        most += len(history) + _SPARE_HITS if is_crowded else 0
    sources.warnings += [search.warning] if search.warning else []
    return [hit for hit in hits if hit.item.position not in left_out]


def _is_echo(text: str, question: str) -> bool:
    return is_recalled(text) or (len(text) <= 2 * len(question) + 64 and same_words(text) == question)


def _entry(sources: Sources, item: Item) -> Entry:
    found = sources.present.item(item)
    if isinstance(found, Message):
        return Entry(message=found)
    if isinstance(found, Record):
        return Entry(record=found)
    text = best_passage(item.decoded().text, sources.request.query) or found.name
    date = found.recorded_at.date().isoformat()
    source = {"source": "artifact", "name": found.name, "date": date, "trust": found.trust, "id": found.id}
    return Entry(excerpt=Excerpt(text, source, references_of(found), found.classification))
