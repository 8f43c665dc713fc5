"""A context provider that recalls what bears on the latest question."""

from typing import Any

import agent_framework
from agent_framework import Message, SessionContext

import mnemolog

_QUERY_CHARACTERS = 4000


class ContextProvider(agent_framework.ContextProvider):
    """Adds the memories that bear on the user's latest message to an agent's context. It stores nothing.

    Args:
        mem: The handle to recall from.
        source_id: The name by which the framework tells this provider from others.
        **options: Options for `Memory.context`, such as `k` and `kinds`. `budget` is 1,000 tokens by default.
    """

    def __init__(self, mem: mnemolog.Memory, source_id: str = "mnemolog", **options: Any) -> None:
        super().__init__(source_id)
        self._mem = mem
        self._options = {"budget": 1000, **options, "include_query": False}

    async def before_run(self, *, context: SessionContext, **kwargs: Any) -> None:
        question = next((m.text for m in reversed(context.input_messages) if m.role == "user" and m.text), "")
        found = await self._mem.acontext(question[-_QUERY_CHARACTERS:], **self._options)
        context.extend_messages(self, [Message(message["role"], [message["content"]]) for message in found.messages])
