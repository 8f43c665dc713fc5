"""An agent's history as a session: each message's words for search, and the whole of it beside them."""

from collections.abc import Sequence
from typing import Any

import agent_framework
from agent_framework import Message
from agent_framework._sessions import filter_new_messages

import mnemolog
from mnemolog.integrations.tool_pairs import ids_in_parts, without_orphans

_WHOLE = "agent_framework"
_WORDS = {"text": ("text",), "function_call": ("name", "arguments"), "function_result": ("result",)}


class HistoryProvider(agent_framework.HistoryProvider):
    """Keeps an agent's history in the session that has the name of the framework's session.

    Args:
        mem: The handle that holds the sessions.
        source_id: The name by which the framework tells this provider from others.
        **options: The options of the framework's own `HistoryProvider`, such as `load_messages`.
    """

    def __init__(self, mem: mnemolog.Memory, source_id: str = "mnemolog_history", **options: Any) -> None:
        super().__init__(source_id, **options)
        self._mem = mem

    async def get_messages(self, session_id: str | None, **kwargs: Any) -> list[Message]:
        """Load the history. A tool's call or result is left out if the other has been erased."""
        stored = await self._session(session_id).amessages()
        return [_from_stored(message) for message in without_orphans(stored, _call_ids)]

    async def save_messages(self, session_id: str | None, messages: Sequence[Message], **kwargs: Any) -> None:
        """Append messages. As in the framework's own providers, a transcript sent again adds only what is new."""
        known = [_from_stored(stored) for stored in await self._session(session_id).amessages()]
        if new := filter_new_messages(known, messages):
            await self._session(session_id).aextend([_to_fields(message) for message in new])

    def _session(self, session_id: str | None) -> mnemolog.Session:
        if session_id is None:
            raise mnemolog.Invalid("History needs a session. Pass session=agent.create_session(session_id=...).")
        return self._mem.session(session_id)


def _to_fields(message: Message) -> dict[str, Any]:
    whole = message.to_dict()
    parts = (getattr(content, field) for content in message.contents for field in _WORDS.get(content.type, ()))
    fields = {"role": whole["role"], "content": "\n".join(str(part) for part in parts if part), _WHOLE: whole}
    if any(content.type.endswith("_result") for content in message.contents):
        fields["trust"] = "untrusted"  # a hosted tool's result arrives in the assistant's message
    return fields


def _from_stored(stored: mnemolog.Message) -> Message:
    """Make the framework's message. One that was imported or appended some other way keeps its role and words."""
    if _WHOLE in stored.fields:
        return Message.from_dict(stored.fields[_WHOLE])
    return Message(stored.role if stored.role in ("system", "assistant") else "user", [stored.text])


def _call_ids(stored: mnemolog.Message) -> tuple[list[str], list[str]]:
    return ids_in_parts(stored.fields.get(_WHOLE, {}).get("contents"), "call_id")
