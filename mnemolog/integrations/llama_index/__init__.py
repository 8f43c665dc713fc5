"""LlamaIndex: `Memory.from_defaults("s1", chat_store=ChatStore(mem), memory_blocks=[MemoryBlock(mem)])`."""

try:
    import llama_index.core  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "This adapter needs LlamaIndex. In a clone of Mnemolog, run: pip install '.[llama-index]'"
    ) from error

from mnemolog.integrations.llama_index.block import MemoryBlock
from mnemolog.integrations.llama_index.chat_store import ChatStore

__all__ = ["ChatStore", "MemoryBlock"]
