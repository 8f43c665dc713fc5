"""Pydantic AI: `ConversationStore(mem)` keeps conversations, and the `Recorder()` capability records runs."""

try:
    import pydantic_ai.conversation_store  # noqa: F401
except ImportError as error:
    raise ImportError(
        "This adapter needs Pydantic AI. In a clone of Mnemolog, run: pip install '.[pydantic-ai]'"
    ) from error

from mnemolog.integrations.pydantic_ai.conversations import ConversationStore
from mnemolog.integrations.pydantic_ai.recorder import Recorder

__all__ = ["ConversationStore", "Recorder"]
