"""Showing what resembles a text, on request or as it is written."""

from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.errors import Invalid
from mnemolog.domain.record_events import RecordBody
from mnemolog.domain.results import Record, Similar
from mnemolog.domain.values import check_count
from mnemolog.engine import arguments, pipeline
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.operation import Call
from mnemolog.engine.table import operation
from mnemolog.engine.transport import Transport
from mnemolog.operations.search import retrieval
from mnemolog.projections.items import graph
from mnemolog.projections.items.gate import Gate, Selection
from mnemolog.projections.items.rows import RECORD, Item
from mnemolog.projections.search.likeness import Likeness, likeness

_CANDIDATES = 30


@operation("memory.similar", "read", action="search")
def similar(
    handle: Handle,
    /,
    text: str,
    k: int = 5,
    *,
    triple: Sequence[str] | None = None,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
) -> list[Similar]:
    """List the current records that repeat a text, seem to contradict it, or are near it, in that order.

    Args:
        text: The text to compare them with.
        k: The most results to return.
        triple: The text's fact as a subject, relation and object. A record with the same first two and another object
            conflicts with it.
        valid_at: Answer with what was true at this time. By default that is now.
        known_at: Answer with only what had been recorded by this time.
    """
    change = arguments.change(text=arguments.record_text(text), triple=triple)
    new, most = RecordBody(text, triple=change.triple or None), check_count(k, "k", 1)
    selection = arguments.selection(kinds=[RECORD], valid_at=valid_at, known_at=known_at)

    def query(access: Access) -> Reading[list[Similar]]:
        found, present = _alike(handle, access, selection, new, most), handle.present(access)
        answer = [Similar(*guess, present.record(item)) for guess, item in found]
        return Reading(answer, [item for _, item in found])

    return handle.read(query)[0]


def checking(transport: Transport, call: Call[Record], proceed: Callable[..., Record]) -> Record:
    """Carry out `check=True`. The look comes first, so that if it fails nothing has been written."""
    check = call.arguments["check"]
    if check is False:
        return proceed()
    if check is not True:
        raise Invalid(f"check must be True or False, not {type(check).__name__}.")
    found = pipeline.run(transport, similar.bind(call.arguments["text"], triple=call.arguments["triple"]))
    record = proceed(check=False)
    dealt_with = (record.id, *record.supersedes)
    return replace(record, similar=tuple(one for one in found if one.record.id not in dealt_with))


def _alike(
    handle: Handle, access: Access, selection: Selection, new: RecordBody, most: int
) -> list[tuple[Likeness, Item]]:
    options = retrieval.options(max(most, _CANDIDATES))
    ranked = retrieval.Retrieval(handle, access, selection, options).best(new.text[: limits.QUERY_CHARACTERS])
    cosines = {hit.item.position: hit.signals["meaning"].raw for hit in ranked if "meaning" in hit.signals}
    items = {hit.item.position: hit.item for hit in ranked}
    if triple := new.triple:
        gate = Gate(access, selection)
        named = handle.derived.items.query(lambda db: graph.naming(db, gate, triple[0], triple[1], options.k))
        items |= {item.position: item for item in named}
    guesses = ((likeness(new, item.decoded(), cosines.get(at, 0.0)), item) for at, item in items.items())
    found = [(guess, item) for guess, item in guesses if guess]
    order = ("duplicate", "conflict", "related")
    return sorted(found, key=lambda one: (order.index(one[0].verdict), -one[0].score, -one[1].position))[:most]
