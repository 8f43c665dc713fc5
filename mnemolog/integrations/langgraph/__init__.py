"""LangGraph's checkpointer and store: `graph.compile(checkpointer=Saver(mem), store=Store(mem))`."""

from mnemolog.integrations.extras import needs_extra

with needs_extra("langgraph", "LangGraph"):
    import langgraph  # noqa: F401

from mnemolog.integrations.langgraph.saver import Saver
from mnemolog.integrations.langgraph.store import Store

__all__ = ["Saver", "Store"]
