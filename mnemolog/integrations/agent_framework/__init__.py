"""Microsoft Agent Framework: `Agent(client, context_providers=[ContextProvider(mem), HistoryProvider(mem)])`."""

from mnemolog.integrations.extras import needs_extra

with needs_extra("agent-framework", "Microsoft Agent Framework"):
    import agent_framework  # noqa: F401

from mnemolog.integrations.agent_framework.checkpoints import CheckpointStorage
from mnemolog.integrations.agent_framework.history import HistoryProvider
from mnemolog.integrations.agent_framework.recall import ContextProvider

__all__ = ["CheckpointStorage", "ContextProvider", "HistoryProvider"]
