"""LlamaIndex: `Memory.from_defaults("s1", chat_store=ChatStore(mem), memory_blocks=[MemoryBlock(mem)])`."""

from mnemolog.integrations.extras import needs_extra

with needs_extra("llama-index", "LlamaIndex"):
    import llama_index.core  # noqa: F401

from mnemolog.integrations.llama_index.block import MemoryBlock
from mnemolog.integrations.llama_index.chat_store import ChatStore

__all__ = ["ChatStore", "MemoryBlock"]
