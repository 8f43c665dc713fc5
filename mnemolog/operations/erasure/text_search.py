"""Finding text anywhere in a tenant, to draw up a list for erasure."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from msgspec import Struct

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.actions import Action
from mnemolog.domain.carried_keys import has_a_version
from mnemolog.domain.encodings.archives import WHY_UNREADABLE
from mnemolog.domain.erasure.text_scan import Match, SearchTerms, matches
from mnemolog.domain.erasure.texts import TextReader
from mnemolog.domain.errors import Erased, Invalid
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.erasures import Doubt, item_of
from mnemolog.domain.ids import spans_of
from mnemolog.domain.labels import Classification, strictest
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Streams, read_stream
from mnemolog.domain.runs.steps import StepEvent
from mnemolog.domain.times import to_datetime
from mnemolog.domain.values import check_names, check_text
from mnemolog.engine.arguments import OMITTED
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.presenter import Presenter
from mnemolog.engine.table import operation
from mnemolog.infrastructure.byte_streams import CHUNK_BYTES
from mnemolog.operations.artifacts.blobs import open_blob
from mnemolog.operations.governance.arguments import Name, acting
from mnemolog.operations.sessions import old_threads

FIND = Action("find", ("erase", "read"), sweep="tenant")
_KINDS = {"items.read": "query", "board.noted": "note"}
_UNREADABLE_THREADS = (
    "find could not look inside the LangGraph threads with the session ids {}. The first release stored them through "
    "an encrypting or custom serializer. Check them with that, or erase them."
)
_UNREADABLE_ITEMS = (
    "find could not read all of the items {}, which hold {}. They may hold the terms too. Check them, or erase them."
)


class Found(Struct, frozen=True):
    """An item or a step that `find` or `to_review` lists, with its owner and an excerpt."""

    id: str
    """Pass it, or the whole item, to `erase(items=...)` and `hold(items=...)`."""
    kind: str
    project: str | None
    user: str | None
    agent: str | None
    session: str | None
    run: str | None
    step: int | None
    classification: Classification
    recorded_at: datetime
    excerpt: str
    doubt: Doubt | None = None
    """How the item is linked to what was erased. Only `to_review` sets it."""


@operation("memory.find", "inspect", action=FIND, also="store")
def find(
    handle: Handle, /, terms: str | Sequence[str], *, tenant: Name = OMITTED, whole_words: bool = False
) -> list[Found]:
    """List every item and step that holds all the terms, in any order and any case, oldest first.

    It reads the whole log, so it also finds what has been superseded, forgotten or popped. Its read receipt doesn't
    store the terms. A `UserWarning` names any other item that it could not read whole. A token needs the `erase` and
    `read` rights.

    Args:
        terms: The words to look for. A string is split at spaces, and a list may hold phrases.
        tenant: The tenant to act in. A store uses its default tenant unless one is named, and a `Memory` its own.
        whole_words: Whether a term must stand as a word of its own. By default it also matches inside a longer word.
    """
    wanted, handle = SearchTerms(_checked(terms), whole_words), acting(handle, tenant)

    def query(access: Access) -> Reading[list[Found]]:
        ordered = _search(handle, access, wanted) if access.place.tenant else []
        answer = [found_item(handle, handle.present(access), match) for match in ordered]
        spans = spans_of((envelope.stream, envelope.version) for match in ordered for envelope in match.events)
        return Reading(answer, spans=spans, classification=strictest("public", *(f.classification for f in answer)))

    return handle.read(query)[0]


def _search(handle: Handle, access: Access, terms: SearchTerms) -> list[Match]:
    """Return the first match in each item, oldest first, and warn of whatever could not be searched."""
    visible, reader = partial(is_visible, access), TextReader()
    threads = old_threads.survey(handle.log, visible)
    if threads.unreadable:
        warnings.warn(_UNREADABLE_THREADS.format(", ".join(threads.unreadable)), stacklevel=1)
    found: dict[str, Match] = {}
    for match in matches(handle.log, terms, visible, partial(_chunks, handle.engine), reader):
        if match.events[0].position not in threads.duplicates:
            found.setdefault(item_of(match.events[0]), match)
    unread = (_id_of(handle.log, each) for at, each in reader.unreadable.items() if at not in threads.duplicates)
    if missed := [item for item in dict.fromkeys(unread) if item not in found]:
        warnings.warn(_UNREADABLE_ITEMS.format(", ".join(missed), WHY_UNREADABLE), stacklevel=1)
    return sorted(found.values(), key=lambda match: match.events[0].position)


def _id_of(streams: Streams, envelope: Envelope[Any]) -> str:
    """Return the id of an event's item. A step is listed by the id of its start."""
    if isinstance(envelope.facts, StepEvent):
        journal = (event.envelope for event in read_stream(streams, envelope.stream))
        envelope = next(each for each in journal if each.facts.step == envelope.facts.step)
    return item_of(envelope)


def _checked(terms: object) -> tuple[str, ...]:
    if isinstance(terms, str):
        limits.enforce("terms", len(terms), limits.QUERY_CHARACTERS, "characters", "Give fewer.")
        terms = check_text(terms, "terms").split()
    checked = check_names(terms, "terms")
    if not checked or not all(map(str.strip, checked)):
        raise Invalid("An empty term would match everything. Give at least one word.")
    return checked


def is_visible(access: Access, envelope: Envelope[Any]) -> bool:
    """Whether a search may show an event. A handle that names no project sees the whole tenant, if its grant does."""
    whole = access.is_tenant_wide and not access.address.project
    return (
        envelope.tenant == access.place.tenant
        and (whole or envelope.partition in access.partitions)
        and access.clears(_classification(envelope))
        and access.serves(getattr(envelope.facts, "purposes", ()))
    )


def _classification(envelope: Envelope[Any]) -> Classification:
    return getattr(envelope.facts, "classification", "public")


def _chunks(engine: Engine, event: Event) -> Iterator[bytes]:
    with suppress(Erased), open_blob(engine, event.envelope.stream, event.envelope.version) as file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")


def found_item(handle: Handle, present: Presenter, match: Match) -> Found:
    envelope = match.events[0]
    facts, owners = envelope.facts, _owners(handle.log, envelope.partition)
    kind = _KINDS.get(facts.TYPE) or facts.TYPE.partition(".")[0]
    session = envelope.stream if kind in ("message", "session") else getattr(facts, "session", "")
    run = envelope.stream if kind == "run" else getattr(facts, "run", envelope.cause)
    # A hold can have kept a later version from the erasure that took the first.
    is_whole = facts.ALONE or ((first := handle.log.event(envelope.stream, 1)) and first.payload is not None)
    is_whole = is_whole or has_a_version(handle.log, envelope.stream)  # a record's first version can expire alone
    project, user, agent = (present.name(owners.get(role, "")) for role in ("project", "member", "agent"))
    where = (project, user, agent, present.name(session), present.name(run), facts.step if kind == "step" else None)
    item, level = item_of(envelope) if is_whole else envelope.reference, _classification(match.events[-1])
    return Found(item, kind, *where, level, to_datetime(envelope.recorded_at), match.excerpt)


def _owners(streams: Streams, partition: str) -> dict[str, str]:
    """Return a partition and those above it, by their kinds. A fork's partition is its run, which lies in another."""
    owners: dict[str, str] = {}
    while partition and (first := streams.event(partition, 1)):
        if isinstance(facts := first.envelope.facts, NameBound):
            owners[facts.kind], partition = partition, facts.parent
        else:
            partition = first.envelope.partition
    return owners
