import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from types import NoneType
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import mnemolog
from mnemolog.integrations.langgraph import Saver
from tests.adapters import on_disk, run_example

CHAT = {"configurable": {"thread_id": "chat"}}


def graph_of(mem, node=lambda state: {"messages": [AIMessage("Noted.")]}, state=MessagesState, **options):
    builder = StateGraph(state).add_node("node", node).add_edge(START, "node")
    return builder.compile(checkpointer=Saver(mem, **options))


def say(graph, text):
    return [message.text for message in graph.invoke({"messages": [("user", text)]}, CHAT)["messages"]]


def test_all_81_conformance_tests_pass_with_all_eight_capabilities(store):
    users = iter(range(8))

    @checkpointer_test(name="Mnemolog")
    async def saver():
        yield Saver(store.memory(user=f"user{next(users)}"))

    results = asyncio.run(validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert [result.detected for result in results] == [True] * 8
    assert sum(result.tests_passed for result in results) == 81


def test_a_chat_survives_a_restart_and_erasure_leaves_nothing(tmp_path):
    run_example("langgraph_memory.py", tmp_path, "I keep quokkas")
    assert "human: I keep quokkas" in run_example("langgraph_memory.py", tmp_path, "What do I keep?")
    with mnemolog.open(tmp_path, embedder=None) as store:
        mem = store.memory(user="ada")
        graph = graph_of(mem)
        assert len(graph.get_state(CHAT).values["messages"]) == 4
        assert [(hit.item.role, hit.text) for hit in mem.search("quokkas")] == [("user", "I keep quokkas")]
        assert not mem.search("langgraph")
        assert on_disk(tmp_path, "quokkas")
        store.erase(user="ada")
        assert say(graph, "Hello") == ["Hello", "Noted."]
    assert not on_disk(tmp_path, "quokkas")


def test_two_savers_see_each_others_writes_and_deletions(mem):
    one, other = graph_of(mem), graph_of(mem)
    say(one, "a")
    say(other, "b")
    assert say(one, "c")[::2] == ["a", "b", "c"]
    assert [m.text for m in mem.session("langgraph/chat").messages() if m.text][::2] == ["a", "b", "c"]
    other.checkpointer.delete_thread("chat")
    assert say(one, "d") == ["d", "Noted."]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_run_does_not_save_a_state_that_was_erased_under_it(store, mem, durability):
    say(graph_of(mem), "I keep quokkas")

    def erase(state):
        store.erase(tenant="acme", user="ada")
        return {"messages": [AIMessage("So you keep quokkas")]}

    graph = graph_of(mem, erase)
    with pytest.raises(mnemolog.Erased):
        graph.invoke({"messages": [("user", "Well?")]}, CHAT, durability=durability)
    assert mem.sessions() == []


def test_a_thread_whose_newest_item_was_erased_can_be_written_to(store, mem):
    graph = graph_of(mem)
    say(graph, "a")
    store.erase(tenant="acme", items=[mem.session("langgraph/chat").append("user", "aside").id])
    assert say(graph, "b")[::2] == ["a", "b"]


@pytest.mark.parametrize("frequency", [3, 1000])
def test_pruning_and_copying_keep_a_delta_channel_whole(mem, frequency):
    def extend(state, writes):
        return [*state, *(each for write in writes for each in write)]

    class State(TypedDict):
        log: Annotated[list, DeltaChannel(extend, snapshot_frequency=frequency)]

    def fresh():
        return graph_of(mem, lambda state: {"log": ["node"]}, State)

    for turn in range(4):
        expected = fresh().invoke({"log": [turn]}, CHAT)
    Saver(mem).prune(["chat"])
    Saver(mem).copy_thread("chat", "copy")
    assert len(expected["log"]) == 8
    for config in (CHAT, {"configurable": {"thread_id": "copy"}}):
        assert [state.values for state in fresh().get_state_history(config)] == [expected]
        assert fresh().invoke({"log": [4]}, config)["log"] == [*expected["log"], 4, "node"]


def test_an_interrupted_run_resumes_in_another_saver(mem):
    def ask(state):
        return {"messages": [AIMessage(interrupt("Sure?"))]}

    asyncio.run(graph_of(mem, ask).ainvoke({"messages": [("user", "Go")]}, CHAT))
    state = asyncio.run(graph_of(mem, ask).ainvoke(Command(resume="Yes"), CHAT))
    assert [message.text for message in state["messages"]] == ["Go", "Yes"]


def test_messages_can_be_kept_out_of_search(mem):
    say(graph_of(mem, searchable=False), "I keep quokkas")
    assert not mem.search("quokkas")


def test_bad_arguments_are_refused_and_lose_nothing(mem):
    graph = graph_of(mem)
    say(graph, "a")
    saver = graph.checkpointer
    for call in (lambda: saver.prune("chat"), lambda: saver.prune(["chat"], strategy="x"), lambda: saver.get_tuple({})):
        with pytest.raises(mnemolog.Invalid):
            call()
    assert len(list(saver.list(None))) == 3


def test_extend_can_require_the_newest_message(mem):
    chat, message = mem.session("s"), {"role": "user", "content": "a"}
    mem.session("other").extend([message])
    first = chat.extend([message], expected_last="")[0].id
    chat.extend([message], expected_last=first)
    for stale in ("", first):
        with pytest.raises(mnemolog.Conflict):
            chat.extend([message], expected_last=stale)
    assert [(info.name, info.messages) for info in mem.sessions(name="s")] == [("s", 2)]
    assert mem.sessions(name="absent") == []


def test_waiting_writes_share_a_commit_and_a_refused_one_fails_alone(store, mem):
    saver = graph_of(mem).checkpointer
    say(graph_of(mem), "Hello")
    config = saver.get_tuple(CHAT).config
    store.set_policy(tenant="acme", secrets="refuse")

    def write_together(notes):
        with ThreadPoolExecutor(len(notes)) as pool, saver._threads.use("chat") as thread:
            calls = [pool.submit(saver.put_writes, config, [("note", note)], note[:3]) for note in notes]
            while len(thread._waiting) < len(notes):
                time.sleep(0.001)
        return [type(call.exception()) for call in calls]

    session = mem.session("langgraph/chat")
    last = session.messages()[-1].id
    assert write_together(["one", "two"]) == [NoneType, NoneType]
    assert len(session.messages(after=last)) == 3  # two parts, and one structure that names both
    assert write_together(["six", "card 4111 1111 1111 1111", "ten"]) == [NoneType, mnemolog.Invalid, NoneType]
    assert sorted(note for _, _, note in Saver(mem).get_tuple(CHAT).pending_writes) == ["one", "six", "ten", "two"]
