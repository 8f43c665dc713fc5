"""Whatever is erased from a thread is gone from it, and the thread goes on with the rest."""

import json
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from mnemolog.integrations.langgraph import Saver, Store
from tests.adapters import on_disk
from tests.adapters_langgraph.graphs import (
    STATE,
    Address,
    DeltaState,
    Pet,
    everything,
    graph_of,
    say,
    texts,
    thread,
)

CHAT = ["I keep quokkas", "Noted.", "Look up my parcel", "", "It is in Tromsø"]
CHAT += ["Hello again", "Noted.", "Still here", "Noted."]


def erase_found(store, term):
    found = store.find(term, tenant="acme")
    assert found, term
    return store.erase(tenant="acme", items=found, reason=f"request {len(store.erasures())}")


def erase_plain(store, mem, name, text):
    message = next(m for m in mem.session(f"langgraph/{name}").messages() if m.text == text)
    return store.erase(tenant="acme", items=[message.id], reason=f"request {len(store.erasures())}")


def assert_gone(store, mem, folder, word):
    assert word not in everything(mem)
    assert not store.find(word, tenant="acme")
    assert word not in json.dumps(store.audit.export(tenant="acme", user="ada").rows, default=str, ensure_ascii=False)
    assert not on_disk(folder, word)


def one_node(mem, node, state=MessagesState, **options):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(checkpointer=Saver(mem, **options))


@pytest.mark.parametrize("by", ["find", "the plain message"])
def test_a_thread_goes_on_without_an_erased_message(told, ada, tmp_path, by):
    graph = graph_of(ada)
    checkpoints = len(list(graph.get_state_history(thread("chat"))))
    assert on_disk(tmp_path, "quokkas")
    receipt = erase_found(told, "quokkas") if by == "find" else erase_plain(told, ada, "chat", "I keep quokkas")
    assert_gone(told, ada, tmp_path, "quokkas")
    assert told.audit.erased(receipt.id, tenant="acme").summary["ok"]
    for reader in (graph, graph_of(ada)):
        state = reader.get_state(thread("chat")).values
        assert texts(state) == CHAT[1:]
        assert {name: state[name] for name in (*STATE, "turns")} == {**STATE, "turns": 4}
        assert len(list(reader.get_state_history(thread("chat")))) == checkpoints
    assert texts(say(graph, "chat", "I keep quokkas")) == [*CHAT[1:], "I keep quokkas", "Noted."]
    assert texts(graph_of(ada).get_state(thread("chat")).values) == [*CHAT[1:], "I keep quokkas", "Noted."]


def test_each_kind_of_state_is_found_exported_and_erased_alone(told, ada, tmp_path):
    words = ["geese", "checkup", "rhesus", "447700900123", "language", "Biscuit", "Juniper", "Quill"]
    words += ["llama", "saffron", "emerald"]  # a deleted thread, metadata, and a subgraph's interrupt
    exported = json.dumps(told.audit.export(tenant="acme", user="ada").rows, default=str)
    assert [word for word in words if word not in exported or not on_disk(tmp_path, word)] == []
    assert told.find("Zoë", tenant="acme")
    for word in words:
        erase_found(told, word)
    for word in words:
        assert_gone(told, ada, tmp_path, word)
    state = say(graph_of(ada), "chat", "Well?")
    assert texts(state) == [*CHAT, "Well?", "Noted."]
    assert {name: state[name] for name in STATE} == {
        "notes": ["likes walnuts"],
        "title": "[erased]",
        "profile": {"blood": "[erased]", "phone": 0},
        "pet": Pet("[erased]", "ferret"),
        "address": Address(street="[erased]", town="Ludlow"),
        "scan": b"",
    }
    resumed = graph_of(ada, nested=True).invoke(Command(resume="yes"), thread("paused"))
    assert texts(resumed) == ["Pay the bill", "Noted."]


def test_the_names_of_classes_and_fields_are_not_content(told):
    for term in ("response_metadata", "langchain_core", "species", "versions_seen"):
        assert told.find(term, tenant="acme") == []


@pytest.mark.parametrize(("name", "state"), [("chat", None), ("delta", DeltaState)])
@pytest.mark.parametrize("lost", ["ZX81", "Tromsø"])
def test_a_tool_call_and_its_result_never_lose_each_other(told, ada, name, state, lost):
    erase_found(told, lost)
    graph = graph_of(ada, state) if state else graph_of(ada)
    say(graph, name, "Well?")
    call, result = graph.get_state(thread(name)).values["messages"][3:5]
    assert [each["id"] for each in call.tool_calls] == [result.tool_call_id] == ["call-1"]
    kept = ({"code": "ZX81"}, "[erased]") if lost == "Tromsø" else ({}, "It is in Tromsø")
    assert (call.tool_calls[0]["args"], result.text) == kept
    erase_found(told, "Tromsø" if lost == "ZX81" else "ZX81")
    assert texts(graph.get_state(thread(name)).values)[1:] == [*CHAT[1:3], *CHAT[5:], "Well?", "Noted."]


def test_a_delta_channel_goes_on_without_an_erased_message(told, ada, tmp_path):
    erase_found(told, "wombats")
    assert_gone(told, ada, tmp_path, "wombats")
    state = say(graph_of(ada, DeltaState), "delta", "Well?")
    assert texts(state) == [*CHAT[1:], "Well?", "Noted."]
    assert state["notes"] == ["note 0", "note 1", "note 2"]


def test_a_subgraphs_copy_goes_with_the_message(told, ada, tmp_path):
    erase_plain(told, ada, "paused", "Pay the bill")
    assert_gone(told, ada, tmp_path, "Pay the bill")


def test_the_same_words_said_at_another_time_stay(told, ada):
    erase_plain(told, ada, "chat", "Noted.")
    assert texts(graph_of(ada).get_state(thread("chat")).values) == [CHAT[0], *CHAT[2:]]


def test_plain_dicts_without_ids_are_erased_one_by_one_and_keep_their_tool_calls_whole(store, mem, tmp_path):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    call = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    yes, calling = {"role": "user", "content": "yes"}, {"role": "assistant", "content": None, "tool_calls": [call]}
    graph = one_node(mem, lambda state: {}, State)
    for message in (yes, calling, {"role": "tool", "tool_call_id": "c1", "content": "In Tromsø"}, yes):
        graph.invoke({"messages": [message]}, thread("chat"))
    erase_plain(store, mem, "chat", "yes")
    erase_plain(store, mem, "chat", "In Tromsø")
    assert_gone(store, mem, tmp_path, "Tromsø")
    stand_in = {"role": "tool", "content": "[erased]", "tool_call_id": "c1"}
    assert graph.invoke({"messages": [yes]}, thread("chat"))["messages"] == [calling, stand_in, yes, yes]
    assert graph.get_state(thread("chat")).values["messages"] == [calling, stand_in, yes, yes]
    assert [m.text for m in mem.session("langgraph/chat").messages() if m.text] == ["yes", "yes"]


def test_quotations_of_an_erased_message_go_with_it(store, mem, tmp_path):
    class State(MessagesState):
        summary: str
        topic: str

    def echo(state):
        first = state["messages"][0].text
        reply = f"You said: {first}" if len(state["messages"]) == 1 else "I see"
        return {"messages": [AIMessage(reply)], "summary": f"Q: {first}", "topic": "animals"}

    graph = one_node(mem, echo, State)
    graph.invoke({"messages": "I keep quokkas"}, thread("chat"))
    say(graph, "chat", "And bees")
    erase_plain(store, mem, "chat", "I keep quokkas")
    assert_gone(store, mem, tmp_path, "quokkas")
    state = graph.get_state(thread("chat")).values
    assert (texts(state), state["summary"], state["topic"]) == (["And bees", "I see"], "[erased]", "animals")


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("is_watched", [False, True])
def test_a_running_graph_does_not_store_an_erased_message_again(store, mem, tmp_path, durability, is_watched):
    def erase(state):
        if len(state["messages"]) > 1:
            erase_plain(store, mem, "chat", "I keep quokkas")
        if is_watched:
            graph.get_state(thread("chat"))
        return {"messages": [AIMessage("Noted.")]}

    graph = one_node(mem, erase)
    for text in ("I keep quokkas", "Well?"):
        graph.invoke({"messages": [("user", text)]}, thread("chat"), durability=durability)
    assert_gone(store, mem, tmp_path, "quokkas")
    assert texts(graph.get_state(thread("chat")).values) == ["Noted.", "Well?", "Noted."]


def test_words_that_straddle_two_pieces_of_a_growing_string_are_erased(store, mem, tmp_path):
    graph, start = graph_of(mem), "Dear diary. " * 100
    for piece in (start + "I keep quo", "kkas now.", " The end."):
        say(graph, "chat", "Go on", diary=piece)
    assert graph_of(mem).get_state(thread("chat")).values["diary"] == start + "I keep quokkas now. The end."
    erase_found(store, "quokkas")
    assert_gone(store, mem, tmp_path, "quokkas")
    assert say(graph, "chat", "Go on", diary="!")["diary"] == start + "I keep quo[erased]!"


def test_a_hold_keeps_a_thread_whole_until_it_is_released(told, ada, tmp_path):
    hold = told.hold(reason="dispute", tenant="acme", user="ada")
    assert erase_plain(told, ada, "chat", "I keep quokkas").kept
    assert texts(graph_of(ada).get_state(thread("chat")).values) == CHAT
    told.release(hold.id, tenant="acme")
    assert_gone(told, ada, tmp_path, "quokkas")
    assert texts(graph_of(ada).get_state(thread("chat")).values) == CHAT[1:]


def test_erasing_the_person_leaves_nothing_of_their_threads(told, ada, tmp_path):
    told.find("quokkas", tenant="acme")
    told.erase(tenant="acme", user="ada")
    assert [word for word in ("quokkas", "rhesus", "llama", "emerald") if on_disk(tmp_path, word)] == []


def test_the_stores_items_are_found_exported_and_erased(store, mem, tmp_path):
    items = Store(mem)
    items.put(("pets",), "first", {"name": "Biscuit", "notes": [{"vet": "Quill"}]}, index=False)
    items.put(("pets",), "second", {"name": "Crumpet"})
    assert "Quill" in str(store.audit.export(tenant="acme", user="ada").rows)
    erase_found(store, "Quill")
    assert_gone(store, mem, tmp_path, "Quill")
    assert [item.value for item in items.search(("pets",))] == [{"name": "Crumpet"}]


def test_a_copied_thread_can_be_erased_from_too(told, ada, tmp_path):
    Saver(ada).copy_thread("chat", "copy")
    erase_plain(told, ada, "copy", "I keep quokkas")
    assert texts(graph_of(ada).get_state(thread("copy")).values) == CHAT[1:]
    assert texts(graph_of(ada).get_state(thread("chat")).values) == CHAT
