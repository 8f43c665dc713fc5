"""Writing a prompt out for each provider's client."""

import re
from collections import defaultdict, deque
from typing import Any

import msgspec

from mnemolog.domain.prompts import media
from mnemolog.domain.prompts.chats import Chat, prefixed, text_of

OPENER: Chat = {"role": "user", "content": "(continued)"}
_NOT_IN_AN_ID = re.compile(r"[^A-Za-z0-9_-]")


def needs_opener(chats: list[Chat]) -> bool:
    """Whether the first turn is the assistant's. Anthropic wants it to be the user's."""
    return next((chat["role"] for chat in chats if chat["role"] != "system"), None) == "assistant"


def for_openai(chats: list[Chat]) -> list[Chat]:
    kept = ({key: value for key, value in chat.items() if key not in ("thinking", "is_error")} for chat in chats)
    return [chat | {"content": _openai_content(chat["content"])} for chat in kept]


def _openai_content(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    parts = [part["openai"] if part["type"] == "media" else part for part in content]
    return text_of(parts) if all(part["type"] == "text" for part in parts) else parts


def for_anthropic(chats: list[Chat]) -> dict[str, Any]:
    turns: list[Chat] = []
    ids = _Ids()
    for chat in [OPENER, *chats] if needs_opener(chats) else chats:
        if chat["role"] == "system" or not (blocks := _blocks(chat, ids)):
            continue
        role = "assistant" if chat["role"] == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    system = [{"type": "text", "text": text_of(c["content"])} for c in chats if c["role"] == "system"]
    system = [block for block in system if block["text"].strip()]
    return {"system": system, "messages": turns} if system else {"messages": turns}


class _Ids:
    """Anthropic wants each call's id to be unique. The first use keeps its id, so a cached prefix stays valid."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}
        self._waiting: defaultdict[str, deque[str]] = defaultdict(deque)

    def of_call(self, given: str) -> str:
        base = unique = _NOT_IN_AN_ID.sub("_", given)
        while unique in self._uses:
            self._uses[base] += 1
            unique = f"{base}_{self._uses[base]}"
        self._uses[unique] = 1
        self._waiting[given].append(unique)
        return unique

    def of_result(self, given: str) -> str:
        return self._waiting[given].popleft()


def _blocks(chat: Chat, ids: _Ids) -> list[Chat]:
    content = chat["content"] or ""
    if chat["role"] == "tool":
        if isinstance(content, list):
            content = [b for b in map(_block, content) if b["type"] != "text" or b["text"].strip()]
        result = {"type": "tool_result", "tool_use_id": ids.of_result(chat["tool_call_id"]), "content": content}
        return [{**result, "is_error": True} if chat.get("is_error") else result]
    content = prefixed(chat["name"], content) if "name" in chat else content
    said = [{"type": "text", "text": content}] if isinstance(content, str) else map(_block, content)
    calls = [
        {"type": "tool_use", "id": ids.of_call(call["id"]), "name": call["function"]["name"], "input": _input(call)}
        for call in chat.get("tool_calls", ())
    ]
    return [*chat.get("thinking", ()), *(b for b in said if b["type"] != "text" or b["text"].strip()), *calls]


def _block(part: Chat) -> Chat:
    if part["type"] == "media":
        return dict(part["anthropic"])
    if part["type"] == "image_url":
        return media.anthropic_image(part)
    return media.text_part(part["text"]) if part["type"] == "text" else media.mark_for(part)


def _input(call: Chat) -> Chat:
    """Anthropic wants a call's input to be an object, whatever the model wrote."""
    arguments = call["function"]["arguments"]
    try:
        return msgspec.json.decode(arguments or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {"input": arguments}
