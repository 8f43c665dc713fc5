"""The links from an event to earlier ones. They come from envelopes alone, so they outlive any erasure."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

from mnemolog.domain.carried_keys import KeyCarried
from mnemolog.domain.events import Envelope, Facts
from mnemolog.domain.governance.authors import writers_of
from mnemolog.domain.governance.erasures import ItemsKept
from mnemolog.domain.idempotency import KeyUsed
from mnemolog.domain.ids import split_reference
from mnemolog.domain.imports import ImportStarted
from mnemolog.domain.labels import Labelled
from mnemolog.domain.learning.episodes import EpisodeEvaluated
from mnemolog.domain.links import LinkMade
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Streams
from mnemolog.domain.receipts import AccessRefused, ItemsRead
from mnemolog.domain.record_events import RecordWritten
from mnemolog.domain.runs.lifecycle import RunEvent, RunStarted

F = TypeVar("F", bound=Facts)
ANY_VERSION = 2**62


class Relation(IntEnum):
    """How the stream that a link comes from is related to the link's target. Queries rely on this order."""

    RUN = 0  # a run of the target partition
    PART = 1  # a stream that lives in the target: a partition, a session, a run, a link's end or an episode
    ABOUT = 2  # an event about the target person, or made in the target run or session
    SOURCE = 3  # an event made from versions of the target
    KEY = 4  # an idempotency key, which holds a hash of the target. One with no content is linked to its run.
    GRANT = 5  # a grant of the target tenant
    ERASURE = 6  # an erasure in the target tenant. Each is also linked to "", which lists those of all tenants.
    # The next two are what reading leaves behind.
    READ = 7  # a read receipt for versions of the target
    TRACE = 8  # a read receipt, a refusal or a name that lives in the target
    # These tie an item to the target less firmly, so an erasure judges each one.
    AUTHOR = 9  # a stream with content that the target person or agent wrote. Its version is always 0.
    OUTPUT = 10  # an item written in the target run or citing the target receipt, or a review of the target erasure
    UNATTRIBUTED = 11  # a shared record that the target wrote in format 1, which doesn't say through whose handle


_FILED = {"run.started": Relation.RUN, "grant.issued": Relation.GRANT, "erasure.started": Relation.ERASURE}


class LineageLink(NamedTuple):
    """A link from one version of `stream` to the versions of `target` from `first` to `last`."""

    target: str
    relation: int
    stream: str
    version: int
    first: int = 0
    last: int = ANY_VERSION


def started_as(streams: Streams, stream: str, kind: type[F]) -> Envelope[F] | None:
    """Return a stream's first envelope if it is of this kind. The stream may be the empty id."""
    first = streams.event(stream, 1) if stream else None
    return first.envelope if first and isinstance(first.envelope.facts, kind) else None


def links_of(envelope: Envelope[Any]) -> Iterator[LineageLink]:
    facts, own = envelope.facts, (envelope.stream, envelope.version)
    trace = isinstance(facts, ItemsRead | AccessRefused | NameBound)
    if envelope.version == 1:
        relation = Relation.TRACE if trace else _relation_to_partition(envelope)
        yield from (
            LineageLink(parent, relation, *own) for parent in _parents(envelope) if parent not in ("", envelope.stream)
        )
        if relation == Relation.ERASURE:
            yield LineageLink("", relation, *own)
    for person in envelope.subjects:
        yield LineageLink(person, Relation.TRACE if trace else Relation.ABOUT, *own)
    for source in envelope.sources:
        stream, version = split_reference(source)
        yield LineageLink(stream, Relation.SOURCE, *own, version, version)
    if isinstance(facts, ItemsRead | KeyUsed):
        relation = Relation.READ if trace else Relation.KEY
        yield from (LineageLink(stream, relation, *own, first, last) for stream, first, last in facts.spans)
        if not trace and not facts.spans and envelope.cause:
            yield LineageLink(envelope.cause, Relation.KEY, *own, 1, 1)
    elif facts.TYPE == "artifact.registered":
        yield from (LineageLink(maker, Relation.ABOUT, *own) for maker in (envelope.cause, facts.session) if maker)
    yield from _loose_links_of(envelope)


def _loose_links_of(envelope: Envelope[Any]) -> Iterator[LineageLink]:
    facts = envelope.facts
    for writer in writers_of(envelope):
        yield LineageLink(writer, Relation.AUTHOR, envelope.stream, 0)
    if type(facts) is RecordWritten and facts.written_for is None and _is_shared_statement(envelope):
        yield LineageLink(envelope.actor, Relation.UNATTRIBUTED, envelope.stream, envelope.version)
    if isinstance(facts, ItemsKept):
        yield from (LineageLink(erasure, Relation.OUTPUT, envelope.stream, 1) for erasure in facts.erasures)
    elif isinstance(facts, ImportStarted) or (envelope.body_hash and isinstance(facts, RunEvent)):
        # The messages of an import and the steps of an added run are reached through their first event.
        if envelope.cause not in ("", envelope.stream):
            yield LineageLink(envelope.cause, Relation.OUTPUT, envelope.stream, envelope.version)
    elif envelope.body_hash and isinstance(facts, Labelled) and not facts.TYPE.startswith("step."):
        run = "" if getattr(facts, "imported", False) else envelope.cause
        for reader in filter(None, (run, getattr(facts, "receipt", ""))):
            yield LineageLink(reader, Relation.OUTPUT, envelope.stream, envelope.version)


def _is_shared_statement(envelope: Envelope[RecordWritten]) -> bool:
    """Whether a record is shared and in its writer's own words.

    A record that has sources, or that was learnt from episodes, is tied to people through those instead.
    """
    facts = envelope.facts
    is_stated = not envelope.sources and facts.form in (None, "block", "entry", "document")
    return is_stated and bool(envelope.actor) and facts.scope in ("agent", "project", "global")


def _relation_to_partition(envelope: Envelope[Any]) -> Relation:
    return _FILED.get(envelope.facts.TYPE, Relation.PART)


def _parents(envelope: Envelope[Any]) -> set[str]:
    facts = envelope.facts
    parents = {envelope.partition, *(getattr(facts, name, "") for name in ("session", "run"))}
    if isinstance(facts, NameBound | RunStarted):
        parents.add(facts.parent)
    elif isinstance(facts, LinkMade):
        parents |= {facts.source, facts.target}
    elif isinstance(facts, EpisodeEvaluated):
        parents.add(facts.episode)
    elif isinstance(facts, KeyCarried):
        parents.add(facts.record)
    if facts.TYPE.startswith("step.") or isinstance(facts, ItemsRead):
        parents.add(envelope.cause)
    return parents
