"""For the OpenAI Agents SDK: a session, memory tools, and agents whose calls are steps of a run."""

from importlib.util import find_spec

if find_spec("agents") is None:
    raise ImportError(
        "This adapter needs the OpenAI Agents SDK. In a clone of Mnemolog, run: pip install '.[openai-agents]'"
    )

from mnemolog.integrations.openai_agents.agent_copies import recorded
from mnemolog.integrations.openai_agents.session import Session
from mnemolog.integrations.openai_agents.tools import memory_tools

__all__ = ["Session", "memory_tools", "recorded"]
