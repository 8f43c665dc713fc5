"""Pydantic AI's messages as JSON, and as the messages of a session."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai.conversation_store import ConversationEntry
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter

import mnemolog


def dump(messages: Sequence[ModelMessage]) -> list[dict[str, Any]]:
    try:
        dumped: list[dict[str, Any]] = json.loads(ModelMessagesTypeAdapter.dump_json(list(messages)))
    except ValueError as error:
        raise mnemolog.Invalid(f"A message holds a value that JSON can't keep. Convert it first. {error}") from None
    return dumped


def revive(dumped: dict[str, Any]) -> ModelMessage:
    # From text, because only then are bytes read as base64.
    return ModelMessagesTypeAdapter.validate_json(json.dumps([dumped]))[0]


def message_of(entry: ConversationEntry) -> dict[str, Any]:
    """Make a session's message. Its `content` has the words, which search sees, and `message` has the whole."""
    whole = dump([entry.message])[0]
    parts = [part for part in whole["parts"] if part["part_kind"] != "system-prompt"]
    from_tool = any(part["part_kind"].endswith("tool-return") for part in parts)
    return {
        "role": "assistant" if whole["kind"] == "response" else "tool" if from_tool else "user",
        "content": "\n".join(_words([[part.get(key) for key in ("tool_name", "args", "content")] for part in parts])),
        "message": whole,
        "metadata": {"entry": entry.id, "parent": entry.parent_id},
        "trust": "untrusted" if from_tool else None,
    }


def entry_of(message: mnemolog.Message) -> ConversationEntry:
    link = message.metadata
    return ConversationEntry(id=link["entry"], parent_id=link["parent"], message=revive(message.fields["message"]))


def _words(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif isinstance(value, dict):
        if value.get("kind") != "binary":
            yield from _words(list(value.values()))
    elif value is not None:
        yield str(value)
