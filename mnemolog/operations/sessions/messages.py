"""The operations on the messages of one session."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from mnemolog.domain import limits, message_retraction, sessions
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.checkpoints import renewal
from mnemolog.domain.checkpoints.items import SESSION_PREFIX
from mnemolog.domain.errors import Erased, Invalid
from mnemolog.domain.labels import Classification, Trust
from mnemolog.domain.messages import NewMessage, as_fields, each_checked, new_message
from mnemolog.domain.results import Message
from mnemolog.domain.values import check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.shared_shapes import MESSAGES
from mnemolog.engine.table import operation
from mnemolog.operations.sessions import old_threads
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item, items_of

_LAST_VERSION = 2**63 - 1


@operation("session.append", "write", sweep="background", always_commits=True)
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
    """Add a message to the session.

    Args:
        role: Who is speaking, such as `user`, `assistant` or `tool`.
        content: What was said: text, or any JSON value that the provider uses, such as a list of blocks.
        name: The name of the speaker, as in a group chat.
        at: When it was said. By default that is now.
        metadata: JSON values of your own, which `where=` can filter on.
        subjects: The users whom it is about. Erasing one of them erases it too.
        classification: How sensitive it is. By default it is `internal`, or as strict as its `receipt` and the calling
            run.
        purposes: The only purposes for which it may be read. By default it inherits those of its `receipt` and the
            calling run.
        trust: How far it can be relied on. By default that depends on the role: a tool's result is `untrusted`, an
            assistant's message `inferred`, and any other `stated`.
        receipt: The read receipt of the search or context that its author had seen. The message inherits the labels of
            what was read.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
        **fields: The provider's other keys, such as `tool_calls`. They are kept as they are.

    Raises:
        Conflict: The session has ended.
    """
    message = {"role": role, "content": content} if name is None else {"role": role, "content": content, "name": name}
    message.update(fields, at=at, metadata=metadata, subjects=subjects, classification=classification)
    message.update(purposes=purposes, trust=trust, receipt=receipt)
    checked = new_message(message)
    return _append(handle, session, [checked], idempotency_key)[0]


@operation("session.extend", "write", action="append", sweep="background", shapes={"messages": MESSAGES})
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
    """Add several messages in one transaction.

    Args:
        messages: Dicts with the same keys as the arguments of `append`, or a provider's own message objects.
        expected_last: The id that the session's newest message must have. An empty string means that it must have no
            message.
        replaces: The ids of messages of this session to take back in the same transaction, wherever they stand. The new
            messages, of which there may be none, go at the end and inherit their labels.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The session has ended, doesn't end with `expected_last`, or has already taken back one of `replaces`.
    """
    if expected_last is not None and not isinstance(expected_last, str):
        raise Invalid(f"expected_last must be a message's id, not {type(expected_last).__name__}.")
    checked, size = [], 0
    for message in each_checked(messages, lambda given: new_message(as_fields(given))):
        checked.append(message)
        size += len(message.payload)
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
    after: Message | str | None = None,
    before: Message | str | None = None,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
) -> list[Message]:
    """List the session's messages, oldest first.

    Args:
        limit: Return only this many of the first messages.
        last: Return only this many of the last messages.
        after: The message to start after, or its id.
        before: The message to stop before, or its id.
        valid_at: Return only the messages that had been said by this time.
        known_at: Return the session as it was stored at this time.
    """
    if limit is not None and last is not None:
        raise Invalid("Give limit= or last=, not both.")
    most = arguments.optional_count(limit, "limit") if last is None else arguments.optional_count(last, "last")
    selection = arguments.selection(valid_at=valid_at, known_at=known_at)

    def query(access: Access) -> Reading[list[Message]]:
        if after is None and session.startswith(SESSION_PREFIX):
            log = handle.log
            old_threads.restate(log, filter(None, [log.lookup(sessions.session_name(access.home, session))]))
        page = _Page(Gate(access, selection), after, before, most, from_end=last is not None)
        found = (_read_in_a_fork if access.layers else _read)(handle, access, session, page)
        return Reading(list(map(handle.present(access).message, found)), found)

    return handle.read(query)[0]


@operation("session.pop", "write", rights=("write", "read"))
def pop(handle: Handle, session: str, /, *, idempotency_key: str | None = None) -> Message | None:
    """Take back the newest message and return it, or return None if there is none. The log keeps it.

    Args:
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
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
    """Take back every message. The log keeps them.

    Args:
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    handle.write(lambda batch, access: sessions.clear(batch, access, session), idempotency_key, session)


@operation("session.end", "write")
def end(handle: Handle, session: str, /, *, idempotency_key: str | None = None) -> None:
    """Close the session. Its messages can still be read and searched, but not changed.

    Args:
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    handle.write(lambda batch, access: sessions.end(batch, access, session), idempotency_key, session)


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
    events, present = handle.write(decide, key, inputs)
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


class _Page(NamedTuple):
    gate: Gate
    after: object
    before: object
    most: int | None
    from_end: bool


def _read(handle: Handle, access: Access, name: str, page: _Page) -> list[Item]:
    session = handle.log.lookup(sessions.session_name(access.home, name))
    low = 0 if page.after is None else arguments.message_version(page.after, session, "after")
    high = _LAST_VERSION if page.before is None else arguments.message_version(page.before, session, "before")
    return handle.derived.items.query(
        lambda db: queries.messages(db, page.gate, session, low, high, page.most, page.from_end)
    )


def _read_in_a_fork(handle: Handle, access: Access, name: str, page: _Page) -> list[Item]:
    """In a fork, a session is what the original had at the fork point, and then what the fork has added."""
    low = arguments.page_position(handle.log, access, page.after, "message")
    high = arguments.page_position(handle.log, access, page.before, "message") or _LAST_VERSION
    whole = partial(queries.messages, gate=page.gate, after=0, before=_LAST_VERSION, limit=None, from_end=False)
    found: list[Item] = []
    for part in sessions.parts_of(handle.log, access, name):
        found += (
            item for item in handle.derived.items.query(partial(whole, session=part)) if low < item.position < high
        )
    return found[max(0, len(found) - page.most) :] if page.from_end and page.most is not None else found[: page.most]
