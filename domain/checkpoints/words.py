"""Extracts the text of a thread's messages without class and field names, or "ada" would match "response_metadata"."""

from contextlib import suppress
from typing import Any

import msgspec

from mnemolog.domain.bodies import decoder_for
from mnemolog.domain.checkpoints import items, renewal, trees
from mnemolog.domain.checkpoints.chat import chat_of, is_message
from mnemolog.domain.checkpoints.items import Part
from mnemolog.domain.errors import Corrupt
from mnemolog.domain.messages import MessageBody

_BODY_START = b'{"message":{"type":"langgraph'
_MESSAGE_FIELDS = frozenset(
    {"role", "content", "id", "name", "tool_calls", "invalid_tool_calls", "tool_call_id", "status", "artifact"}
    | {"additional_kwargs", "response_metadata", "usage_metadata"}
)


def item_in(payload: bytes | None) -> Part | list[items.StructureRecord] | None:
    """Decode the part or the structure in a message's body, or return None for any other body or a damaged one."""
    if payload is not None and payload.startswith(_BODY_START):
        with suppress(Corrupt):
            fields = decoder_for(MessageBody).decode(payload).message
            return items.from_message(fields, "") if len(fields) == 2 else None
    return None


def content_only(payload: bytes) -> bytes:
    """Replace the part in a body by its content, and a structure by nothing. Any other body is unchanged."""
    if (item := item_in(payload)) is None:
        return payload
    content = content_of(item) if isinstance(item, Part) else []
    return msgspec.json.encode({**msgspec.json.decode(renewal.without_citation(payload)), "message": content})


def content_of(part: Part) -> list[Any]:
    tree = part.tree
    if type(part.overlap) is str and type(tree) is str:
        tree = part.overlap + tree
    elif _is_binary(part.overlap) and _is_binary(tree):
        tree = trees.binary_tree(trees.bytes_of(part.overlap) + trees.bytes_of(tree))
    return [*(part.value if part.keyed else ()), _content(tree)]


def speaker_in(payload: bytes | None) -> str | None:
    """Find the `name` of the user's chat message that a part holds, if it holds one."""
    part = item_in(payload) if payload and b'"name":"' in payload else None
    chat = chat_of(part.tree) if isinstance(part, Part) else None
    return chat.name if chat and chat.role == "user" else None


def is_said(payload: bytes | None) -> bool:
    """Whether this is a part that was stored after its plain message, as an edited message is."""
    return bool(payload and b'"said":true' in payload and getattr(item_in(payload), "said", False))


def is_unreadable(payload: bytes | None) -> bool:
    """Whether the first release stored this through a serializer that only the application has."""
    return bool(payload and b'"unreadable":true' in payload and getattr(item_in(payload), "unreadable", False))


def _content(tree: Any) -> Any:
    if type(tree) is list:
        return list(map(_content, tree))
    if type(tree) is not dict or _is_binary(tree):
        return tree
    if tree.get("$") in ("map", "float"):
        return _content(tree.get("v"))
    fields = trees.arguments_of(tree)
    if type(fields) is not dict or (fields is not tree and "$" in fields):
        return _content(fields)
    if is_message(list(fields)):
        known = [value for name, value in fields.items() if name in _MESSAGE_FIELDS]
        extra = {name: value for name, value in fields.items() if name not in _MESSAGE_FIELDS and name != "type"}
        return _content([*(value for value in known if value not in (None, [], {})), extra])
    return {key: _content(value) for key, value in fields.items()} if fields is tree else _content([*fields.values()])


def _is_binary(tree: Any) -> bool:
    return type(tree) is dict and tree.get("$") == trees.BINARY
