"""Stores a thread of the first release again as parts, so that one message can be erased from it.

This is called restating. The old checkpoints stay, as duplicates, until anything in their session is erased or expires.
Then they all go.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.bodies import body_of
from mnemolog.domain.checkpoints import first_release, items, trees, words
from mnemolog.domain.checkpoints.index import Index
from mnemolog.domain.checkpoints.packer import ValueName
from mnemolog.domain.checkpoints.writer import Put, PutWrites, Writer
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.messages import MessageBody
from mnemolog.domain.ports import Streams
from mnemolog.domain.sessions import MessageAppended, MessagePopped, SessionCleared, SessionEnded, SessionStarted
from mnemolog.domain.values import encode

_LARGEST_BYTES = 16 * limits.STEP_BYTES  # the first release compressed, so it took values above today's limit


class MessageStamp(NamedTuple):
    """The id and the time of a message whose event is not at hand."""

    reference: str
    recorded_at: int


P = TypeVar("P", MessageStamp, Envelope[Any])


class Restated(NamedTuple):
    """A new message, and the old one whose labels and author it keeps."""

    fields: dict[str, Any]
    original: Envelope[MessageAppended]
    at: int
    is_retracted: bool


def is_old_checkpoint(event: Event) -> bool:
    return event.payload is not None and event.payload.startswith(first_release.BODY_START)


def is_restated(event: Event) -> bool:
    return isinstance(event.envelope.facts, MessageAppended) and bool(event.envelope.facts.restates)


def digest_of(event: Event) -> bytes | None:
    """Hash a restated part, so that it can be recognised in another store that has restated the same thread.

    Its id and its token differ there. The result is None for any other event, and for a part that has been erased.
    """
    part = words.item_in(event.payload) if is_restated(event) else None
    if not isinstance(part, items.Part):
        return None
    return sha256(msgspec.json.encode([event.envelope.facts.restates, event.envelope.facts.at, part.value])).digest()


def is_thread(streams: Streams, stream: str) -> bool:
    """Whether a stream is a session that holds a LangGraph thread."""
    first = streams.event(stream, 1)
    named = body_of(first) if first and isinstance(first.envelope.facts, SessionStarted) else None
    return bool(named and named.name.startswith(items.SESSION_PREFIX))


def needs_restating(session: Sequence[Event]) -> bool:
    waiting = filter(is_old_checkpoint, session[_last_restated(session) :])
    return any(first_release.item_of(body_of(event).message) for event in waiting)


def restated(session: Sequence[Event]) -> list[Restated]:
    """Make the messages that today's saver would have stored for each old checkpoint that isn't restated yet."""
    if not needs_restating(session):
        return []
    done = _last_restated(session)
    live, values = set(_live_versions(session)), first_release.Values()
    threads = {is_live: _Thread[Envelope[Any]]() for is_live in (True, False)}
    found: list[Restated] = []
    for event in session:
        envelope = event.envelope
        if event.payload is None or not isinstance(envelope.facts, MessageAppended):
            continue
        fields, thread = body_of(event).message, threads[is_live := envelope.version in live]
        if (item := first_release.item_of(fields)) is None:
            thread.writer.index.note_plain(fields)
            continue
        state = values.of(item) if isinstance(item, first_release.Saved) else {}
        for message, first in thread.restate(item, state, envelope) if envelope.version > done else ():
            found.append(Restated(message, first, envelope.recorded_at, not is_live))
    return found


def index_of(messages: Iterable[tuple[dict[str, Any], MessageStamp]]) -> Index:
    """Build the index that a thread of the first release would have once restated. Nothing is stored."""
    thread, values = _Thread[MessageStamp](), first_release.Values()
    for fields, place in messages:
        if (item := first_release.item_of(fields)) is None:
            thread.writer.index.note_plain(fields)
        elif isinstance(item, first_release.Dropped):
            thread.writer.index.take(items.structure_message([items.Dropped(item.checkpoints)]), *place)
        else:
            list(thread.restate(item, values.of(item) if isinstance(item, first_release.Saved) else {}, place))
    return thread.writer.index


def append(batch: Batch, session: Sequence[Event], messages: Sequence[Restated]) -> None:
    """Append restated messages, each with its original's labels, author and age. An ended session is ended again."""
    last = session[-1].envelope
    newest = max(_live_versions(session), default=0)
    for message in messages:
        old = message.original
        origin = Origin(old.tenant, old.actor, old.grant, old.cause)
        facts = replace(old.facts, at=message.at, restates=old.version)
        payload = encode(MessageBody(message.fields), "A checkpoint", _LARGEST_BYTES)
        version = batch.add(origin, old.partition, old.stream, facts, payload, old.subjects)
        if message.is_retracted:
            batch.add(origin, old.partition, old.stream, MessagePopped(version, newest))
        else:
            newest = version
    if isinstance(last.facts, SessionEnded):
        batch.add(Origin(last.tenant, last.actor), last.partition, last.stream, SessionEnded())


class _Thread(Generic[P]):
    def __init__(self) -> None:
        self.writer = Writer()
        self._firsts: dict[str, P] = {}

    def restate(
        self, item: first_release.Item, state: dict[str, tuple[str, bytes]], envelope: P
    ) -> Iterator[tuple[dict[str, Any], P]]:
        """Yield each new message, with the old one that first held its content."""
        if isinstance(item, first_release.Dropped):
            yield items.structure_message([items.Dropped(item.checkpoints)]), envelope
            return
        draft = self.writer.draft()
        if isinstance(item, first_release.Written):
            draft.put_writes(PutWrites(item.namespace, item.id, item.task, item.path, item.writes))
        else:
            put = Put(item.namespace, item.id, item.parent, item.checkpoint, item.metadata, state)
            draft.put(put, self.writer.parent((item.namespace, item.parent or "")))
            for channel, value in item.values.items():
                if channel not in state and isinstance(value, first_release.Changes):  # it can still be found
                    draft.packer.opaque(trees.encode(value.own_bytes), ValueName(channel), None, unreadable=False)
        yield from self._stored(draft.messages(), envelope)
        self.writer.commit(draft)
        if isinstance(item, first_release.Saved) and self.writer.is_due_renewal(item.namespace):
            yield from self._stored(self.writer.renewal((item.namespace, item.id)), envelope)
            self.writer.commit_renewal(item.namespace)

    def _stored(self, messages: list[dict[str, Any]], envelope: P) -> Iterator[tuple[dict[str, Any], P]]:
        for message in messages:
            self.writer.index.take(message, envelope.reference, envelope.recorded_at)
            token = items.token_of(message)
            yield message, self._firsts.setdefault(token, envelope) if token else envelope


def _last_restated(session: Sequence[Event]) -> int:
    return max((event.envelope.version for event in session if is_restated(event)), default=0)


def _live_versions(session: Sequence[Event]) -> list[int]:
    live: dict[int, None] = {}
    for envelope in (event.envelope for event in session):
        if isinstance(envelope.facts, MessageAppended):
            live[envelope.version] = None
        elif isinstance(envelope.facts, MessagePopped):
            live.pop(envelope.facts.popped, None)
        elif isinstance(envelope.facts, SessionCleared):
            live.clear()
    return list(live)
