"""A step's values. Messages, records and decisions in them are stored as references, and read back through the gate."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased, Invalid
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance import holds
from mnemolog.domain.governance.proposals import ProposalMade, ProposalReviewed
from mnemolog.domain.ids import spans_of
from mnemolog.domain.labels import Labelled, strictest
from mnemolog.domain.results import Decision, Hit, Hits, Message, Proposal, Record, hit_of, moved_lines
from mnemolog.domain.runs import typed
from mnemolog.domain.runs.lifecycle import RunDecided
from mnemolog.domain.runs.typed import Encoder, Tree, tagged
from mnemolog.domain.runs.within import Within
from mnemolog.domain.timeline import has_expired
from mnemolog.domain.times import EARLIEST, to_datetime
from mnemolog.domain.values import check_text, encode
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.presenter import Presenter
from mnemolog.engine.runs.held_runs import HeldRuns
from mnemolog.engine.transport import Transport
from mnemolog.projections.items.rows import items_of

ITEM = "item"
# For each type that an event can give back whole, that event's reference.
REFERENCES: dict[type, Callable[[Any], str]] = {
    Message: lambda message: message.id,
    Record: lambda record: f"{record.id}.{record.version}",
    Proposal: lambda proposal: f"{proposal.id}.{proposal.version}",
    Decision: lambda decision: decision.id,
}


class Encoded:
    """A value that another process has already made a tree of."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree


def encoder(what: str, *, modules: bool = True, cited: list[str] | None = None) -> Encoder:
    """`cited` is filled with the references that are written."""

    def special(value: Any, encoder: Encoder) -> Tree:
        if reference_of := REFERENCES.get(type(value)):
            if cited is not None:
                cited.append(reference_of(value))
            return tagged(ITEM, reference_of(value))
        if type(value) is Encoded:
            return value.tree
        if type(value) is Hit:
            moved = [lines] if (lines := moved_lines(value)) else []
            return tagged("hit", encoder.tree([value.item, value.score, value.explanation, *moved]))
        if type(value) is Hits:
            return tagged("hits", encoder.tree([list(value), value.receipt, value.scope, value.warning]))
        return None

    return Encoder(what, special, modules=modules)


def text_of(tree: Tree, what: str) -> bytes:
    return encode(tree, what, limits.STEP_BYTES)


def revive(
    transport: Transport, within: Within | None, text: bytes, use: Callable[[Tree, Callable[[Tree], Any]], Any]
) -> Any:
    """Call `use` with a recorded tree and a function that revives trees. Items come back as they were then."""
    tree = msgspec.json.decode(text)
    references = list(dict.fromkeys(_references(tree))) if b'"$":"item"' in text else []
    items = dict(zip(references, transport.run_store.items(within, references), strict=True)) if references else {}

    def special(tag: str, value: Any) -> Any:
        return items[value] if tag == ITEM else _special(tag, value)

    return use(tree, lambda part: typed.revive(part, special))


def read_items(handle: Handle, references: Sequence[str]) -> list[Any]:
    def query(access: Access) -> Reading[list[Any]]:
        events = [_event(handle, access, reference) for reference in references]
        read = [event.envelope for event in events]
        _require_held(handle, access, [envelope for envelope in read if has_expired(envelope, access.clock)])
        present = handle.present(replace(access, clock=EARLIEST))  # any that has expired is a held run's to see
        levels = (envelope.facts.classification for envelope in read if isinstance(envelope.facts, Labelled))
        spans = spans_of((envelope.stream, envelope.version) for envelope in read)
        items = [_presented(present, event) for event in events]
        return Reading(items, spans=spans, classification=strictest("public", *levels))

    return handle.under("replay").read(query)[0]


def _references(tree: Tree) -> Iterator[str]:
    if type(tree) is dict and tree.get("$") == ITEM:
        yield check_text(tree.get("v"), "A recorded reference")
    elif type(tree) in (dict, list):
        for child in tree.values() if type(tree) is dict else tree:
            yield from _references(child)


def _special(tag: str, value: Any) -> Any:
    if tag == "hit":
        return hit_of(*value)
    if tag == "hits":
        return Hits(*value)
    raise Invalid(f"The recording holds a value of the unknown kind {tag[:40]!r}. Upgrade Mnemolog.")


def _event(handle: Handle, access: Access, reference: str) -> Event:
    event = access.require(handle.log, reference, "item")
    if event.envelope.body_hash and event.payload is None:
        raise Erased(f"The run read {reference}, which has since been erased or has passed its retention.")
    return event


def _require_held(handle: Handle, access: Access, expired: list[Envelope[Any]]) -> None:
    """What is past its ttl comes back only to a run that refers to it and is under a hold."""
    if not expired:
        return
    held = HeldRuns(handle.log, handle.derived.lineage, holds.in_force(handle.log, access.place.tenant))
    for envelope in expired:
        if not held.holds_on_run(access.origin.cause) & held.holds_through_runs(envelope):
            raise Erased(f"The run read {envelope.reference}, which has since expired.")


def _presented(present: Presenter, event: Event) -> Any:
    envelope = event.envelope
    if isinstance(envelope.facts, RunDecided):
        remark, at = body_of(event), to_datetime(envelope.recorded_at)
        note = remark.text if remark else None
        return Decision(envelope.reference, envelope.facts.approved, present.name(envelope.actor), note, at)
    if isinstance(envelope.facts, ProposalMade | ProposalReviewed):
        return present.proposal(event)
    for item in items_of([event]):
        return present.item(item)
    raise Invalid(f"The recording refers to {envelope.reference}, which is not an item.")
