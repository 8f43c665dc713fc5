"""Runs that used LangGraph's saver and store."""

from langgraph.graph import START, MessagesState, StateGraph

import mnemolog
from mnemolog.integrations.langgraph import Saver, Store

CONFIG = {"configurable": {"thread_id": "t"}}


def graph_on(mem):
    builder = StateGraph(MessagesState).add_node("answer", lambda state: {"messages": [("ai", "Noted.")]})
    return builder.add_edge(START, "answer").compile(checkpointer=Saver(mem))


def texts(state):
    return [message.content for message in state.get("messages", [])]


def prepare(store, mem):
    graph_on(mem).invoke({"messages": [("user", "a quokka")]}, CONFIG)


def read_thread(store, mem):
    graph = graph_on(mem)
    return [texts(graph.get_state(CONFIG).values), [texts(past.values) for past in graph.get_state_history(CONFIG)]]


def invoke_in_a_step(store, mem):
    graph = graph_on(mem)
    return mnemolog.current_run().step("graph", lambda: texts(graph.invoke({"messages": [("user", "bees")]}, CONFIG)))


def prune_thread(store, mem):
    graph = graph_on(mem)
    graph.checkpointer.prune(["t"])
    return [texts(past.values) for past in graph.get_state_history(CONFIG)]


def copy_thread(store, mem):
    graph = graph_on(mem)
    graph.checkpointer.copy_thread("t", "u")
    return texts(graph.get_state({"configurable": {"thread_id": "u"}}).values)


def delete_thread(store, mem):
    graph = graph_on(mem)
    graph.checkpointer.delete_thread("t")
    return texts(graph.get_state(CONFIG).values)


def use_store(store, mem):
    items = Store(mem)
    items.put(("notes",), "plain", {"text": "bees"})
    items.put(("notes",), "brief", {"text": "wasps"}, ttl=10**8)
    items.put(("notes",), "brief", {"text": "wasps"}, ttl=None)
    items.put(("notes",), "lasting", {"text": "ants"}, ttl=None)
    items.delete(("notes",), "plain")
    return [items.get(("notes",), "brief").value, [found.key for found in items.search(("notes",), query="ants")]]


RUNS = [read_thread, invoke_in_a_step, prune_thread, copy_thread, delete_thread, use_store]
