"""A session is one stream: its name, then its messages and what happened to them."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from mnemolog.domain import inheritance
from mnemolog.domain.access import Access, bind_purposes
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict
from mnemolog.domain.events import Event, Facts, Name
from mnemolog.domain.ids import new_id
from mnemolog.domain.inheritance import Explicit
from mnemolog.domain.labels import UNPROTECTED, Classification, Labelled, Protection, Trusted
from mnemolog.domain.messages import MessageBody, NewMessage
from mnemolog.domain.names import Named, bind_people
from mnemolog.domain.ports import Streams
from mnemolog.domain.receipts import ItemsRead, record_read
from mnemolog.domain.values import encode

_PAGE_EVENTS = 100


class SessionStarted(Facts, frozen=True):
    TYPE = "session.started"
    BODY = Named
    classification: Classification = "internal"  # of its name: that of the item whose write started it

    def binds(self, partition: str, body: Named) -> Name:
        return session_name(partition, body.name)


class MessageAppended(Trusted, frozen=True):
    TYPE = "message.appended"
    BODY = MessageBody
    ALONE = True
    at: int | None = None  # None: when it was recorded
    receipt: str = ""  # the read that the author had seen
    imported: bool = False  # if so, the envelope's cause is the import
    restates: int = 0  # the version of an old LangGraph checkpoint that this is part of. It then ages from `at`.


class MessagePopped(Facts, frozen=True):
    TYPE = "message.popped"
    popped: int
    newest: int  # the version of the message that is now last, or 0: the next pop needs no walk back
    # A message may have been taken back from among the earlier ones, so the next pop does have to look for it.
    has_gaps: bool = False


class SessionCleared(Facts, frozen=True):
    TYPE = "session.cleared"


class SessionEnded(Facts, frozen=True):
    TYPE = "session.ended"


def session_name(partition: str, name: str) -> Name:
    return Name(partition, "session", name)


def parts_of(streams: Streams, access: Access, name: str) -> list[str]:
    """The ids of the streams that make up a session, oldest first. A fork adds one of its own to the original's."""
    return [stream for home in access.homes if (stream := streams.lookup(session_name(home, name)))]


def ensure(batch: Batch, access: Access, name: str) -> str:
    """The session's id, starting the session if it is new."""
    bound = session_name(access.home, name)
    if session := batch.lookup(bound):
        return session
    session = batch.start(new_id(), bound)
    batch.add(access.origin, access.home, session, SessionStarted(), encode(Named(name), "The session's name"))
    return session


def classify_names(batch: Batch) -> None:
    """Give the name of each session that a batch starts the classification of the first item that it puts there."""
    waiting: dict[str, int] = {}
    for index, draft in enumerate(batch.drafts):
        facts = draft.facts
        if isinstance(facts, SessionStarted):
            waiting[draft.stream] = index
        elif waiting and isinstance(facts, Labelled):
            start = waiting.pop(getattr(facts, "session", draft.stream), None)
            if start is not None:
                batch.drafts[start] = replace(batch.drafts[start], facts=SessionStarted(facts.classification))


def append(
    batch: Batch,
    access: Access,
    name: str,
    messages: Sequence[NewMessage],
    imported: bool = False,
    replaced: Sequence[Protection] = (),
) -> None:
    """`replaced` has the labels of the messages that these take the place of."""
    if not messages:
        return
    session = ensure(batch, access, name)
    require_open(batch, session, name)
    origin, home = access.origin, access.home
    receipts: dict[str | None, tuple[str, list[Protection]]] = {None: ("", [*replaced])}
    for message in messages:
        if message.receipt is not None and message.receipt not in receipts:
            receipt, inherited = _receipt(batch, access, message.receipt)
            receipts[message.receipt] = receipt, [*inherited, *replaced]
        receipt, inherited = receipts[message.receipt]
        subjects = bind_people(batch, origin.tenant, message.subjects) if message.subjects else ()
        purposes = bind_purposes(batch, access, message.purposes) if message.purposes else ()
        facts = MessageAppended(
            message.classification or "internal", message.at, receipt, imported, purposes=purposes, trust=message.trust
        )
        if inherited or access.run_labels is not UNPROTECTED:
            explicit = Explicit.of(message.classification, message.purposes, message.subjects)
            facts, subjects = inheritance.resolve(access, facts, subjects, explicit, inherited)
        batch.add(origin, home, session, facts, message.payload, subjects)


def require_last(batch: Batch, access: Access, name: str, expected: str) -> None:
    session = batch.lookup(session_name(access.home, name))
    newest = _newest(batch.head(session)) if session else 0
    if expected != (f"{session}.{newest}" if newest else ""):
        raise Conflict(f"Session {name!r} doesn't end with the message given as expected_last. Read it again.")


def pop(batch: Batch, access: Access, name: str) -> None:
    """Take back the newest message. The caller gets its content, so this is a read too."""
    session = batch.lookup(session_name(access.home, name))
    popped = _newest(batch.head(session)) if session else 0
    require_open(batch, session, name)
    if popped:
        message = access.require(batch.streams, f"{session}.{popped}", "message")
        before = batch.streams.event(session, popped - 1)
        # Each pop passes the mark on, so it is always found in one of these two events.
        if _marks_gaps(before) or _marks_gaps(batch.head(session)):
            newest = next((version for version in standing_versions(batch, session) if version != popped), 0)
            facts = MessagePopped(popped, newest, has_gaps=newest > 0)
        else:
            facts = MessagePopped(popped, _newest(before))
        batch.add(access.origin, access.home, session, facts)
        record_read(batch, access, "pop", ((session, popped, popped),), message.envelope.facts.classification)


def clear(batch: Batch, access: Access, name: str) -> None:
    session = batch.lookup(session_name(access.home, name))
    require_open(batch, session, name)
    if session and _newest(batch.head(session)):
        batch.add(access.origin, access.home, session, SessionCleared())


def end(batch: Batch, access: Access, name: str) -> None:
    session = ensure(batch, access, name)
    if not _has_ended(batch, session):
        batch.add(access.origin, access.home, session, SessionEnded())


def standing_versions(batch: Batch, session: str) -> Iterator[int]:
    """The versions of the messages that had not been taken back before this batch, newest first."""
    head, popped = batch.head(session), set()
    for end in range(head.envelope.version if head else 0, 0, -_PAGE_EVENTS):
        after = max(0, end - _PAGE_EVENTS)
        for event in reversed(batch.streams.read(session, after=after, limit=end - after)):
            facts = event.envelope.facts
            if isinstance(facts, SessionCleared):
                return
            if isinstance(facts, MessagePopped):
                popped.add(facts.popped)
            elif isinstance(facts, MessageAppended) and event.envelope.version not in popped:
                yield event.envelope.version


def _marks_gaps(event: Event | None) -> bool:
    return event is not None and isinstance(event.envelope.facts, MessagePopped) and event.envelope.facts.has_gaps


def _newest(event: Event | None) -> int:
    """The version of the session's last message, just after this event."""
    if event is not None and isinstance(event.envelope.facts, MessageAppended):
        return event.envelope.version
    if event is not None and isinstance(event.envelope.facts, MessagePopped):
        return event.envelope.facts.newest
    return 0


def _has_ended(batch: Batch, session: str) -> bool:
    head = batch.head(session)
    return head is not None and isinstance(head.envelope.facts, SessionEnded)


def require_open(batch: Batch, session: str, name: str) -> None:
    if _has_ended(batch, session):
        raise Conflict(f"Session {name!r} has ended, and its messages can't change. Start a new session.")


def _receipt(batch: Batch, access: Access, receipt: str) -> tuple[str, list[Protection]]:
    """The receipt's id, and the labels that a message inherits from it."""
    envelope = access.require(batch.streams, receipt, "receipt").envelope
    if not isinstance(envelope.facts, ItemsRead):
        raise access.not_found(receipt, "receipt")
    return envelope.stream, inheritance.of_receipt(batch.streams, envelope)
