"""Graphs, and a story of threads, that both the first release and today's code can write."""

import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import interrupt
from pydantic import BaseModel

from mnemolog.integrations.langgraph import Saver


@dataclass
class Pet:
    name: str
    species: str


class Address(BaseModel):
    street: str
    town: str


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    notes: Annotated[list, operator.add]
    question: str
    title: str
    profile: dict
    pet: Pet
    address: Address
    scan: bytes
    diary: Annotated[str, operator.add]
    turns: Annotated[int, operator.add]


def _add_writes(messages, writes):
    for write in writes:
        messages = add_messages(messages, write)
    return messages


def _extend(values, writes):
    return [*values, *(each for write in writes for each in write)]


class DeltaState(TypedDict, total=False):
    messages: Annotated[list, DeltaChannel(_add_writes, snapshot_frequency=50)]
    notes: Annotated[list, DeltaChannel(_extend, snapshot_frequency=50)]
    question: str
    turns: Annotated[int, operator.add]


class Reversal:
    """A cipher that is just strong enough to hide words from a search."""

    def encrypt(self, plaintext):
        return "reversed", plaintext[::-1]

    def decrypt(self, name, ciphertext):
        return ciphertext[::-1]


ENCRYPTED = EncryptedSerializer(Reversal())
STATE = {
    "notes": ["likes walnuts", "fears geese"],
    "title": "Spring checkup",
    "profile": {"blood": "rhesus negative", "phone": 447700900123, "language": "Welsh"},
    "pet": Pet("Biscuit", "ferret"),
    "address": Address(street="Juniper Row", town="Ludlow"),
    "scan": b"\xff\x00patient Zo\xc3\xab Quill\x00",
}
FIRST_DAY = ["I keep quokkas", "Look up my parcel", "Hello again"]


def thread(name):
    return {"configurable": {"thread_id": name}}


def answer(state):
    question = state["messages"][-1].text
    if question.startswith("Look up"):
        call = {"name": "track", "args": {"code": "ZX81"}, "id": "call-1"}
        return {"messages": [AIMessage("", tool_calls=[call])], "question": question, "turns": 1}
    if question == "Pay the bill":
        interrupt({"ask": "Charge the emerald account?"})
    return {"messages": [AIMessage("Noted.")], "question": question, "turns": 1}


def use_tools(state):
    calls = getattr(state["messages"][-1], "tool_calls", [])
    return {"messages": [ToolMessage("It is in Tromsø", tool_call_id=c["id"], name=c["name"]) for c in calls]}


def graph_of(mem, state=State, nested=False, **options):
    builder = StateGraph(state).add_node("answer", answer, input_schema=state).add_edge(START, "answer")
    builder.add_node("tools", use_tools, input_schema=state).add_edge("answer", "tools")
    if nested:
        builder = StateGraph(state).add_node("inner", builder.compile()).add_edge(START, "inner")
    return builder.compile(checkpointer=Saver(mem, **options))


def say(graph, name, text, **state):
    return graph.invoke({"messages": [("user", text)], **state}, thread(name))


def texts(state):
    return [message.text for message in state["messages"]]


def everything(mem, **options):
    """Every checkpoint of every thread, as LangGraph loads it."""
    return repr(list(Saver(mem, **options).list(None)))


def tell_story(store, clock):
    """Ada's threads begin on day 0 and go on on day 29."""
    mem = store.memory(tenant="acme", user="ada")
    chat, delta = graph_of(mem), graph_of(mem, DeltaState)
    for turn, text in enumerate(FIRST_DAY):
        say(chat, "chat", text, **({} if turn else STATE))
        say(delta, "delta", text.replace("quokkas", "wombats"), notes=[f"note {turn}"])
    say(chat, "deleted", "I sold the llama")
    chat.checkpointer.delete_thread("deleted")
    clock.advance(days=29)
    say(chat, "chat", "Still here")
    say(delta, "delta", "Still here")
    paused = {"configurable": {"thread_id": "paused"}, "metadata": {"ticket": "saffron"}}
    graph_of(mem, nested=True).invoke({"messages": [("user", "Pay the bill")]}, paused)
