"""Microsoft Agent Framework: `Agent(client, context_providers=[ContextProvider(mem), HistoryProvider(mem)])`."""

try:
    import agent_framework  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "This adapter needs Microsoft Agent Framework. In a clone of Mnemolog, run: pip install '.[agent-framework]'"
    ) from error

from mnemolog.integrations.agent_framework.checkpoints import CheckpointStorage
from mnemolog.integrations.agent_framework.history import HistoryProvider
from mnemolog.integrations.agent_framework.recall import ContextProvider

__all__ = ["CheckpointStorage", "ContextProvider", "HistoryProvider"]
