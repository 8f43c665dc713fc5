"""One conversation."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

from mnemolog.domain import limits, message_retraction, records, sessions
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.checkpoints import renewal
from mnemolog.domain.checkpoints.items import SESSION_PREFIX
from mnemolog.domain.errors import Erased, Invalid, LimitExceeded
from mnemolog.domain.labels import Classification, Scope, Trust
from mnemolog.domain.messages import NewMessage, as_fields, new_message
from mnemolog.domain.results import Message, Record
from mnemolog.domain.values import check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.records.similarity import checking
from mnemolog.operations.records.versions import write_record
from mnemolog.operations.sessions import old_threads
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item, items_of

_LAST_VERSION = 2**63 - 1


@operation("session.append", "write")
def append(
    handle: Handle,
    session: str,
    /,
    role: str,
    content: Any,
    *,
    name: str | None = None,
    at: datetime | None = None,
    metadata: dict[str, Any] | None = None,
    subjects: Sequence[str] | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    receipt: str | None = None,
    idempotency_key: str | None = None,
    **fields: Any,
) -> Message:
    """Add a message. Other keywords, such as `tool_calls`, are the provider's and are kept as they are."""
    message = {"role": role, "content": content, **({} if name is None else {"name": name}), **fields}
    ours = {"at": at, "metadata": metadata, "subjects": subjects, "classification": classification}
    checked = new_message({**message, **ours, "purposes": purposes, "trust": trust, "receipt": receipt})
    return _append(handle, session, [checked], idempotency_key)[0]


@operation("session.extend", "write")
def extend(
    handle: Handle,
    session: str,
    /,
    messages: Iterable[Mapping[str, Any] | Any],
    *,
    expected_last: str | None = None,
    replaces: Sequence[str] | None = None,
    idempotency_key: str | None = None,
) -> list[Message]:
    """Add messages in one transaction. Each has the same keys as `append`.

    With `expected_last`, raises `Conflict` unless that is the id of the newest message ("" for none).

    `replaces` has the ids of messages of this session to take back in the same transaction, wherever they stand.
    The new messages, of which there may be none, go at the end and inherit their labels. It is a `Conflict` if one
    has already been taken back.
    """
    if expected_last is not None and not isinstance(expected_last, str):
        raise Invalid(f"expected_last must be a message's id, not {type(expected_last).__name__}.")
    if isinstance(messages, Mapping | str) or not isinstance(messages, Iterable):
        raise Invalid("extend() takes a list of messages. For one message, put it in a list.")
    given = list(islice(messages, limits.BATCH_MESSAGES + 1))
    if len(given) > limits.BATCH_MESSAGES:
        raise LimitExceeded(f"A batch holds up to {limits.BATCH_MESSAGES:,} messages. Use import_messages().")
    checked, size = [], 0
    for index, message in enumerate(given):
        try:
            checked.append(new_message(as_fields(message)))
        except (Invalid, LimitExceeded) as error:
            raise type(error)(f"messages[{index}]: {error}") from None
        size += len(checked[-1].payload)
        limits.enforce("The batch", size, limits.BATCH_BYTES, "bytes", "Split it, or use import_messages().")
    return _append(handle, session, checked, idempotency_key, expected_last, _message_ids(replaces))


@operation("session.messages", "read")
def messages(
    handle: Handle,
    session: str,
    /,
    *,
    limit: int | None = None,
    last: int | None = None,
    after: str | None = None,
    before: str | None = None,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
) -> list[Message]:
    """Messages, oldest first: all, the first `limit` or the `last` few, between the ids `after` and `before`.

    `valid_at` gives those said by then, and `known_at` the session as it was stored then.
    """
    if limit is not None and last is not None:
        raise Invalid("Give limit= or last=, not both.")
    most = arguments.optional_count(limit, "limit") if last is None else arguments.optional_count(last, "last")
    selection = arguments.selection(valid_at=valid_at, known_at=known_at)

    def query(access: Access) -> Reading[list[Message]]:
        if after is None and session.startswith(SESSION_PREFIX):
            log = handle.log
            old_threads.restate(log, filter(None, [log.lookup(sessions.session_name(access.home, session))]))
        gate = Gate(access, selection)
        found = (_layered if access.layers else _page)(
            handle, session, access, gate, after, before, most, last is not None
        )
        return Reading(list(map(handle.present(access).message, found)), found)

    return handle.read(query)[0]


@operation("session.pop", "write", rights=("write", "read"))
def pop(handle: Handle, session: str, /, *, idempotency_key: str | None = None) -> Message | None:
    """Take back the newest message and return it; None if there is none. The log keeps it."""
    events, present = handle.write(lambda batch, access: sessions.pop(batch, access, session), idempotency_key, session)
    for envelope in (event.envelope for event in events):
        if isinstance(envelope.facts, sessions.MessagePopped):
            popped = handle.log.event(envelope.stream, envelope.facts.popped)
            if popped is None or popped.payload is None:
                raise Erased("The message that this call took back has since been erased.")
            return present.message(items_of([popped])[0])
    return None


@operation("session.clear", "write")
def clear(handle: Handle, session: str, /, *, idempotency_key: str | None = None) -> None:
    """Take back every message. The log keeps them."""
    handle.write(lambda batch, access: sessions.clear(batch, access, session), idempotency_key, session)


@operation("session.end", "write")
def end(handle: Handle, session: str, /, *, idempotency_key: str | None = None) -> None:
    """Close the session. Its messages can still be read and searched, but not changed."""
    handle.write(lambda batch, access: sessions.end(batch, access, session), idempotency_key, session)


@operation("session.remember", "write", around=checking)
def remember(
    handle: Handle,
    session: str,
    /,
    text: str,
    *,
    key: str | None = None,
    scope: Scope = "session",
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    valid_from: datetime | None = None,
    valid_until: datetime | None = None,
    ttl: timedelta | None = None,
    metadata: dict[str, Any] | None = None,
    importance: float | None = None,
    triple: Sequence[str] | None = None,
    entities: Sequence[str] | None = None,
    supersedes: Sequence[str] | None = None,
    check: bool = False,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """As `Memory.remember`, at this session's scope."""
    change = arguments.change(
        text=arguments.record_text(text), key=key, scope=scope, classification=classification, subjects=subjects,
        sources=sources, valid_from=valid_from, valid_until=valid_until, ttl=ttl, metadata=metadata,
        expected_version=expected_version, purposes=purposes, trust=trust, importance=importance, triple=triple,
        entities=entities, supersedes=supersedes,
    )  # fmt: skip
    return write_record(handle, "remember", records.plan_remember, (change, session), idempotency_key)


def _append(
    handle: Handle,
    session: str,
    messages: list[NewMessage],
    key: str | None,
    last: str | None = None,
    replaces: Sequence[str] = (),
) -> list[Message]:
    def decide(batch: Batch, access: Access) -> None:
        if last is not None:
            sessions.require_last(batch, access, session, last)
        if session.startswith(SESSION_PREFIX):
            renewal.require_originals(batch.streams, (message.payload for message in messages))
        replaced = message_retraction.retract(batch, access, session, replaces) if replaces else ()
        sessions.append(batch, access, session, messages, replaced=replaced)

    inputs = None if key is None else (session, [message.meaning() for message in messages], *replaces)
    events, present = handle.under("append").write(decide, key, inputs)
    if replaces:  # a summary may have been retracted too
        events = [event for event in events if isinstance(event.envelope.facts, sessions.MessageAppended)]
    return list(map(present.message, items_of(events)))


def _message_ids(given: object) -> list[str]:
    if given is None:
        return []
    if not isinstance(given, list | tuple):
        raise Invalid(f"replaces must be a list of messages' ids, not {type(given).__name__}.")
    limits.enforce("replaces", len(given), limits.BATCH_MESSAGES, "ids", "Split it.")
    return list(dict.fromkeys(check_name(message_id, "An id in replaces") for message_id in given))


def _page(
    handle: Handle,
    name: str,
    access: Access,
    gate: Gate,
    after: object,
    before: object,
    most: int | None,
    from_end: bool,
) -> list[Item]:
    session = handle.log.lookup(sessions.session_name(access.home, name))
    low = 0 if after is None else arguments.message_version(after, session, "after")
    high = _LAST_VERSION if before is None else arguments.message_version(before, session, "before")
    return handle.derived.items.query(lambda db: queries.messages(db, gate, session, low, high, most, from_end))


def _layered(
    handle: Handle,
    name: str,
    access: Access,
    gate: Gate,
    after: object,
    before: object,
    most: int | None,
    from_end: bool,
) -> list[Item]:
    """In a fork, a session is what the original had at the fork point, and then what the fork has added."""
    log = handle.log
    low = arguments.page_position(log, access, after, "message")
    high = arguments.page_position(log, access, before, "message") or _LAST_VERSION
    found: list[Item] = []
    for partition, _ in access.layers:
        session = log.lookup(sessions.session_name(partition, name))
        read = partial(queries.messages, gate=gate, session=session, after=0, before=_LAST_VERSION)
        items = handle.derived.items.query(partial(read, limit=None, from_end=False))
        found += (item for item in items if low < item.position < high)
    return found if most is None else found[max(0, len(found) - most) :] if from_end else found[:most]
