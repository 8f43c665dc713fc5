"""Pydantic AI: `ConversationStore(mem)` keeps conversations, and the `Recorder()` capability records runs."""

from mnemolog.integrations.extras import needs_extra

with needs_extra("pydantic-ai", "Pydantic AI"):
    import pydantic_ai.conversation_store  # noqa: F401

from mnemolog.integrations.pydantic_ai.conversations import ConversationStore
from mnemolog.integrations.pydantic_ai.recorder import Recorder

__all__ = ["ConversationStore", "Recorder"]
