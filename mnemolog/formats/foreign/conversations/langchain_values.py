"""LangGraph's serialized values as plain data. The classes that they name are never imported or constructed."""

import base64
import json
from typing import Any

import msgspec
from msgspec.msgpack import Ext

from mnemolog.domain.errors import Invalid
from mnemolog.formats.foreign.conversations.reader import Fields, optional, shaped
from mnemolog.formats.foreign.conversations.tools import calling, result, tool_call

SNAPSHOT = 7
_OBJECTS = range(6)  # extension codes whose data is [module, class, arguments, ...]
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "HumanMessageChunk": "user"}


def decode(encoding: object, data: Any) -> Any:
    """Decode one level: objects stay packed, so that those seen before need not be opened again."""
    if encoding not in ("msgpack", "json"):
        raise Invalid(f"the data is stored as {encoding!r}, which is not read. Save it with the default serializer.")
    try:
        return msgspec.msgpack.decode(data) if encoding == "msgpack" else msgspec.json.decode(data)
    except (ValueError, TypeError, RecursionError) as error:
        raise Invalid(f"the data is damaged ({error}). Restore the file from a backup.") from None


def is_message(value: object) -> bool:
    return isinstance(value, Ext) and b"langchain_core.messages" in bytes(memoryview(value.data)[:40])


def plain(value: object) -> Any:
    try:
        return _plain(value)
    except RecursionError:
        raise Invalid("a message is nested too deeply. Flatten it.") from None


def _plain(value: object) -> Any:
    if isinstance(value, Ext):
        inner = decode("msgpack", value.data)
        return _plain(inner[2] if value.code in _OBJECTS and isinstance(inner, list) and len(inner) > 2 else inner)
    if isinstance(value, dict):
        if "lc" in value and value.get("type") == "constructor" and "kwargs" in value:
            return _plain(value["kwargs"])
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if value is None or isinstance(value, str | int | float) else str(value)


def message_of(value: object) -> tuple[str | None, Fields | None]:
    """Return the id and the message, from any form that a graph accepts. For a `RemoveMessage`, that is None."""
    fields = plain(value)
    if isinstance(fields, str):
        fields = ["user", fields]
    if isinstance(fields, list) and len(fields) == 2:
        fields = {"role": fields[0], "content": fields[1]}
    fields = shaped(fields, dict, "a message")
    kind = shaped(fields.get("role") or fields.get("type"), str, "a message's type")
    id = None if fields.get("id") is None else str(fields["id"])
    return id, None if kind == "remove" else _chat(_ROLES.get(kind, kind), fields)


def _chat(role: str, fields: Fields) -> Fields:
    content = fields.get("content")
    if isinstance(content, dict):
        content = json.dumps(content, ensure_ascii=False)
    if role == "tool":
        return result(fields.get("tool_call_id"), fields.get("name"), content)
    named = {"name": fields["name"]} if fields.get("name") else {}
    calls = [_call(call) for key in ("tool_calls", "invalid_tool_calls") for call in optional(fields, key, list)]
    if calls and isinstance(content, list):  # some providers' calls are there a second time
        content = [block for block in content if not (isinstance(block, dict) and block.get("type") == "tool_use")]
    return (calling(content, *calls) if calls else {"role": role, "content": content}) | named


def _call(value: object) -> Fields:
    call = shaped(value, dict, "a tool call")
    return call if "function" in call else tool_call(call.get("id"), call.get("name"), call.get("args"))
