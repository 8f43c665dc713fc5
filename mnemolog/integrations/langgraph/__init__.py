"""LangGraph's checkpointer and store: `graph.compile(checkpointer=Saver(mem), store=Store(mem))`."""

from importlib.util import find_spec

if find_spec("langgraph") is None:
    raise ImportError("This adapter needs LangGraph. In a clone of Mnemolog, run: pip install '.[langgraph]'")

from mnemolog.integrations.langgraph.saver import Saver
from mnemolog.integrations.langgraph.store import Store

__all__ = ["Saver", "Store"]
