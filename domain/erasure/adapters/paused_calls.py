"""The tool calls that a paused Pydantic AI conversation waits on, which repeat a part of one of its messages.

The adapter keeps them in an entry of their own. The first release kept them in the conversation's record, without which
the conversation can't be loaded. So only the versions of such a record that hold the calls are erased.
"""

from collections.abc import Container, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Event
from mnemolog.domain.record_events import RecordWritten
from mnemolog.domain.values import encode

_ENTRY_PATH = b'"path":["pydantic-ai","paused"'
_RECORD_PATH = b'"path":["pydantic-ai","conversations"'
_FIELD = "deferred_tool_requests"


def calls_made(message: Event) -> Iterator[bytes]:
    whole = body_of(message).message.get("message")
    return _calls(whole.get("parts") if isinstance(whole, dict) else None)


def may_hold_calls(event: Event) -> bool:
    """Whether the event is a version of a conversation's record, or of the entry that holds its paused calls."""
    is_record = isinstance(event.envelope.facts, RecordWritten)
    return is_record and (_ENTRY_PATH in (event.payload or b"") or is_conversation_record(event))


def is_conversation_record(event: Event) -> bool:
    return _RECORD_PATH in (event.payload or b"")


def waits_on(event: Event, calls: Container[bytes]) -> bool:
    match body_of(event).metadata if may_hold_calls(event) else None:
        case {"value": {"record": {"deferred_tool_requests": dict(waiting)}}} | {"value": dict(waiting)}:
            return any(call in calls for kind in ("calls", "approvals") for call in _calls(waiting.get(kind)))
    return False


def unpause(batch: Batch, record: str, calls: Container[bytes]) -> None:
    """If a conversation still waits on one of these calls, give its record a new version that waits on nothing."""
    newest = batch.streams.event(record, batch.version(record))
    if newest is None or not waits_on(newest, calls):
        return
    old, body = newest.envelope, body_of(newest)
    value = body.metadata["value"]
    body = replace(body, metadata=body.metadata | {"value": value | {"record": value["record"] | {_FIELD: None}}})
    origin = Origin(old.tenant, old.actor, old.grant)
    batch.add(origin, old.partition, record, old.facts, encode(body, "The record"), old.subjects)


def _calls(parts: Any) -> Iterator[bytes]:
    """Yield each call's id, tool and arguments. An id alone won't do: some providers count from zero in each chat."""
    for part in parts if isinstance(parts, list) else ():
        if isinstance(part, dict) and part.get("part_kind") == "tool-call":
            yield msgspec.json.encode(list(map(part.get, ("tool_call_id", "tool_name", "args"))), order="sorted")
