"""Protection follows the data: a write takes labels from the version before it, from its receipt and from its run.

A command that takes labels from its caller passes them through `resolve`, which notes in the event whatever they
loosen. `carry` then gives the run's labels to every event with content, whichever command made it.

The labels of `sources` are a floor, which no argument lowers. A command applies it first, with `derived`.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Denied
from mnemolog.domain.events import Envelope
from mnemolog.domain.ids import Span
from mnemolog.domain.labels import LEVEL, UNPROTECTED, Labelled, Protection, Trusted, narrowest, strictest
from mnemolog.domain.ports import Streams
from mnemolog.domain.receipts import ItemsRead

L = TypeVar("L", bound=Labelled)
T = TypeVar("T", bound=Trusted)
Subjects = tuple[str, ...]
_PAGE_EVENTS = 500
_FROM_A_JOURNAL = ("step.", "episode.recorded")


class Explicit(NamedTuple):
    """Which labels the caller passed as arguments. Only these can be looser than what the write inherits."""

    classification: bool
    purposes: bool
    subjects: bool

    @classmethod
    def of(cls, classification: object, purposes: object, subjects: object) -> "Explicit":
        """From the arguments themselves, each of which is None if it wasn't given."""
        return cls(classification is not None, purposes is not None, subjects is not None)


def protection_of(envelope: Envelope[Any]) -> Protection:
    return Protection(envelope.facts.classification, envelope.facts.purposes, envelope.subjects)


def derived(facts: L, sources: Sequence[Envelope[Any]]) -> L:
    """What is derived is at least as sensitive as what it came from."""
    return replace(
        facts,
        classification=strictest(facts.classification, *(source.facts.classification for source in sources)),
        purposes=narrowest(facts.purposes, *(source.facts.purposes for source in sources)),
    )


def of_receipt(streams: Streams, receipt: Envelope[ItemsRead]) -> list[Protection]:
    """The labels of what a read returned. Purposes are kept apart, because a caller may overrule ones that clash."""
    inherited = [Protection(receipt.facts.classification)]
    # A receipt doesn't list purposes, so each item has to be read. A tenant that has named none is spared that.
    if receipt.facts.spans and streams.named(receipt.tenant, "purpose"):
        labels = {facts.purposes for facts in labelled_in(streams, receipt.facts.spans)}
        inherited += (Protection(purposes=purposes) for purposes in labels if purposes)
    return inherited


def labelled_in(streams: Streams, spans: Iterable[Span]) -> Iterator[Labelled]:
    for stream, first, last in spans:
        for after in range(first - 1, last, _PAGE_EVENTS):
            events = streams.read(stream, after=after, limit=min(_PAGE_EVENTS, last - after))
            yield from (event.envelope.facts for event in events if isinstance(event.envelope.facts, Labelled))


def resolve(
    access: Access, facts: T, subjects: Subjects, explicit: Explicit, inherited: Sequence[Protection]
) -> tuple[T, Subjects]:
    """Combine a write's own labels with those that it inherits, from `inherited` and from the run that makes it.

    An explicit label replaces the inherited one, and `facts.loosened` keeps what it set aside. The exception is the
    run's subjects: naming more people adds to them, and only an empty list removes them.
    """
    if not inherited and access.run_labels is UNPROTECTED:
        return facts, subjects
    if subjects:
        subjects = _union(subjects, access.run_labels.subjects)
    every = [*inherited, access.run_labels]
    loosened = _set_aside(facts, subjects, explicit, every)
    if loosened != UNPROTECTED:
        _require_reader(access, loosened, every)
        facts = replace(facts, loosened=loosened)
    return tightened(facts, subjects, every)


def tightened(facts: L, subjects: Subjects, inherited: Iterable[Protection]) -> tuple[L, Subjects]:
    """The labels made as strict as all those inherited, except for what `facts.loosened` has set aside."""
    loosened: Protection = getattr(facts, "loosened", None) or UNPROTECTED
    classification, purposes = facts.classification, facts.purposes
    for labels in inherited:
        if LEVEL[labels.classification] > LEVEL[loosened.classification]:
            classification = strictest(classification, labels.classification)
        if not loosened.purposes:
            purposes = narrowest(purposes, labels.purposes)
        subjects = _union(subjects, (person for person in labels.subjects if person not in loosened.subjects))
    return replace(facts, classification=classification, purposes=purposes), subjects


def carry(batch: Batch, access: Access) -> None:
    """Give the labels of the calling run to each event of the batch that holds content."""
    if access.run_labels is UNPROTECTED:
        return
    for index, draft in enumerate(batch.drafts):
        # The steps and the episode of another run hold only what that run held, and already have its labels.
        of_another_run = draft.origin.cause != access.origin.cause and draft.facts.TYPE.startswith(_FROM_A_JOURNAL)
        if draft.payload is not None and isinstance(draft.facts, Labelled) and not of_another_run:
            facts, subjects = tightened(draft.facts, draft.subjects, [access.run_labels])
            batch.drafts[index] = replace(draft, facts=facts, subjects=subjects)


def _set_aside(facts: Labelled, subjects: Subjects, explicit: Explicit, inherited: list[Protection]) -> Protection:
    """The inherited labels that are stricter than the explicit ones."""
    level = strictest(*(labels.classification for labels in inherited))
    is_lowered = explicit.classification and LEVEL[facts.classification] < LEVEL[level]
    own = set(facts.purposes)
    exceeded = (labels.purposes for labels in inherited if not own or not own.issubset(labels.purposes))
    dropped = (person for labels in inherited for person in labels.subjects if person not in subjects)
    return Protection(
        level if is_lowered else "public",
        tuple(sorted(set().union(*exceeded))) if explicit.purposes else (),
        _union((), dropped) if explicit.subjects else (),
    )


def _require_reader(access: Access, loosened: Protection, inherited: list[Protection]) -> None:
    """A token could otherwise open to itself what it may not read."""
    level = strictest(*(labels.classification for labels in inherited))
    advice = "so it can't loosen them. Leave classification=, purposes= and subjects= out."
    if LEVEL[level] > LEVEL[access.clearance]:
        raise Refusal(Denied(f"This write inherits labels above the token's clearance, {advice}"), "clearance")
    if not all(access.serves(labels.purposes) for labels in inherited):
        raise Refusal(Denied(f"This write inherits labels for a purpose that the handle lacks, {advice}"), "purpose")
    if loosened.classification != "public" or loosened.purposes:
        access.demand("read")


def _union(subjects: Subjects, more: Iterable[str]) -> Subjects:
    return tuple(dict.fromkeys((*subjects, *more)))
