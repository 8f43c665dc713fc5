"""The section of what a search finds for the question."""

from typing import TYPE_CHECKING

from mnemolog.domain import limits
from mnemolog.domain.ids import reference
from mnemolog.domain.prompts.markup import is_recalled, same_words
from mnemolog.domain.prompts.material import Entry, Excerpt, references_of
from mnemolog.domain.results import Message, Record
from mnemolog.engine import arguments
from mnemolog.operations.context.sources import RetrievalWithout, Turn
from mnemolog.operations.search import retrieval
from mnemolog.projections.items.rows import MESSAGE, Item
from mnemolog.projections.search.passages import best_passage

if TYPE_CHECKING:
    from mnemolog.projections.search.ranking import Ranked

_SEARCHES = 3
_SPARE_HITS = 10


def recalled(turn: Turn) -> list[Entry]:
    """More than `k`, since only fitting knows which of them the history will hold."""
    request = turn.request
    hits = _hits(turn) if request.k else []
    if not hits or hits[0].score < request.min_score:
        return []
    summaries = turn.transcript.summary_streams()
    return [_entry(turn, h.item) for h in hits if h.score >= request.min_score / 2 and h.item.stream not in summaries]


def _hits(turn: Turn) -> "list[Ranked]":
    """Searches again only if it met an echo, or if the history took up the places."""
    request, question = turn.request, same_words(turn.request.query)
    selection = arguments.selection(kinds=request.kinds, where=request.where, min_trust=request.min_trust)
    history = {message.id for message in turn.history}
    left_out = {turn.transcript.positions[m.id] for m in turn.history if _is_echo(m.text, question)}
    most = request.k + _SPARE_HITS
    for _ in range(_SEARCHES):
        options = retrieval.options(min(most, limits.HITS))
        search = RetrievalWithout(turn.handle, turn.access, selection, options, left_out)
        hits = search.best(request.query)
        echoes = {h.item.position for h in hits if h.item.kind == MESSAGE and _is_echo(h.item.decoded().text, question)}
        fresh = sum(reference(hit.item.stream, hit.item.version) not in history for hit in hits) - len(echoes)
        is_crowded = len(hits) == most and fresh < request.k
        left_out |= echoes
        if not echoes and not is_crowded:
            break
        most += len(history) + _SPARE_HITS if is_crowded else 0
    turn.warnings += [search.warning] if search.warning else []
    return [hit for hit in hits if hit.item.position not in left_out]


def _is_echo(text: str, question: str) -> bool:
    return is_recalled(text) or (len(text) <= 2 * len(question) + 64 and same_words(text) == question)


def _entry(turn: Turn, item: Item) -> Entry:
    found = turn.present.item(item)
    if isinstance(found, Message):
        return Entry(message=found)
    if isinstance(found, Record):
        return Entry(record=found)
    text = best_passage(item.decoded().text, turn.request.query) or found.name
    date = found.recorded_at.date().isoformat()
    source = {"source": "artifact", "name": found.name, "date": date, "trust": found.trust, "id": found.id}
    return Entry(excerpt=Excerpt(text, source, references_of(found), found.classification))
