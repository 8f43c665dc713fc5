"""For the OpenAI Agents SDK: a session, memory tools, and agents whose calls are steps of a run."""

from mnemolog.integrations.extras import needs_extra

with needs_extra("openai-agents", "the OpenAI Agents SDK"):
    import agents  # noqa: F401

from mnemolog.integrations.openai_agents.agent_copies import recorded
from mnemolog.integrations.openai_agents.session import Session
from mnemolog.integrations.openai_agents.tools import memory_tools

__all__ = ["Session", "memory_tools", "recorded"]
