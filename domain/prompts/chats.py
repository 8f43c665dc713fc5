"""Stored messages, in any provider's shape, as OpenAI chat messages.

Two keys that only Anthropic knows, `thinking` and `is_error`, are kept until the prompt is written out. So is a
part of the type "media", which holds an image or an attachment in each provider's own form.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from mnemolog.domain.prompts import media
from mnemolog.domain.prompts.markup import without_recalled
from mnemolog.domain.results import Message

Chat = dict[str, Any]
_ALIASES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_ROLES = _ALIASES | {role: role for role in _ALIASES.values()}
_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("tool", "function", "function_call_output", "custom_tool_call_output")
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class _Room:
    """The tokens that one message has left for media. A file that is too large is dropped, and not its message."""

    def __init__(self, tokens: int) -> None:
        self.is_offered, self._left = tokens > 0, tokens

    def take(self, tokens: int) -> bool:
        fits = self.is_offered and tokens <= self._left
        self._left -= tokens if fits else 0
        return fits


def chats_of(message: Message, media_tokens: int = 0) -> list[Chat]:
    """Convert a message: its tool results come first, and then what was said.

    The list is empty for what only its own provider could read, such as reasoning. `media_tokens` is the most that the
    message may spend on media, besides a user's images and OpenAI chat's files.
    """
    fields, room = message.fields, _Room(media_tokens)
    kind = fields.get("role") or fields["type"]
    if kind in _CALLS:
        return [{"role": "assistant", "content": None, "tool_calls": [_call(fields, message.id)]}]
    if kind in _RESULTS:
        answers = fields.get("tool_call_id") or fields.get("call_id")
        return [_result(answers, fields.get("output", message.content), False, room)]
    if kind == "reasoning":
        return []
    blocks = [b for b in message.content if isinstance(b, dict)] if isinstance(message.content, list) else []
    results = [
        _result(b.get("tool_use_id"), b.get("content"), b.get("is_error"), room) for b in _of(blocks, "tool_result")
    ]
    said = _said(message, kind, blocks, room)
    return [*results, said] if said["content"] or "tool_calls" in said else results


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def as_json(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _said(message: Message, kind: str, blocks: list[Chat], room: _Room) -> Chat:
    fields, role = message.fields, _ROLES.get(kind.lower())
    speaker = message.name or (None if role or "role" not in fields else kind)
    content = _content(message.content or fields.get("refusal"), role or "user", room)
    said: Chat = {"role": role or "user", "content": content}
    if content and isinstance(speaker, str):
        # OpenAI refuses most names that people have.
        said |= {"name": speaker} if _NAME.fullmatch(speaker) else {"content": prefixed(speaker, content)}
    if role != "assistant":
        return said
    listed = fields.get("tool_calls")
    calls = [*(listed if isinstance(listed, list) else ()), fields.get("function_call"), *_of(blocks, "tool_use")]
    if calls := [_call(call, f"{message.id}.{n}") for n, call in enumerate(calls) if isinstance(call, dict)]:
        thinking = _of(blocks, "thinking", "redacted_thinking")
        said |= {"content": said["content"] or None, "tool_calls": calls} | ({"thinking": thinking} if thinking else {})
    return said


def prefixed(speaker: str, content: str | list[Chat]) -> str | list[Chat]:
    return f"{speaker}: {content}" if isinstance(content, str) else [media.text_part(f"{speaker}: "), *content]


def _of(blocks: list[Chat], *types: str) -> list[Chat]:
    return [block for block in blocks if block.get("type") in types]


def _call(call: Chat, place: str) -> Chat:
    inner = call.get("function") or call.get("custom")
    function = inner if isinstance(inner, dict) else call
    arguments = next((function[key] for key in ("arguments", "input", "args") if function.get(key) is not None), "{}")
    return {
        "id": str(call.get("call_id") or call.get("id") or f"call_{place[12:].replace('.', '_')}"),
        "type": "function",
        "function": {"name": str(function.get("name") or "tool"), "arguments": as_json(arguments)},
    }


def _result(answers: object, content: Any, failed: object, room: _Room) -> Chat:
    result = {"role": "tool", "tool_call_id": str(answers or ""), "content": _content(content, "tool", room)}
    return {**result, "is_error": True} if failed else result


def _content(content: Any, role: str, room: _Room) -> str | list[Chat]:
    if content is None:
        return ""
    if not isinstance(content, list) or not any(isinstance(block, dict) and "type" in block for block in content):
        return without_recalled(as_json(content)) if content != [] else ""
    parts = [part for block in content for part in _parts(block, role, room) if part.get("text") != ""]
    return text_of(parts) if all(part["type"] == "text" for part in parts) else parts


def _parts(block: Any, role: str, room: _Room) -> Iterator[Chat]:
    kind = str(block.get("type")) if isinstance(block, dict) else ""
    if kind in ("text", "input_text", "output_text", "refusal"):
        yield media.text_part(without_recalled(as_json(block.get("text") or block.get("refusal") or "")))
    elif kind in (*media.IMAGES, *media.ATTACHMENTS):
        yield _media(block, role, room)
    elif not kind.endswith(("tool_use", "tool_result", "thinking")):
        yield media.text_part(without_recalled(as_json(block)))


def _media(block: Chat, role: str, room: _Room) -> Chat:
    """Both providers take media from a user, only Anthropic from a tool, and neither from the assistant or system."""
    kind, mark = block["type"], media.mark_for(block)
    if role == "user" and kind in media.IMAGES and (image := media.chat_image(block)):
        return image
    is_chat_file = role == "user" and kind in media.ATTACHMENTS and kind in block
    if is_chat_file and not room.is_offered:
        return block
    openai, anthropic, tokens = media.forms_of(block)
    if role != "user" and openai and openai["type"] != "text":
        openai = None
    if role not in ("user", "tool"):
        return openai if openai and room.take(tokens) else mark
    if is_chat_file or ((openai or anthropic) and room.take(tokens)):
        openai = block if is_chat_file else openai
        return {"type": "media", "openai": openai or mark, "anthropic": anthropic or mark, "tokens": tokens}
    return mark
