"""Semantic Kernel's `ChatHistoryAgentThread`, kept as a session."""

import json
from collections.abc import AsyncIterator
from typing import Any

import mnemolog
from mnemolog.integrations.extras import needs_extra
from mnemolog.integrations.tool_pairs import ids_in_parts, without_orphans

with needs_extra("semantic-kernel", "Semantic Kernel"):
    from semantic_kernel.agents import ChatHistoryAgentThread
    from semantic_kernel.contents import AuthorRole, ChatMessageContent, FunctionResultContent
    from semantic_kernel.exceptions import AgentThreadOperationException

__all__ = ["Thread"]

# Under these names, search knows a tag or encoded bytes from words.
_STORED_AS = {"content_type": "type", "data_uri": "file_data"}
_LOADED_AS = {stored: loaded for loaded, stored in _STORED_AS.items()}
_NOTES = ("metadata", "ai_model_id", "encoding")


class Thread(ChatHistoryAgentThread):
    """A thread for an agent: `agent.get_response(..., thread=Thread(mem, "s1"))`.

    It holds no copy of the messages, so every turn reads the session. `delete()` retracts the messages. Only erasure
    destroys them.

    Args:
        mem: The handle that holds the session.
        session: The name of the session, which is also the thread's id.
    """

    def __init__(self, mem: mnemolog.Memory, session: str) -> None:
        self._chat = mem.session(session)
        super().__init__(thread_id=session)

    def __len__(self) -> int:
        return len(self._chat.messages())

    async def get_messages(self) -> AsyncIterator[ChatMessageContent]:
        if self._is_deleted:
            raise AgentThreadOperationException("This thread was deleted. Make a new Thread to go on.")
        for message in without_orphans(await self._chat.amessages(), lambda said: ids_in_parts(said.content, "id")):
            yield _loaded(message)

    async def _on_new_message(self, new_message: str | ChatMessageContent) -> None:
        if isinstance(new_message, str):
            new_message = ChatMessageContent(role=AuthorRole.USER, content=new_message)
        if new_message.metadata.get("thread_id") != self._chat.name:  # the framework's mark of one it already holds
            await self._chat.aextend([_stored(new_message)])

    async def _delete(self) -> None:
        await self._chat.aclear()


def _stored(message: ChatMessageContent) -> dict[str, Any]:
    """Make a session's message. Usage, model names and the like go in its metadata, where search doesn't look."""
    rest = message.model_dump(mode="json", exclude_none=True, fallback=str)
    said = {key: rest.pop(key) for key in ("role", "name") if key in rest}
    items = rest["items"]
    for item, given in zip(items, message.items, strict=True):
        if isinstance(given, FunctionResultContent) and _is_json(given.result):
            # The framework's own serializer turns every result into a string.
            item["result"] = json.loads(json.dumps(given.result))
    rest["items"] = [{key: item.pop(key) for key in _NOTES if key in item} for item in items]
    parts = [{_STORED_AS.get(key, key): value for key, value in item.items()} for item in items]
    plain = len(parts) == 1 and parts[0]["type"] == "text"
    return said | {"content": parts[0]["text"] if plain else parts, "metadata": {"semantic_kernel": rest}}


def _is_json(value: object) -> bool:
    """Whether a value comes back from JSON equal to what it was."""
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False


def _loaded(message: mnemolog.Message) -> ChatMessageContent:
    rest, content = message.metadata.get("semantic_kernel"), message.content
    if rest is None:
        plain = isinstance(content, str) and not message.fields.get("tool_calls")
        if not plain or message.role not in ("system", "developer", "user", "assistant"):
            raise mnemolog.Invalid(
                f"Message {message.id} is neither Semantic Kernel's nor plain text. Give the thread its own session."
            )
        rest = {"items": [{}]}
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    items = [
        {_LOADED_AS.get(key, key): value for key, value in part.items()} | notes
        for part, notes in zip(parts, rest["items"], strict=True)
    ]
    return ChatMessageContent.model_validate(
        rest | {"role": AuthorRole(message.role), "name": message.name, "items": items}
    )
