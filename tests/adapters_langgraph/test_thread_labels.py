"""What a thread stores later is never looser than the state that it carries on."""

import asyncio
from contextlib import nullcontext

import pytest

from mnemolog.integrations.langgraph import Saver
from tests.adapters_langgraph.graphs import graph_of, say, texts, thread

CARE = {"classification": "restricted", "purposes": ["care"]}


def labels_in(mem, name="chat"):
    return {(message.classification, message.purposes) for message in mem.session(f"langgraph/{name}").messages()}


@pytest.mark.parametrize("is_cached", [True, False])
@pytest.mark.parametrize("is_in_run", [True, False])
def test_a_later_turn_keeps_the_labels_of_the_thread(mem, is_cached, is_in_run):
    graph = graph_of(mem)
    with mem.run("first", **CARE):
        say(graph, "chat", "I have asthma")
    with mem.run("second") if is_in_run else nullcontext():
        assert len(say(graph if is_cached else graph_of(mem), "chat", "Repeat that")["messages"]) == 4
    assert labels_in(mem) == {("restricted", ("care",))}


@pytest.mark.parametrize("is_async", [True, False])
def test_a_run_is_as_sensitive_as_a_thread_that_the_saver_has_cached(mem, is_async):
    graph = graph_of(mem)
    with mem.run("first", **CARE):
        say(graph, "chat", "I have asthma")
    with mem.run("second"):
        state = asyncio.run(graph.aget_state(thread("chat"))) if is_async else graph.get_state(thread("chat"))
        note = mem.remember(texts(state.values)[0])
    assert (note.classification, note.purposes) == ("restricted", ("care",))


def test_a_thread_does_not_loosen_a_stricter_run(mem):
    graph = graph_of(mem)
    with mem.run("first", classification="personal"):
        say(graph, "chat", "Hello")
    last = mem.session("langgraph/chat").messages()[-1].id
    with mem.run("second", **CARE):
        say(graph, "chat", "I have asthma")
        Saver(mem).copy_thread("chat", "copy")
    assert {message.classification for message in mem.session("langgraph/chat").messages(after=last)} == {"restricted"}
    assert labels_in(mem, "copy") == {("restricted", ("care",))}


def test_a_run_that_read_a_cached_thread_replays_with_a_new_saver(mem):
    say(graph := graph_of(mem), "chat", "Hello")
    with mem.run("reading"):
        graph.get_state(thread("chat"))
    with mem.replay("reading"):
        assert texts(graph_of(mem).get_state(thread("chat")).values) == ["Hello", "Noted."]


def test_subjects_pass_to_a_values_next_version_and_not_to_other_messages(store, mem):
    graph = graph_of(mem)
    with mem.run("first", subjects=["ben"]):
        say(graph, "chat", "Hello", title="Ben's asthma")
    say(graph, "chat", "I keep quokkas", title="Ben's mild asthma")
    store.erase(tenant="acme", user="ben")
    assert not store.find("asthma", tenant="acme")
    assert "I keep quokkas" in texts(graph.get_state(thread("chat")).values)
