"""A memory block that recalls what bears on the latest question."""

from typing import Any

from llama_index.core.bridge.pydantic import PrivateAttr
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemoryBlock

import mnemolog

_QUERY_CHARACTERS = 4000


class MemoryBlock(BaseMemoryBlock[list[ChatMessage]]):
    """Adds the memories that bear on the user's latest message to an agent's prompt. It stores nothing.

    It gives messages and not text, because LlamaIndex would put recalled text in the system message.

    Args:
        mem: The handle to recall from.
        name: The name by which LlamaIndex tells this block from others.
        priority: The block's priority, where 1 is the highest, when LlamaIndex shortens a prompt. With 0 it is never
            cut.
        **options: Options for `Memory.context`, such as `k` and `kinds`. `budget` is 1,000 tokens by default.
    """

    _mem: mnemolog.Memory = PrivateAttr()
    _options: dict[str, Any] = PrivateAttr()

    def __init__(self, mem: mnemolog.Memory, *, name: str = "mnemolog", priority: int = 0, **options: Any) -> None:
        super().__init__(name=name, priority=priority, accept_short_term_memory=False)
        self._mem = mem
        self._options = {"budget": 1000, **options, "include_query": False}

    async def _aget(self, messages: list[ChatMessage] | None = None, **block_kwargs: Any) -> list[ChatMessage]:
        question = next((m.content for m in reversed(messages or []) if m.role == "user" and m.content), "")
        found = await self._mem.acontext(question[-_QUERY_CHARACTERS:], **self._options)
        return [ChatMessage(role=message["role"], content=message["content"]) for message in found.messages]

    async def _aput(self, messages: list[ChatMessage]) -> None:
        raise mnemolog.Invalid("A MemoryBlock only recalls. Keep messages with ChatStore, and facts with remember().")
